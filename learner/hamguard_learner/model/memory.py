"""Recent reports, found again by digest or by a similar sketch."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hamguard_learner.features.vector import SKETCH_SIZE, Features
from hamguard_learner.model.archive import Arrays
from hamguard_learner.model.example import Example

CAPACITY = 20_000
NEAR = SKETCH_SIZE * 3 // 4
"""Sketches that agree in this many positions belong to near copies."""

REPORT = np.dtype([("key", "<i8"), ("digest", "<u8"), ("sketch", "<u4", SKETCH_SIZE), ("spam", "?")])

# Near copies differ in fewer positions than there are bands, so they always share a whole band.
_BAND_SIZE = 3
_BANDS = SKETCH_SIZE // _BAND_SIZE
_MULTIPLIERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)
_ROW = np.uint64(0xFFFF)
"""The low bits of an index entry name a report, and the others are a hash."""
_BUCKET_LIMIT = 64


def band_hashes(sketches: NDArray[np.uint32]) -> NDArray[np.uint64]:
    bands = sketches[..., : _BANDS * _BAND_SIZE].reshape(*sketches.shape[:-1], _BANDS, _BAND_SIZE)
    return bands.astype(np.uint64) @ _MULTIPLIERS


@dataclass(frozen=True, slots=True, eq=False)
class Memory:
    reports: NDArray[np.void] = field(default_factory=lambda: np.empty(0, REPORT))
    """Rows of REPORT, oldest first."""
    index: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))
    """A sorted entry for each report's digest and for each of its bands."""

    def to_arrays(self) -> Arrays:
        return {"reports": self.reports.view(np.uint8), "index": self.index}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(arrays["reports"].view(REPORT), arrays["index"])

    def extended(self, examples: Sequence[Example]) -> Self:
        rows = [(e.key, _digest_hash(e.digest), e.features.sketch, e.spam) for e in examples[-CAPACITY:]]
        added = np.array(rows, REPORT)
        dropped = max(len(self.reports) + len(added) - CAPACITY, 0)
        kept = self.reports[dropped:]
        index = self.index[self.index & _ROW >= dropped] - np.uint64(dropped) if dropped else self.index
        hashes = np.column_stack([added["digest"], band_hashes(added["sketch"])])
        numbers = np.arange(len(kept), len(kept) + len(added), dtype=np.uint64)
        entries = np.sort(hashes & ~_ROW | numbers[:, None], axis=None)
        reports = np.frombuffer(b"".join([kept.data, added.data]), REPORT)
        return type(self)(reports, np.insert(index, index.searchsorted(entries), entries))

    def recall(self, features: Features, digest: str) -> tuple[int, bool] | None:
        """The key and label of the report that this message must follow, if there is one."""
        if not len(self.reports):
            return None
        digest_hash = _digest_hash(digest)
        hashes = np.append(digest_hash, band_hashes(features.sketch))
        starts = self.index.searchsorted(hashes & ~_ROW).tolist()
        ends = self.index.searchsorted(hashes | _ROW, "right").tolist()
        if starts == ends:
            return None
        buckets = [self.index[max(a, b - _BUCKET_LIMIT) : b] for a, b in zip(starts, ends, strict=True)]
        found = self.reports.take(np.sort(np.concatenate(buckets) & _ROW)[::-1].astype(np.intp))
        likeness = (found["sketch"] == features.sketch).sum(axis=1)
        likeness[found["digest"] == digest_hash] = SKETCH_SIZE + 1
        best = int(likeness.argmax())
        if likeness[best] < NEAR:
            return None
        # Junking good mail is the costly mistake, so a later ham report on any near copy outranks spam.
        if found["spam"][best] and likeness[best] < SKETCH_SIZE:
            rescues = np.flatnonzero((likeness[:best] >= NEAR) & ~found["spam"][:best])
            best = int(rescues[0]) if len(rescues) else best
        return int(found["key"][best]), bool(found["spam"][best])


def _digest_hash(digest: str) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.blake2b(digest.encode(), digest_size=8).digest()))
