"""What the estimators share: two classes, scores from any classifier, folds, and checks on settings."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import StratifiedGroupKFold, check_cv
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from hamguard_learner.arrays import Flags, Floats
from hamguard_learner.training.folds import Folds, has_both_classes

# Stands for the log of a zero probability, as trees give, so that scores stay finite.
LOG_ZERO = float(np.log(np.finfo(np.float64).smallest_subnormal))


class BinaryClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier that predicts `classes_[1]` wherever its `decision_function` is positive."""

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row."""
        positive = self.decision_function(X) > 0
        return np.asarray(self.classes_[positive.astype(np.intp)])

    def _learn_classes(self, y: Any) -> Flags:
        """Set `classes_`, and say which rows are positive."""
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            raise ValueError(f"Only binary classification is supported. y has {len(classes)} class(es).")
        self.classes_ = classes
        return codes.astype(np.bool_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags


def scores_of(classifier: Any, X: Any) -> Floats:
    """A fitted classifier's decision values, or else its log-odds.

    Log-probabilities come before probabilities, which for naive Bayes round to 0 or 1 on most mail.
    """
    if hasattr(classifier, "decision_function"):
        return np.asarray(classifier.decision_function(X), dtype=np.float64)
    with np.errstate(divide="ignore"):
        if hasattr(classifier, "predict_log_proba"):
            logs = classifier.predict_log_proba(X)
        else:
            logs = np.log(classifier.predict_proba(X))
    logs = np.nan_to_num(np.asarray(logs, dtype=np.float64), neginf=LOG_ZERO)
    return np.asarray(logs[:, 1] - logs[:, 0])


def make_folds(cv: Any, X: Any, positive: Flags, groups: Any) -> Folds:
    """The folds of `cv` that have both classes to train on. A number of folds keeps each group whole."""
    if groups is not None and (cv is None or isinstance(cv, Integral)):
        cv = StratifiedGroupKFold(check_cv(cv).get_n_splits())
    rows = np.arange(len(positive))
    splits = check_cv(cv, positive, classifier=True).split(X, positive, groups)
    folds = [(rows[train], rows[test]) for train, test in splits]
    folds = [(train, test) for train, test in folds if len(test) and has_both_classes(positive[train])]
    if all(positive[test].all() for _, test in folds):
        raise ValueError("Too few samples: no fold of cv trains on both classes and tests a negative.")
    return folds


def check_rate(value: float, name: str) -> None:
    if not (isinstance(value, Real) and 0 < value <= 1):
        raise ValueError(f"{name} must be a rate above 0 and at most 1; got {value!r}.")


def check_positive(value: float, name: str) -> None:
    if not (isinstance(value, Real) and 0 < value < np.inf):
        raise ValueError(f"{name} must be a positive number; got {value!r}.")


def check_choice(value: str, name: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
