"""Counters in memory that the supervisor shares with the processes that it forks.

Each worker adds to a row of its own, so none needs a lock, and a worker's replacement goes on with its row.
"""

import mmap
from bisect import bisect_left
from itertools import product

from hamguard_learner.labels import LABELS
from hamguard_milter.filter.verdict import Action, Reason, Verdict

WAYS_IN = "smtp", "submission", "milter", "spamd"
BUCKETS = 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, float("inf")
"""Upper limits, in seconds, of the time taken to reach a verdict."""

Key = str | float | tuple[str, str]
MESSAGES = list(product(WAYS_IN, Action))
VERDICTS = list(product(LABELS, Reason))
_KEYS: list[Key] = ["starts", "bytes", "seconds", "unlogged", *MESSAGES, *VERDICTS, *BUCKETS]
_PLACES = {key: place for place, key in enumerate(_KEYS)}


class Meter:
    """One worker's row. Make it in that worker, and call it from one thread."""

    def __init__(self, row: "memoryview[float]") -> None:
        self._row = row
        row[_PLACES["starts"]] += 1

    def count(self, way_in: str, verdict: Verdict, size: int, seconds: float, logged: bool) -> None:
        row = self._row
        row[_PLACES[way_in, verdict.action]] += 1
        row[_PLACES[verdict.label, verdict.reason]] += 1
        row[_PLACES[BUCKETS[bisect_left(BUCKETS, seconds)]]] += 1
        row[_PLACES["bytes"]] += size
        row[_PLACES["seconds"]] += seconds
        row[_PLACES["unlogged"]] += not logged


class Counters:
    def __init__(self, workers: int) -> None:
        self._values = memoryview(mmap.mmap(-1, workers * len(_KEYS) * 8)).cast("d")

    def meter(self, worker: int) -> Meter:
        return Meter(self._values[worker * len(_KEYS) : (worker + 1) * len(_KEYS)])

    def total(self, key: Key) -> float:
        return sum(self._values[_PLACES[key] :: len(_KEYS)])
