"""The interval of an observed rate. It is apart from `budget.py`, which must score mail without scipy."""

from hamguard_learner.model.budget import DELTA


def interval(k: float, n: float) -> tuple[float, float]:
    """The two-sided 95% Clopper-Pearson interval after k hits in n. Effective counts need not be whole."""
    from scipy.special import betaincinv  # It takes a tenth of a second to import.

    low = float(betaincinv(k, n - k + 1, DELTA / 2)) if k > 0 else 0.0
    high = float(betaincinv(k + 1, n - k, 1 - DELTA / 2)) if k < n else 1.0
    return low, high
