"""What the queries take and return. A field has its column's name, and `tables.py` describes the columns.

This module does not import SQLAlchemy, so code on the mail's path can use its types.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from hamguard_learner.labels import Label

RuleKind = Literal["allow", "block", "reject"]
Role = Literal["admin", "feedback", "domain"]
Conditions = Mapping[str, Sequence[str]]
Queue = Literal["audit", "suspect", "disputed"]
Place = Literal["inbox", "junk"]
"""Any folder but Junk counts as the inbox."""
Deed = Literal["release", "recall", "restore"]
OpinionKind = Literal["trust", "choice", "forwarder"]


@dataclass(frozen=True, slots=True)
class SiteRevisions:
    """The part of the site's row that verdicts depend on."""

    epoch: str
    live_model: int | None
    label_revision: int
    rule_revision: int
    contact_revision: int
    contact_removals: int
    max_fpr: float | None
    max_fpr_setting: float | None

    def budget(self, setting: float) -> float:
        """The budget given by command, unless `policy.max_fpr` has been changed since."""
        return self.max_fpr if self.max_fpr is not None and self.max_fpr_setting == setting else setting


@dataclass(frozen=True, slots=True)
class SiteState(SiteRevisions):
    retrain_request: str | None


class BudgetPeriod(NamedTuple):
    start: datetime
    end: datetime
    max_fpr: float | None
    """None if it is not known."""


@dataclass(frozen=True, slots=True)
class StoredFeatures:
    feature_version: int
    features: bytes
    signals: Mapping[str, float] = field(default_factory=dict)
    meaning: bytes | None = None


class Tally(IntEnum):
    """What the figures count a copy as."""

    HAM = 0
    SPAM = 1
    """By the model."""
    RULED = 2
    """Spam by the fixed policy, a rule or the like."""


@dataclass(frozen=True, slots=True)
class Copy:
    """A message as one mailbox got it. If no recipient is known, it has one copy with no names."""

    position: int
    recipient: str
    mailbox: str
    domain: str
    action: str
    reason: str
    spam: bool | None
    shadow: bool
    ruled: bool
    score: float
    detail: str
    tally: int | None
    place: Place | None
    grounds: Mapping[str, Any] | None = None
    retried: bool = False
    label: Label | None = None
    rescued: bool = False
    answered_in: str | None = None
    audit_odds: float | None = None


@dataclass(frozen=True, slots=True)
class Move:
    seq: int
    position: int
    at: datetime
    actor: str
    deed: Deed
    folder: str = ""


@dataclass(frozen=True, slots=True)
class NewVerdict:
    copies: tuple[Copy, ...]
    id: str
    at: datetime
    digest: str
    way_in: str
    queue_id: str
    client_address: str
    helo: str
    envelope_sender: str
    sender: str
    authenticated: bool
    subject: str
    message_id: str
    action: str
    reason: str
    detail: str
    spam: bool | None
    score: float
    raw_score: float | None
    model: int | None
    shadow: bool
    rival_spam: bool | None
    ruled: bool
    login: str
    sender_name: str

    @property
    def recipients(self) -> list[str]:
        return list(dict.fromkeys(each.recipient for each in self.copies if each.recipient))

    @property
    def mailboxes(self) -> list[str]:
        return list(dict.fromkeys(each.mailbox for each in self.copies if each.mailbox))


@dataclass(frozen=True, slots=True)
class LoggedVerdict(NewVerdict):
    seq: int
    label: Label | None
    """The label that its message has now. Once it is narrowed to some copies, that of the foremost."""
    feature_version: int | None
    """None if no features were kept, as for outgoing mail."""


@dataclass(frozen=True, slots=True)
class Sample:
    """A stored message: one that is labelled or drawn for audit."""

    id: int
    digest: str | None
    stored_at: datetime
    arrived_at: datetime
    verdict_id: str | None
    client_address: str
    helo: str
    sender: str
    authenticated: bool
    subject: str
    judged_spam: bool | None
    raw_score: float | None
    model: int | None
    audit: bool
    audit_odds: float
    hideable: bool
    overruled: bool
    suspicion: float | None
    label: Label | None
    labelled_at: datetime | None
    fair: bool
    confirmed: bool
    disputed: bool
    reported: bool
    answered_in: str | None
    reach: Mapping[str, Label] | None
    revision: int

    @property
    def is_uniform(self) -> bool:
        """Whether it is in the part of the audit that every message had the same chance to be in."""
        return self.audit and int((self.digest or "0")[:8], 16) * self.audit_odds < 1 << 32


@dataclass(frozen=True, slots=True)
class ReportedSample:
    id: int
    digest: str | None
    label: Label | None
    sender: str
    authenticated: bool
    raw_score: float | None
    reach: Mapping[str, Label] | None
    head: bytes | None
    """The first bytes of its features."""


class Scope(NamedTuple):
    """Whose mail is counted: one domain's, or that of all but some."""

    domain: str = ""
    without: tuple[str, ...] = ()


WHOLE_SITE = Scope()


class Volume(NamedTuple):
    """Numbers of copies, by their Tally."""

    ham: int = 0
    spam: int = 0
    ruled: int = 0


class Labelled(NamedTuple):
    """How many labelled copies are alike in these respects."""

    tally: int
    label: Label
    rescued: bool
    answered_in: str | None
    """The channel, if somebody who was asked gave the label: audit or digest."""
    audit_odds: float | None
    message: int | None
    """For audit answers and for good mail judged spam: the verdict, whose copies are one observation."""
    copies: int


@dataclass(frozen=True, slots=True)
class LabelGroup:
    """How many labelled samples are alike in these respects."""

    label: Label
    fair: bool
    feature_version: int
    has_text: bool
    count: int


@dataclass(frozen=True, slots=True)
class LabelEvent:
    id: int
    sample: int
    at: datetime
    reporter: str
    channel: str
    label: Label | None
    fair: bool
    reported: bool
    correction: bool
    held: bool
    scope: str


@dataclass(frozen=True, slots=True)
class StoredModel:
    """A model version without its data."""

    id: int
    created_at: datetime
    feature_version: int
    label_revision: int
    reason: str
    promoted_at: datetime | None
    replaced: int | None
    report: dict[str, Any]
    checksum: str


@dataclass(frozen=True, slots=True)
class LoggedRetrain:
    id: int
    started_at: datetime
    finished_at: datetime | None
    cause: str
    label_revision: int
    step: str
    progress: float
    model: int | None
    error: str | None


@dataclass(frozen=True, slots=True)
class NewRule:
    kind: RuleKind
    sender: str
    """An address, a domain with all below it, a pattern, or empty for any."""
    recipient: str
    """A user, @ and a domain, or empty for the whole site."""
    conditions: Conditions
    """What else must hold of a message."""


@dataclass(frozen=True, slots=True)
class Rule(NewRule):
    id: int
    created_at: datetime


@dataclass(frozen=True, slots=True)
class Opinion:
    owner: str
    domain: str
    kind: OpinionKind
    sender: str
    verified: bool
    label: Label
    expires_at: datetime
    sample: int | None
    reporter: str
    channel: str


@dataclass(frozen=True, slots=True)
class Preferences:
    owner: str
    digests: bool = True
    language: str = ""


@dataclass(frozen=True, slots=True)
class Contact:
    key: int
    owner: str
    expires_at: datetime


@dataclass(frozen=True, slots=True)
class Digest:
    id: int
    recipient: str
    made_at: datetime
    expires_at: datetime
    verdicts: list[str]


class Sending(NamedTuple):
    """One message of an account's."""

    at: int
    """In seconds since 1970."""
    id: str
    recipients: int
    client_address: str
    spam: bool
    score: float
    subject: str
    """Only of spam."""


@dataclass(frozen=True, slots=True)
class Account:
    name: str
    domain: str
    sent_at: datetime
    minutes: Sequence[Sequence[int]] = ()
    recent: Sequence[Sending] = ()
    flagged_at: datetime | None = None
    why: str = ""
    paused: bool = False
    told: bool = False


@dataclass(frozen=True, slots=True)
class Withheld:
    verdict_id: str
    recipient: str
    at: datetime
    sender: str
    targets: Sequence[str]
    released: bool = False


@dataclass(frozen=True, slots=True)
class Token:
    id: int
    name: str
    """Its labels are recorded under this. Tokens may share a name, so that one can replace another."""
    role: Role
    created_at: datetime
    domain: str
    """The one whose mail it may see, for the role `domain`."""

    @property
    def scope(self) -> str:
        return self.domain and f"@{self.domain}"


@dataclass(frozen=True, slots=True)
class Mailbox:
    id: int
    location: str
    synced_at: datetime | None
    problem: str | None


@dataclass(frozen=True, slots=True)
class History:
    """What folder sync remembers of a copy in a mailbox. It follows the message when that moves."""

    fingerprint: str
    """A hash of the header and the size, by which a moved message is known without downloading it."""
    size: int
    flagged: bool
    """A filter called it spam on delivery."""
    judged: bool
    """hamguard gave a verdict on it."""
    junk: bool
    keyword: Label | None = None
    deed: Label | None = None
    """The label that the user's latest move or keyword implied."""
    read_at: datetime | None = None
    label: Label | None = None
    """What was last reported."""
    digest: str | None = None
    unreadable: bool = False
    gone_at: datetime | None = None
