"""Finding a feature that alone tells the labelled ham from the spam.

Real mail has none. It comes from how the labels were gathered: an old filter's mark on all spam, or one
mailing list for all good mail. A model leans on it, and validation cannot tell.
"""

from dataclasses import dataclass

import numpy as np

from hamguard_learner.features.vector import DIMENSION
from hamguard_learner.labels import Label, label_for
from hamguard_learner.training.timeline import Timeline

_MIN_LABELS, _MAX_LABELS = 30, 5000
"""Of each class. Fewer could be parted by chance, and the newest few thousand are enough."""
_SEPARATION = 0.95
"""By how much the share of one class that has the feature must exceed that of the other."""
_MAX_FEATURES = 200


@dataclass(frozen=True, slots=True)
class Leak:
    label: Label
    """The class that has the features."""
    features: list[int]
    example: int
    """The key of a message that has some of them, from which they can be named."""


def find_leak(timeline: Timeline) -> Leak | None:
    classes = [timeline.take(np.flatnonzero(timeline.spam == spam)[-_MAX_LABELS:]) for spam in (False, True)]
    if min(map(len, classes)) < _MIN_LABELS:
        return None
    ham, spam = (
        np.bincount(np.concatenate([each.features.indices for each in mail]), minlength=DIMENSION) / len(mail)
        for mail in classes
    )
    # A mark on the spam comes first, since without it nothing is caught.
    for is_spam, lead in (True, spam - ham), (False, ham - spam):
        if len(features := np.flatnonzero(lead >= _SEPARATION)[:_MAX_FEATURES]):
            example = next(each for each in classes[is_spam][::-1] if features[0] in each.features.indices)
            return Leak(label_for(is_spam), features.tolist(), example.key)
    return None
