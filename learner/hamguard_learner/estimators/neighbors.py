"""Nearest training points in an SVM's feature space."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.svm import SVC
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from hamguard_learner.arrays import Flags, Floats, Rows
from hamguard_learner.rules import nearest_voters, positive_run
from hamguard_learner.training.voters import nearest_the_boundary

# Distances held at once: 32 MB.
BATCH_CELLS = 1 << 22
# liblinear stops a little short of the optimum, which leaves some support vectors just past the margin.
MARGIN_SLACK = 0.02


@dataclass(frozen=True)
class NeighborSet:
    """The training points that may vote.

    RBF distance rises with Euclidean distance, so inner products order neighbours for both kernels.
    """

    rows: Rows
    positive: Flags
    squared_norms: Floats
    columns: Any
    """The points, one a column; None where queries are already kernel values against the training rows."""

    @classmethod
    def of(cls, X: Any, positive: Flags, rows: Rows, precomputed: bool) -> "NeighborSet":
        if precomputed:
            return cls(rows, positive[rows], X.diagonal()[rows], None)
        points = X[rows]
        columns = points.T.tocsr() if sparse.issparse(points) else points.T
        return cls(rows, positive[rows], row_norms(points, squared=True), columns)

    def nearest(self, X: Any, k: int) -> Rows:
        """Positions in this set of each row's k nearest points, nearest first; the earlier wins a tie."""
        found = np.empty((X.shape[0], min(k, len(self.rows))), dtype=np.intp)
        step = max(BATCH_CELLS // len(self.rows), 1)
        for start in range(0, len(found), step):
            batch = slice(start, start + step)
            found[batch] = nearest_voters(self._products(X[batch]), self.squared_norms, k)
        return found

    def positive_run(self, X: Any, k: int) -> Floats:
        """For each row, the `positive_run` of its k nearest points."""
        return np.asarray(positive_run(self.positive[self.nearest(X, k)]), dtype=np.float64)

    def _products(self, X: Any) -> Any:
        if self.columns is None:
            return X[:, self.rows]
        return safe_sparse_dot(X, self.columns, dense_output=True)


def voting_rows(svm: Any, X: Any, positive: Flags, support_only: bool, limit: int | None) -> Rows:
    """Which training rows vote: all of them or the support vectors, and at most `limit`."""
    rows = _support(svm, X, positive) if support_only else np.arange(len(positive))
    if limit is None or len(rows) <= limit:
        return rows
    return rows[nearest_the_boundary(svm.decision_function(X[rows]), positive[rows], limit)]


def _support(svm: Any, X: Any, positive: Flags) -> Rows:
    if isinstance(svm, SVC):
        return np.sort(svm.support_).astype(np.intp)
    # liblinear does not report its support vectors: they are the points on or inside the margin.
    margins = np.where(positive, 1, -1) * svm.decision_function(X)
    edge = np.where(positive, margins[positive].min(), margins[~positive].min()).clip(min=1)
    return np.flatnonzero(margins <= edge + MARGIN_SLACK)
