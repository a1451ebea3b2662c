"""A message as the models see it: a set of hashed features and a sketch for finding its copies."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

FEATURE_VERSION = 1
DIMENSION = 1 << 20
SKETCH_SIZE = 32


@dataclass(frozen=True, slots=True, eq=False)
class Features:
    indices: NDArray[np.uint32]
    """The features present: sorted, distinct and below DIMENSION."""
    sketch: NDArray[np.uint32]
    """SKETCH_SIZE min-hashes of the content. The share of equal positions estimates how alike two are."""

    def to_bytes(self) -> bytes:
        return self.sketch.astype("<u4").tobytes() + self.indices.astype("<u4").tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        words = np.frombuffer(data, "<u4")
        return cls(words[SKETCH_SIZE:], words[:SKETCH_SIZE])
