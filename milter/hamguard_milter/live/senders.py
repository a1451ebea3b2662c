"""Allow and block rules and users' contacts, in the form that classifying needs."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hamguard_milter.envelope import mailbox
from hamguard_store.records import RuleKind


def sent_key(message_id: str) -> int:
    return _key(f"sent {message_id}")


def correspondent_key(user: str, other: str) -> int:
    return _key(f"knows {mailbox(user)} {other.lower()}")


def _key(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(text).encode(), digest_size=8).digest(), signed=True)


@dataclass(frozen=True)
class Senders:
    rules: Mapping[tuple[str, str], RuleKind] = field(default_factory=dict)
    """By sender (an address or a domain) and recipient (empty for the whole site)."""
    contacts: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """Sorted keys."""

    def knows(self, key: int) -> bool:
        position = self.contacts.searchsorted(key)
        return bool(position < len(self.contacts) and self.contacts[position] == key)

    def rule(self, sender: str, recipient: str, authenticated: bool) -> tuple[RuleKind, str] | None:
        """The most specific rule that applies, with the sender as the rule names it."""
        for owner in (recipient, ""):
            for pattern in _patterns(sender):
                kind = self.rules.get((pattern, owner))
                if kind == "block" or (kind == "allow" and authenticated):
                    return kind, pattern
        return None


def _patterns(sender: str) -> Iterator[str]:
    """The address, its domain, and each domain above that."""
    yield sender
    domain = sender.rpartition("@")[2][-253:]
    while domain:
        yield domain
        domain = domain.partition(".")[2]
