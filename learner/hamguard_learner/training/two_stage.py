"""Two-stage learning and utility, for any learner. A retrain and the public estimators both run this.

See Yih, Goodman and Hulten, "Learning at Low False Positive Rates", CEAS 2006, Algorithms 1 and 3.
Algorithm 2, which scores with both stages, is `hamguard_learner.rules.two_stage_score`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from hamguard_learner.arrays import Flags, Floats, Rows
from hamguard_learner.training.folds import Folds, has_both_classes, out_of_fold

Stage = TypeVar("Stage")


@dataclass(frozen=True, slots=True)
class Stages(Generic[Stage]):
    first: Stage
    second: Stage | None
    """None if the rows that reach the threshold lack a class. The first stage then decides alone."""
    threshold: float
    """The first-stage score from which the second stage decides."""


def utility_weights(positive: Flags, utility: float) -> Floats:
    """Each negative counts as `utility` positives."""
    return np.where(positive, 1.0, utility)


def hard_rows(scores: Floats, positive: Flags, weights: Floats, theta: float) -> tuple[float, Rows]:
    """The score that the top `theta` of the negatives reach, and all the rows that reach it."""
    negative = ~positive
    threshold = -float(
        np.quantile(-scores[negative], theta, method="inverted_cdf", weights=weights[negative])
    )
    return threshold, np.flatnonzero((scores >= threshold) & (weights > 0))


@dataclass(frozen=True, slots=True, eq=False)
class TwoStageFitter(Generic[Stage]):
    """Knows the data only by row number, so it may be a matrix, text or hashed features."""

    fit_stage: Callable[[Rows | None], Stage]
    """Trains the learner on some rows, or with None on all."""
    score: Callable[[Stage, Rows], Floats]
    positive: Flags
    weights: Floats

    def fit(self, theta: float, folds: Folds) -> Stages[Stage]:
        first = self.fit_stage(None)
        rows, scores = out_of_fold(folds, lambda train, test: self.score(self.fit_stage(train), test))
        return self.add_second_stage(first, theta, rows, scores)

    def add_second_stage(self, first: Stage, theta: float, rows: Rows, scores: Floats) -> Stages[Stage]:
        """Train on those of the rows that their out-of-fold scores show to be hard."""
        threshold, places = hard_rows(scores, self.positive[rows], self.weights[rows], theta)
        hard = rows[places]
        second = self.fit_stage(hard) if has_both_classes(self.positive[hard]) else None
        return Stages(first, second, threshold)
