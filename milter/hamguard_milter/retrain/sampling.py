"""A share, estimated from a sample whose members had different chances of being drawn."""

from typing import NamedTuple

import numpy as np

from hamguard_learner.arrays import Flags, Floats
from hamguard_learner.model.interval import interval


class Estimate(NamedTuple):
    low: float
    point: float
    high: float


def weighted_share(odds: Floats, hits: Flags) -> Estimate:
    """With a 95% interval. `odds` is in proportion to each member's chance of being drawn.

    This is Clopper-Pearson on effective counts, after Fay and Feuer (1997), and exactly that for equal odds.
    The upper end allows for one more hit, as heavy as the heaviest that was seen or as a typical member.
    It is too low if the hits lie only among the members that are least often drawn, and none was.
    """
    weights = 1 / odds
    total, found, squares = weights.sum(), weights[hits].sum(), np.sum(weights[hits] ** 2)
    unseen = max(np.exp(np.log(weights).mean()), weights[hits].max(initial=0))
    low, high = 0.0, 1.0
    if hits.any():
        unit = squares / found
        low = interval(found / unit, total / unit)[0]
    if not hits.all():
        unit = (squares + unseen**2) / (found + unseen)
        high = interval((found + unseen) / unit - 1, (total + unseen) / unit - 1)[1]
    return Estimate(low, float(found / total), high)
