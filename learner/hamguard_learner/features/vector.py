"""A message as the models see it: hashed features, a sketch for finding its copies, and what stage 2 adds."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hamguard_learner.features.meaning import Meaning
from hamguard_learner.features.passages import INDEX_BITS, Passages
from hamguard_learner.features.sender import Sender
from hamguard_learner.features.signals import Signals

DIMENSION = 1 << INDEX_BITS
SKETCH_SIZE = 32
SKETCH_BYTES = 4 * SKETCH_SIZE

_NO_INDICES = np.empty(0, np.uint32)
_NOBODY = Sender()
_PAGES = np.arange(0, DIMENSION, 1 << 16, dtype=np.uint32)


@dataclass(frozen=True, slots=True, eq=False)
class Features:
    indices: NDArray[np.uint32]
    """The features present: sorted, distinct and below DIMENSION."""
    sketch: NDArray[np.uint32]
    """SKETCH_SIZE min-hashes of the content. The share of equal positions estimates how alike two are."""
    version: int
    """The feature version that gave the indices."""
    signals: Signals = field(default_factory=dict)
    passages: Passages | None = None
    """None for a short text, and in feature version 1."""
    meaning: Meaning | None = None
    """None unless an encoder has read the opening."""
    opening: str = ""
    """The subject and the start of the text, for an encoder. It is never stored."""
    sender: Sender = _NOBODY

    def to_bytes(self) -> bytes:
        """The sketch, how many indices lie on each page of 65,536, their low 16 bits, and any passages."""
        counts = np.bincount(self.indices >> 16, minlength=len(_PAGES))
        arrays = (self.sketch.astype("<u4"), counts.astype("<u4"), self.indices.astype("<u2"))
        passages = self.passages.to_bytes() if self.passages else b""
        return b"".join([*(array.tobytes() for array in arrays), passages])

    @classmethod
    def from_bytes(cls, data: bytes, version: int, signals: Signals, meaning: Meaning | None = None) -> Self:
        """The version, the signals, the meaning and the sender are stored beside the bytes."""
        head = np.frombuffer(data, "<u4", SKETCH_SIZE + len(_PAGES))
        indices = _PAGES.repeat(head[SKETCH_SIZE:])
        indices |= np.frombuffer(data, "<u2", len(indices), head.nbytes)
        rest = data[head.nbytes + 2 * len(indices) :]
        passages = Passages.from_bytes(rest, len(indices)) if rest else None
        return cls(indices, head[:SKETCH_SIZE].copy(), version, signals, passages, meaning)

    @classmethod
    def sketch_only(cls, data: bytes, sender: Sender) -> Self:
        """From the first SKETCH_BYTES, which are enough to recognise a message but not to score it."""
        return cls(_NO_INDICES, np.frombuffer(data, "<u4", SKETCH_SIZE), version=0, sender=sender)
