"""How a message's label events add up to the one label that is learned."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from hamguard_learner.labels import Label
from hamguard_milter.envelope import domain_of
from hamguard_store.records import LabelEvent


class Channel(StrEnum):
    IMPORT = "import"
    """`hamguard learn`."""
    REVIEW = "review"
    """An administrator looked at this one message."""
    AUDIT = "audit"
    """The same, for one that was drawn at random and whose verdict was hidden."""
    DIGEST = "digest"
    """A user answered for a junked message that their digest listed."""
    MAILBOX = "mailbox"
    """The first sync of an account."""
    SYNC = "sync"
    MOVE = "move"
    API = "api"
    DOMAIN = "domain"
    """A domain's administrator. All domains share the model, so they have a vote and a cap, as a user has."""
    SPAMD = "spamd"
    ADDRESS = "address"
    TRAP = "trap"


FAIR = {Channel.IMPORT, Channel.MAILBOX, Channel.SYNC}
"""Channels that label mail whatever its verdict. Through the others, people mostly report mistakes."""
FINAL = {Channel.REVIEW, Channel.AUDIT}
ADMINISTRATORS = {Channel.IMPORT, *FINAL}
ASKED = Channel.DIGEST, Channel.AUDIT
"""Channels through which hamguard asks for a label."""
USERS = {Channel.SYNC, Channel.MOVE, Channel.API, Channel.SPAMD, Channel.ADDRESS, Channel.DIGEST}
"""Channels through which a user says where they want their own mail."""
BY_LOGIN = {Channel.MAILBOX, Channel.SYNC, Channel.MOVE, Channel.ADDRESS, Channel.SPAMD}
"""Channels whose reporter is a login of the mail server. A system user's has no domain."""
UNCAPPED = {*ADMINISTRATORS, Channel.MAILBOX, Channel.TRAP}
_RESCUING = {*USERS, Channel.REVIEW, Channel.DOMAIN}


@dataclass(frozen=True)
class Consensus:
    label: Label | None = None
    fair: bool = False
    confirmed: bool = False
    disputed: bool = False
    reported: bool = False
    answered_in: Channel | None = None


def voice(reporter: str, channel: str) -> tuple[str, str]:
    """A review is kept apart from a person's other labels, so that undoing it brings those back."""
    return reporter, channel if channel in FINAL else ""


def not_withdrawn(events: Sequence[LabelEvent]) -> list[LabelEvent]:
    withdrawn = {voice(event.reporter, event.channel): event.id for event in events if not event.label}
    return [event for event in events if event.id > withdrawn.get(voice(event.reporter, event.channel), 0)]


def answers(events: Sequence[LabelEvent], channel: Channel) -> list[LabelEvent]:
    """The labels that take a message out of the queue that is answered through this channel."""
    settling = ASKED if channel is Channel.AUDIT else FINAL
    return [event for event in not_withdrawn(events) if event.channel in settling and not event.held]


def standing(events: Sequence[LabelEvent]) -> list[LabelEvent]:
    return not_withdrawn([event for event in events if not event.held])


def reach(events: Sequence[LabelEvent], junked: bool) -> dict[str, Label] | None:
    """By domain, what those who speak for it have agreed. None if all speak for the whole site."""
    by_domain = defaultdict(list)
    for event in standing(events):
        by_domain[domain_of(event.scope)].append(event)
    general = by_domain.pop("", [])
    for_all = consensus(general, junked).label

    def within(own: list[LabelEvent]) -> Label | None:
        """One user who wants a phishing mail back must not open their colleagues' inboxes to it."""
        deciding = [event for event in own if event.channel == Channel.DOMAIN] or own
        return consensus(sorted(general + deciding, key=lambda event: event.id), junked).label

    agreed = {
        domain: label for domain, own in by_domain.items() if (label := within(own)) and label != for_all
    }
    return agreed | ({"": for_all} if for_all else {}) if agreed else None


def consensus(events: Sequence[LabelEvent], junked: bool) -> Consensus:
    """Each reporter's latest label counts.

    An administrator's label sets aside those before it, and a reviewed one also those after it. Otherwise the
    majority of users decides, and a tie is ham. The audit is answered blind, so it only disputes a rescue.
    """
    counted = standing(events)
    latest = {voice(event.reporter, event.channel): event for event in counted}
    votes = sorted(latest.values(), key=lambda event: event.id)
    if not votes:
        return Consensus()
    if junked and any(vote.label == "ham" and vote.channel in _RESCUING for vote in votes):
        votes = [vote for vote in votes if (vote.label, vote.channel) != ("spam", Channel.AUDIT)]
    fair, reported = any(event.fair for event in counted), any(vote.reported for vote in votes)
    answered_in = next((each for each in ASKED if any(event.channel == each for event in counted)), None)
    last_admin = max((i for i, vote in enumerate(votes) if vote.channel in ADMINISTRATORS), default=-1)
    if last_admin >= 0 and votes[last_admin].channel in FINAL:
        label = votes[last_admin].label
        return Consensus(label, fair, confirmed=True, reported=reported, answered_in=answered_in)
    deciding = [vote.label for vote in votes[last_admin + 1 :] or votes[last_admin:]]
    disputed = len({vote.label for vote in votes[max(last_admin, 0) :]}) > 1 or len(votes) < len(latest)
    label = "spam" if deciding.count("spam") > deciding.count("ham") else "ham"
    return Consensus(label, fair, disputed=disputed, reported=reported, answered_in=answered_in)
