import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.utils.estimator_checks import parametrize_with_checks

from hamguard_learner.estimators import (
    BiasShiftSVC,
    CostSensitiveSVC,
    NeymanPearsonClassifier,
    RiskAreaSVC,
    TwoStageClassifier,
    UtilityClassifier,
)


# The checks use a handful of unscaled rows, on which solvers and splitters rightly complain.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore:The least populated")
@parametrize_with_checks(
    [
        UtilityClassifier(LogisticRegression(tol=1e-10)),
        TwoStageClassifier(LogisticRegression(tol=1e-10), cv=2),
        TwoStageClassifier(MultinomialNB(), utility=2, cv=2),
        NeymanPearsonClassifier(LogisticRegression(), max_fpr=0.1, cv=2),
        RiskAreaSVC(cv=2),
        RiskAreaSVC(kernel="linear", area="shifted-two-sided", support_only=True, max_neighbors=20, cv=2),
        RiskAreaSVC(kernel="precomputed", width=0.5, k=2),
        BiasShiftSVC(cv=2),
        CostSensitiveSVC(cv=2),
    ]
)
def test_estimators_pass_the_scikit_learn_checks(estimator, check):
    check(estimator)
