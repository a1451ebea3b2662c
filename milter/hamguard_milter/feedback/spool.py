"""Picking up the reports that Dovecot's hook leaves in the spool.

A report is a file `*.report`: a line `ham USER` or `spam USER`, then the message. Mail users write to this
folder, so nothing in it is taken on trust.
"""

import logging
import math
import os
import re
import secrets
import stat
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hamguard_learner.errors import HamguardError
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import Recorder, Report
from hamguard_store import RowRefused, StoreError

log = logging.getLogger(__name__)

TURN_SECONDS = 0.5
"""A backlog is taken in turns, so that it does not hold up the keeper's other work."""
OVERDUE_SECONDS = 60
ABANDONED_SECONDS = 3600

_FIRST_LINE = re.compile(rb"(ham|spam) +([^\s\0][^\0]*)\n")
_LONGEST_FIRST_LINE = 1024


@dataclass(frozen=True)
class Backlog:
    overdue: int
    set_aside: int


@dataclass(frozen=True)
class Spool:
    folder: Path
    required: bool
    """The settings name the folder, so its absence is a fault."""

    def collect(self, recorder: Recorder) -> None:
        """Record waiting reports, oldest first. A file goes only when its label is on disk."""
        turn_ends = time.monotonic() + TURN_SECONDS
        for path in self._files(".draft", ABANDONED_SECONDS):
            _set_aside(path, "It was never finished.")
        for path in self._files(".report"):
            _take(recorder, path)
            if time.monotonic() > turn_ends:
                return

    def backlog(self) -> Backlog:
        return Backlog(len(self._files(".report", OVERDUE_SECONDS)), len(self._files(".bad")))

    def _files(self, suffix: str, older_than: float = -math.inf) -> list[Path]:
        """In the order written."""
        if not (self.required or self.folder.exists()):
            return []
        found = []
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):  # It has just been renamed or taken.
                if path.suffix == suffix:
                    found.append((path.lstat().st_mtime, path))
        return [path for written, path in sorted(found) if time.time() - written > older_than]


def is_outage(error: Exception) -> bool:
    """Whether a report failed by no fault of its own, and so should wait."""
    return isinstance(error, StoreError | OSError) and not isinstance(error, RowRefused)


def _take(recorder: Recorder, path: Path) -> None:
    try:
        recorder.record([_read(path, recorder.options.message_bytes)])
    except Exception as error:
        if is_outage(error):
            raise  # Later reports must not overtake this one.
        _set_aside(path, str(error))
    else:
        path.unlink()


def _read(path: Path, limit: int) -> Report:
    try:
        with open(path, "rb", opener=_open_cautiously) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise HamguardError("It is not a regular file.")
            first_line = _FIRST_LINE.fullmatch(file.readline(_LONGEST_FIRST_LINE))
            message = file.read(limit + 1)
    except OSError as error:
        raise HamguardError(f"It cannot be read: {error.strerror}.") from None
    if first_line is None:
        raise HamguardError("Its first line is not 'ham USER' or 'spam USER'.")
    if len(message) > limit:
        raise HamguardError("The message is larger than limits.message_bytes.")
    user = first_line[2].decode(errors="replace")
    return Report(message, "ham" if first_line[1] == b"ham" else "spam", user, Channel.MOVE)


def _open_cautiously(path: str, flags: int) -> int:
    """Neither follow a link, nor wait for ever at a named pipe."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _set_aside(path: Path, reason: str) -> None:
    aside = path.with_suffix(".bad")
    if os.path.lexists(aside):  # Were it a folder, the rename would fail for good.
        aside = path.with_name(f"{secrets.token_hex(8)}.bad")
    path.rename(aside)
    log.warning("Set aside the report %a. %s", str(aside), reason)
