"""Who already has a message that is being retried for the sake of others.

SMTP has one reply for all recipients, so a mixed result must be a 451. With this, a retry goes only to those
who lack the message, whichever worker takes it. If a mark is lost, somebody gets a duplicate; mail never is.
"""

import hashlib
import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from hamguard_learner.mail.headers import canonical, digest, split_message
from hamguard_milter.protocols.smtp_codec import MailPath

log = logging.getLogger(__name__)

LIFE_SECONDS = 7 * 86400
"""Mail servers give up after about five days."""


class PartialDelivery:
    """Of one message: an empty file for each recipient who has it."""

    def __init__(self, folder: Path, sender: MailPath, message: bytes) -> None:
        self._folder, self._sender, self._message = folder, sender, message

    def served(self, addresses: Iterable[str]) -> set[str]:
        if not self._folder.exists():
            return set()
        return {address for address in addresses if _is_recent(self._mark(address))}

    def remember(self, addresses: Iterable[str]) -> None:
        try:
            for address in addresses:
                self._folder.mkdir(0o700, exist_ok=True)
                self._mark(address).touch(0o600)
        except OSError as error:
            log.warning("A retry may bring some recipients a second copy: %s", error)

    def forget(self, addresses: Iterable[str]) -> None:
        """The folder goes with its last mark, so that other mail need not work out its identity."""
        with suppress(OSError):
            for address in addresses:
                self._mark(address).unlink(missing_ok=True)
            for mark in self._folder.iterdir():
                if _is_recent(mark):
                    return
                mark.unlink()
            self._folder.rmdir()

    @cached_property
    def _identity(self) -> str:
        """Not its bytes: before the queue, each try has a Received field of its own."""
        return digest(split_message(canonical(self._message)))

    def _mark(self, address: str) -> Path:
        key = ascii((self._identity, self._sender.address, address))
        return self._folder / hashlib.sha256(key.encode()).hexdigest()


def _is_recent(mark: Path) -> bool:
    try:
        return time.time() - mark.stat().st_mtime < LIFE_SECONDS
    except OSError:
        return False
