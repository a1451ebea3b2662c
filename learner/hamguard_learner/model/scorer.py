"""Judging mail: with a model and what has been learned since it was trained, or else with the starter."""

from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np

from hamguard_learner.features.signals import Signals
from hamguard_learner.features.vector import Features
from hamguard_learner.model.archive import Arrays, Buffer, CorruptArchive, pack, unpack
from hamguard_learner.model.calibration import Calibration
from hamguard_learner.model.cascade.exemplars import Exemplars
from hamguard_learner.model.cascade.history import History, Sources, history_signals
from hamguard_learner.model.cascade.inputs import MEANING
from hamguard_learner.model.cascade.stages import Cascade, Refinements
from hamguard_learner.model.classifier import decide
from hamguard_learner.model.judgement import Explanation, Judgement, Scale, strongest_first
from hamguard_learner.model.memory import Memory
from hamguard_learner.model.stages import TYPICAL_MARGIN, Decision, RiskArea, Weights
from hamguard_learner.model.starter import Blend, Starter
from hamguard_learner.model.trained import Model

STARTER = "starter"
"""The name of its stage, and of its share in an explanation."""


@dataclass(frozen=True, slots=True, eq=False)
class Layer:
    """The part of the served filter that changes between retrains."""

    weights: Weights
    memory: Memory
    calibration: Calibration
    bare: Calibration
    """For mail whose meaning has no part in its score."""
    reject_threshold: float | None
    refinements: Refinements = field(default_factory=Refinements)
    history: History = field(default_factory=History)

    def to_bytes(self) -> bytes:
        meta = {"kind": "layer", "calibration": asdict(self.calibration), "reject": self.reject_threshold}
        second = {"bare": asdict(self.bare), "refinements": self.refinements.weights}
        arrays = {"weights": self.weights} | self.memory.to_arrays()
        for prefix, part in ("exemplars.", self.refinements.exemplars), ("history.", self.history):
            arrays |= {prefix + name: array for name, array in asdict(part).items()}
        return pack(meta | second, arrays)

    @classmethod
    def from_bytes(cls, buffer: Buffer) -> Self:
        """Also one of the first release, which has only the first stage's parts."""
        meta, arrays = unpack(buffer)
        if meta.get("kind") != "layer":
            raise CorruptArchive("the archive does not hold an online layer")

        def under(prefix: str) -> Arrays:
            return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}

        return cls(
            arrays["weights"],
            Memory.from_arrays(arrays),
            Calibration(**meta["calibration"]),
            Calibration(**meta.get("bare", meta["calibration"])),
            meta["reject"],
            Refinements(meta.get("refinements", {}), Exemplars(**under("exemplars."))),
            History(**under("history.")),
        )


class Scorer:
    def __init__(self, model: Model, layer: Layer, *, use_starter: bool = True) -> None:
        self.model = model
        self.layer = layer
        self._blend = model.blend if use_starter else Blend()
        self.starter_weight = self._blend.weight
        ham, spam = np.add(model.typical_scores, self._blend.weight * np.array(self._blend.typical)).tolist()
        self._full, self._bare = (
            Scale(each.threshold, (ham, spam)) for each in (layer.calibration, layer.bare)
        )

    def history(self, sources: Sources) -> Signals:
        return history_signals(sources, self.model.history, self.layer.history)

    def judge(self, features: Features, digest: str) -> Judgement:
        return self._judgement(features, self._decide(features), self.layer.memory.recall(features, digest))

    def explain(self, features: Features, digest: str) -> Explanation:
        decision, report = self._decide(features), self.layer.memory.recall(features, digest)
        share, classifier = self._starter_share(features), self.model.classifier
        additions = {STARTER: share}
        if isinstance(classifier, Cascade):
            weights = self.layer.refinements.weights or classifier.weights
            additions |= {name: weights[name] * value for name, value in decision.inputs.items()}
        slope = self._scale(decision).slope(decision.raw + share)
        return Explanation(
            self._judgement(features, decision, report),
            strongest_first(features.indices, slope, decision.weights, self.layer.weights),
            {name: slope * added for name, added in additions.items() if added},
            report and report[0],
            self._neighbours(features, decision),
        )

    def _decide(self, features: Features) -> Decision:
        return decide(self.model.classifier, features, self.layer.weights, self.layer.refinements)

    def _starter_share(self, features: Features) -> float:
        return self.starter_weight * self._blend.opinion(features)

    def _scale(self, decision: Decision) -> Scale:
        return self._full if MEANING in decision.inputs else self._bare

    def _judgement(
        self, features: Features, decision: Decision, report: tuple[int, bool] | None
    ) -> Judgement:
        scale, share = self._scale(decision), self._starter_share(features)
        blended = decision.raw + share
        served, limit = scale.following(report, blended), self.layer.reject_threshold
        overridden = served != blended
        # One user's report is never enough to bounce mail.
        reject = limit is not None and decision.raw > limit and served > scale.threshold and not overridden
        return Judgement(
            served - share,
            scale.shown(served),
            decision.stage,
            overridden,
            reject,
            doubtful=bool(decision.inputs),
            starter=self.starter_weight > 0,
        )

    def _neighbours(self, features: Features, decision: Decision) -> list[tuple[int, bool]]:
        classifier = self.model.classifier
        if isinstance(classifier, Cascade) and MEANING in decision.inputs:
            return [
                (key, spam) for key, spam, _ in classifier.voters(features, self.layer.refinements).tolist()
            ]
        if isinstance(classifier, RiskArea) and decision.stage == "risk area":
            nearest = classifier.nearest(features.indices)
            return [(int(classifier.keys[n]), bool(classifier.spam[n])) for n in nearest]
        return []


class StarterScorer:
    """For a site that has no model yet. Its labels so far count for those messages and their near copies."""

    starter_weight = 1.0
    _SCALE = Scale(0.0, (-TYPICAL_MARGIN, TYPICAL_MARGIN))

    def __init__(self, starter: Starter, memory: Memory) -> None:
        self._starter, self._memory = starter, memory

    def history(self, sources: Sources) -> Signals:
        return {}

    def judge(self, features: Features, digest: str) -> Judgement:
        raw = self._starter.score(features)
        served = self._SCALE.following(self._memory.recall(features, digest), raw)
        return Judgement(served, self._SCALE.shown(served), STARTER, served != raw, starter=True)

    def explain(self, features: Features, digest: str) -> Explanation:
        starter, report = self._starter, self._memory.recall(features, digest)
        slope = self._SCALE.slope(starter.score(features))
        return Explanation(
            self.judge(features, digest),
            strongest_first(features.indices, slope, starter.words.weights),
            {name: slope * added for name, added in starter.additions(features).items() if added},
            report and report[0],
        )
