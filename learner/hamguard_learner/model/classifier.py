"""The shapes of classifier that can be served, and the one way to ask any of them."""

from hamguard_learner.features.vector import Features
from hamguard_learner.model.cascade.stages import Cascade, Refinements
from hamguard_learner.model.stages import Decision, Linear, RiskArea, TwoStage, Weights, dot

Classifier = Cascade | Linear | TwoStage | RiskArea


def decide(
    classifier: Classifier, features: Features, corrections: Weights | None, refinements: Refinements
) -> Decision:
    """`corrections` and `refinements` are what has been learned since training."""
    if isinstance(classifier, Cascade):
        return classifier.decide(features, corrections, refinements)
    return classifier.decide(
        features.indices, 0 if corrections is None else dot(corrections, features.indices)
    )


def encoder_of(classifier: Classifier) -> str | None:
    return classifier.encoder if isinstance(classifier, Cascade) else None
