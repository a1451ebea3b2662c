"""The binomial arithmetic behind a false-positive budget."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

DELTA = 0.05
"""The chance that a bound fails: every bound here holds with 95% confidence unless told otherwise."""


def allowed_errors(n: int, max_fpr: float, delta: float = DELTA) -> int:
    """The most of n ham that may be junked while still showing a rate below max_fpr; -1 if n is too few."""
    if max_fpr >= 1:
        return n - 1
    if max_fpr <= 0:
        return -1
    counts = np.arange(min(n, math.ceil(n * max_fpr) + 1) + 1)
    return int(np.count_nonzero(np.cumsum(_probabilities(counts, n, max_fpr))[:n] <= delta)) - 1


@lru_cache(maxsize=1024)
def fpr_bound(k: int, n: int, delta: float = DELTA) -> float:
    """The one-sided Clopper-Pearson upper bound on a rate after k errors in n."""
    if k >= n:
        return 1.0
    counts = np.arange(k + 1)
    low, high = 0.0, 1.0
    for _ in range(45):
        middle = (low + high) / 2
        if _probabilities(counts, n, middle).sum() > delta:
            low = middle
        else:
            high = middle
    return high


def interval(k: int, n: int) -> tuple[float, float]:
    """The two-sided 95% Clopper-Pearson interval for a rate after k errors in n."""
    return (fpr_bound(k - 1, n, 1 - DELTA / 2) if k else 0.0), fpr_bound(k, n, DELTA / 2)


def ham_needed(max_fpr: float) -> int:
    """The fewest ham that can support this budget."""
    return math.ceil(math.log(DELTA) / math.log1p(-max_fpr))


def np_threshold(ham_scores: ArrayLike, max_fpr: float, delta: float = DELTA) -> tuple[float, float]:
    """The Neyman-Pearson threshold for held-out ham scores, and the bound on its false-positive rate.

    Positive means score > threshold. With too few scores for the budget the threshold is the highest of
    them and the bound exceeds max_fpr; with none, nothing is positive and no bound is claimed.
    """
    scores = np.asarray(ham_scores, dtype=np.float64)
    n = len(scores)
    if n == 0:
        return math.inf, 1.0
    k = max(allowed_errors(n, max_fpr, delta), 0)
    return float(np.partition(scores, n - 1 - k)[n - 1 - k]), fpr_bound(k, n, delta)


def _probabilities(counts: NDArray[np.int_], n: int, rate: float) -> NDArray[np.float64]:
    """The binomial probability of each count, where counts runs 0, 1, 2 and so on."""
    log_choose = np.concatenate([[0.0], np.cumsum(np.log((n - counts[:-1]) / counts[1:]))])
    log_probabilities = log_choose + counts * math.log(rate) + (n - counts) * math.log1p(-rate)
    return np.asarray(np.exp(log_probabilities), dtype=np.float64)
