"""What the checks are given, and what they give back."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from hamguard_learner.features.signals import Signal, Signals
from hamguard_learner.mail.authentication import AuthResult
from hamguard_learner.mail.author import MAX_NAMED
from hamguard_learner.mail.body import visible
from hamguard_learner.mail.contents import Contents
from hamguard_learner.mail.domains import is_within
from hamguard_learner.mail.headers import MAX_VALUE
from hamguard_learner.mail.message import Mail
from hamguard_milter.checks.client import Client, find_client
from hamguard_milter.checks.options import CheckOptions
from hamguard_milter.envelope import Envelope, domain_of, spellings

_IN_PASSING = re.compile(r'"(?>[^"\\]|\\.)*+"|\((?>[^()]|\([^()]*+\))*+\)')
_LISTED = re.compile(r"(?:^|[<,;:])\s*+[^\s<>,;:@]*+\s*+(@\s*+[^\s<>,;]++)\s*+(?=[>,;]|$)")
_NOT_IN_A_DOMAIN = re.compile(r"[^\w.-]")


@dataclass(frozen=True)
class Arrival:
    message: bytes
    envelope: Envelope
    mail: Mail
    contents: Contents
    options: CheckOptions
    borrows_a_name: bool = False
    """From has a colleague's display name and an outside address."""
    own_from: bool = False
    """A user sent it, under a From that their account may use."""

    @cached_property
    def client(self) -> Client:
        return find_client(self.envelope, self.contents.fields, self.options.trusted_relays)

    @cached_property
    def written_from(self) -> str:
        return b",".join(self.contents.fields.get(b"from", ())).decode(errors="replace").lower()

    @cached_property
    def authors(self) -> list[str]:
        """Each domain that a mail client could show as From's."""
        named = [self.mail.sender, *self.mail.other_senders]
        if named[1:] and len(self.contents.fields[b"from"]) == 1:
            # An address among other words is part of a name, as in "ann@ours.example via Forms".
            named[1:] = _LISTED.findall(_IN_PASSING.sub("", self.written_from))
        domains = (_NOT_IN_A_DOMAIN.sub("", domain_of(visible(each, set()))) for each in named)
        return list(dict.fromkeys(filter(None, domains)))

    def disguises(self, author: str) -> bool:
        """Whether From spells the domain in some way that another program may not know it by."""
        return not any(each in self.written_from for each in spellings(f"@{author}"))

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
    bounced: Sequence[Sequence[str]] = ()
    """If it is automatic: each Message-ID that it quotes, and where that mail must have gone, if anywhere."""
    disowned: bool = False
    """It failed what its From domain enforces. This stays when the offence is excused."""
    fields: tuple[tuple[str, str], ...] = ()
    """To go at the top of the header, in order. A line feed folds one."""
    refusal: str = ""
    """An SMTP reply. After scoring, it can only be a temporary one."""

    def __or__(self, other: "Findings") -> "Findings":
        return Findings(
            {**self.signals, **other.signals},
            {**self.offences, **other.offences},
            (*self.results, *other.results),
            (*self.terms, *other.terms),
            (*self.forwarders, *other.forwarders),
            (*self.bounced, *other.bounced),
            self.disowned or other.disowned,
            self.fields + other.fields,
            self.refusal or other.refusal,
        )
