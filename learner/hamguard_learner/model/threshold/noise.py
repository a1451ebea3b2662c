"""Which labels are wrong, judged from held-out scores.

With clean labels, the share labelled spam is a sigmoid of the score (Platt scaling). Careless labelling
lifts both its ends off 0 and 1, because it strikes obvious mail as often as doubtful mail. Hard ham, by
contrast, thins out as the score rises. Fitting the two floors therefore tells how many labels are wrong,
and which, without throwing the hard ham away.
"""

from dataclasses import dataclass

import numpy as np

from hamguard_learner.arrays import Flags, Floats
from hamguard_learner.model.budget import interval
from hamguard_learner.model.example import MIN_LABELS

MAX_NOISE = 0.15
"""The largest share of a class that may be put down to wrong labels. Past it, the model is to blame."""
_MIN_CARELESSNESS = 0.005
"""Fewer wrong spam labels than this share of the ham are as likely to be hard spam."""
_LOPSIDED = 2.5
"""How many times more often spam may seem mislabelled than ham does, and still be put down to chance."""
_EVIDENCE = 5.0
"""The gain in log-likelihood at which a floor is believed: about one clean set in a thousand reaches it."""
_BINS = 128
_ITERATIONS = 16
_USUAL_LINE = np.array([12.0, 0.0])
_PULL = 0.005 * np.eye(2)
"""A weak pull towards the usual slope and offset, which settles the sigmoid when no scores overlap."""


@dataclass(frozen=True, slots=True)
class _Fit:
    wrong: Floats
    """By label (ham, spam) and bin, the probability that the label is wrong."""
    log_likelihood: float


def wrong_label_probabilities(scores: Floats, spam: Flags, *, proven: bool = True) -> Floats:
    """For each ham label the probability that it is wrong, and 0 for each spam label.

    If `proven`, all are 0 unless a test shows noise. Mirror the scores and labels to judge spam labels.
    """
    none = np.zeros(len(scores))
    if min(np.count_nonzero(spam), np.count_nonzero(~spam)) < MIN_LABELS:
        return none
    low, high = np.median(scores[~spam]), np.median(scores[spam])
    # Mislabelled spam scores like other spam. If no ham scores that high, the fit can be skipped.
    if high <= low or scores[~spam].max() < np.quantile(scores[spam], 0.25):
        return none
    edges = np.linspace(-2, 2, _BINS)
    position = np.clip((2 * scores - low - high) / (high - low), -2, 2)
    bins = np.rint((position + 2) / 4 * (_BINS - 1)).astype(np.intp)
    counts = np.bincount(bins + _BINS * spam, minlength=2 * _BINS).reshape(2, _BINS).astype(np.float64)
    noisy = _fit(edges, counts, ham_floor=0.02)
    believed = (
        not proven
        or _gathers_among_spam(position[~spam], position[spam])
        or noisy.log_likelihood - _fit(edges, counts, ham_floor=0).log_likelihood > _EVIDENCE
    )
    return np.where(spam, 0, noisy.wrong[0, bins]) if believed else none


def careless_ham_probabilities(scores: Floats, spam: Flags) -> Floats:
    """As `wrong_label_probabilities`, but all 0 unless the other class has its share of wrong labels too.

    By scores alone, ham that looks just like spam cannot be told from spam that is labelled ham. Careless
    labelling gives itself away by also putting obvious ham among the spam, which hard ham does not.
    """
    wrong = wrong_label_probabilities(scores, spam)
    if not wrong.any():
        return wrong
    carelessness = wrong_label_probabilities(-scores, ~spam).sum() / np.count_nonzero(~spam)
    needed = max(_MIN_CARELESSNESS, wrong.sum() / np.count_nonzero(spam) / _LOPSIDED)
    return wrong if carelessness >= needed else np.zeros(len(scores))


def _gathers_among_spam(ham: Floats, spam: Floats) -> bool:
    """Whether ham scores are denser among the spam than between the classes. Hard ham thins out instead.

    The likelihood ratio misses this when the classes lie far apart, as no scores then fix the sigmoid.
    """
    start, end = np.quantile(spam, [0.2, 0.95])
    if start <= 0:
        return False
    amid, beyond_the_middle = (
        int(np.sum((ham >= start) & (ham <= end))),
        int(np.sum((ham > 0) & (ham <= end))),
    )
    return bool(interval(amid, beyond_the_middle)[0] > (end - start) / end)


def _fit(position: Floats, counts: Floats, ham_floor: float) -> _Fit:
    """Expectation-maximisation from a starting share of spam labelled ham. A share of 0 stays 0."""
    design = np.stack([position, np.ones_like(position)])
    totals = counts.sum(axis=0)
    line, spam_floor = _USUAL_LINE, 0.02
    for _ in range(_ITERATIONS):
        truly_spam = 1 / (1 + np.exp(-(line @ design).clip(-30, 30)))
        flipped = np.array([truly_spam * ham_floor, (1 - truly_spam) * spam_floor])
        labelled = flipped + np.array([(1 - truly_spam) * (1 - spam_floor), truly_spam * (1 - ham_floor)])
        wrong = flipped / labelled
        wrong_ham, wrong_spam = counts * wrong
        expected_spam = wrong_ham + counts[1] - wrong_spam
        ham_floor = min(wrong_ham.sum() / (expected_spam.sum() + 1), MAX_NOISE)
        spam_floor = min(wrong_spam.sum() / ((totals - expected_spam).sum() + 1), MAX_NOISE)
        gradient = design @ (expected_spam - totals * truly_spam) - _PULL @ (line - _USUAL_LINE)
        curvature = (design * (totals * truly_spam * (1 - truly_spam))) @ design.T + _PULL
        line = line + np.linalg.solve(curvature, gradient).clip(-2, 2)
    return _Fit(wrong, float((counts * np.log(labelled)).sum()))
