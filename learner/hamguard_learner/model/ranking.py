"""How well scores rank spam above ham. Each measure needs at least one message of each class."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def auc_error(scores: ArrayLike, spam: ArrayLike) -> float:
    """1 - AUC: the chance that a ham outranks a spam, a tie counting half."""
    return float(ham_above_each_spam(scores, spam).mean())


def ham_above_each_spam(scores: ArrayLike, spam: ArrayLike) -> NDArray[np.float64]:
    """For each spam in order, the false-positive rate that it would cost to catch it."""
    values, is_spam = np.asarray(scores, np.float64), np.asarray(spam, bool)
    ham = np.sort(values[~is_spam])
    below = np.searchsorted(ham, values[is_spam], "left") + np.searchsorted(ham, values[is_spam], "right")
    return np.asarray(1 - below / (2 * len(ham)), np.float64)


def missed_at(scores: ArrayLike, spam: ArrayLike, fpr: float) -> float:
    """The share of spam missed by the best threshold that junks at most this share of the ham."""
    ham, missed = _missed_by_errors(scores, spam)
    return float(missed[min(int(fpr * ham + 1e-9), ham)])


def roc(scores: ArrayLike, spam: ArrayLike, points: int = 200) -> list[list[float]]:
    """Pairs of false-positive rate and share of spam missed, spaced for a logarithmic axis."""
    ham, missed = _missed_by_errors(scores, spam)
    errors = np.unique(np.append(0, np.geomspace(1, ham, points - 1).round().astype(int)))
    return [[count / ham, float(missed[count])] for count in errors.tolist()]


def _missed_by_errors(scores: ArrayLike, spam: ArrayLike) -> tuple[int, NDArray[np.float64]]:
    """The number of ham, and the share of spam missed when 0, 1, 2... of them may be junked."""
    values, is_spam = np.asarray(scores, np.float64), np.asarray(spam, bool)
    thresholds = np.append(np.sort(values[~is_spam])[::-1], -np.inf)
    missed = np.searchsorted(np.sort(values[is_spam]), thresholds, "right") / np.count_nonzero(is_spam)
    return len(thresholds) - 1, missed
