"""scikit-learn estimators for learning at low false-positive rates. The names in `__all__` are public.

All are binary and take dense or sparse input. `classes_[1]` is the positive class: spam.
"""

from hamguard_learner.estimators.baselines import BiasShiftSVC, CostSensitiveSVC
from hamguard_learner.estimators.metrics import np_score
from hamguard_learner.estimators.risk_area import RiskAreaSVC
from hamguard_learner.estimators.wrappers import (
    NeymanPearsonClassifier,
    TwoStageClassifier,
    UtilityClassifier,
)

__all__ = [
    "BiasShiftSVC",
    "CostSensitiveSVC",
    "NeymanPearsonClassifier",
    "RiskAreaSVC",
    "TwoStageClassifier",
    "UtilityClassifier",
    "np_score",
]
