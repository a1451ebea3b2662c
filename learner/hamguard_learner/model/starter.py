"""The starter: the model of a site that has no labels, and what every other model starts from.

`starter/sources.py` lists what it learned from, and `python -m starter` makes the file.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Self

import numpy as np

from hamguard_learner.arrays import Floats
from hamguard_learner.features.vector import DIMENSION, Features
from hamguard_learner.model.archive import CorruptArchive, pack, unpack
from hamguard_learner.model.cascade import Cascade
from hamguard_learner.model.threshold.held_out import held_out
from hamguard_learner.model.trained import Model
from hamguard_learner.model.words import TYPICAL_MARGIN, Linear, Weights

FILE = "starter.weights"


@dataclass(frozen=True, eq=False)
class Starter:
    words: Linear
    ham: Floats
    """The scores of real good mail of many kinds, under weights that had not seen its sender."""
    commercial: Weights
    """The mean value of each feature in real commercial good mail."""
    written: list[Features]
    """Good mail of many kinds, which joins a site's labels so that they cannot be too narrow."""
    feature_version: int

    @cached_property
    def model(self) -> Model:
        unseen, typical = np.zeros((2, DIMENSION), np.uint16), (-TYPICAL_MARGIN, TYPICAL_MARGIN)
        parts = Cascade(self.words), unseen, held_out([]), self.ham, typical, self.feature_version
        return Model(*parts, has_starter=True)

    def moved(self, added: Weights, bias: float = 0) -> float:
        """What so much added to its weights does to the score of the average commercial message."""
        return float(added @ self.commercial) + bias

    def ham_under(self, words: Linear) -> Floats:
        return self.ham + self.moved(words.weights - self.words.weights, words.bias - self.words.bias)

    def to_bytes(self) -> bytes:
        meta = {"kind": "starter", "features": self.feature_version}
        arrays = {
            f"written.{at}": np.frombuffer(each.to_bytes(), "u1") for at, each in enumerate(self.written)
        }
        for name, values in ("weights", self.words.weights), ("commercial", self.commercial):
            known = np.flatnonzero(values).astype("<u4")
            arrays |= {f"{name}.indices": known, name: values[known].astype("<f2")}
        return pack(meta | {"bias": self.words.bias}, arrays | {"ham": self.ham})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        meta, arrays = unpack(data)
        if meta.get("kind") != "starter":
            raise CorruptArchive("the archive does not hold a starter")
        bias, version = meta["bias"], meta["features"]
        weights, commercial = np.zeros((2, DIMENSION), np.float32)
        for name, values in ("weights", weights), ("commercial", commercial):
            values[arrays[f"{name}.indices"]] = arrays[name]
        written = [
            Features.from_bytes(bytes(arrays[n]), version, {}) for n in arrays if n.startswith("written")
        ]
        return cls(Linear(weights, bias), arrays["ham"], commercial, written, version)


@cache
def shipped() -> Starter:
    return Starter.from_bytes(files(__package__).joinpath(FILE).read_bytes())
