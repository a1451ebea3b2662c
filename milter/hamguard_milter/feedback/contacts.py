"""Remembering whom users write to and rescue, so that mail from them is not junked."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection

from hamguard_learner.labels import Label
from hamguard_learner.mail.domains import registered_domain
from hamguard_learner.mail.message import Mail
from hamguard_milter.envelope import Envelope, domain_of, mailbox
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.live.senders import (
    colleague_key,
    correspondent_key,
    forwarder_key,
    original_key,
    sent_key,
)
from hamguard_store.queries import senders, verdicts
from hamguard_store.records import Contact, LabelEvent, Sample

SENT_LIFE = timedelta(days=90)
CORRESPONDENT_LIFE = timedelta(days=730)


def of_outgoing(
    mail: Mail, envelope: Envelope, now: datetime, opening: str, *, by_a_program: bool
) -> list[Contact]:
    user = mailbox(envelope.sender)
    if not user:
        return []
    # An automatic reply says nothing of whom a user knows.
    rows = [
        Contact(correspondent_key(user, other), user, now + CORRESPONDENT_LIFE)
        for other in (() if by_a_program else envelope.recipients)
    ]
    # One word, such as "Support", is anybody's name.
    if mail.sender and len(mail.sender_name.split()) > 1:
        domains = "", registered_domain(mail.sender.rpartition("@")[2])
        rows += [Contact(colleague_key(mail.sender_name, each), user, now + SENT_LIFE) for each in domains]
    if not mail.message_id:
        return rows
    sent = {sent_key(user, mail.message_id, each) for each in ("", *map(domain_of, envelope.recipients))}
    if domain_of(mail.sender) == domain_of(user):
        sent.add(original_key(mail, opening))
    return rows + [Contact(key, user, now + SENT_LIFE) for key in sent]


class Change(NamedTuple):
    """What a label did to a contact: when it was to expire, in ISO form, or None if there was none."""

    key: int
    owner: str
    before: str | None
    after: str | None


def follow_report(
    db: Connection, sample: Sample, users: Sequence[str], label: Label | None, channel: Channel, now: datetime
) -> list[Change]:
    """Rescuing an authenticated sender's mail makes them a correspondent; any other report ends that.

    Mail that is not authenticated does the same for whoever forwarded it.
    """
    # A sync also labels mail that was merely left where it came, which any sender can bring about.
    needs_rescue = label == "ham" and (sample.authenticated or channel in (Channel.SYNC, Channel.MAILBOX))
    if needs_rescue and not (sample.judged_spam or verdicts.was_junked_for(db, sample.digest or "", users)):
        return []
    if sample.authenticated:
        owners = {correspondent_key(user, sample.sender): user for user in users}
    else:
        owners = {
            forwarder_key(user, each): user for each in _forwarders(db, sample, label) for user in users
        }
    before = _expiries(db, owners)
    after = (now + CORRESPONDENT_LIFE).astimezone(UTC).isoformat() if label == "ham" else None
    changes = [Change(key, user, before.get(key), after) for key, user in owners.items()]
    changes = [change for change in changes if change.before != after]
    _make(db, changes)
    return changes


def undo(db: Connection, events: Sequence[LabelEvent]) -> None:
    """Put back what these labels changed, except where something else has changed it since."""
    for event in reversed(events):
        changes = [Change(*each) for each in event.contacts or ()]
        current = _expiries(db, [change.key for change in changes])
        intact = [change for change in changes if current.get(change.key) == change.after]
        _make(db, [change._replace(after=change.before) for change in intact])


def _forwarders(db: Connection, sample: Sample, label: Label | None) -> Sequence[str]:
    """Those in whom the label changes trust. A forwarder passes on spam too, so not all spam ends it."""
    verdict = verdicts.by_id(db, sample.verdict_id) if sample.verdict_id else None
    grounds = (verdict and verdicts.grounds(db, verdict)) or {}
    return grounds.get("forwarders", ()) if label == "ham" or grounds.get("disowned") else ()


def _expiries(db: Connection, keys: Collection[int]) -> dict[int, str]:
    return {key: moment.isoformat() for key, moment in senders.expiries(db, keys).items()}


def _make(db: Connection, changes: Sequence[Change]) -> None:
    if ended := [change.key for change in changes if not change.after]:
        senders.remove_contacts(db, ended)
    if kept := [
        Contact(key, owner, datetime.fromisoformat(after)) for key, owner, _, after in changes if after
    ]:
        senders.add_contacts(db, kept)
