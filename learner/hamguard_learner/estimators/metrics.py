"""The Neyman-Pearson score, by which the SVM variants are tuned and compared."""

from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import unique_labels

from hamguard_learner.arrays import Flags
from hamguard_learner.estimators.binary import check_rate


def np_score(y_true: Any, y_pred: Any, alpha: float = 0.05) -> float:
    """`max(FPR - alpha, 0) / alpha + FNR`. Lower is better, and predicting no positives scores 1.

    The greater of the two labels is the positive one, as in the estimators' `classes_`.
    """
    check_rate(alpha, "alpha")
    check_consistent_length(y_true, y_pred)
    y_true, y_pred = column_or_1d(y_true), column_or_1d(y_pred)
    labels = unique_labels(y_true, y_pred)
    if len(labels) != 2 or len(np.unique(y_true)) != 2:
        raise ValueError("np_score needs two classes in y_true, and no others in y_pred.")
    return np_cost(y_true == labels[1], y_pred == labels[1], alpha)[0]


def np_cost(positive: Flags, predicted: Flags, alpha: float) -> tuple[float, float]:
    """The NP score, then the false-positive rate: the order in which settings are preferred."""
    fpr, fnr = _share(predicted[~positive]), _share(~predicted[positive])
    return max(fpr - alpha, 0) / alpha + fnr, fpr


def _share(flags: Flags) -> float:
    return int(np.count_nonzero(flags)) / max(len(flags), 1)
