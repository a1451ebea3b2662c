"""From held-out scores to a threshold that keeps a budget, and a bound on what it junks."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hamguard_learner.arrays import Floats
from hamguard_learner.model import starter
from hamguard_learner.model.budget import allowed_errors, fpr_bound
from hamguard_learner.model.example import MIN_LABELS
from hamguard_learner.model.threshold.estimate import estimate, steadied
from hamguard_learner.model.threshold.held_out import HeldOut, window
from hamguard_learner.model.threshold.noise import careless_ham_probabilities

NO_FAIR_HAM = "too few good messages were labelled whatever their verdict"
HIDDEN_HAM = (
    "the good mail that is labelled had been delivered, so it cannot show how much was junked; "
    "answer the audit sample"
)


@dataclass(frozen=True, slots=True)
class Calibration:
    max_fpr: float
    threshold: float
    """Raw scores above this are spam."""
    bound: float
    """The 95% bound on the false-positive rate that the data supports. It may exceed max_fpr."""
    ham: int
    spam: int
    discounted: int
    """Ham above the threshold whose label looks wrong. The bound counts it, and the threshold does not."""
    catch_rate: float
    mailings: int = 0
    """How many draws the ham is, with near copies counted as one."""
    not_shown: str = ""
    """Why no bound is claimed, if none is. `bound` is then 1."""


class _Limit(NamedTuple):
    """What some ham says of a budget."""

    score: float
    """The bound holds for any threshold from this one up."""
    threshold: float
    bound: float
    discounted: int
    draws: int


def calibrate(
    held_out: HeldOut,
    max_fpr: float,
    starter_weight: float = 0,
    *,
    hidden: float = 1.0,
    bare: bool = False,
    first_format: bool = False,
    at_least: float = -math.inf,
) -> Calibration:
    """For scores with that much of the starter's opinion added; if `bare`, on a node without the encoder.

    `hidden` is the most good mail, as a share, that may have been junked and never labelled. Unless it is
    small, labels that a verdict could have hidden may raise the threshold, but cannot lower it.
    """

    def scores_of(rows: HeldOut) -> Floats:
        scores = rows["bare" if bare else "score"] + starter_weight * rows["starter"]
        return np.asarray(scores, np.float64)

    rows = window(held_out, max_fpr)
    ham, spam = rows[~rows["spam"]], scores_of(rows[rows["spam"]])
    if not len(ham):
        threshold = float(spam.max(initial=starter.THRESHOLD * starter_weight))
        return Calibration(max_fpr, threshold, 1.0, 0, len(rows), 0, 0.0, not_shown=NO_FAIR_HAM)

    hidden = hidden if ham["hideable"].any() else 0.0
    censored = is_censored(hidden, max_fpr)
    evidence = [rows, _unhidden(held_out, max_fpr)] if censored else [rows]
    allowance = 0.0 if censored else hidden
    limits = [_limit(each, scores_of(each), max_fpr - allowance, first_format) for each in evidence]

    threshold = _into_the_gap(max(each.threshold for each in limits), spam)
    # A young site's ham says little about other good mail. The bound needs only that no more of it is junked.
    threshold += starter_weight * (_trusting_the_starter(spam) - threshold)
    threshold = max(threshold, at_least, *(each.score for each in limits))

    counted, draws = int(np.sum(~evidence[-1]["spam"])), limits[-1].draws
    not_shown = (
        NO_FAIR_HAM if not ham["fair"].all() else HIDDEN_HAM if censored and counted < MIN_LABELS else ""
    )
    return Calibration(
        max_fpr,
        threshold,
        1.0 if not_shown else min(max(each.bound for each in limits) + allowance, 1.0),
        counted,
        len(spam),
        max(each.discounted for each in limits),
        float(np.mean((spam > threshold) & ~rows["spared"][rows["spam"]])) if len(spam) else 0.0,
        draws,
        not_shown,
    )


def is_censored(hidden: float, max_fpr: float) -> bool:
    """Whether so much good mail may be hidden in Junk that the budget cannot just make room for it."""
    return hidden > max_fpr / 2


def _unhidden(held_out: HeldOut, max_fpr: float) -> HeldOut:
    """The spam, and the ham that would have been labelled even if it had been junked."""
    return window(held_out[held_out["spam"] | (held_out["fair"] & ~held_out["hideable"])], max_fpr)


def _limit(rows: HeldOut, scores: Floats, max_fpr: float, first_format: bool) -> _Limit:
    """The budget must hold for messages, and also for mailings, since near copies fail together."""
    spam = rows["spam"]
    if spam.all():
        return _Limit(-math.inf, estimate(scores[:0], scores, max_fpr), 1.0, 0, 0)
    wrong = careless_ham_probabilities(scores, spam) * ~rows["confirmed"]
    order = np.flatnonzero(~spam)[np.argsort(-scores[~spam], kind="stable")]
    overruled = rows["overruled"][order]
    order = np.concatenate([order[overruled], order[~overruled]])
    mailings = np.where(rows["mailing"], rows["mailing"], rows["key"])[order]
    worst_of_each = order[np.sort(np.unique(mailings, return_index=True)[1])]
    by_message, by_mailing = (
        _limit_of_draws(
            scores[draws],
            wrong[draws],
            int(rows["overruled"][draws].sum()),
            scores[spam],
            max_fpr,
            first_format,
        )
        for draws in (order, worst_of_each)
    )
    return _Limit._make(map(max, by_message, by_mailing))._replace(draws=by_mailing.draws)


def _limit_of_draws(
    ham: Floats, wrong: Floats, overruled: int, spam: Floats, max_fpr: float, first_format: bool
) -> _Limit:
    """The first `overruled` ham are junked at any threshold, and the others come highest first."""
    genuine = len(ham) - round(wrong.sum())
    allowed = allowed_errors(genuine, max_fpr)
    if allowed < 0:  # The budget is then aimed at, and the bound says what so few do show.
        errors = 0 if first_format else min(round(genuine * max_fpr), genuine - 1)
    else:  # Which labels are wrong is itself an estimate, so half of the allowance is kept back for it.
        errors = allowed // 2 if wrong.any() else allowed
    # Each ham counts as one error times the chance that its label is right.
    top, rank = np.clip(np.searchsorted(np.cumsum(1 - wrong), [0.5, errors + 0.5]), overruled, None).tolist()
    top, rank = min(top, len(ham) - 1), min(rank, len(ham) - 1)
    score = float(ham[rank])
    if wrong.any() and allowed >= 0 and errors >= overruled:
        score = steadied(score, ham[overruled:], 1 - wrong[overruled:], errors - overruled)
        rank = overruled + int(np.sum(ham[overruled:] > score))
    threshold = score if allowed >= 0 else max(score, estimate(ham[top:], spam, max_fpr, first_format))
    return _Limit(
        score, threshold, fpr_bound(max(rank, overruled), len(ham)), round(wrong[:rank].sum()), len(ham)
    )


def _trusting_the_starter(spam: Floats) -> float:
    """The starter's threshold; or a lower one, if the starter takes most of this site's spam for ham."""
    return min(starter.THRESHOLD, float(np.median(spam)) - 2) if len(spam) else starter.THRESHOLD


def _into_the_gap(threshold: float, spam: Floats) -> float:
    """Halfway up to the lowest spam that is caught, though not past the classifier's own boundary.

    Where the classes lie far apart this costs no spam, and spares ham that is merely unfamiliar.
    """
    caught = spam[spam > threshold]
    return max(threshold, min(float(threshold + caught.min()) / 2, 0.0)) if len(caught) else threshold
