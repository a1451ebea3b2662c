"""Two stages, of which the second sees what the first cannot: passages, meaning, neighbours and signals."""

import math
from dataclasses import dataclass, field

from hamguard_learner.features.signals import Signals
from hamguard_learner.features.vector import Features
from hamguard_learner.model.cascade.exemplars import Exemplars, Neighbours, kernel, nearest, vote
from hamguard_learner.model.cascade.inputs import (
    MEANING,
    MEANING_UNIT,
    NEED_THE_ENCODER,
    PASSAGE,
    VOTE,
    Inputs,
    signal_inputs,
)
from hamguard_learner.model.stages import Decision, Linear, Weights, dot

FLOOR = -5.0
"""Mail that stage 1 passes scores below this, and doubtful mail above. It is fixed, unlike the gate, so that
the scores of the models that were validated mean the same as those of the model that is served."""
CEILING = 5.0
"""From this first-stage score on, spam is too plain to be worth the encoder's time."""
PASSAGE_ALLOWANCE = 2.0
"""How far a passage of good mail may outscore the whole. From cross-validation on the training part."""


@dataclass(frozen=True, slots=True, eq=False)
class Refinements:
    """What the second stage has learned since it was trained."""

    weights: Inputs = field(default_factory=dict)
    exemplars: Exemplars = field(default_factory=Exemplars)


@dataclass(frozen=True, slots=True, eq=False)
class Cascade:
    first: Linear
    gate: float
    """Mail is doubtful if it, or a passage of it, scores this much in the first stage."""
    weights: Inputs
    usual: Signals
    """The mean of each signal in good mail, where enough good mail had it."""
    encoder: str | None
    """The id of the encoder whose meanings it can use."""
    exemplars: Exemplars
    coefficients: Weights
    """Of kernel ridge regression, one for each exemplar."""

    def decide(
        self, features: Features, corrections: Weights | None = None, refinements: Refinements | None = None
    ) -> Decision:
        """`corrections` and `refinements` are what each stage has learned since training."""
        words, excess = screen(self.first, features, corrections)
        if words + excess < self.gate:
            return Decision.of(words + min(FLOOR - self.gate, 0), "stage 1", words, self.first.weights)
        if words >= CEILING:
            return Decision.of(words, "stage 1", words, self.first.weights)
        refinements = refinements or Refinements()
        inputs = {PASSAGE: excess} | signal_inputs(features.signals, self.usual)
        if features.meaning and features.meaning.encoder == self.encoder:
            compared = self.exemplars.compare(features.meaning)
            meaning = float(self.coefficients @ kernel(compared["cosine"]))
            voters = nearest(compared, refinements.exemplars.compare(features.meaning))
            inputs |= {MEANING: (meaning - words) / MEANING_UNIT, VOTE: vote(voters)}
        weights = refinements.weights or self.weights
        added = {name: weights[name] * value for name, value in inputs.items()}
        bare = words + sum(points for name, points in added.items() if name not in NEED_THE_ENCODER)
        raw = words + sum(added.values())
        return Decision(_confined(raw), "stage 2", words, self.first.weights, _confined(bare), inputs)

    def voters(self, features: Features, refinements: Refinements) -> Neighbours:
        """For a message whose meaning `decide` used."""
        assert features.meaning
        return nearest(*(each.compare(features.meaning) for each in (self.exemplars, refinements.exemplars)))


def _confined(score: float) -> float:
    """Bent near the floor and the ceiling, so as to stay between them."""
    if score < FLOOR + 1:
        return FLOOR + 1 / (2 + FLOOR - score)
    return CEILING - 1 / (2 + score - CEILING) if score > CEILING - 1 else score


def screen(first: Linear, features: Features, corrections: Weights | None = None) -> tuple[float, float]:
    """The first stage's score, and by how much more than is usual its worst passage outscores that."""
    weights = (first.weights,) if corrections is None else (first.weights, corrections)
    words = first.bias + sum(dot(each, features.indices) for each in weights)
    passages = features.passages
    worst = first.bias + passages.highest_score(features.indices, *weights) if passages else -math.inf
    return words, max(worst - PASSAGE_ALLOWANCE - words, 0.0)
