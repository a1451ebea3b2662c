"""The scores that messages had before their labels were learned. Every threshold follows from them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hamguard_learner.model.budget import ham_needed
from hamguard_learner.model.example import MIN_LABELS, Example

HELD_OUT = np.dtype(
    [
        *[("key", "<i8"), ("score", "<f8"), ("spam", "?"), ("fair", "?"), ("confirmed", "?")],
        *[("bare", "<f8"), ("starter", "<f8"), ("mailing", "<i8"), ("overruled", "?"), ("spared", "?")],
        ("hideable", "?"),
    ]
)
HeldOut = NDArray[np.void]
"""Rows of HELD_OUT, oldest first."""

MAX_HELD_OUT = 60_000
"""How many scores of each kind are kept."""
_MIN_WINDOW = 2500


class Scores(NamedTuple):
    """Of one message, from before its label was learned."""

    score: float
    bare: float
    """Without what the encoder adds."""
    starter: float = 0.0
    """The starter's opinion, if it has a part in the model."""
    mailing: int = 0
    """The key of the first of its near copies, or 0 if it is the first."""
    overruled: bool = False
    """A report on a near copy junked it, whatever its score."""
    spared: bool = False
    """It is spam that passes as unfamiliar, whatever the threshold. Ham is given no such credit."""


def held_out(scored: Iterable[tuple[Example, Scores]]) -> HeldOut:
    rows = [(e.key, s.score, e.spam, e.fair, e.confirmed, *s[1:], e.hideable) for e, s in scored]
    return np.array(rows, HELD_OUT)


def latest(rows: HeldOut, size: int = MAX_HELD_OUT) -> HeldOut:
    """The newest rows of each kind, so that a run of one kind cannot push out the others."""
    return _newest(rows, rows["spam"] + 2 * rows["fair"] + 4 * rows["hideable"], size)


def window(rows: HeldOut, max_fpr: float) -> HeldOut:
    """The rows that set the threshold: recent, and fair unless a class has next to no fair labels."""
    rows = _newest(rows, rows["spam"] + 2 * rows["fair"], window_size(max_fpr))
    fair_counts = np.bincount(rows["spam"][rows["fair"]], minlength=2)
    return rows.compress(rows["fair"] | np.where(rows["spam"], *(fair_counts[::-1] < MIN_LABELS)))


def window_size(max_fpr: float) -> int:
    return max(_MIN_WINDOW, 4 * ham_needed(max_fpr))


def _newest(rows: HeldOut, kinds: NDArray[np.int_], size: int) -> HeldOut:
    if len(rows) <= size:
        return rows
    return rows.take(np.sort(np.concatenate([np.flatnonzero(kinds == kind)[-size:] for kind in range(8)])))
