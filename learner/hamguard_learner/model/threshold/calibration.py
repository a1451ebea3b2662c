"""From held-out scores to a threshold that keeps a budget, and a bound on what it junks."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hamguard_learner.arrays import Floats
from hamguard_learner.model.budget import passed_over
from hamguard_learner.model.example import MIN_LABELS
from hamguard_learner.model.interval import fpr_bound
from hamguard_learner.model.threshold.held_out import HeldOut, window
from hamguard_learner.model.threshold.noise import discounts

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


class _Ham(NamedTuple):
    scores: Floats
    """Infinite where a report junked the message, since no threshold would have spared it."""
    genuine: Floats
    """The chance that each label is right."""

    def threshold(self, errors: Callable[[int], int]) -> float:
        """The highest score that is left when so many errors are passed over."""
        order = np.argsort(-self.scores, kind="stable")
        left = np.cumsum(self.genuine[order]) > max(errors(round(self.genuine.sum())), 0) + 0.5
        return float(self.scores[order][left & np.isfinite(self.scores[order])].max(initial=-math.inf))

    def joined(self, scores: Floats) -> "_Ham":
        return _Ham(np.append(self.scores, scores), np.append(self.genuine, np.ones(len(scores))))


def calibrate(
    held_out: HeldOut,
    other_ham: Floats,
    max_fpr: float,
    hidden: float | None,
    *,
    column: str = "score",
    rule: Callable[[int, float], int] = passed_over,
    at_least: float = -math.inf,
) -> Calibration:
    """The rule must hold for the site's ham, and for that together with `other_ham`, of many kinds.

    `hidden` is the share of good mail that may have been junked and never labelled, and comes off the budget.
    If it is None, for too much, the rule must also hold for the labels that no verdict could have hidden.
    """
    rows = window(held_out, max_fpr)
    ham, spam = rows[~rows["spam"]], rows[column][rows["spam"]]
    hidden = hidden if ham["hideable"].any() else 0.0
    samples = list(_samples(rows, column))
    if hidden is None:
        unhidden = held_out["spam"] | (held_out["fair"] & ~held_out["hideable"])
        samples += _samples(window(held_out[unhidden], max_fpr), column)

    def errors(count: int) -> int:
        return rule(count, max_fpr - (hidden or 0))

    limits = [each.threshold(errors) for each in samples]
    threshold = max(at_least, *limits, *(each.joined(other_ham).threshold(errors) for each in samples))
    # The budget is a limit and no aim: it is not spent where there is no spam to gain.
    if len(caught := spam[spam > threshold]):
        threshold = max(threshold, min(float(threshold + caught.min()) / 2, 0.0))
    bounds = (
        fpr_bound(max(int(np.sum(each.scores > limit)), errors(round(each.genuine.sum()))), len(each.scores))
        for each, limit in zip(samples, limits, strict=True)
    )
    messages, mailings = (len(each.scores) for each in samples[-2:])
    not_shown = HIDDEN_HAM if hidden is None and messages < MIN_LABELS else ""
    not_shown = not_shown if len(ham) and ham["fair"].all() else NO_FAIR_HAM
    return Calibration(
        max_fpr,
        threshold,
        1.0 if not_shown else min(max(bounds) + (hidden or 0), 1.0),
        messages,
        len(spam),
        round(np.sum(1 - samples[0].genuine[samples[0].scores > limits[0]])),
        float(np.mean(spam > threshold)) if len(spam) else 0.0,
        mailings,
        not_shown,
    )


def _samples(rows: HeldOut, column: str) -> Iterator[_Ham]:
    """The ham as messages; then as mailings, each by its highest score, since near copies fail together."""
    genuine = 1 - discounts(rows[column], rows["spam"]) * ~rows["confirmed"]
    scores = np.where(rows["overruled"], math.inf, rows[column])
    order = np.flatnonzero(~rows["spam"])[np.argsort(-scores[~rows["spam"]], kind="stable")]
    mailings = np.where(rows["mailing"], rows["mailing"], rows["key"])[order]
    for draws in order, order[np.unique(mailings, return_index=True)[1]]:
        yield _Ham(scores[draws], genuine[draws])
