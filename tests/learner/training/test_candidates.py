"""What a retrain serves is what the public estimators fit, given the same learner and the same folds."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import normalize

from hamguard_learner.estimators import RiskAreaSVC, TwoStageClassifier
from hamguard_learner.features.vector import DIMENSION
from hamguard_learner.model.stages import Linear, TwoStage
from hamguard_learner.training.candidates import CANDIDATES, MAX_VOTERS, fit
from hamguard_learner.training.learners import TrainingSet, fit_linear
from hamguard_learner.training.screening import with_screening
from hamguard_learner.training.second_stage import Screened
from hamguard_learner.training.timeline import arrange
from tests.learner.labelled import mixed

TIMELINE = with_screening(arrange(mixed(900, telling=4)))
SCREENED = Screened.of(TIMELINE)
DATA, FOLDS = TrainingSet.of(TIMELINE), TIMELINE.splits(np.arange(900), 3)
LATER = TrainingSet.of(arrange(mixed(300, start=5000, telling=3)))


def as_matrix(data):
    offsets = np.cumsum([0, *map(len, data.features)])
    values = np.ones(offsets[-1]), np.concatenate(data.features), offsets
    return normalize(sparse.csr_matrix(values, shape=(len(data), DIMENSION)))


class ServedLearner(ClassifierMixin, BaseEstimator):
    """One of a retrain's learners as a scikit-learn estimator."""

    def __init__(self, candidate):
        self.candidate = candidate

    def fit(self, X, y):
        rows = np.split(X.indices, X.indptr[1:-1])
        data = TrainingSet(np.arange(len(y)), rows, y, np.ones(len(y)))
        self.linear_ = fit_linear(self.candidate.learner, data, self.candidate.utility)
        return self

    def decision_function(self, X):
        return np.array([self.linear_.score(row) for row in np.split(X.indices, X.indptr[1:-1])])


@pytest.mark.parametrize(
    "candidate", [c for c in CANDIDATES if c.theta and not c.cascade], ids=lambda c: c.name
)
def test_two_stages_score_as_the_public_estimator_does(candidate):
    served = fit(candidate, DATA, SCREENED, FOLDS)
    public = TwoStageClassifier(ServedLearner(candidate), candidate.theta, cv=FOLDS)
    public.fit(as_matrix(DATA), DATA.spam)
    assert isinstance(served, TwoStage)
    assert served.gate == public.threshold_
    np.testing.assert_array_equal(LATER.scores(served), public.decision_function(as_matrix(LATER)))


@pytest.mark.parametrize("candidate", [c for c in CANDIDATES if c.votes], ids=lambda c: c.name)
def test_the_risk_area_has_the_voters_and_the_verdicts_of_the_public_estimator(candidate):
    class WithServedSvm(RiskAreaSVC):
        def _fit_svm(self, X, positive):
            return ServedLearner(candidate).fit(X, positive)

    served = fit(candidate, DATA, SCREENED, FOLDS)
    area = {"area": "two-sided", "width": candidate.width, "k": candidate.votes}
    public = WithServedSvm(kernel="linear", max_neighbors=MAX_VOTERS, **area)
    public.fit(as_matrix(DATA), DATA.spam)
    assert served.keys.tolist() == DATA.keys[public.neighbor_indices_].tolist()
    assert ((LATER.scores(served) > 0) != (LATER.scores(served.svm) > 0)).any()
    # Voters that are equally near may change places in rounding.
    agreeing = np.isclose(LATER.scores(served), public.decision_function(as_matrix(LATER)))
    assert agreeing.mean() > 0.99


@pytest.mark.parametrize("candidate", CANDIDATES, ids=lambda c: c.name)
@pytest.mark.parametrize("spam", [False, True])
def test_mail_of_one_class_gives_one_stage_that_decides_nothing(candidate, spam):
    rows = np.flatnonzero(DATA.spam == spam)
    served = fit(candidate, DATA.take(rows), SCREENED.take(rows), TIMELINE.splits(rows, 3))
    assert isinstance(served, Linear)
    assert not served.weights.any()
