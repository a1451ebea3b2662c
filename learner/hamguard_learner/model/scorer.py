"""Judging mail with a model and with what has been learned since it was trained."""

import math
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from hamguard_learner.features.vector import Features
from hamguard_learner.labels import JUNK_SCORE
from hamguard_learner.model.archive import Buffer, CorruptArchive, pack, unpack
from hamguard_learner.model.calibration import Calibration
from hamguard_learner.model.memory import REPORT, Memory
from hamguard_learner.model.stages import Decision, RiskArea, TwoStage, Weights, dot, feature_value
from hamguard_learner.model.trained import Model

_TYPICAL_HAM_SCORE = -1.0
_TYPICAL_SPAM_SCORE = 15.0
_MIN_SPAN = 2.0
"""The least raw distance from the threshold to a typical message, which keeps scores in a sane range."""
_OVERRIDE = 1.0
"""How far past the threshold a report puts the raw score of a message that the model disagrees on."""


@dataclass(frozen=True, slots=True, eq=False)
class Layer:
    """The part of the served filter that changes between retrains."""

    weights: Weights
    memory: Memory
    calibration: Calibration
    reject_threshold: float | None

    def to_bytes(self) -> bytes:
        meta = {"kind": "layer", "calibration": asdict(self.calibration), "reject": self.reject_threshold}
        reports = self.memory.reports.view(np.uint8)
        return pack(meta, {"weights": self.weights, "reports": reports, "index": self.memory.index})

    @classmethod
    def from_bytes(cls, buffer: Buffer) -> Self:
        meta, arrays = unpack(buffer)
        if meta.get("kind") != "layer":
            raise CorruptArchive("the archive does not hold an online layer")
        memory = Memory(arrays["reports"].view(REPORT), arrays["index"])
        return cls(arrays["weights"], memory, Calibration(**meta["calibration"]), meta["reject"])


@dataclass(frozen=True, slots=True)
class Judgement:
    raw: float
    score: float
    """`raw` on SpamAssassin's scale: JUNK_SCORE or more exactly when the message is junked."""
    stage: str
    reported: bool
    """A remembered report overrode the model."""
    reject: bool

    @property
    def spam(self) -> bool:
        return self.score >= JUNK_SCORE


@dataclass(frozen=True, slots=True)
class Explanation:
    judgement: Judgement
    evidence: list[tuple[int, float]]
    """Each feature and what it adds to the score, strongest first."""
    neighbours: list[tuple[int, bool]]
    """The key and label of each message that voted in the risk area."""
    report: int | None
    """The key of the remembered report on this message or on a near copy."""


class Scorer:
    def __init__(self, model: Model, layer: Layer) -> None:
        self.model = model
        self.layer = layer
        self._threshold = layer.calibration.threshold
        ham, spam = model.typical_scores
        self._slope_below = (JUNK_SCORE - _TYPICAL_HAM_SCORE) / max(self._threshold - ham, _MIN_SPAN)
        self._slope_above = (_TYPICAL_SPAM_SCORE - JUNK_SCORE) / max(spam - self._threshold, _MIN_SPAN)

    def judge(self, features: Features, digest: str) -> Judgement:
        return self._judgement(self._decide(features), self.layer.memory.recall(features, digest))

    def explain(self, features: Features, digest: str) -> Explanation:
        decision, report = self._decide(features), self.layer.memory.recall(features, digest)
        indices = features.indices
        scale = feature_value(len(indices)) * self._slope(decision.raw)
        shares = (decision.weights[indices] + self.layer.weights[indices]) * scale
        order = np.argsort(-np.abs(shares), kind="stable")
        evidence = list(zip(indices[order].tolist(), shares[order].tolist(), strict=True))
        neighbours = []
        if isinstance(classifier := self.model.classifier, RiskArea) and decision.stage == "risk area":
            neighbours = [
                (int(classifier.keys[n]), bool(classifier.spam[n])) for n in classifier.nearest(indices)
            ]
        return Explanation(self._judgement(decision, report), evidence, neighbours, report and report[0])

    def _decide(self, features: Features) -> Decision:
        indices = features.indices.astype(np.intp)
        return self.model.classifier.decide(indices, dot(self.layer.weights, indices))

    def _judgement(self, decision: Decision, report: tuple[int, bool] | None) -> Judgement:
        junk = decision.raw > self._threshold
        if overridden := report is not None and report[1] != junk:
            junk = not junk
            raw = self._threshold + (_OVERRIDE if junk else -_OVERRIDE)
        else:
            raw = decision.raw
        score = JUNK_SCORE + (raw - self._threshold) * self._slope(raw)
        if not junk:
            score = min(score, math.nextafter(JUNK_SCORE, 0))
        # One user's report is never enough to bounce mail.
        limit = self.layer.reject_threshold
        reject = limit is not None and raw > limit and not overridden
        return Judgement(raw, score, decision.stage, overridden, reject)

    def _slope(self, raw: float) -> float:
        return self._slope_above if raw > self._threshold else self._slope_below


def stage_shifts(model: Model) -> Weights | None:
    """How each feature's weight changes from the first stage to the second; None for one stage."""
    classifier = model.classifier
    return classifier.second.weights - classifier.first.weights if isinstance(classifier, TwoStage) else None
