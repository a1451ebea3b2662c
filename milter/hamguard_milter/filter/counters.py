"""What the workers count and what troubles them, in memory that all of a server's processes share.

Each worker writes a row of its own, so none needs a lock, and a worker's replacement goes on with its row.
"""

import math
import mmap
import time
from bisect import bisect_left
from enum import StrEnum
from itertools import product

from hamguard_learner.labels import LABELS
from hamguard_milter.filter.verdict import Action, Reason, Verdict

WAYS_IN = "smtp", "submission", "milter", "spamd"
BUCKETS = 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, float("inf")
"""Upper limits, in seconds, of the time taken to reach a verdict."""
RECENT_SECONDS = 3600
"""How long a trouble that is over in a moment is still reported."""


class Trouble(StrEnum):
    """The values are codes of the warnings of `status`, and are stable."""

    NOT_STORING = "not_storing"
    BACKLOG_FULL = "backlog_full"
    VERDICT_REFUSED = "verdict_refused"
    STALLED_CLIENTS = "stalled_clients"
    NO_ROOM = "no_room"


Key = str | float | tuple[str, str]
MESSAGES = list(product(WAYS_IN, Action))
VERDICTS = list(product(LABELS, Reason))
_TOTALS = "starts", "bytes", "seconds", "overflowed", "refused", "waiting"
_KEYS: list[Key] = [*_TOTALS, *MESSAGES, *VERDICTS, *BUCKETS, *product(Trouble, ("from", "until"))]
_PLACES = {key: place for place, key in enumerate(_KEYS)}


class Meter:
    """One worker's row. Make it in that worker, and add to each key from one thread only."""

    def __init__(self, row: "memoryview[float] | None" = None) -> None:
        """With no row, nobody reads it."""
        self._row = row or memoryview(bytearray(len(_KEYS) * 8)).cast("d")
        self.add("starts")

    def count(self, way_in: str, verdict: Verdict, size: int, seconds: float) -> None:
        row = self._row
        row[_PLACES[way_in, verdict.action]] += 1
        row[_PLACES[verdict.label, verdict.reason]] += 1
        row[_PLACES[BUCKETS[bisect_left(BUCKETS, seconds)]]] += 1
        row[_PLACES["bytes"]] += size
        row[_PLACES["seconds"]] += seconds

    def add(self, key: Key) -> None:
        self._row[_PLACES[key]] += 1

    def set(self, key: Key, value: float) -> None:
        self._row[_PLACES[key]] = value

    def begin(self, trouble: Trouble, after_seconds: float = 0) -> None:
        """It lasts until `end`. With a delay, it shows even if the caller is stuck by then."""
        self.set((trouble, "from"), time.monotonic() + after_seconds)
        self.set((trouble, "until"), math.inf)

    def end(self, trouble: Trouble) -> None:
        self.set((trouble, "until"), 0)

    def note(self, trouble: Trouble) -> None:
        """It has just happened."""
        self.set((trouble, "until"), time.monotonic() + RECENT_SECONDS)


class Counters:
    def __init__(self, workers: int) -> None:
        self._values = memoryview(mmap.mmap(-1, workers * len(_KEYS) * 8)).cast("d")

    def meter(self, worker: int) -> Meter:
        return Meter(self._values[worker * len(_KEYS) : (worker + 1) * len(_KEYS)])

    def total(self, key: Key) -> float:
        return sum(self._of_each_worker(key))

    def troubles(self) -> list[Trouble]:
        """Those that any worker has now."""
        return [trouble for trouble in Trouble if self._has(trouble)]

    def _has(self, trouble: Trouble) -> bool:
        now = time.monotonic()
        starts, ends = (self._of_each_worker((trouble, edge)) for edge in ("from", "until"))
        return any(start <= now < end for start, end in zip(starts, ends, strict=True))

    def _of_each_worker(self, key: Key) -> "memoryview[float]":
        return self._values[_PLACES[key] :: len(_KEYS)]
