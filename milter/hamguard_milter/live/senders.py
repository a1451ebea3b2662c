"""Allow and block rules and users' contacts, in the form that classifying needs."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hamguard_learner.mail.domains import registered_domain
from hamguard_learner.mail.lookalikes import unmixed
from hamguard_learner.mail.message import Mail
from hamguard_milter.envelope import mailbox
from hamguard_store.records import RuleKind


def sent_key(message_id: str) -> int:
    return _key(f"sent {message_id}")


def correspondent_key(user: str, other: str) -> int:
    return _key(f"knows {mailbox(user)} {other.lower()}")


def colleague_key(name: str, domain: str = "") -> int:
    """That a user sends under this display name; with a domain, that they do so from there."""
    words = sorted(re.findall(r"\w+", unmixed(name).casefold()))
    return _key(f"named {' '.join(words)}@{domain}")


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

    def borrows_a_name(self, mail: Mail) -> bool:
        """Whether From has the display name of a user here, and a domain that the user does not send from."""
        name, domain = mail.sender_name, registered_domain(mail.sender.rpartition("@")[2])
        return self.knows(colleague_key(name)) and not self.knows(colleague_key(name, domain))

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
