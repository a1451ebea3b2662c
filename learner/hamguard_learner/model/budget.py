"""How many errors a budget allows. Workers ask this for the starter, so it must do without scipy."""

import math
from bisect import bisect_left
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

DELTA = 0.05
"""The chance that a bound fails: every bound here holds with 95% confidence unless told otherwise."""
SETTLED = 3
"""How many ham the threshold passes over as soon as the budget allows that on average."""


def passed_over(n: int, max_fpr: float) -> int:
    """How many of n held-out ham may score above the threshold; negative if n is too few for any.

    Passing over k junks (k + 1) / (n + 1) of good mail on average. That decides until the strict rule allows
    as many, so that one odd message never sets the threshold for long.
    """
    return max(allowed_errors(n, max_fpr), min(SETTLED, math.floor(max_fpr * (n + 1)) - 1))


def allowed_errors(n: int, max_fpr: float, delta: float = DELTA) -> int:
    """The most of n ham that may be junked while still showing a rate below max_fpr; -1 if n is too few."""
    if max_fpr >= 1:
        return n - 1
    if max_fpr <= 0:
        return -1
    counts = np.arange(min(n, math.ceil(n * max_fpr) + 1) + 1)
    return int(np.count_nonzero(np.cumsum(_probabilities(counts, n, max_fpr))[:n] <= delta)) - 1


@lru_cache(maxsize=10_000)  # Each hosted domain may have a budget.
def ham_needed(max_fpr: float, errors: int = SETTLED) -> int:
    """The fewest ham that show this budget with so many errors among them."""
    counts = range(math.ceil(10 / max_fpr))
    return bisect_left(counts, errors, key=lambda n: allowed_errors(n, max_fpr))


def _probabilities(counts: NDArray[np.int_], n: int, rate: float) -> NDArray[np.float64]:
    """The binomial probability of each count, where counts runs 0, 1, 2 and so on."""
    log_choose = np.concatenate([[0.0], np.cumsum(np.log((n - counts[:-1]) / counts[1:]))])
    log_probabilities = log_choose + counts * math.log(rate) + (n - counts) * math.log1p(-rate)
    return np.asarray(np.exp(log_probabilities), dtype=np.float64)
