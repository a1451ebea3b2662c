"""Verdicts on their way to the store, and the thread that writes them and says whether it can."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from hamguard_milter.filter.counters import Meter, Trouble
from hamguard_milter.filter.verdict_log import BATCH, LogEntry, rehearse, write
from hamguard_store import RowRefused, StoreError
from hamguard_store.database import Store

log = logging.getLogger(__name__)

BACKLOG = 5000
"""Verdicts kept in memory while the store is down. Later ones are only in the text log."""
FLUSH_SECONDS = 0.25
RETRY_SECONDS = 1
REHEARSAL_SECONDS = 5
"""How often a worker with no mail finds out whether it could store a verdict."""
STUCK_SECONDS = 10
"""A write that takes longer counts as failed until it ends. A frozen database gives no error."""


class Waiting(NamedTuple):
    entry: LogEntry
    stored: Future[bool]

    def settle(self, stored: bool) -> None:
        with suppress(InvalidStateError):  # It was settled in an outage, or the caller has stopped waiting.
            self.stored.set_result(stored)


class Backlog:
    """Mail never waits for the store. An outage loses no verdict that fits, and a bad one costs no other."""

    def __init__(self, store: Store, audits_per_day: Callable[[], int], meter: Meter | None = None) -> None:
        self._store, self._audits_per_day, self._meter = store, audits_per_day, meter or Meter()
        self._waiting: deque[Waiting] = deque()
        self._turn = threading.Lock()
        self._closing = threading.Event()
        self._failing = False
        self._rehearses = meter is not None
        self._last_write = -math.inf
        self._meter.set("waiting", 0)  # What waited in a worker that has died is gone.
        self._thread = threading.Thread(target=self._run, name="verdict log", daemon=True)
        self._thread.start()

    def add(self, entry: LogEntry) -> Future[bool]:
        """The result says whether it was stored with no outage in between. Cancelling loses no entry."""
        waiting = Waiting(entry, Future())
        with self._turn:
            if fits := len(self._waiting) < BACKLOG:
                self._waiting.append(waiting)
                self._meter.set("waiting", len(self._waiting))
            else:
                self._meter.add("overflowed")
                self._meter.begin(Trouble.BACKLOG_FULL)
            if self._failing or not fits:
                waiting.settle(False)
        return waiting.stored

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        while True:
            if self._waiting or (self._rehearses and self._is_rehearsal_due()):
                self._flush()
            if self._closing.wait(RETRY_SECONDS if self._failing else FLUSH_SECONDS):
                break
        if self._waiting:
            self._flush()
        if self._waiting:
            log.error("Stopping with %d verdicts that are only in this log", len(self._waiting))

    def _is_rehearsal_due(self) -> bool:
        return self._failing or time.monotonic() - self._last_write >= REHEARSAL_SECONDS

    def _flush(self) -> None:
        try:
            self._write_first(min(BATCH, len(self._waiting)))
            while count := min(BATCH, len(self._waiting)):
                if count < BATCH and not self._closing.is_set():
                    break  # Larger batches cost less.
                self._write_first(count)
        except Exception as error:
            if not self._failing:
                self._begin_outage(error)
        else:
            if self._failing:
                log.info("Able to store verdicts again")
            self._failing = False
            self._meter.end(Trouble.NOT_STORING)
            self._meter.end(Trouble.BACKLOG_FULL)
        self._last_write = time.monotonic()

    def _begin_outage(self, error: Exception) -> None:
        self._meter.begin(Trouble.NOT_STORING)
        log.error("Cannot store verdicts: %s", error, exc_info=not isinstance(error, StoreError))
        with self._turn:
            self._failing, held_up = True, list(self._waiting)
        for each in held_up:
            each.settle(False)

    def _write_first(self, count: int) -> None:
        """Write so many entries, or rehearse with none. A refused batch is halved to find the cause."""
        if not self._failing:
            self._meter.begin(Trouble.NOT_STORING, after_seconds=STUCK_SECONDS)
        with self._turn:
            entries = [each.entry for each in islice(self._waiting, count)]
        if not entries:
            rehearse(self._store)
            return
        try:
            write(self._store, entries, self._audits_per_day())
        except Exception as error:
            if isinstance(error, StoreError) and not isinstance(error, RowRefused):
                raise
            rehearse(self._store)  # A store that refuses every row has an outage, whatever its error says.
            if count > 1:
                self._write_first(count // 2)
                self._write_first(count - count // 2)
            else:
                self._drop_first(error)
        else:
            self._remove(count, stored=True)

    def _drop_first(self, error: Exception) -> None:
        verdict, explained = self._waiting[0].entry.classified.verdict, isinstance(error, StoreError)
        log.error("Verdict %s is only in this log: %a", verdict.id, str(error), exc_info=not explained)
        self._meter.add("refused")
        self._meter.note(Trouble.VERDICT_REFUSED)
        self._remove(1, stored=False)

    def _remove(self, count: int, *, stored: bool) -> None:
        with self._turn:
            removed = [self._waiting.popleft() for _ in range(count)]
            self._meter.set("waiting", len(self._waiting))
        for each in removed:
            each.settle(stored)
