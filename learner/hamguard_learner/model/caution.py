"""Unfamiliar is not spam.

To a model whose good mail is all of one kind, any other kind looks like spam, however many labels it has.
The starter knows many kinds, so for mail that is unlike the site's ham it keeps its full weight. This only
ever spares a message, so the bound still holds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hamguard_learner.arrays import Floats
from hamguard_learner.features.signals import Signal
from hamguard_learner.features.vector import SKETCH_SIZE, Features
from hamguard_learner.model.example import Example
from hamguard_learner.model.starter import THRESHOLD, Blend, Starter

Sketches = NDArray[np.uint32]

# Tuned on sites drawn from single sources, judging the tuning quarters of docs/starter.md.
_UNFAMILIAR = 0.4
"""The least of the starter's good opinion, from 0 to 7, that must rest on what is new to the site."""
_KNOWN_FROM = 3
"""A feature is half known once this many of the site's ham have it."""
_RESEMBLING = SKETCH_SIZE // 4
_MOST_SPARED = 0.15
"""Of the site's held-out spam. It matters where the starter takes much of that for good mail."""
_MAX_SPAM = 5000


@dataclass(frozen=True, slots=True, eq=False)
class Caution:
    limit: float = -math.inf
    """Unfamiliar mail is junked only if its score and the starter's opinion add up to more."""
    sketches: Sketches = field(default_factory=lambda: np.empty((0, SKETCH_SIZE), np.uint32))
    """Of the site's latest spam."""

    @classmethod
    def of(cls, spam: Sequence[Example], sums: Floats) -> Self:
        """`sums` are the held-out scores of spam, with the starter's opinion added."""
        limit = min(THRESHOLD, float(np.quantile(sums, _MOST_SPARED))) if len(sums) else THRESHOLD
        return cls(limit, np.array([example.features.sketch for example in spam[-_MAX_SPAM:]]))

    def spares(
        self, features: Features, raw: float, blend: Blend, ham_counts: NDArray[np.uint16], *later: Sketches
    ) -> bool:
        """`ham_counts` is how many of the site's ham had each feature; `later` is spam reported since."""
        if blend.starter is None or features.signals.get(Signal.SENDER_HISTORY, 0) > 0:
            return False
        opinion = blend.opinion(features)
        if (
            raw + opinion >= self.limit
            or -opinion * novelty(features, blend.starter, ham_counts) < _UNFAMILIAR
        ):
            return False
        # Phishing copies real notices, so it is no fault of a verified sender to resemble it.
        return features.sender.verified or not any(
            np.any((known == features.sketch).sum(axis=1) >= _RESEMBLING) for known in (self.sketches, *later)
        )


def novelty(features: Features, starter: Starter, ham_counts: NDArray[np.uint16]) -> float:
    """How much of what speaks for the message, to the starter, the site's ham has hardly ever had."""
    in_favour = np.minimum(starter.words.weights[features.indices], 0)
    unknown = 1 / (1 + ham_counts[features.indices] / _KNOWN_FROM)
    return float(in_favour @ unknown / in_favour.sum()) if in_favour.any() else 1.0
