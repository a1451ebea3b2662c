"""Delivery to a Maildir for each recipient, with spam in its .Junk folder."""

import asyncio
import hashlib
import os
import secrets
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from hamguard_milter.filter.headers import stamp_aside
from hamguard_milter.filter.verdict import Action, Verdict
from hamguard_milter.protocols.delivery import DeliveryError, by_verdict
from hamguard_milter.protocols.smtp_codec import OK, MailPath, Reply

JUNK = ".Junk"
_LONGEST_NAME = 180


def mailbox_name(recipient: MailPath) -> str:
    """One plain path component. Two addresses share it only if they differ in nothing but ASCII case."""
    address = recipient.address.encode(errors="surrogateescape").lower()
    name = quote(address, safe="@+=")
    if name.startswith("."):
        name = "%2E" + name[1:]
    if len(name) > _LONGEST_NAME:
        name = f"{name[:_LONGEST_NAME]}#{hashlib.sha256(address).hexdigest()}"
    return name


class Maildirs:
    served: Collection[str] = ()

    def __init__(self, root: Path) -> None:
        self._root = root
        self._recipients: dict[str, MailPath] = {}

    async def begin(self, sender: MailPath, forwarded: Mapping[str, str]) -> Reply:
        self._recipients = {}
        return OK

    async def add(self, recipient: MailPath) -> Reply:
        self._recipients[mailbox_name(recipient)] = recipient
        return OK

    async def commit(self, message: bytes, verdict: Verdict) -> Reply:
        """Write every copy before showing any, so that a full disk delivers to nobody."""
        name = f"{time.time():.6f}".replace(".", ".M") + f"P{os.getpid()}R{secrets.token_hex(8)}.hamguard"
        folders: list[Path] = []
        try:
            for own, recipients in by_verdict(verdict, self._recipients.values()).items():
                stamped = await stamp_aside(message, own)
                for home in (self._root / mailbox_name(each) for each in recipients):
                    folders.append(await asyncio.to_thread(ready_folder, home, _folder_for(own)))
                    await asyncio.to_thread(_write, folders[-1] / "tmp" / name, stamped)
            await asyncio.to_thread(_show, folders, name)
        except OSError as error:
            for folder in folders:
                with suppress(OSError):
                    (folder / "tmp" / name).unlink()
            raise DeliveryError(f"Cannot write mail under {self._root}: {error}") from error
        return OK

    async def close(self) -> None:
        """Nothing stays open between messages."""


def _show(folders: Iterable[Path], name: str) -> None:
    for folder in folders:
        (folder / "tmp" / name).rename(folder / "new" / name)
        sync_folder(folder / "new")


def _folder_for(verdict: Verdict) -> str:
    return JUNK if verdict.action is not Action.DELIVER else f".{verdict.bulk}" * verdict.filed


def ready_folder(home: Path, name: str) -> Path:
    """The inbox has no name."""
    folder = home / name
    # tmp is made last, so that its presence shows that the rest is there.
    if not ((folder / "tmp").is_dir() and (folder / "new").is_dir()):
        if name:
            ready_folder(home, "")
            make_folder(folder)
            (folder / "maildirfolder").touch(0o600)
        for part in ("cur", "new", "tmp"):
            make_folder(folder / part)
    return folder


def make_folder(path: Path) -> None:
    """Make a private folder and its parents, durably."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)
        sync_folder(path.parent)


def _write(path: Path, message: bytes) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(message)
        file.flush()
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
