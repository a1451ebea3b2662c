"""What troubles a running server's workers, passed to commands in a file that its supervisor keeps."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from hamguard_milter.admin.status.concern import Concern
from hamguard_milter.config.running import all_running
from hamguard_milter.filter.counters import Trouble
from hamguard_milter.home import Home

_SIZE = len(" ".join(Trouble))
_SENTENCES = {
    Trouble.NOT_STORING: (
        "This node cannot store its verdicts, and holds them in memory. Mail is still filtered. "
        "The server's log says why."
    ),
    Trouble.BACKLOG_FULL: (
        "The store is so far behind this node that new verdicts reach only the text log. "
        "Mail is still filtered."
    ),
    Trouble.VERDICT_REFUSED: (
        "In the last hour a verdict could not be stored, and is only in the text log, which says why."
    ),
    Trouble.STALLED_CLIENTS: (
        "In the last hour stalled or slow clients filled limits.buffered_bytes or limits.connections, "
        "and were deferred to let other mail in. The server's log names them."
    ),
    Trouble.NO_ROOM: (
        "In the last hour small mail was deferred, because other clients, busy or stalled, had filled "
        "limits.buffered_bytes or limits.connections. The server's log says which. If that is your usual "
        "load, raise it."
    ),
}


class Bulletin:
    """One server's file. It is written in place and never grows, so that it can tell of a full disk."""

    def __init__(self, home: Home) -> None:
        self._home, self._path = home, _path(home, os.getpid())
        self._posted: Sequence[Trouble] | None = None

    def post(self, troubles: Sequence[Trouble]) -> None:
        if troubles == self._posted:
            return
        with suppress(OSError):  # It is tried again at the next call.
            if self._posted is None:
                self._remove_those_of_dead_servers()
            with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
                file.write(" ".join(troubles).ljust(_SIZE))
            self._posted = troubles

    def withdraw(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def _remove_those_of_dead_servers(self) -> None:
        found = set(self._home.running.glob("*.troubles"))
        for path in found - {_path(self._home, each.pid) for each in all_running(self._home)}:
            path.unlink(missing_ok=True)


def trouble_concerns(home: Home) -> Iterator[Concern]:
    """Of all the servers on this state folder."""
    posted: list[str] = []
    for running in all_running(home):
        with suppress(OSError):
            posted += _path(home, running.pid).read_text().split()
    return (Concern(trouble.value, _SENTENCES[trouble]) for trouble in Trouble if trouble in posted)


def _path(home: Home, pid: int) -> Path:
    return home.running / f"{pid}.troubles"
