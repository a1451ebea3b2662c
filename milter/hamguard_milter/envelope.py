"""What the mail server says about a message, and the form in which its addresses are compared."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Envelope:
    """What is known of a message besides its bytes. Empty means unknown."""

    way_in: str = ""
    sender: str = ""
    recipients: tuple[str, ...] = ()
    client_address: str = ""
    helo: str = ""
    login: str = ""
    """Set only when the mail server vouches that one of its own users sent the message."""
    queue_id: str = ""
    may_reject: bool = False
    """Whether the sender is still connected, so that a refusal makes no backscatter."""


def mailbox(address: str) -> str:
    """An address in lower case and without its +extension."""
    local, at, domain = address.strip().lower().rpartition("@")
    return (local.partition("+")[0] or local) + at + domain


def mailboxes(addresses: Iterable[str]) -> list[str]:
    """Each address's mailbox, once and in order."""
    return list(filter(None, dict.fromkeys(map(mailbox, addresses))))
