"""Where the proxy's mail goes: one interface for SMTP, LMTP and Maildir."""

from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

from hamguard_milter.filter.verdict import Verdict
from hamguard_milter.protocols.smtp_codec import MailPath, Reply


class DeliveryError(Exception):
    """The destination is out of order. The sender is told to try again, never why."""


class Delivery(Protocol):
    """One client's transactions, one after another. A transaction that is not committed delivers nothing."""

    served: Collection[str]
    """After a commit that was refused: the addresses that took the message all the same."""

    async def begin(self, sender: MailPath, forwarded: Mapping[str, str]) -> Reply:
        """Start a transaction, abandoning any that is open. `forwarded` has the XFORWARD attributes."""

    async def add(self, recipient: MailPath) -> Reply: ...

    async def commit(self, message: bytes, verdict: Verdict) -> Reply:
        """Deliver a copy with their own verdict to each recipient. 250 means that all of them have it."""

    async def close(self) -> None: ...


def by_verdict(verdict: Verdict, recipients: Iterable[MailPath]) -> dict[Verdict, list[MailPath]]:
    """The recipients who can share a copy."""
    groups: dict[Verdict, list[MailPath]] = {}
    for recipient in recipients:
        groups.setdefault(verdict.for_recipient(recipient.mailbox), []).append(recipient)
    return groups
