"""How each stage learns from labels one at a time, between retrains."""

import math

import numpy as np
from numpy.typing import NDArray

from hamguard_learner.features.vector import Features
from hamguard_learner.model.cascade.combiner import Combiner
from hamguard_learner.model.cascade.exemplars import Exemplars
from hamguard_learner.model.cascade.inputs import NEED_THE_ENCODER
from hamguard_learner.model.cascade.stages import Cascade, Refinements
from hamguard_learner.model.classifier import Classifier, decide
from hamguard_learner.model.example import Example
from hamguard_learner.model.stages import TYPICAL_MARGIN, Decision, Indices, Weights, feature_value

REACH = 1.0
"""How far a weight of the second stage may move between retrains."""
MAX_RECENT = 500
"""How many of the labels since training vote as neighbours."""
MAX_STEP = 8.0
"""The most that one label moves its message's score, which limits what a wrong label can do."""
MAX_DRAG = 1.5
"""How far labels of one class may move the average message of the other towards it, between retrains."""
_WEIGHT_BONUS = 3.0
"""How much more of a step goes to a feature for each unit of weight that training gave it."""


class Corrections:
    """Passive-aggressive weights on top of a frozen classifier.

    There is no intercept, and a step goes mostly to features that the other class lacks and that have not
    come up again and again. A run of one-sided reports therefore moves those messages and their like,
    and not all mail. Once the other class has moved by MAX_DRAG on average, its features are left alone.
    """

    def __init__(self, frequencies: NDArray[np.uint16]) -> None:
        self.weights = np.zeros(frequencies.shape[1], np.float32)
        self._trained = frequencies
        self._since = np.zeros(frequencies.shape, np.float32)
        # The commonest feature is in nearly every message, which gives each class's size and mean length.
        sizes = np.maximum(frequencies.max(axis=1), 1)
        self._count_values = (
            np.array([feature_value(int(n)) for n in frequencies.sum(axis=1) / sizes]) / sizes
        )
        self._drag = np.zeros(2)
        """What the weights add to the score of the average ham and the average spam in training."""

    def learn(self, indices: Indices, spam: bool, decision: Decision) -> None:
        sign = 1 if spam else -1
        self._since[int(spam), indices] += 1
        shortfall = TYPICAL_MARGIN - sign * decision.margin
        if not (len(indices) and 0 < shortfall < math.inf):
            return
        shares = (1 + _WEIGHT_BONUS * np.abs(decision.weights[indices])) / self._commonness(indices, spam)
        step = sign * min(shortfall, MAX_STEP) * shares / (shares.sum() * feature_value(len(indices)))
        counts, other = self._trained.take(indices, axis=1), int(not spam)
        if sign * (self._drag[other] + self._count_values[other] * (counts[other] @ step)) > MAX_DRAG:
            step[counts[other] > 0] = 0
        self._drag += self._count_values * (counts @ step)
        self.weights[indices] += step

    def _commonness(self, indices: Indices, spam: bool) -> Weights:
        own, other = int(spam), int(not spam)
        trained, since = (
            self._trained.take(indices, axis=1) + np.float32(1),
            self._since.take(indices, axis=1),
        )
        return np.asarray((trained[other] + since[other]) ** 0.75 * trained[own] ** 0.5 * since[own])


class Adapting:
    """A frozen classifier, and what its stages have learned since."""

    def __init__(self, classifier: Classifier, frequencies: NDArray[np.uint16]) -> None:
        self.corrections = Corrections(frequencies)
        self.refinements = Refinements()
        self._classifier = classifier
        if isinstance(classifier, Cascade):
            self._combiner = Combiner(classifier.weights, {*NEED_THE_ENCODER, *classifier.usual}, REACH)

    def decide(self, features: Features) -> Decision:
        return decide(self._classifier, features, self.corrections.weights, self.refinements)

    def learn(self, example: Example, decision: Decision) -> None:
        """Learn the label of a message that was just decided."""
        self.corrections.learn(example.features.indices.astype(np.intp), example.spam, decision)
        if not (decision.inputs and isinstance(self._classifier, Cascade)):
            return
        self._combiner.learn(decision.margin, decision.inputs, example.spam)
        exemplars, meaning = self.refinements.exemplars, example.features.meaning
        if meaning and meaning.encoder == self._classifier.encoder:
            exemplars = exemplars.then(Exemplars.of([(example.key, example.spam, meaning)]), MAX_RECENT)
        self.refinements = Refinements(dict(self._combiner.weights), exemplars)
