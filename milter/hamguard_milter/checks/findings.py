"""What the checks are given, and what they give back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from hamguard_learner.features.signals import Signal, Signals
from hamguard_learner.mail.authentication import AuthResult
from hamguard_learner.mail.author import MAX_NAMED
from hamguard_learner.mail.contents import Contents
from hamguard_learner.mail.domains import is_within
from hamguard_learner.mail.headers import MAX_VALUE
from hamguard_learner.mail.message import Mail
from hamguard_milter.checks.client import Client, find_client
from hamguard_milter.checks.options import CheckOptions
from hamguard_milter.envelope import Envelope, domain_of


@dataclass(frozen=True)
class Arrival:
    message: bytes
    envelope: Envelope
    mail: Mail
    contents: Contents
    options: CheckOptions
    borrows_a_name: bool = False
    """From has a colleague's display name and an outside address."""

    @cached_property
    def client(self) -> Client:
        return find_client(self.envelope, self.contents.fields, self.options.trusted_relays)

    @cached_property
    def written_from(self) -> bytes:
        return b",".join(self.contents.fields.get(b"from", ())).lower()

    @cached_property
    def authors(self) -> list[str]:
        """Each domain that a mail client could show as From's."""
        written = self.written_from
        # In a single entry, another address is part of the name, as in "ann@ours.example via Forms".
        is_list = b"," in written or b";" in written or written.count(b"<") > 1 or b"<" not in written
        named = self.mail.sender, *(self.mail.other_senders if is_list else ())
        return list(dict.fromkeys(filter(None, map(domain_of, named))))

    @property
    def hides_authors(self) -> bool:
        """From is too long to be read whole."""
        written = self.contents.fields.get(b"from", ())
        too_many = max(len(written), len(self.mail.other_senders)) >= MAX_NAMED
        return too_many or any(len(each) >= MAX_VALUE for each in written)

    def is_own(self, domain: str) -> bool:
        return any(is_within(domain, own) for own in self.options.own_domains)


@dataclass(frozen=True, slots=True)
class Findings:
    signals: Signals = field(default_factory=dict)
    offences: Mapping[Signal, str] = field(default_factory=dict)
    """For each signal of the fixed policy that fired, a sentence."""
    results: Sequence[AuthResult] = ()
    terms: Sequence[Sequence[str]] = ()
    """For a message whose text is gone: fields and patterns that it is known to meet."""
    forwarders: Sequence[str] = ()
    """If From is not verified: the other domains that are, by a seal, a signature or SPF."""
    bounced: Sequence[str] = ()
    """If From is not verified and it is a bounce: the Message-IDs that it quotes."""
    disowned: bool = False
    """It failed what its From domain enforces. This stays when the offence is excused."""
