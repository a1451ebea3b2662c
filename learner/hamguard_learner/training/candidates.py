"""The recipes that a retrain chooses among, and how each becomes a classifier."""

from dataclasses import dataclass

import numpy as np

from hamguard_learner.model.noise import Floats
from hamguard_learner.model.stages import Classifier, Linear, RiskArea, TwoStage
from hamguard_learner.training.learners import Learner, Sample, fit_linear
from hamguard_learner.training.timeline import Rows

FOLDS = 3
MAX_NEIGHBOURS = 200
_PAPER_LEARNERS: list[Learner] = ["logistic", "bayes"]
_NAMES = {"ridge": "least squares", "logistic": "logistic", "bayes": "naive Bayes", "svm": "risk-area SVM"}


@dataclass(frozen=True, slots=True)
class Candidate:
    learner: Learner
    utility: int = 1
    theta: float | None = None
    """The share of ham that the first stage sends to the second; None for one stage."""
    width: float = 0
    votes: int = 0
    """With `width`, the size of the SVM's risk area and of its vote."""

    @property
    def name(self) -> str:
        parts = [
            _NAMES[self.learner],
            self.theta and f"two stages at {self.theta:g}",
            self.utility > 1 and f"utility {self.utility}",
            self.votes and f"width {self.width:g}, k {self.votes}",
        ]
        return ", ".join(part for part in parts if part)


DEFAULT = Candidate("ridge")
CANDIDATES = [
    DEFAULT,
    Candidate("ridge", utility=3),
    Candidate("ridge", theta=0.2),
    *(
        Candidate(learner, utility, theta)
        for learner in _PAPER_LEARNERS
        for utility, theta in [(1, None), (10, None), (1, 0.2), (1, 0.1), (10, 0.2)]
    ),
    Candidate("svm", width=1.5, votes=3),
    Candidate("svm", width=3, votes=1),
]


def fit(candidate: Candidate, sample: Sample, folds: list[Rows]) -> Classifier:
    first = fit_linear(candidate.learner, sample, candidate.utility)
    first_scores = np.zeros(len(sample))
    if candidate.theta:
        for rows, stage in zip(folds, first_stages(candidate, sample, folds), strict=True):
            first_scores[rows] = sample.take(rows).scores(stage)
    return complete(candidate, first, sample, first_scores)


def first_stages(candidate: Candidate, sample: Sample, folds: list[Rows]) -> list[Linear]:
    """For each fold, the first stage trained on the others."""
    return [
        fit_linear(candidate.learner, sample.take(outside(rows, sample)), candidate.utility) for rows in folds
    ]


def outside(rows: Rows, sample: Sample) -> Rows:
    return np.delete(np.arange(len(sample)), rows)


def complete(candidate: Candidate, first: Linear, sample: Sample, first_scores: Floats) -> Classifier:
    """Add the second stage or the risk area to a first stage, whose out-of-fold scores are given."""
    if candidate.votes:
        return _risk_area(candidate, first, sample)
    if not candidate.theta or sample.spam.all():
        return first
    gate = float(np.quantile(first_scores[~sample.spam], 1 - candidate.theta))
    hard = sample.take(np.flatnonzero(first_scores >= gate))
    return TwoStage(first, fit_linear(candidate.learner, hard, candidate.utility), gate)


def _risk_area(candidate: Candidate, svm: Linear, sample: Sample) -> Classifier:
    """The voters are the support vectors: the messages of each class that lie nearest the boundary."""
    lengths = np.array([len(row) for row in sample.features])
    order = np.argsort(np.where(sample.spam, 1, -1) * sample.scores(svm), kind="stable")
    order = order[(lengths[order] > 0) & (sample.weights[order] > 0.5)]
    rows = np.concatenate(
        [order[sample.spam[order] == spam][: MAX_NEIGHBOURS // 2] for spam in (False, True)]
    )
    if not len(rows):
        return svm
    voters = sample.take(rows)
    offsets = np.append(0, np.cumsum(lengths[rows]))
    features = np.concatenate(voters.features).astype(np.uint32)
    return RiskArea(svm, candidate.width, candidate.votes, voters.keys, voters.spam, offsets, features)
