"""Allow and block rules and users' contacts, in the form that classifying needs."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hamguard_learner.labels import Label
from hamguard_learner.mail.domains import registered_domain
from hamguard_learner.mail.lookalikes import unmixed
from hamguard_learner.mail.message import Mail
from hamguard_milter.envelope import mailbox
from hamguard_milter.rules.index import RuleIndex


def sent_key(user: str, message_id: str, domain: str = "") -> int:
    """That the user sent this message; with a domain, that it went there."""
    return _key(f"sent {mailbox(user)} {message_id} {registered_domain(domain)}")


def original_key(mail: Mail, opening: str) -> int:
    """That some user sent a message with this From and Message-ID, and this of `transit.openings`."""
    return _key(f"began {mail.sender} {mail.message_id} {opening}")


def forwarder_key(user: str, domain: str) -> int:
    return _key(f"gets {mailbox(user)} by way of {registered_domain(domain)}")


def written_key(digest: str) -> int:
    """That hamguard wrote this very message."""
    return _key(f"wrote {digest}")


def released_key(digest: str, recipient: str) -> int:
    """That hamguard is sending this very message on to them, after it had withheld it."""
    return _key(f"released {digest} {recipient.lower()}")


def sends_here_key(domain: str) -> int:
    """That outgoing mail of this domain passes through hamguard."""
    return _key(f"sends here {domain}")


def correspondent_key(user: str, other: str) -> int:
    return _key(f"knows {mailbox(user)} {other.lower()}")


def trust_key(user: str, sender: str, label: Label) -> int:
    """That the user last rescued this verified sender's mail, or last reported it."""
    return _key(f"finds {mailbox(user)} {sender.lower()} {label}")


def bulk_key(user: str) -> int:
    """That the user wants good bulk mail filed."""
    return _key(f"files {mailbox(user)}")


def choice_key(user: str, sender: str, verified: bool, label: Label) -> int:
    """That the users of a domain disagree about a sender, and where this one puts their mail."""
    return _key(f"puts {mailbox(user)} {sender} {verified} {label}")


def colleague_key(name: str, domain: str = "") -> int:
    """That a user sends under this display name; with a domain, that they do so from there."""
    words = sorted(re.findall(r"\w+", unmixed(name).casefold()))
    return _key(f"named {' '.join(words)}@{domain}")


def _undecorated(name: str) -> str:
    """Without accents, initials, and a role in brackets or after a dash."""
    plain = "".join(each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
    return " ".join(re.findall(r"\w\w+", re.split(r"[(\[|]| - ", plain)[0]))


def _key(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(text).encode(), digest_size=8).digest(), signed=True)


@dataclass(frozen=True)
class Senders:
    rules: RuleIndex = field(default_factory=RuleIndex)
    contacts: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """Sorted keys."""

    def knows(self, key: int) -> bool:
        position = self.contacts.searchsorted(key)
        return bool(position < len(self.contacts) and self.contacts[position] == key)

    def trusts(self, user: str, sender: str) -> bool:
        """They wrote to the sender or rescued its mail, and have not reported it since."""
        return self.knows(trust_key(user, sender, "ham")) or (
            self.knows(correspondent_key(user, sender)) and not self.knows(trust_key(user, sender, "spam"))
        )

    def borrows_a_name(self, mail: Mail, among: Iterable[str]) -> bool:
        """Whether From has the name of a user in these domains, and a domain that they do not send from.

        An empty domain stands for the whole site.
        """
        name, domain = mail.sender_name, registered_domain(mail.sender.rpartition("@")[2])
        return len(self.contacts) > 0 and any(
            self.knows(colleague_key(form, registered_domain(own)))
            and not self.knows(colleague_key(form, domain))
            for own in among
            for form in {name, _undecorated(name)}
        )
