"""Least squares, logistic regression, naive Bayes and the linear SVM, each ending as one weight vector.

Mail is turned into a matrix one chunk at a time, so memory does not grow with the number of labels.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.linear_model import SGDClassifier
from sklearn.utils.extmath import row_norms

from hamguard_learner.arrays import Flags, Floats, Rows
from hamguard_learner.features.vector import DIMENSION
from hamguard_learner.model.stages import TYPICAL_MARGIN, Indices, Linear, RiskArea, TwoStage, Weights
from hamguard_learner.training.folds import has_both_classes
from hamguard_learner.training.timeline import Timeline
from hamguard_learner.training.two_stage import utility_weights

Learner = Literal["ridge", "logistic", "bayes", "svm"]

CHUNK = 6000
SMOOTHING = 5.0

# Loss, step size and passes. Stopping after these passes is what regularises.
_DESCENTS = {"ridge": ("squared_error", 0.5, 20), "logistic": ("log_loss", 10, 9), "svm": ("hinge", 0.5, 9)}
_MIN_PASSES = 3


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """What a learner sees of labelled mail."""

    keys: NDArray[np.int64]
    features: list[Indices]
    spam: Flags
    weights: Floats
    width: int = DIMENSION

    @classmethod
    def of(cls, timeline: Timeline) -> Self:
        keys = np.array([example.key for example in timeline.examples], np.int64)
        features: list[Indices] = [example.features.indices for example in timeline.examples]
        return cls(keys, features, timeline.spam, np.ones(len(keys)))

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: Rows) -> Self:
        features = [self.features[row] for row in rows.tolist()]
        return type(self)(self.keys[rows], features, self.spam[rows], self.weights[rows], self.width)

    def compacted(self) -> Self:
        """With only the columns that occur, which makes fits cheaper but not servable."""
        seen = self.counts.any(axis=0)
        columns = (np.cumsum(seen) - 1).astype(np.uint32)
        return replace(self, features=[columns[row] for row in self.features], width=max(int(seen.sum()), 1))

    @cached_property
    def counts(self) -> NDArray[np.float32]:
        """For ham and for spam, the weight of the messages that have each feature."""
        counts = np.zeros((2, self.width), np.float32)
        for row, spam, weight in zip(self.features, self.spam.tolist(), self.weights.tolist(), strict=True):
            np.add.at(counts[int(spam)], row, np.float32(weight))
        return counts

    def scores(self, classifier: Linear | TwoStage | RiskArea) -> Floats:
        return np.array([classifier.decide(row).raw for row in self.features])


def fit_linear(learner: Learner, data: TrainingSet, utility: float = 1) -> Linear:
    """One stage, in which each ham weighs `utility` times as much as a spam."""
    if not has_both_classes(data.spam):
        return Linear(np.zeros(data.width, np.float32), 0.0)
    if learner == "bayes":
        return _standardised(Linear(_log_ratios(data, utility), 0.0), data)
    linear = _descend(learner, data, utility)
    if learner == "logistic":
        return linear
    return Linear(linear.weights * TYPICAL_MARGIN, linear.bias * TYPICAL_MARGIN)


def _log_ratios(data: TrainingSet, utility: float = 1) -> Weights:
    """Multinomial naive Bayes: how much likelier each feature is in spam. 0 for those never seen.

    Each class is smoothed in proportion to its size. Otherwise a feature of all mail would favour one class.
    """
    counts = data.counts * utility_weights(np.array([[False], [True]]), utility).astype(np.float32)
    totals = counts.sum(axis=1, keepdims=True) + 1
    ham, spam = counts / totals + np.float32(SMOOTHING) / totals.sum()
    return np.asarray(np.log(spam / ham), np.float32)


def _descend(learner: Learner, data: TrainingSet, utility: float) -> Linear:
    """Gradient descent on features scaled by their naive Bayes log-ratios, averaged over its last third."""
    loss, step, passes = _DESCENTS[learner]
    passes = max(_MIN_PASSES, round(passes * min(1, CHUNK / len(data)) ** 0.4))
    scale = _unit_scale(data)
    descent = SGDClassifier(loss, penalty=None, learning_rate="constant", eta0=step, tol=None, random_state=0)
    descent.set_params(max_iter=passes, average=passes * len(data) * 2 // 3)

    def prepared(chunk: TrainingSet) -> dict[str, Any]:
        # Divided by the utility, so that no message takes more than a whole step.
        matrix, weights = (
            _matrix(chunk, scale),
            chunk.weights * (utility_weights(chunk.spam, utility) / utility),
        )
        if learner == "ridge":
            # A longer step would overshoot the message's target, and least squares would diverge.
            weights = weights / np.maximum(step * _squared_lengths(matrix), 1)
        return {"X": matrix, "y": chunk.spam, "sample_weight": weights}

    if len(data) <= CHUNK:
        descent.fit(**prepared(data))
    else:
        for rows in _shuffled_chunks(len(data), passes):
            descent.partial_fit(**prepared(data.take(rows)), classes=[False, True])
    return Linear((descent.coef_[0] * scale).astype(np.float32), float(descent.intercept_[0]))


def _unit_scale(data: TrainingSet) -> Weights:
    """The log-ratios, sized so that messages have length 1 on average and one step size suits all mail."""
    ratios = _log_ratios(data)
    some = data.take(np.arange(0, len(data), math.ceil(len(data) / 500)))
    return ratios / np.float32(math.sqrt(_squared_lengths(_matrix(some, ratios)).mean()) or 1)


def _squared_lengths(matrix: csr_array) -> Floats:
    return np.asarray(row_norms(matrix, squared=True), np.float64)


def _shuffled_chunks(size: int, passes: int) -> Iterator[Rows]:
    random = np.random.default_rng(0)
    for _ in range(passes):
        yield from np.array_split(random.permutation(size), math.ceil(size / CHUNK))


def _matrix(data: TrainingSet, scale: Weights) -> csr_array:
    lengths = np.array([len(row) for row in data.features])
    columns = np.concatenate(data.features, dtype=np.int32)
    values = scale.take(columns)
    values /= np.repeat(np.sqrt(lengths, dtype=np.float32), lengths)
    offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
    return csr_array((values, columns, offsets), shape=(len(data), data.width))


def _standardised(linear: Linear, data: TrainingSet) -> Linear:
    """Rescaled to match logistic regression, so that online steps suit it and folds can be pooled."""
    scores = data.scores(linear)
    ham, spam = float(np.median(scores[~data.spam])), float(np.median(scores[data.spam]))
    factor = 2 * TYPICAL_MARGIN / (spam - ham) if spam > ham else 1.0
    return Linear(linear.weights * factor, (linear.bias - (ham + spam) / 2) * factor)
