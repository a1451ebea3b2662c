"""Finding and moving a delivered copy, which is known by the id in its X-Hamguard field."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol
from urllib.parse import unquote

from hamguard_milter.envelope import without_extension
from hamguard_milter.protocols.delivery import DeliveryError
from hamguard_milter.protocols.maildir import JUNK, mailbox_name, ready_folder, sync_folder
from hamguard_milter.protocols.smtp_codec import MailPath

INBOX = "INBOX"
_HEAD_BYTES = 4096
_CLOCK_ERROR = 2 * 86400


class Filed(NamedTuple):
    folder: str
    junk: bool
    read: bool


class NoSuchUser(DeliveryError):
    pass


class Unreachable(DeliveryError):
    """No other user's copy would fare better."""


class Mailboxes(Protocol):
    """Nothing here deletes mail or shows any of it."""

    def find(self, user: str, verdict_id: str) -> Filed | None:
        """If there are several, one that is not in Junk."""

    def recall(self, user: str, verdict_id: str) -> Filed | None:
        """Move it to Junk from any other folder. Returns where it was."""

    def restore(self, user: str, verdict_id: str, folder: str) -> bool:
        """Move it from Junk to a folder, or to the inbox if that has gone. False if it is not in Junk."""


class OwnMaildirs:
    """Those that the proxy delivers to."""

    def __init__(self, root: Path, delimiters: str) -> None:
        self._root, self._delimiters = root, delimiters

    def find(self, user: str, verdict_id: str) -> Filed | None:
        with self._faults():
            found = [_filed(home, path) for home, path in self._files(user, verdict_id, ".[!.]*", "")]
        return min(found, key=lambda each: each.junk, default=None)

    def recall(self, user: str, verdict_id: str) -> Filed | None:
        with self._faults():
            found = [
                (home, path, _filed(home, path)) for home, path in self._files(user, verdict_id, "", ".[!.]*")
            ]
            moved = [
                was for home, path, was in found if not was.junk and _move(path, ready_folder(home, JUNK))
            ]
        return next(iter(moved), None)

    def restore(self, user: str, verdict_id: str, folder: str) -> bool:
        moved = []
        with self._faults():
            for home, path in list(self._files(user, verdict_id, JUNK)):
                exists = folder != INBOX and (home / f".{folder}").is_dir()
                moved.append(_move(path, ready_folder(home, f".{folder}" * exists)))
        return any(moved)

    @cached_property
    def _homes(self) -> dict[str, list[Path]]:
        """Each extension has a Maildir, and the log does not say which."""
        homes = defaultdict(list)
        for home in self._root.iterdir():
            for name in {home.name, without_extension(unquote(home.name).lower(), self._delimiters)}:
                homes[name].append(home)
        return homes

    def _files(self, user: str, verdict_id: str, *folders: str) -> Iterator[tuple[Path, Path]]:
        """An id begins with its time, so older files need not be opened."""
        oldest = int(verdict_id[:8], 16) - _CLOCK_ERROR
        for home in {*self._homes[mailbox_name(MailPath(user))], *self._homes[user]}:
            patterns = (str(Path(folder, part, "*")) for folder in folders for part in ("new", "cur"))
            for path in [path for pattern in patterns for path in home.glob(pattern)]:
                with suppress(FileNotFoundError):  # A mail client has just renamed it.
                    if path.is_file() and path.stat().st_mtime >= oldest and _verdict_id(path) == verdict_id:
                        yield home, path

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DeliveryError(f"Cannot use the mail under {self._root}: {error.strerror}.") from error


def _filed(home: Path, path: Path) -> Filed:
    folder = path.parent.parent
    name = INBOX if folder == home else folder.name.removeprefix(".")
    return Filed(name, folder == home / JUNK, "S" in path.name.partition(":2,")[2])


def _move(path: Path, folder: Path) -> bool:
    """Its flags go with it. Of two moves at once, or ours and a mail client's, only one finds the file."""
    try:
        path.rename(folder / path.parent.name / path.name)
    except FileNotFoundError:
        return False
    sync_folder(folder / path.parent.name)
    return True


def _verdict_id(path: Path) -> str:
    """Our fields come first, before anything that a sender wrote."""
    with path.open("rb") as file:
        found = re.search(rb"(?m)^X-Hamguard: id=(\w+)", file.read(_HEAD_BYTES))
    return found[1].decode() if found else ""
