"""The starter: weights trained on public mail, which ship with hamguard and judge a new site's mail.

`docs/starter.md` gives its sources and limits, and `python -m starter.build` makes the file.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from statistics import median
from typing import Self

import numpy as np

from hamguard_learner.features.signals import TRICKS, Signal
from hamguard_learner.features.vector import DIMENSION, Features
from hamguard_learner.model.archive import CorruptArchive, pack, unpack
from hamguard_learner.model.cascade.inputs import PASSAGE
from hamguard_learner.model.example import MIN_LABELS, Example
from hamguard_learner.model.stages import Linear

FILE = "starter.weights"
SPARED = -1.0
"""The highest score of mail from a verified sender, unless a signal speaks against it too."""
_PASSAGE_ALLOWANCE = 0.5
"""As in a cascade, but smaller: from 0 up, it junked no more of the sources that were left out."""
OUTGROWN = 1000
"""With this many labels of each class, the starter has a say only on unfamiliar mail."""
THRESHOLD = 2.5
"""For the sum of a site's score and the starter's whole opinion: a little past the starter's own."""
_GAIN, _FIRMEST = 2.0, -7.0
"""A model of one mailbox takes much unfamiliar mail for spam, so the starter's score counts double, down to
what just cancels a typical spam's. Tuned on sites drawn from single sources: see docs/starter.md."""


@dataclass(frozen=True, slots=True, eq=False)
class Starter:
    words: Linear
    """The threshold is part of the bias: a score above 0 is spam."""
    signals: Mapping[str, float]
    """What each signal adds when it fires."""
    feature_version: int

    def score(self, features: Features, spared: float = SPARED) -> float:
        words = self.words.score(features.indices)
        return words + sum(self._added_to(words, features, spared).values())

    def additions(self, features: Features) -> dict[str, float]:
        """What its worst passage and each signal add to the score of the words."""
        return self._added_to(self.words.score(features.indices), features, SPARED)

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
        return cls(Linear(weights, meta["bias"]), meta["signals"], meta["features"])

    def _added_to(self, words: float, features: Features, spared: float) -> dict[str, float]:
        signals, added = features.signals, {}
        if features.passages:
            worst = self.words.bias + features.passages.highest_score(features.indices, self.words.weights)
            added[PASSAGE] = max(worst - _PASSAGE_ALLOWANCE - words, 0.0)
        # Phishing copies real notices word for word, so words alone cannot condemn a verified sender.
        verified = signals.get(Signal.DMARC_PASS) or signals.get(Signal.AUTHENTICATED)
        if verified and not any(map(signals.get, TRICKS)):
            return added | {Signal.AUTHENTICATED: min(spared - words - sum(added.values()), 0.0)}
        return added | {name: weight * signals.get(name, 0) for name, weight in self.signals.items()}


@dataclass(frozen=True, slots=True)
class Blend:
    """The starter's part in a site's model.

    The two scores are added. A model of few labels says little about mail unlike them, so the starter goes
    on deciding such mail when the first model arrives.
    """

    starter: Starter | None = None
    """The model's own copy, so that its threshold stays right when a release brings another."""
    weight: float = 0.0
    typical: tuple[float, float] = 0.0, 0.0
    """Its median opinion of the site's ham and spam."""

    @classmethod
    def of(cls, starter: Starter | None, feature_version: int, examples: Sequence[Example]) -> Self:
        """The weight is 1 at a first model, and falls evenly as the smaller class grows."""
        classes = [[each.features for each in examples if each.spam == spam] for spam in (False, True)]
        labels = min(map(len, classes))
        if starter is None or starter.feature_version != feature_version:
            return cls()
        if labels >= OUTGROWN:
            return cls(starter)
        ham, spam = (median(map(cls(starter).opinion, mail)) for mail in classes)
        return cls(starter, (OUTGROWN - labels) / (OUTGROWN - MIN_LABELS), (ham, spam))

    def opinion(self, features: Features) -> float:
        """What the starter adds to the site's score, before its weight."""
        if self.starter is None:
            return 0.0
        # It does not speak against a verified sender, but neither does it speak for one that reads like spam.
        return max(_GAIN * self.starter.score(features, spared=0.0), _FIRMEST)


@cache
def shipped() -> Starter:
    return Starter.from_bytes(files(__package__).joinpath(FILE).read_bytes())
