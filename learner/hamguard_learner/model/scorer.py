"""Judging mail: with a model and what has been learned since it was trained, or else with the starter."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from hamguard_learner.features.signals import Signal, Signals
from hamguard_learner.features.vector import Features
from hamguard_learner.model.archive import Arrays, Buffer, CorruptArchive, pack, unpack
from hamguard_learner.model.cascade.exemplars import Exemplars
from hamguard_learner.model.cascade.history import History, Sources, history_signals, sources_of
from hamguard_learner.model.cascade.inputs import MEANING, check_shares
from hamguard_learner.model.cascade.stages import Cascade, Refinements
from hamguard_learner.model.caution import Sketches
from hamguard_learner.model.classifier import decide
from hamguard_learner.model.judgement import Explanation, Judgement, Scale, feature_points
from hamguard_learner.model.memory import Memory, Recalled
from hamguard_learner.model.stages import TYPICAL_MARGIN, Decision, RiskArea, Weights
from hamguard_learner.model.starter import Blend, Starter
from hamguard_learner.model.threshold.calibration import Calibration
from hamguard_learner.model.trained import Model

STARTER = "starter"
"""The name of its stage, and of its share in an explanation."""
UNFAMILIAR = "unfamiliar"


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
    other_budgets: Mapping[float, tuple[Calibration, Calibration]] = field(default_factory=dict)
    """`calibration` and `bare` under each budget that a domain has of its own."""

    def calibrations(self, budget: float | None = None) -> tuple[Calibration, Calibration]:
        return self.other_budgets.get(budget or 0, (self.calibration, self.bare))

    def to_bytes(self) -> bytes:
        full = asdict(self.calibration)
        # The first release reads these three, and refuses a calibration with more than its own fields.
        meta = {"kind": "layer", "calibration": dict(list(full.items())[:7]), "reject": self.reject_threshold}
        second = {"full": full, "bare": asdict(self.bare), "refinements": self.refinements.weights}
        others = [[budget, *map(asdict, pair)] for budget, pair in self.other_budgets.items()]
        arrays = {"weights": self.weights} | self.memory.to_arrays()
        for prefix, part in ("exemplars.", self.refinements.exemplars), ("history.", self.history):
            arrays |= {prefix + name: array for name, array in asdict(part).items()}
        return pack(meta | second | {"others": others}, arrays)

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
            Calibration(**meta.get("full", meta["calibration"])),
            Calibration(**meta.get("bare", meta["calibration"])),
            meta["reject"],
            Refinements(meta.get("refinements", {}), Exemplars(**under("exemplars."))),
            History(**under("history.")),
            {
                budget: (Calibration(**full), Calibration(**bare))
                for budget, full, bare in meta.get("others", ())
            },
        )


class Scorer:
    def __init__(
        self, model: Model, layer: Layer, *, use_starter: bool = True, budget: float | None = None
    ) -> None:
        self.model = model
        self.layer = layer
        self._blend = model.blend if use_starter else Blend()
        self.starter_weight = self._blend.weight
        ham, spam = np.add(model.typical_scores, self._blend.weight * np.array(self._blend.typical)).tolist()
        self._full, self._bare = (Scale(each.threshold, (ham, spam)) for each in layer.calibrations(budget))
        self._learned = model.classifier.usual if isinstance(model.classifier, Cascade) else {}

    def history(self, sources: Sources, features: Features, digest: str) -> Signals:
        """What the site's labels say of the message's sender, and of its text."""
        history = history_signals(sources, self.model.history, self.layer.history)
        return {**history, **_imitation(self.layer.memory, features, digest)}

    def domain_history(self, domain: str) -> float:
        sources = sources_of(f"@{domain}", verified=True, client_address="")
        return history_signals(sources, self.model.history, self.layer.history)[Signal.DOMAIN_HISTORY]

    def judge(self, features: Features, digest: str) -> Judgement:
        recalled = self.layer.memory.recall(features, digest)
        decision = self._decide(features, recalled)
        return self._judgement(features, decision, recalled.report, self._starter_share(features))

    def explain(self, features: Features, digest: str) -> Explanation:
        recalled = self.layer.memory.recall(features, digest)
        decision, report = self._decide(features, recalled), recalled.report
        share, classifier = self._starter_share(features), self.model.classifier
        additions = {STARTER: share} | check_shares(features.signals, self._learned)
        share = sum(additions.values())
        if isinstance(classifier, Cascade):
            weights = self.layer.refinements.weights or classifier.weights
            additions |= {name: weights[name] * value for name, value in decision.inputs.items()}
        slope = self._scale(decision).slope(decision.raw + share)
        points = {name: slope * added for name, added in additions.items() if added}
        judgement = self._judgement(features, decision, report, additions[STARTER])
        if judgement.unfamiliar:
            points[UNFAMILIAR] = judgement.score - self._scale(decision).shown(decision.raw + share)
        return Explanation(
            judgement,
            features.indices,
            feature_points(features.indices, slope, decision.weights, self.layer.weights),
            points,
            report and report[0],
            self._neighbours(features, decision),
        )

    def _decide(self, features: Features, recalled: Recalled) -> Decision:
        classifier = self.model.classifier
        decision = decide(classifier, features, self.layer.weights, self.layer.refinements)
        if recalled.spared is None:
            return decision
        # Its words were learned from another sender's copy, so it scores no more than before they were.
        as_trained = decide(classifier, features, None, Refinements())
        return decision._replace(raw=min(decision.raw, as_trained.raw, recalled.spared))

    def _starter_share(self, features: Features) -> float:
        return self.starter_weight and self.starter_weight * self._blend.opinion(features)

    def _is_unfamiliar(self, features: Features, decision: Decision) -> bool:
        ham_counts = self.model.frequencies[0]
        return self.model.caution.spares(features, decision.raw, self._blend, ham_counts, self._reported_spam)

    @cached_property
    def _reported_spam(self) -> Sketches:
        return self.layer.memory.spam_sketches

    def _scale(self, decision: Decision) -> Scale:
        return self._full if MEANING in decision.inputs else self._bare

    def _judgement(
        self, features: Features, decision: Decision, report: tuple[int, bool] | None, share: float
    ) -> Judgement:
        """`share` is the starter's."""
        scale = self._scale(decision)
        checks = sum(check_shares(features.signals, self._learned).values())
        blended = decision.raw + share + checks
        served, limit = scale.following(report, blended), self.layer.reject_threshold
        overridden = served != blended
        unfamiliar = report is None and served > scale.threshold and self._is_unfamiliar(features, decision)
        # One user's report is never enough to bounce mail.
        by_model = served - checks > scale.threshold
        reject = limit is not None and decision.raw > limit and by_model and not overridden
        return Judgement(
            served - share - checks,
            scale.shown(scale.spared(served) if unfamiliar else served),
            decision.stage,
            overridden,
            reject and not unfamiliar,
            doubtful=bool(decision.inputs),
            starter=self.starter_weight > 0,
            unfamiliar=unfamiliar,
            tipped=served > scale.threshold and not (by_model or overridden or unfamiliar),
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

    def history(self, sources: Sources, features: Features, digest: str) -> Signals:
        return _imitation(self._memory, features, digest)

    def judge(self, features: Features, digest: str) -> Judgement:
        return self._judgement(
            features, self._starter.score(features), self._memory.recall(features, digest).report
        )

    def explain(self, features: Features, digest: str) -> Explanation:
        starter, report = self._starter, self._memory.recall(features, digest).report
        own, checks = starter.score(features), check_shares(features.signals)
        slope = self._SCALE.slope(own + sum(checks.values()))
        return Explanation(
            self._judgement(features, own, report),
            features.indices,
            feature_points(features.indices, slope, starter.words.weights),
            {name: slope * added for name, added in (starter.additions(features) | checks).items() if added},
            report and report[0],
        )

    def _judgement(self, features: Features, own: float, report: tuple[int, bool] | None) -> Judgement:
        checks = sum(check_shares(features.signals).values())
        served = self._SCALE.following(report, own + checks)
        reported = served != own + checks
        tipped = own <= 0 < served and not reported
        return Judgement(
            served - checks, self._SCALE.shown(served), STARTER, reported, starter=True, tipped=tipped
        )


def _imitation(memory: Memory, features: Features, digest: str) -> Signals:
    """Not known until a verified sender's mail has been labelled."""
    return (
        {Signal.IMITATION: float(memory.recall(features, digest).imitation)} if memory.has_originals else {}
    )
