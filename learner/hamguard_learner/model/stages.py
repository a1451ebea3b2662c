"""A linear stage, and the two papers' classifiers that are made of such stages."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hamguard_learner.rules import (
    in_risk_area,
    nearest_voters,
    positive_run,
    risk_area_score,
    two_stage_score,
)

Indices = NDArray[np.uint32] | NDArray[np.intp]
Weights = NDArray[np.float32]

TYPICAL_MARGIN = 7.0
"""The log odds that logistic regression gives a typical spam. The other learners are scaled to match."""


def feature_value(count: int) -> float:
    """The value of each feature in a message that has `count` of them, so that every message has length 1."""
    return 1 / math.sqrt(max(count, 1))


def dot(weights: Weights, indices: Indices) -> float:
    return float(weights.take(indices).sum()) * feature_value(len(indices))


class Decision(NamedTuple):
    raw: float
    stage: str
    margin: float
    """The linear score behind `raw`, on the scale of log odds."""
    weights: Weights
    """The weights that gave that score."""
    bare: float
    """What `raw` would be on a node that lacks the encoder."""
    inputs: Mapping[str, float]
    """What a cascade's second stage saw. Empty unless the message was doubtful."""

    @classmethod
    def of(cls, raw: float, stage: str, margin: float, weights: Weights) -> Self:
        """For a decision by words alone."""
        return cls(raw, stage, margin, weights, raw, {})


@dataclass(frozen=True, slots=True, eq=False)
class Linear:
    weights: Weights
    bias: float

    def score(self, indices: Indices) -> float:
        return dot(self.weights, indices) + self.bias

    def decide(self, indices: Indices, shift: float = 0) -> Decision:
        """Judge a message. `shift` is what online learning adds to every linear score."""
        margin = self.score(indices) + shift
        return Decision.of(margin, "stage 1", margin, self.weights)


@dataclass(frozen=True, slots=True, eq=False)
class TwoStage:
    first: Linear
    second: Linear
    gate: float
    """The first-stage score from which the second stage decides."""

    def decide(self, indices: Indices, shift: float = 0) -> Decision:
        first = self.first.score(indices) + shift
        if first < self.gate:
            return Decision.of(two_stage_score(first, 0.0, self.gate), "stage 1", first, self.first.weights)
        second = self.second.score(indices) + shift
        return Decision.of(two_stage_score(first, second, self.gate), "stage 2", second, self.second.weights)


@dataclass(frozen=True, slots=True, eq=False)
class RiskArea:
    """A linear SVM that, near its boundary, junks a message only if the nearest voters are all spam."""

    svm: Linear
    width: float
    votes: int
    keys: NDArray[np.int64]
    spam: NDArray[np.bool_]
    offsets: NDArray[np.int64]
    """Where each voter starts in `features`, and where the last one ends. Each has a feature."""
    features: NDArray[np.uint32]

    def decide(self, indices: Indices, shift: float = 0) -> Decision:
        margin = self.svm.score(indices) + shift
        if not in_risk_area(margin, self.width, two_sided=True):
            return Decision.of(margin, "svm", margin, self.svm.weights)
        voters = self.spam[self.nearest(indices)]
        unanimous = bool(positive_run(voters) == len(voters))
        raw = risk_area_score(margin, unanimous, self.width, two_sided=True)
        return Decision.of(raw, "risk area", margin, self.svm.weights)

    def nearest(self, indices: Indices) -> NDArray[np.intp]:
        """The voters, nearest first. Messages have unit length, so their inner products are cosines."""
        present = np.zeros(len(self.svm.weights), np.uint8)
        present[indices] = 1
        shared = np.add.reduceat(present.take(self.features), self.offsets[:-1], dtype=np.int32)
        cosines = shared / np.sqrt(np.diff(self.offsets)) * feature_value(len(indices))
        return nearest_voters(cosines, 1.0, self.votes)
