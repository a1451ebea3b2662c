"""Which training rows vote in a Risk-Area SVM. A retrain and the public estimator both run this.

See Moraes, Wainer and Rocha, "Low false positive learning with support vector machines", 2016. The vote
itself is in `hamguard_learner.rules`.
"""

import numpy as np

from hamguard_learner.arrays import Flags, Floats, Rows


def nearest_the_boundary(decisions: Floats, positive: Flags, limit: int) -> Rows:
    """At most `limit` of the rows. The classes take turns, each giving its nearest first."""
    order = np.argsort(abs(decisions), kind="stable")
    positive = positive[order]
    turn = np.where(positive, np.cumsum(positive), np.cumsum(~positive))
    return np.sort(order[np.lexsort((positive, turn))[:limit]])
