"""A long text cut into passages, so that a spam can be judged apart from the good text that pads it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

PASSAGE = 300
"""Characters in each. They are judged in neighbouring pairs, so that no cut hides a short spam."""
INDEX_BITS = 20


@dataclass(frozen=True, slots=True, eq=False)
class Passages:
    framing: NDArray[np.uint8]
    """A bit for each of the message's features: set if it comes from the header, the markup or the links."""
    words: NDArray[np.uint32]
    """Sorted and distinct: each word's index, with the number of its passage above INDEX_BITS."""

    def to_bytes(self) -> bytes:
        return self.framing.tobytes() + self.words.astype("<u4").tobytes()

    @classmethod
    def from_bytes(cls, data: bytes, features: int) -> Self:
        size = (features + 7) // 8
        return cls(np.frombuffer(data, np.uint8, size), np.frombuffer(data, "<u4", offset=size))

    def highest_score(self, indices: NDArray[np.uint32], *weights: NDArray[np.float32]) -> float:
        """The most that these weights together would give the message if two passages were all its text."""
        framing = indices.compress(np.unpackbits(self.framing, count=len(indices)))
        passage, word = self.words >> INDEX_BITS, self.words & (1 << INDEX_BITS) - 1
        sums = np.bincount(passage, sum(each.take(word) for each in weights), minlength=2)
        sizes = np.bincount(passage, minlength=2)
        around = sum(float(each.take(framing).sum()) for each in weights)
        lengths = np.sqrt(np.maximum(len(framing) + sizes[1:] + sizes[:-1], 1))
        return float(np.max((around + sums[1:] + sums[:-1]) / lengths))
