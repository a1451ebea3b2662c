"""A memory-mapped file that is loaded again when it is replaced."""

import logging
import mmap
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from hamguard_learner.errors import HamguardError

log = logging.getLogger(__name__)
T = TypeVar("T")


class Watched(Generic[T]):
    """A file's latest sound contents. A missing or unsound replacement leaves the last ones in use."""

    def __init__(self, path: Path, load: Callable[[mmap.mmap], T]) -> None:
        self.path = path
        self.sound = False
        self._load = load
        self._version: tuple[int, ...] | None = ()
        self._contents: T | None = None
        self._inode: int | None = None
        self._turn = threading.Lock()

    def get(self) -> T | None:
        with self._turn:  # Without it, a slow thread could put an older file's contents over a newer's.
            return self._latest()

    def forget(self) -> None:
        """Drop a file that was changed in place: reading a map past a truncated end kills the process."""
        self._version, self._contents = (), None

    def _latest(self) -> T | None:
        version = file_version(self.path)
        if version != self._version:
            if version and version[0] == self._inode:
                self.forget()
            try:
                self._contents, self.sound = self._load(map_file(self.path)), True
                self._inode = version[0] if version else None
            except (OSError, ValueError, HamguardError) as error:
                self.sound = False
                if version is not None:
                    log.warning("Refused %s: %s", self.path, error)
            self._version = version
        return self._contents


def file_version(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def map_file(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
