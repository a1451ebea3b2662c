"""Learning from labels one at a time, between retrains."""

import math

import numpy as np
from numpy.typing import NDArray
from river import drift, optim

from hamguard_learner.model.calibration import MAX_HELD_OUT, HeldOut, calibrate, held_out, latest
from hamguard_learner.model.example import Example
from hamguard_learner.model.memory import Memory
from hamguard_learner.model.scorer import Layer
from hamguard_learner.model.stages import (
    TYPICAL_MARGIN,
    Classifier,
    Decision,
    Indices,
    Weights,
    dot,
    feature_value,
)
from hamguard_learner.model.trained import Model

MAX_STEP = 8.0
"""The most that one label moves its message's score, which limits what a wrong label can do."""
MAX_DRAG = 1.5
"""How far labels of one class may move the average message of the other towards it, between retrains."""
_WEIGHT_BONUS = 3.0
"""How much more of a step goes to a feature for each unit of weight that training gave it."""
_BASELINE = 1000
"""How many of validation's outcomes show the drift detector what error rate is normal."""


class Corrections:
    """Passive-aggressive weights on top of a frozen classifier.

    There is no intercept, and a step goes mostly to features that the other class lacks and that have not
    come up again and again. A run of one-sided reports therefore moves those messages and their like,
    and not all mail. Once the other class has moved by MAX_DRAG on average, its features are left alone.
    """

    def __init__(self, classifier: Classifier, frequencies: NDArray[np.uint16]) -> None:
        self.weights = np.zeros(frequencies.shape[1], np.float32)
        self._classifier = classifier
        self._trained = frequencies
        self._since = np.zeros(frequencies.shape, np.float32)
        self._optimizer = optim.SGD(1.0)
        # The commonest feature is in nearly every message, which gives each class's size and mean length.
        sizes = np.maximum(frequencies.max(axis=1), 1)
        self._count_values = (
            np.array([feature_value(int(n)) for n in frequencies.sum(axis=1) / sizes]) / sizes
        )
        self._drag = np.zeros(2)
        """What the weights add to the score of the average ham and the average spam in training."""

    def decide(self, indices: Indices) -> Decision:
        return self._classifier.decide(indices, dot(self.weights, indices))

    def learn(self, indices: Indices, spam: bool, decision: Decision) -> bool:
        """Learn the label of a message that was just decided, and say whether the weights changed."""
        sign = 1 if spam else -1
        self._since[int(spam), indices] += 1
        shortfall = TYPICAL_MARGIN - sign * decision.margin
        if not (len(indices) and 0 < shortfall < math.inf):
            return False
        shares = (1 + _WEIGHT_BONUS * np.abs(decision.weights[indices])) / self._commonness(indices, spam)
        step = sign * min(shortfall, MAX_STEP) * shares / (shares.sum() * feature_value(len(indices)))
        counts, other = self._trained.take(indices, axis=1), int(not spam)
        if sign * (self._drag[other] + self._count_values[other] * (counts[other] @ step)) > MAX_DRAG:
            step[counts[other] > 0] = 0
        self._drag += self._count_values * (counts @ step)
        self.weights[indices] = np.asarray(self._optimizer.step(self.weights[indices], -step))
        return True

    def _commonness(self, indices: Indices, spam: bool) -> Weights:
        own, other = int(spam), int(not spam)
        trained, since = (
            self._trained.take(indices, axis=1) + np.float32(1),
            self._since.take(indices, axis=1),
        )
        return np.asarray((trained[other] + since[other]) ** 0.75 * trained[own] ** 0.5 * since[own])


class OnlineLearner:
    """Turns the labels given since a model was trained into the layer that is served with it.

    The same labels in the same order give the same layer, so a label is undone by starting again without it.
    """

    def __init__(self, model: Model) -> None:
        self.drifting = False
        """Errors on fair labels have risen since training, so an early retrain is due."""
        self._corrections = Corrections(model.classifier, model.frequencies)
        self._published = self._corrections.weights.copy()
        self._changed = False
        self._memory = Memory()
        self._reports: list[Example] = []
        self._held_out = model.held_out
        self._scored: dict[int, tuple[Example, float]] = {}
        self._discarded: set[int] = set()
        self._trained_scores = dict(zip(*(model.held_out[f].tolist() for f in ("key", "score")), strict=True))
        self._detector = drift.binary.HDDMA(two_sided_test=False)
        recent = model.held_out.compress(model.held_out["fair"])[-_BASELINE:]
        for error in ((recent["score"] > 0) != recent["spam"]).tolist():
            self._detector.update(error)

    def learn(self, example: Example) -> None:
        """Take a label given since the model was trained."""
        indices = example.features.indices.astype(np.intp)
        decision = self._corrections.decide(indices)
        self._record(example, decision)
        self._changed |= self._corrections.learn(indices, example.spam, decision)
        if example.reported:
            self.remember(example)

    def remember(self, example: Example) -> None:
        """Make this message and its near copies follow its label, without learning from it."""
        self._reports.append(example)

    def discard(self, key: int) -> None:
        """Stop a withdrawn label from setting the threshold."""
        self._scored.pop(key, None)
        self._discarded.add(key)

    def layer(self, max_fpr: float, reject_fpr: float | None = None) -> Layer:
        if self._changed:
            self._published, self._changed = self._corrections.weights.copy(), False
        if self._reports:
            self._memory, self._reports = self._memory.extended(self._reports), []
        rows = self._current_rows()
        calibration = calibrate(rows, max_fpr)
        reject_threshold = None
        if reject_fpr is not None and (strict := calibrate(rows, reject_fpr)).bound <= reject_fpr:
            reject_threshold = max(strict.threshold, calibration.threshold)
        return Layer(self._published, self._memory, calibration, reject_threshold)

    def _record(self, example: Example, decision: Decision) -> None:
        # If the model trained on this message under an earlier label, only its held-out score is unbiased.
        score = self._trained_scores.get(example.key, example.served_score)
        if score is None or not math.isfinite(score):
            score = decision.raw
        if math.isfinite(score):
            self._discarded.add(example.key)
            self._scored[example.key] = example, score
        if example.fair:
            self._detector.update((score > 0) != example.spam)
            self.drifting |= self._detector.drift_detected

    def _current_rows(self) -> HeldOut:
        if self._discarded:
            kept = self._held_out.compress(~np.isin(self._held_out["key"], list(self._discarded)))
            self._held_out = latest(np.concatenate([kept, held_out(self._scored.values())]), MAX_HELD_OUT)
            self._scored, self._discarded = {}, set()
        return self._held_out
