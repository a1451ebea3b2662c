"""Recent reports, found again by digest or by a similar sketch, and which near copies each one reaches."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hamguard_learner.features.sender import name_hash
from hamguard_learner.features.signals import Signal
from hamguard_learner.features.vector import SKETCH_SIZE, Features
from hamguard_learner.model.archive import Arrays
from hamguard_learner.model.example import Example

CAPACITY = 20_000
NEAR = SKETCH_SIZE * 3 // 4
"""Sketches that agree in this many positions belong to near copies."""

REPORT = np.dtype([("key", "<i8"), ("digest", "<u8"), ("sketch", "<u4", SKETCH_SIZE), ("spam", "?")])
SOURCE = np.dtype([("domain", "<i8"), ("verified", "?"), ("first_score", "<f4")])
_COPY = np.dtype([*SOURCE.descr, ("key", "<i8"), ("spam", "?"), ("likeness", "<i8"), ("reach", "<i8")])
_NO_COPIES = np.empty(0, _COPY)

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


class Recalled(NamedTuple):
    report: tuple[int, bool] | None = None
    """The key and label of the report that the message must follow."""
    spared: float | None = None
    """If the spam reports are on other senders' copies, or from one other domain: the score before them."""
    imitation: bool = False
    vouched_elsewhere: bool = False
    """One other domain, and nobody else, has called it good."""


@dataclass(frozen=True, slots=True, eq=False)
class Memory:
    reports: NDArray[np.void] = field(default_factory=lambda: np.empty(0, REPORT))
    """Rows of REPORT, oldest first."""
    index: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))
    """A sorted entry for each report's digest and for each of its bands."""
    sources: NDArray[np.void] = field(default_factory=lambda: np.empty(0, SOURCE))
    """A row of SOURCE for each report."""
    reaches: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """For each report, a hash of the one domain whose mail follows it; 0 for all."""
    has_originals: bool = field(init=False)
    """It holds good mail from a verified sender."""

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "has_originals", bool(np.any(self.sources["verified"] & ~self.reports["spam"]))
        )

    def to_arrays(self) -> Arrays:
        return {
            "reports": self.reports.view(np.uint8),
            "index": self.index,
            "sources": self.sources.view(np.uint8),
            "reaches": self.reaches,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        reports, sources = arrays["reports"].view(REPORT), arrays["sources"].view(SOURCE)
        return cls(reports, arrays["index"], sources, arrays["reaches"])

    def extended(self, examples: Sequence[Example]) -> Self:
        rows = [(e, *each) for e in examples[-CAPACITY:] for each in _reaches(e)][-CAPACITY:]
        added = np.array(
            [(e.key, _digest_hash(e.digest), e.features.sketch, spam) for e, _, spam in rows], REPORT
        )
        sources = [
            (*e.features.sender, math.inf if e.first_score is None else e.first_score) for e, _, _ in rows
        ]
        dropped = max(len(self.reports) + len(added) - CAPACITY, 0)
        kept = self.reports[dropped:]
        index = self.index[self.index & _ROW >= dropped] - np.uint64(dropped) if dropped else self.index
        hashes = np.column_stack([added["digest"], band_hashes(added["sketch"])])
        numbers = np.arange(len(kept), len(kept) + len(added), dtype=np.uint64)
        entries = np.sort(hashes & ~_ROW | numbers[:, None], axis=None)
        reports = np.frombuffer(b"".join([kept.data, added.data]), REPORT)
        index = np.insert(index, index.searchsorted(entries), entries)
        return type(self)(
            reports,
            index,
            np.concatenate([self.sources[dropped:], np.array(sources, SOURCE)]),
            np.concatenate([self.reaches[dropped:], np.array([reach for _, reach, _ in rows], np.int64)]),
        )

    def recall(self, features: Features, digest: str, domain: str = "") -> Recalled:
        """For mail to a domain. If none is known, every report counts.

        One label is learned so firmly that its near copies follow. Until a second domain agrees, that would
        let one customer decide another's mail.
        """
        copies = self._copies(features, _digest_hash(digest))
        foreign = ~np.isin(copies["reach"], (0, name_hash(domain))) if domain and len(copies) else None
        if foreign is None or not foreign.any():
            return _recalled(copies, features)
        own, others = _recalled(copies[~foreign], features), _recalled(copies[foreign], features)
        if own.report or own.spared is not None:
            return own
        if others.report is None:
            return others._replace(imitation=own.imitation or others.imitation)
        agreeing = copies[foreign & (copies["spam"] == others.report[1])]
        if len(np.unique(agreeing["reach"])) > 1:
            return own
        if others.report[1]:
            return own._replace(spared=float(agreeing["first_score"].min()))
        return own._replace(vouched_elsewhere=True)

    def _copies(self, features: Features, digest_hash: np.uint64) -> NDArray[np.void]:
        """The reports on this message and its near copies, as rows of _COPY, newest first."""
        if not len(self.reports):
            return _NO_COPIES
        hashes = np.append(digest_hash, band_hashes(features.sketch))
        starts = self.index.searchsorted(hashes & ~_ROW).tolist()
        ends = self.index.searchsorted(hashes | _ROW, "right").tolist()
        if starts == ends:
            return _NO_COPIES
        buckets = [self.index[max(a, b - _BUCKET_LIMIT) : b] for a, b in zip(starts, ends, strict=True)]
        rows = np.unique(np.concatenate(buckets) & _ROW)[::-1].astype(np.intp)
        found, copies = self.reports.take(rows), np.empty(len(rows), _COPY)
        copies[list(SOURCE.names or ())] = self.sources.take(rows)
        copies["key"], copies["spam"] = found["key"], found["spam"]
        copies["reach"] = self.reaches.take(rows)
        copies["likeness"] = (found["sketch"] == features.sketch).sum(axis=1)
        copies["likeness"][found["digest"] == digest_hash] = SKETCH_SIZE + 1
        return copies.compress(copies["likeness"] >= NEAR)


def _reaches(example: Example) -> list[tuple[int, bool]]:
    """A later report outranks an earlier one, so the one for all comes first, and the example's own last."""
    if example.reach is None:
        return [(0, example.spam)]
    rows = [(name_hash(domain) if domain else 0, label == "spam") for domain, label in example.reach.items()]
    return sorted(rows, key=lambda row: (row[0] != 0, row[1] == example.spam))


def _recalled(copies: NDArray[np.void], features: Features) -> Recalled:
    """A report reaches near copies from the same sender, or from unverified ones.

    Phishing copies real mail, so a verified sender neither lends its good name nor answers for others.
    """
    if not len(copies):
        return Recalled()
    sender, spam = features.sender, copies["spam"]
    same_domain = copies["domain"] == sender.domain
    genuine = ~spam & copies["verified"]
    if sender.verified:
        reaching = same_domain & (copies["verified"] | ~spam)
    else:
        reaching = ~genuine & (same_domain if (same_domain & ~genuine).any() else True)
    reaching |= copies["likeness"] > SKETCH_SIZE
    imitation = bool(genuine.any() and not (genuine & reaching).any())
    if reaching.any():
        return Recalled(_deciding(copies[reaching]), imitation=imitation)
    if not spam.any():
        return Recalled(imitation=imitation)
    # Only a verified sender comes this far. Being verified is worth nothing to a stranger whose text is
    # known to be somebody else's, or to a mailing that takes a new verified domain for each copy.
    stranger = features.signals.get(Signal.DOMAIN_HISTORY, 0.0) >= 0
    if stranger and imitation:
        return Recalled(_deciding(copies[spam]), imitation=True)
    if stranger and len(np.unique(copies["domain"][spam & copies["verified"]])) > 1:
        return Recalled()
    return Recalled(spared=float(copies["first_score"][spam].min()), imitation=imitation)


def _deciding(copies: NDArray[np.void]) -> tuple[int, bool]:
    """The nearest. But junking good mail is the costly mistake, so a later ham report outranks spam."""
    best = int(copies["likeness"].argmax())
    if copies["spam"][best] and copies["likeness"][best] < SKETCH_SIZE:
        rescues = np.flatnonzero(~copies["spam"][:best])
        best = int(rescues[0]) if len(rescues) else best
    return int(copies["key"][best]), bool(copies["spam"][best])


def _digest_hash(digest: str) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.blake2b(digest.encode(), digest_size=8).digest()))


class Mailings:
    """Groups near copies as they come."""

    def __init__(self) -> None:
        self._firsts: dict[int, tuple[int, NDArray[np.uint32]]] = {}

    def add(self, example: Example) -> int:
        """The key of the first of its near copies, or 0 if it is the first."""
        sketch = example.features.sketch
        bands = band_hashes(sketch).tolist()
        for key, other in filter(None, map(self._firsts.get, bands)):
            if np.count_nonzero(other == sketch) >= NEAR:
                return key
        self._firsts.update(dict.fromkeys(bands, (example.key, sketch)))
        return 0
