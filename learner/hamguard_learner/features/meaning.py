"""What a sentence encoder made of a message."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

ID_LENGTH = 16


@dataclass(frozen=True, slots=True, eq=False)
class Meaning:
    encoder: str
    """The encoder's id: ID_LENGTH hex digits. Only meanings from the same one can be compared."""
    direction: NDArray[np.int8]
    """In whole numbers from the start, so that a stored meaning scores as it did at delivery."""

    @classmethod
    def of(cls, encoder: str, vector: NDArray[np.float32]) -> Self:
        return cls(encoder, np.rint(vector * (127 / (np.abs(vector).max() or 1))).astype(np.int8))

    @property
    def unit(self) -> NDArray[np.float32]:
        vector = self.direction.astype(np.float32)
        return vector / np.float32(np.sqrt(vector @ vector) or 1)

    def to_bytes(self) -> bytes:
        return self.encoder.encode() + self.direction.tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(data[:ID_LENGTH].decode(), np.frombuffer(data, np.int8, offset=ID_LENGTH))
