"""Where the proxy's mail goes: one interface for SMTP, LMTP and Maildir."""

from collections.abc import Mapping
from typing import Protocol

from hamguard_milter.protocols.smtp_codec import MailPath, Reply


class DeliveryError(Exception):
    """The destination is out of order. The sender is told to try again, never why."""


class Delivery(Protocol):
    """One client's transactions, one after another. A transaction that is not committed delivers nothing."""

    async def begin(self, sender: MailPath, forwarded: Mapping[str, str]) -> Reply:
        """Start a transaction, abandoning any that is open. `forwarded` has the XFORWARD attributes."""

    async def add(self, recipient: MailPath) -> Reply: ...

    async def commit(self, message: bytes, stamped: bytes, junk: bool) -> Reply:
        """Deliver `stamped`; 250 means that every recipient has it. `message` is what a retry would bring."""

    async def close(self) -> None: ...
