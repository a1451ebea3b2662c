"""Judging mail with a model and what has been learned since it was trained."""

from hamguard_learner.features.signals import Signal, Signals
from hamguard_learner.features.vector import Features
from hamguard_learner.model.cascade import Decision
from hamguard_learner.model.evidence import MEANING
from hamguard_learner.model.history import Sources, history_signals, sources_of
from hamguard_learner.model.judgement import Explanation, Judgement, Scale, feature_points
from hamguard_learner.model.layer import Layer
from hamguard_learner.model.memory import Recalled
from hamguard_learner.model.trained import Model
from hamguard_learner.model.words import RiskArea

STARTER = "starter"
"""The stage's name while the site has no model of its own."""


class Scorer:
    def __init__(self, model: Model, layer: Layer, budget: float | None = None) -> None:
        self.model, self.layer = model, layer
        calibrations = layer.calibrations(budget)
        self._full, self._bare = (Scale(each.threshold, model.typical_scores) for each in calibrations)

    def history(self, sources: Sources, features: Features, digest: str) -> Signals:
        """What the site's labels say of the message's sender, and of its text."""
        signals, memory = (
            dict(history_signals(sources, self.model.history, self.layer.history)),
            self.layer.memory,
        )
        if memory.has_originals:
            signals[Signal.IMITATION] = float(memory.recall(features, digest).imitation)
        return signals

    def domain_history(self, domain: str) -> float:
        sources = sources_of(f"@{domain}", verified=True, client_address="")
        return history_signals(sources, self.model.history, self.layer.history)[Signal.DOMAIN_HISTORY]

    def judge(self, features: Features, digest: str, domain: str = "") -> Judgement:
        recalled = self.layer.memory.recall(features, digest, domain)
        return self._judgement(self._decide(features, recalled), recalled.report)

    def explain(self, features: Features, digest: str, domain: str = "") -> Explanation:
        recalled = self.layer.memory.recall(features, digest, domain)
        decision, report = self._decide(features, recalled), recalled.report
        slope = self._scale(decision).slope(decision.raw)
        weights = self.model.cascade.first.weights, self.layer.refinements.words
        return Explanation(
            self._judgement(decision, report),
            features.indices,
            feature_points(features.indices, slope, *(each for each in weights if each is not None)),
            {name: slope * added for name, added in decision.added.items() if added},
            report and report[0],
            self._neighbours(features, decision),
        )

    def _decide(self, features: Features, recalled: Recalled) -> Decision:
        decision = self.model.cascade.decide(features, self.layer.refinements)
        if recalled.vouched_elsewhere:
            return max(decision, self.model.cascade.decide(features), key=lambda each: each.raw)
        if recalled.spared is None:
            return decision
        # Its words were learned from a copy that says little of this one, so they add nothing.
        return decision._replace(
            raw=min(decision.raw, self.model.cascade.decide(features).raw, recalled.spared)
        )

    def _scale(self, decision: Decision) -> Scale:
        return self._full if MEANING in decision.inputs else self._bare

    def _judgement(self, decision: Decision, report: tuple[int, bool] | None) -> Judgement:
        scale, cascade, limit = self._scale(decision), self.model.cascade, self.layer.reject_threshold
        served = scale.following(report, decision.raw)
        against = {name: added for name, added in decision.added.items() if added > 0}
        # Mail is never bounced on one user's report, or on evidence that its bound has not seen in good mail.
        proven = decision.raw - sum(added for name, added in against.items() if name not in cascade.learned)
        reject = limit is not None and proven > max(limit, scale.threshold) and served == decision.raw
        stage = "stage 2" if decision.doubtful or against else "stage 1"
        return Judgement(
            decision.raw,
            scale.shown(served),
            stage if len(self.model.held_out) else STARTER,
            served != decision.raw,
            reject,
            decision.doubtful and len(self.model.held_out) > 0,
        )

    def _neighbours(self, features: Features, decision: Decision) -> list[tuple[int, bool]]:
        cascade, first = self.model.cascade, self.model.cascade.first
        if MEANING in decision.inputs:
            return [(key, spam) for key, spam, _ in cascade.voters(features, self.layer.refinements).tolist()]
        if isinstance(first, RiskArea) and abs(decision.words) < first.width:
            return [(int(first.keys[n]), bool(first.spam[n])) for n in first.nearest(features.indices)]
        return []
