"""Scoring each row with a model that did not train on it."""

from collections.abc import Callable

import numpy as np

from hamguard_learner.arrays import Flags, Floats, Rows

FOLDS = 3

Folds = list[tuple[Rows, Rows]]
"""For each fold, the rows to train on and the rows to test."""


def out_of_fold(folds: Folds, score: Callable[[Rows, Rows], Floats]) -> tuple[Rows, Floats]:
    """The rows that some fold tests, and `score(train, test)` for each from the last fold that does.

    Folds that run forward in time never test the first rows, and repeated ones test a row several times.
    """
    rows = np.concatenate([test for _, test in folds])[::-1]
    scores = np.concatenate([score(train, test) for train, test in folds])[::-1]
    rows, last = np.unique(rows, return_index=True)
    return rows, scores[last]


def has_both_classes(positive: Flags) -> bool:
    return bool(positive.any() and not positive.all())
