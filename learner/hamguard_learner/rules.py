"""The two papers' decision rules, shared by the estimators and the code that serves mail.

Each takes finite floats or arrays of them. They are written as plain arithmetic, with comparisons standing
for 0 and 1, because a call to numpy.where on one float costs ten times the rule itself.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Score = TypeVar("Score", float, NDArray[np.float64])

SECOND_STAGE_FLOOR = -10.0
"""Mail that reaches the second stage scores above this, and mail that the first stage passes below it."""


def two_stage_score(first: Score, second: Score, threshold: float) -> Score:
    """One score from both stages: the second decides wherever the first reaches the threshold.

    Order within each stage is kept, and so are positive second-stage scores. Negative ones are squeezed
    above the floor, so that wherever the junk threshold is put, no passed message outranks a junked one.
    """
    squeezed = second / (1 + (second - abs(second)) / (2 * SECOND_STAGE_FLOOR))
    passed = SECOND_STAGE_FLOOR + (first - threshold)
    return (first >= threshold) * squeezed + (first < threshold) * passed


def in_risk_area(decision: float | NDArray[np.float64], width: float, two_sided: bool) -> Any:
    """Whether the neighbours decide, as a bool or an array of them. Elsewhere they need not be found."""
    return (decision < width) & (decision > (-width if two_sided else 0))


def risk_area_score(
    decision: Score, unanimous: bool | NDArray[np.bool_], width: float, two_sided: bool
) -> Score:
    """The SVM's decision value after the veto: in the risk area, positive only if all neighbours are.

    Values within `width` of the boundary move halfway to the edge on the side where they end up, which
    keeps the SVM's order on each side. `unanimous` has no effect outside the risk area.
    """
    positive = in_risk_area(decision, width, two_sided) & unanimous
    moved: Score = (decision + (2 * positive - 1) * width) / 2
    return (abs(decision) < width) * moved + (abs(decision) >= width) * decision
