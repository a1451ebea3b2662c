"""The starter: weights trained on public mail, which ship with hamguard and judge a new site's mail.

`docs/starter.md` gives its sources and limits, and `python -m starter.build` makes the file.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Self

import numpy as np

from hamguard_learner.features.signals import TRICKS, Signal
from hamguard_learner.features.vector import DIMENSION, Features
from hamguard_learner.model.archive import CorruptArchive, pack, unpack
from hamguard_learner.model.stages import Linear

FILE = "starter.weights"
SPARED = -1.0
"""The highest score of mail from a verified sender, unless a signal speaks against it too."""


@dataclass(frozen=True, slots=True, eq=False)
class Starter:
    words: Linear
    """The threshold is part of the bias: a score above 0 is spam."""
    signals: Mapping[str, float]
    """What each signal adds when it fires."""
    feature_version: int
    id: str = ""
    """A checksum of the file. Scores from starters that differ cannot be mixed."""

    def score(self, features: Features) -> float:
        signals = features.signals
        score = self.words.score(features.indices)
        score += sum(weight * signals.get(name, 0) for name, weight in self.signals.items())
        # Phishing copies real notices word for word, so words alone cannot condemn a verified sender.
        verified = signals.get(Signal.DMARC_PASS) or signals.get(Signal.AUTHENTICATED)
        return min(score, SPARED) if verified and not any(map(signals.get, TRICKS)) else score

    def to_bytes(self) -> bytes:
        indices = np.flatnonzero(self.words.weights).astype("<u4")
        meta = {"bias": self.words.bias, "signals": dict(self.signals), "features": self.feature_version}
        weights = self.words.weights[indices].astype("<f2")
        return pack({"kind": "starter"} | meta, {"indices": indices, "weights": weights})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        meta, arrays = unpack(data)
        if meta.get("kind") != "starter":
            raise CorruptArchive("the archive does not hold a starter")
        weights = np.zeros(DIMENSION, np.float32)
        weights[arrays["indices"]] = arrays["weights"]
        return cls(
            Linear(weights, meta["bias"]), meta["signals"], meta["features"], f"{zlib.crc32(data):08x}"
        )


@cache
def shipped() -> Starter:
    return Starter.from_bytes(files(__package__).joinpath(FILE).read_bytes())
