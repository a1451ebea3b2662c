"""The candidates that a retrain chooses among, and how each becomes a classifier."""

from dataclasses import dataclass

import numpy as np

from hamguard_learner.arrays import Rows
from hamguard_learner.model.cascade.stages import Cascade
from hamguard_learner.model.classifier import Classifier
from hamguard_learner.model.stages import Decision, Linear, RiskArea, TwoStage
from hamguard_learner.training.folds import Folds, has_both_classes
from hamguard_learner.training.learners import Learner, TrainingSet, fit_linear
from hamguard_learner.training.second_stage import Screened, add_second_stage
from hamguard_learner.training.two_stage import Stages, TwoStageFitter
from hamguard_learner.training.voters import nearest_the_boundary

MAX_VOTERS = 200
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
    cascade: bool = False
    """The second stage has inputs of its own. Otherwise it is the paper's, which sees the words again."""

    @property
    def name(self) -> str:
        parts = [
            _NAMES[self.learner],
            self.theta and f"{'cascade' if self.cascade else 'two stages'} at {self.theta:g}",
            self.utility > 1 and f"utility {self.utility}",
            self.votes and f"width {self.width:g}, k {self.votes}",
        ]
        return ", ".join(part for part in parts if part)


DEFAULT = Candidate("ridge", theta=0.1, cascade=True)
CANDIDATES = [
    DEFAULT,
    Candidate("ridge", theta=0.2, cascade=True),
    Candidate("ridge", utility=3, theta=0.1, cascade=True),
    Candidate("ridge"),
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


def fit(candidate: Candidate, data: TrainingSet, screened: Screened, folds: Folds) -> Classifier:
    if candidate.theta and not candidate.cascade and has_both_classes(data.spam):
        return _servable(_fitter(candidate, data).fit(candidate.theta, folds))
    return complete(candidate, fit_linear(candidate.learner, data, candidate.utility), data, screened)


def complete(candidate: Candidate, first: Linear, data: TrainingSet, screened: Screened) -> Classifier:
    """As `fit`, from a first stage, which several candidates can share."""
    if not (candidate.theta and has_both_classes(data.spam)):
        return _with_risk_area(candidate, first, data) if candidate.votes else first
    if candidate.cascade:
        return add_second_stage(first, data, screened, candidate.theta, candidate.utility)
    rows = np.arange(len(data))
    return _servable(_fitter(candidate, data).add_second_stage(first, candidate.theta, rows, screened.scores))


def decisions(classifier: Classifier, data: TrainingSet, screened: Screened) -> list[Decision]:
    if isinstance(classifier, Cascade):
        return [classifier.decide(features) for features in screened.features]
    return [classifier.decide(indices) for indices in data.features]


def _fitter(candidate: Candidate, data: TrainingSet) -> TwoStageFitter[Linear]:
    def fit_stage(rows: Rows | None) -> Linear:
        return fit_linear(candidate.learner, data if rows is None else data.take(rows), candidate.utility)

    return TwoStageFitter(
        fit_stage, lambda stage, rows: data.take(rows).scores(stage), data.spam, data.weights
    )


def _servable(stages: Stages[Linear]) -> Classifier:
    return stages.first if stages.second is None else TwoStage(stages.first, stages.second, stages.threshold)


def _with_risk_area(candidate: Candidate, svm: Linear, data: TrainingSet) -> Classifier:
    """The messages nearest the boundary vote, except those whose label is likely to be wrong."""
    data = data.take(np.flatnonzero(np.array([len(row) > 0 for row in data.features]) & (data.weights > 0.5)))
    if not has_both_classes(data.spam):
        return svm
    voters = data.take(nearest_the_boundary(data.scores(svm), data.spam, MAX_VOTERS))
    offsets = np.cumsum([0, *map(len, voters.features)])
    features = np.concatenate(voters.features).astype(np.uint32)
    return RiskArea(svm, candidate.width, candidate.votes, voters.keys, voters.spam, offsets, features)
