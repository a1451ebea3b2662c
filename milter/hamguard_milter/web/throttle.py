"""A limit on how often each client does something, such as offering a wrong token. Memory is bounded."""

import math
import threading
import time
from collections.abc import Callable
from ipaddress import IPv6Address, ip_address

FAILURES = 10
PERIOD_SECONDS = 60
CLIENTS = 10_000


class Throttle:
    def __init__(self, clock: Callable[[], float] = time.monotonic, limit: int = FAILURES) -> None:
        self.proven: set[str] = set()
        """Hashes of tokens that have worked, which another client of the same proxy must not lock out."""
        self._clock, self._limit = clock, limit
        self._counts: dict[object, tuple[float, int]] = {}
        self._lock = threading.Lock()

    def wait(self, host: str) -> int:
        """The seconds until a client may try again; 0 if it may now."""
        ends, count = self._counts.get(_client(host), (0, 0))
        return max(math.ceil(ends - self._clock()), 0) if count >= self._limit else 0

    def count(self, host: str) -> None:
        client, now = _client(host), self._clock()
        with self._lock:
            ends, count = self._counts.pop(client, (0, 0))
            self._counts[client] = (ends, count + 1) if ends > now else (now + PERIOD_SECONDS, 1)
            if len(self._counts) > CLIENTS:
                del self._counts[next(iter(self._counts))]


def _client(host: str) -> object:
    """An IPv6 client usually has a whole /64 to choose from."""
    if host and isinstance(address := ip_address(host), IPv6Address):
        return address.ipv4_mapped or int(address) >> 64
    return host
