"""From scores given before the label was learned to a threshold that keeps a budget."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hamguard_learner.arrays import Floats
from hamguard_learner.model.budget import allowed_errors, fpr_bound, ham_needed
from hamguard_learner.model.example import MIN_LABELS, Example
from hamguard_learner.model.noise import wrong_label_probabilities

HELD_OUT = np.dtype(
    [
        *[("key", "<i8"), ("score", "<f8"), ("spam", "?"), ("fair", "?"), ("confirmed", "?")],
        *[("bare", "<f8"), ("starter", "<f8")],
    ]
)
HeldOut = NDArray[np.void]
"""Rows of HELD_OUT, oldest first."""

MAX_HELD_OUT = 60_000
"""How many scores of each class, fair or not, are kept."""
_MIN_WINDOW = 2500
_TAIL = 10
_USUAL_FPR, _USUAL_SLOPE = 0.014, 1.3
"""A young model scores this share of ham above 0, and e times less with each such step. Measured on draws of
50 to 500 labels from the corpus's training part."""
_USUAL_WEIGHT = 3
_STARTER_THRESHOLD = 2.0
"""Where the threshold lies while the starter has its full weight: a little past the starter's own."""


class Scores(NamedTuple):
    """Of one message, from before its label was learned."""

    score: float
    bare: float
    """Without what the encoder adds."""
    starter: float = 0.0
    """The starter's opinion, if it has a part in the model."""


@dataclass(frozen=True, slots=True)
class Calibration:
    max_fpr: float
    threshold: float
    """Raw scores above this are spam."""
    bound: float
    """The 95% bound on the false-positive rate that the data supports. Above max_fpr when ham is short."""
    ham: int
    spam: int
    discounted: int
    """Ham above the threshold that was not counted against the budget because its label looks wrong."""
    catch_rate: float


def held_out(scored: Iterable[tuple[Example, Scores]]) -> HeldOut:
    rows = [(e.key, s.score, e.spam, e.fair, e.confirmed, s.bare, s.starter) for e, s in scored]
    return np.array(rows, HELD_OUT)


def latest(rows: HeldOut, size: int = MAX_HELD_OUT) -> HeldOut:
    """The newest rows of each kind, so that a run of one kind cannot push out the others."""
    if len(rows) <= size:
        return rows
    kinds = rows["spam"] + 2 * rows["fair"].astype(np.int8)
    kept = np.concatenate([np.flatnonzero(kinds == kind)[-size:] for kind in range(4)])
    return rows.take(np.sort(kept))


def window(rows: HeldOut, max_fpr: float) -> HeldOut:
    """The rows that set the threshold: recent, and fair unless a class has next to no fair labels."""
    rows = latest(rows, max(_MIN_WINDOW, 4 * ham_needed(max_fpr)))
    fair_counts = np.bincount(rows["spam"][rows["fair"]], minlength=2)
    return rows.compress(rows["fair"] | np.where(rows["spam"], *(fair_counts[::-1] < MIN_LABELS)))


def calibrate(
    rows: HeldOut,
    max_fpr: float,
    starter_weight: float = 0,
    *,
    bare: bool = False,
    first_format: bool = False,
    at_least: float = -math.inf,
) -> Calibration:
    """For scores with that much of the starter's opinion added; if `bare`, on a node without the encoder."""
    rows = window(rows, max_fpr)
    scores, spam = rows["bare" if bare else "score"] + starter_weight * rows["starter"], rows["spam"]
    if spam.all():
        return Calibration(
            max_fpr, float(scores.max(initial=_STARTER_THRESHOLD * starter_weight)), 1.0, 0, len(rows), 0, 0.0
        )
    wrong = wrong_label_probabilities(scores, spam) * ~rows["confirmed"]
    order = np.argsort(-scores[~spam])
    ham, wrong = scores[~spam][order], wrong[~spam][order]
    genuine = len(ham) - round(wrong.sum())
    allowed = allowed_errors(genuine, max_fpr)
    # Too few ham cannot show that the budget holds, so it is aimed at, and the bound says what they do show.
    aimed_at = 0 if first_format else min(round(genuine * max_fpr), genuine - 1)
    errors = allowed if allowed >= 0 else aimed_at
    # From the highest score down, each ham counts as one error times the chance that its label is right.
    counted = np.cumsum(1 - wrong)
    top, rank = np.minimum(np.searchsorted(counted, [0.5, errors + 0.5]), len(ham) - 1).tolist()
    threshold, bound = float(ham[rank]), fpr_bound(errors, genuine)
    if allowed < 0:
        threshold = max(threshold, _estimate(ham[top:], scores[spam], max_fpr, first_format))
    threshold = _into_the_gap(threshold, scores[spam])
    # A young site's ham says little about other good mail. The bound needs only that no more of it is junked.
    threshold += starter_weight * (_trusting_the_starter(scores[spam]) - threshold)
    threshold = max(threshold, float(ham[rank]), at_least)
    if not rows["fair"][~spam].all():
        bound = 1.0
    caught = float(np.mean(scores[spam] > threshold)) if spam.any() else 0.0
    return Calibration(max_fpr, threshold, bound, len(ham), int(spam.sum()), rank - errors, caught)


def _estimate(ham: Floats, spam: Floats, max_fpr: float, first_format: bool) -> float:
    """A threshold for too few ham (highest first): the usual one, moved towards a fit to their own tail.

    The highest of a hundred scores is mostly luck, so the fit gains weight only as errors become likely.
    The estimate stops at the median spam, so that obvious spam is still caught.
    """
    tail, expected = ham[: _TAIL + 1], len(ham) * max_fpr
    fitted = tail[-1] + np.mean(tail - tail[-1]) * math.log(len(tail) / expected)
    usual = _USUAL_SLOPE * math.log(_USUAL_FPR / max_fpr)
    estimate = usual + (fitted - usual) * expected / (expected + _USUAL_WEIGHT)
    if first_format:  # Such a model keeps its verdicts, which came from the tail alone.
        estimate = ham[0] - np.mean(tail - tail[-1]) * math.log((len(ham) + 1) * max_fpr)
    return float(min(estimate, np.median(spam)) if len(spam) else estimate)


def _trusting_the_starter(spam: Floats) -> float:
    """The starter's threshold; or a lower one, if the starter takes most of this site's spam for ham."""
    return min(_STARTER_THRESHOLD, float(np.median(spam)) - 2) if len(spam) else _STARTER_THRESHOLD


def _into_the_gap(threshold: float, spam: Floats) -> float:
    """Halfway up to the lowest spam that is caught, though not past the classifier's own boundary.

    Where the classes lie far apart this costs no spam, and spares ham that is merely unfamiliar.
    """
    caught = spam[spam > threshold]
    return max(threshold, min(float(threshold + caught.min()) / 2, 0.0)) if len(caught) else threshold
