"""What the estimators add to the code that they share with a retrain."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from hamguard_learner.arrays import Flags, Floats, Rows
from hamguard_learner.model.budget import DELTA, allowed_errors
from hamguard_learner.model.interval import fpr_bound
from hamguard_learner.training.folds import Folds, has_both_classes
from hamguard_learner.training.two_stage import hard_rows

Stage = TypeVar("Stage")


@dataclass(frozen=True, slots=True)
class Stages(Generic[Stage]):
    first: Stage
    second: Stage | None
    """None if the rows that reach the threshold lack a class. The first stage then decides alone."""
    threshold: float
    """The first-stage score from which the second stage decides."""


def out_of_fold(folds: Folds, score: Callable[[Rows, Rows], Floats]) -> tuple[Rows, Floats]:
    """The rows that some fold tests, and `score(train, test)` for each from the last fold that does.

    Folds that run forward in time never test the first rows, and repeated ones test a row several times.
    """
    rows = np.concatenate([test for _, test in folds])[::-1]
    scores = np.concatenate([score(train, test) for train, test in folds])[::-1]
    rows, last = np.unique(rows, return_index=True)
    return rows, scores[last]


def np_threshold(ham_scores: ArrayLike, max_fpr: float, delta: float = DELTA) -> tuple[float, float]:
    """The Neyman-Pearson threshold for held-out ham scores, and the bound on its false-positive rate.

    Positive means score > threshold. With too few scores for the budget the threshold is the highest of
    them and the bound exceeds max_fpr; with none, nothing is positive and no bound is claimed.
    """
    scores = np.asarray(ham_scores, dtype=np.float64)
    n = len(scores)
    if n == 0:
        return math.inf, 1.0
    k = max(allowed_errors(n, max_fpr, delta), 0)
    return float(np.partition(scores, n - 1 - k)[n - 1 - k]), fpr_bound(k, n, delta)


@dataclass(frozen=True, slots=True, eq=False)
class TwoStageFitter(Generic[Stage]):
    """Knows the data only by row number, so it may be a matrix or text."""

    fit_stage: Callable[[Rows | None], Stage]
    """Trains the learner on some rows, or with None on all."""
    score: Callable[[Stage, Rows], Floats]
    positive: Flags
    weights: Floats

    def fit(self, theta: float, folds: Folds) -> Stages[Stage]:
        first = self.fit_stage(None)
        rows, scores = out_of_fold(folds, lambda train, test: self.score(self.fit_stage(train), test))
        threshold, places = hard_rows(scores, self.positive[rows], self.weights[rows], theta)
        hard = rows[places]
        second = self.fit_stage(hard) if has_both_classes(self.positive[hard]) else None
        return Stages(first, second, threshold)
