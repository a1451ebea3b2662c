"""Thresholds that only aim at the budget: for ham that is too few to show it, or partly mislabelled."""

import math

import numpy as np

from hamguard_learner.arrays import Floats

_TAIL = 10
_USUAL_FPR, _USUAL_SLOPE = 0.014, 1.3
"""A young model scores this share of ham above 0, and e times less with each such step. Measured on draws of
50 to 500 labels from the corpus's training part."""
_USUAL_WEIGHT = 3


def estimate(ham: Floats, spam: Floats, max_fpr: float, first_format: bool = False) -> float:
    """The usual threshold, moved towards a fit to the tail of the ham, which comes highest first.

    The highest of a hundred scores is mostly luck, so the fit gains weight only as errors become likely.
    The estimate stops at the median spam, so that obvious spam is still caught.
    """
    threshold = _USUAL_SLOPE * math.log(_USUAL_FPR / max_fpr)
    if len(ham):
        tail, expected = ham[: _TAIL + 1], len(ham) * max_fpr
        slope = float(np.mean(tail - tail[-1]))
        fitted = tail[-1] + slope * math.log(len(tail) / expected)
        threshold += (fitted - threshold) * expected / (expected + _USUAL_WEIGHT)
        if first_format:  # Such a model keeps its verdicts, which came from the tail alone.
            threshold = ham[0] - slope * math.log((len(ham) + 1) * max_fpr)
    return float(min(threshold, np.median(spam)) if len(spam) else threshold)


def steadied(score: float, ham: Floats, genuine: Floats, errors: int) -> float:
    """`score` has that many errors above it, counting each ham by the chance that it is `genuine`.

    A few wrong labels move it far, so it is averaged with a fit to the ham further down, which has next to
    none and so keeps no allowance back: it aims at twice the errors. Its say falls as they grow in number.
    """
    count = errors + 0.5
    near, far = np.interp([4 * count, 12 * count], np.cumsum(genuine), ham)
    fitted = near + (near - far) * math.log(2) / math.log(3)
    return float(score + (fitted - score) / max(errors, 2))
