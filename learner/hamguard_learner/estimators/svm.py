"""The plain C-SVM under the three low-false-positive variants."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.validation import check_is_fitted, validate_data

from hamguard_learner.arrays import Flags, Floats, Rows
from hamguard_learner.estimators.binary import BinaryClassifier, check_choice, check_rate

KERNELS = ("rbf", "linear", "precomputed")


class LowFalsePositiveSVC(BinaryClassifier):
    """Fits SVMs from the settings `C`, `kernel`, `gamma` and `max_fpr`, which each variant holds."""

    @property
    def coef_(self) -> Floats:
        """With the linear kernel, the weight of each feature, in shape (1, n_features)."""
        return np.asarray(self.svm_.coef_)

    @property
    def intercept_(self) -> Floats:
        """The SVM's intercept with any shift of the boundary taken off, in shape (1,)."""
        return np.asarray(self.svm_.intercept_ - self.shift_)

    def _read(self, X: Any, y: Any) -> tuple[Any, Flags]:
        check_choice(self.kernel, "kernel", KERNELS)
        check_rate(self.max_fpr, "max_fpr")
        X, y = validate_data(self, X, y, **self._format())
        positive = self._learn_classes(y)
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed kernel must be a square matrix; got shape {X.shape}.")
        return _narrow_indices(X), positive

    def _read_queries(self, X: Any) -> Any:
        check_is_fitted(self, "svm_")
        return _narrow_indices(validate_data(self, X, reset=False, **self._format()))

    def _format(self) -> dict[str, Any]:
        return {"accept_sparse": False if self.kernel == "precomputed" else "csr", "dtype": np.float64}

    def _split(self, X: Any, train: Rows, test: Rows) -> tuple[Any, Any]:
        if self.kernel == "precomputed":
            return X[np.ix_(train, train)], X[np.ix_(test, train)]
        return X[train], X[test]

    def _fit_svm(self, X: Any, positive: Flags, cost: float = 1) -> Any:
        """An SVM whose errors on negatives cost `cost` times those on positives, with C between the two."""
        weights = {0: cost**0.5, 1: cost**-0.5}
        if self.kernel == "linear":
            # liblinear's time grows with the number of non-zeros, libsvm's with the square of the rows.
            svm = LinearSVC(
                C=self.C, loss="hinge", class_weight=weights, tol=1e-2, max_iter=10_000, random_state=0
            )
        else:
            svm = SVC(C=self.C, kernel=self.kernel, gamma=self.gamma, class_weight=weights)
        return svm.fit(X, positive.astype(np.intp))

    def _margin(self, X: Any) -> Floats:
        return np.asarray(decide(self.svm_, X) - self.shift_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags


def decide(svm: Any, X: Any) -> Floats:
    """An SVM's decision values. libsvm refuses sparse rows once it has been trained on dense ones."""
    if isinstance(svm, SVC) and sparse.issparse(X) and not sparse.issparse(svm.support_vectors_):
        X = X.toarray()
    return np.asarray(svm.decision_function(X))


def choose_shift(decisions: Floats, positive: Flags, max_fpr: float) -> float:
    """The boundary that misses fewest positives within the budget, midway to the next positive above."""
    negatives = np.sort(decisions[~positive])[::-1]
    lowest = negatives[min(int(max_fpr * len(negatives)), len(negatives) - 1)]
    caught = decisions[positive & (decisions > lowest)]
    return float((lowest + caught.min()) / 2 if len(caught) else lowest)


def _narrow_indices(X: Any) -> Any:
    """libsvm and liblinear take only 32-bit indices, and scipy keeps whatever width it was given."""
    if not sparse.issparse(X) or X.indices.dtype == X.indptr.dtype == np.int32:
        return X
    return sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)
