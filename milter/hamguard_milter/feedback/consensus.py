"""How a message's label events add up to the one label that is learned."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from hamguard_learner.labels import Label
from hamguard_store.records import LabelEvent


class Channel(StrEnum):
    IMPORT = "import"
    """`hamguard learn`."""
    REVIEW = "review"
    """An administrator looked at this one message."""
    MAILBOX = "mailbox"
    """The first sync of an account."""
    SYNC = "sync"
    MOVE = "move"
    API = "api"
    SPAMD = "spamd"
    ADDRESS = "address"
    TRAP = "trap"


FAIR = {Channel.IMPORT, Channel.MAILBOX, Channel.SYNC}
"""Channels that label mail whatever its verdict. Through the others, people mostly report mistakes."""
ADMINISTRATORS = {Channel.IMPORT, Channel.REVIEW}
USERS = {Channel.SYNC, Channel.MOVE, Channel.API, Channel.SPAMD, Channel.ADDRESS}
"""Channels through which a user says where they want their own mail."""
UNCAPPED = {*ADMINISTRATORS, Channel.MAILBOX, Channel.TRAP}


@dataclass(frozen=True)
class Consensus:
    label: Label | None = None
    fair: bool = False
    confirmed: bool = False
    disputed: bool = False
    reported: bool = False


def consensus(events: Sequence[LabelEvent]) -> Consensus:
    """Each reporter's latest label counts.

    An administrator's label sets aside those before it, and a reviewed one also those after it. Otherwise the
    majority of users decides, and a tie is ham.
    """
    counted = [event for event in events if not event.held]
    # A review is kept apart from the reporter's other labels, so that undoing it
    # brings back what the same person had imported or synced.
    latest = {(event.reporter, event.channel == Channel.REVIEW): event for event in counted}
    votes = sorted((event for event in latest.values() if event.label), key=lambda event: event.id)
    if not votes:
        return Consensus()
    fair, reported = any(event.fair for event in counted), any(vote.reported for vote in votes)
    last_admin = max((i for i, vote in enumerate(votes) if vote.channel in ADMINISTRATORS), default=-1)
    if last_admin >= 0 and votes[last_admin].channel == Channel.REVIEW:
        return Consensus(votes[last_admin].label, fair, confirmed=True, reported=reported)
    deciding = [vote.label for vote in votes[last_admin + 1 :] or votes[last_admin:]]
    disputed = len({vote.label for vote in votes[max(last_admin, 0) :]}) > 1
    label: Label = "spam" if deciding.count("spam") > deciding.count("ham") else "ham"
    return Consensus(label, fair, disputed=disputed, reported=reported)
