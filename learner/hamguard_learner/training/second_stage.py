"""Fitting a cascade's second stage to the mail that its first stage finds hard."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import solve

from hamguard_learner.arrays import Flags, Floats, Rows
from hamguard_learner.features.signals import Signals
from hamguard_learner.features.vector import Features
from hamguard_learner.model.cascade.combiner import Combiner
from hamguard_learner.model.cascade.exemplars import Exemplars, kernel
from hamguard_learner.model.cascade.inputs import MEANING, MEANING_UNIT, PRIORS, signal_inputs
from hamguard_learner.model.cascade.stages import CEILING, Cascade, screen
from hamguard_learner.model.example import MIN_LABELS
from hamguard_learner.model.stages import TYPICAL_MARGIN, Linear, Weights
from hamguard_learner.training.folds import has_both_classes
from hamguard_learner.training.learners import TrainingSet
from hamguard_learner.training.timeline import Timeline
from hamguard_learner.training.two_stage import hard_rows, utility_weights
from hamguard_learner.training.voters import nearest_the_boundary

MAX_EXEMPLARS = 2000
"""Solving for these takes a fraction of a second, and comparing a message with them about 0.2 ms."""
RIDGE, OVERSHOOT = 0.3, 3.3
"""From cross-validation on the corpus's training part."""
_LARGEST_ERROR = 10.0
"""A larger error of the first stage is more likely a wrong label."""
MIN_HARD_HAM = 100
"""At a small site theta is raised until so much ham is hard, as its first stage is wrong more often."""
MIN_KNOWN = 30
"""How many ham must have had a signal before it is learned, and before it may count against a message."""
_MAX_COMBINED = 3000
_REACH = 3.0


@dataclass(frozen=True, slots=True, eq=False)
class Screened:
    """What the second stage sees of labelled mail. The rows are those of a TrainingSet."""

    features: list[Features]
    scores: Floats
    """What a first stage that had not seen it made of each message, or of its worst passage; or NaN."""
    ordered: bool
    """The mail changes with time."""

    @classmethod
    def of(cls, timeline: Timeline) -> Self:
        return cls([example.features for example in timeline.examples], timeline.screening, timeline.ordered)

    def take(self, rows: Rows) -> Self:
        return type(self)([self.features[row] for row in rows.tolist()], self.scores[rows], self.ordered)


def suspicion(first: Linear, features: Features) -> float:
    """What a cascade compares with its gate."""
    return sum(screen(first, features))


def add_second_stage(
    first: Linear, data: TrainingSet, screened: Screened, theta: float, utility: float
) -> Cascade | Linear:
    """All the meanings must be from one encoder."""
    rows = np.flatnonzero(np.isfinite(screened.scores))
    data, screened = data.take(rows), screened.take(rows)
    if not has_both_classes(data.spam):
        return first
    theta = min(max(theta, MIN_HARD_HAM / np.count_nonzero(~data.spam)), 1)
    gate, hard = hard_rows(screened.scores, data.spam, data.weights, theta)
    trusted = np.flatnonzero(data.weights > 0.5)
    usual = _usual_signals([screened.features[row].signals for row in np.flatnonzero(~data.spam).tolist()])
    doubtful = np.intersect1d(hard[screened.scores[hard] < CEILING], trusted)[-_MAX_COMBINED:]
    weights = _signal_weights(screened.take(doubtful), data.spam[doubtful], usual)
    weights[MEANING] = MEANING_UNIT * meaning_share(len(data), screened.ordered)
    meaning = _fit_meaning(data.take(trusted), screened.take(trusted), utility)
    # However bad the first stage is, it may not pass a message that looks like spam to it.
    return Cascade(first, min(gate, 0.0), weights, usual, *meaning)


def meaning_share(labels: int, ordered: bool) -> float:
    """The meaning's share of a doubtful score; the words have the rest.

    Words need more labels than meaning does, and go out of date sooner. On the corpus's training part, 0.3
    was best with 200 labels or in date order, and 0.15 with 3,000 shuffled.
    """
    return 0.3 if ordered else float(np.interp(np.log(labels), np.log([200, 3000]), [0.3, 0.15]))


def _usual_signals(of_ham: list[Signals]) -> Signals:
    values = defaultdict(list)
    for signals in of_ham:
        for name in signals:
            values[name].append(signals[name])
    known = [name for name in PRIORS if len(values[name]) >= MIN_KNOWN]
    return {name: float(np.mean(values[name])) for name in known}


def _signal_weights(doubtful: Screened, spam: Flags, usual: Signals) -> dict[str, float]:
    combiner = Combiner(PRIORS, usual, _REACH)
    for features, score, label in zip(
        doubtful.features, doubtful.scores.tolist(), spam.tolist(), strict=True
    ):
        combiner.learn(score, signal_inputs(features.signals, usual), label)
    return combiner.weights


def _fit_meaning(
    data: TrainingSet, screened: Screened, utility: float
) -> tuple[str | None, Exemplars, Weights]:
    """Kernel ridge regression on the mail that was hard enough to be encoded. Unlike mail scores about 0."""
    meanings = {row: each.meaning for row, each in enumerate(screened.features) if each.meaning}
    rows = np.array(list(meanings), np.intp)
    if np.bincount(data.spam[rows], minlength=2).min() < MIN_LABELS // 2:
        return None, Exemplars(), np.empty(0, np.float32)
    rows = rows[nearest_the_boundary(screened.scores[rows], data.spam[rows], MAX_EXEMPLARS)]
    exemplars = Exemplars.of([(data.keys[row], data.spam[row], meanings[row]) for row in rows.tolist()])
    system = kernel(exemplars.directions @ exemplars.directions.T)
    importance = data.weights[rows] * utility_weights(exemplars.spam, utility)
    system[np.diag_indices(len(rows))] += RIDGE / importance
    # Each target overshoots by the first stage's error, so the meaning speaks loudest where words mislead.
    ideal = np.where(exemplars.spam, TYPICAL_MARGIN, -TYPICAL_MARGIN)
    errors = np.clip(ideal - screened.scores[rows], -_LARGEST_ERROR, _LARGEST_ERROR)
    targets = (ideal + OVERSHOOT * errors).astype(np.float32)
    return meanings[rows[0]].encoder, exemplars, solve(system, targets, assume_a="pos")
