"""What a worker's connections compete for: memory for their messages, and a place among the connections.

A slow client is left alone while there is enough. When there is not, it gives way.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from hamguard_milter.filter.counters import Meter, Trouble

log = logging.getLogger(__name__)

SMALL = 1 << 20
_KEPT_FOR_SMALL = 32 << 20
"""Beyond the limit, so that large messages cannot crowd out ordinary mail."""

# How long a client may make no progress before it gives way. Progress is beginning or ending a message, or
# sending another SMALL bytes of one, so a trickle counts for nothing.
SMALL_WAITS_SECONDS = 1
LARGE_WAITS_SECONDS = 15
"""A sender that is slower could not finish the largest message in the default limits.data_seconds."""
CONNECTION_WAITS_SECONDS = 10


@dataclass
class Room:
    used: int = 0
    holders: "set[Share]" = field(default_factory=set)


@dataclass(eq=False)
class Share:
    """One connection's part of the room."""

    room: Room
    limit: int
    client: str = ""
    meter: Meter = field(default_factory=Meter)
    used: int = 0
    waiting: bool = False
    """It is the client's turn. A message that is being judged or delivered never gives way."""
    progressed: float = field(default_factory=time.monotonic)
    _release: Callable[[], None] | None = None

    def take(self, size: int, release: Callable[[], None]) -> bool:
        """`release` frees the memory if the share has to give way. After a refusal, give back the rest."""
        small = self.used + size <= SMALL
        lacking = self.room.used + size - self.limit - (_KEPT_FOR_SMALL if small else 0)
        if lacking > 0 and not self._displace(lacking, SMALL_WAITS_SECONDS if small else LARGE_WAITS_SECONDS):
            log.warning("Deferred a message to %s: others have taken limits.buffered_bytes", self.client)
            if small:
                self.meter.note(Trouble.NO_ROOM)
            return False
        if not self.used or (self.used + size) // SMALL > self.used // SMALL:
            self.progressed = time.monotonic()
        self.room.holders.add(self)
        self.room.used += size
        self.used += size
        self._release = release
        return True

    def keep_for_answer(self, release: Callable[[], None]) -> None:
        """The message is in, and its memory is needed until the client has read the answer."""
        self.progressed, self._release = time.monotonic(), release

    def give_back(self) -> None:
        if self.used:
            self.progressed = time.monotonic()
        self.room.holders.discard(self)
        self.room.used -= self.used
        self.used, self._release = 0, None

    def stalled_seconds(self) -> float:
        return time.monotonic() - self.progressed if self.waiting else 0

    def note_giving_way(self, limit: str) -> None:
        seconds = self.stalled_seconds()
        log.warning(
            "Deferred a client of %s that had stalled for %d s: %s was full", self.client, seconds, limit
        )
        self.meter.note(Trouble.STALLED_CLIENTS)

    def _displace(self, lacking: int, seconds: float) -> bool:
        """Those who have held the most for the longest go first, and nobody goes in vain."""
        stalled = [each for each in self.room.holders if each.stalled_seconds() > seconds]
        if sum(each.used for each in stalled) < lacking:
            return False
        stalled.sort(key=lambda each: each.used * each.stalled_seconds())
        while lacking > 0:
            slowest = stalled.pop()
            lacking -= slowest.used
            slowest.note_giving_way("limits.buffered_bytes")
            if slowest._release:
                slowest._release()
            slowest.give_back()
        return True
