"""Clopper-Pearson limits on a rate. Effective counts need not be whole."""

from hamguard_learner.model.budget import DELTA


def fpr_bound(k: float, n: float, delta: float = DELTA) -> float:
    """The one-sided upper limit after k errors in n."""
    from scipy.special import betaincinv  # It is slow to import, and scoring never needs it.

    return float(betaincinv(k + 1, n - k, 1 - delta)) if k < n else 1.0


def interval(k: float, n: float) -> tuple[float, float]:
    """The two-sided 95% interval after k hits in n."""
    return fpr_bound(k - 1, n, 1 - DELTA / 2) if k > 0 else 0.0, fpr_bound(k, n, DELTA / 2)
