"""Remembering whom users write to and rescue, so that mail from them is not junked."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection

from hamguard_learner.labels import Label
from hamguard_learner.mail.domains import registered_domain
from hamguard_learner.mail.message import Mail
from hamguard_milter.envelope import Envelope, mailbox
from hamguard_milter.live.senders import colleague_key, correspondent_key, sent_key
from hamguard_store.queries import senders, verdicts
from hamguard_store.records import Contact, Sample

SENT_LIFE = timedelta(days=90)
CORRESPONDENT_LIFE = timedelta(days=730)


def of_outgoing(mail: Mail, envelope: Envelope, now: datetime) -> list[Contact]:
    user = mailbox(envelope.sender)
    if not user:
        return []  # A bounce or an automatic reply says nothing of whom a user knows.
    rows = [
        Contact(correspondent_key(user, other), user, now + CORRESPONDENT_LIFE)
        for other in envelope.recipients
    ]
    # One word, such as "Support", is anybody's name.
    if mail.sender and len(mail.sender_name.split()) > 1:
        domains = "", registered_domain(mail.sender.rpartition("@")[2])
        rows += [Contact(colleague_key(mail.sender_name, each), user, now + SENT_LIFE) for each in domains]
    return [*rows, Contact(sent_key(mail.message_id), user, now + SENT_LIFE)] if mail.message_id else rows


def follow_report(
    db: Connection, sample: Sample, users: Sequence[str], label: Label | None, now: datetime
) -> None:
    """Rescuing an authenticated sender's mail makes them a correspondent; any other report ends that."""
    if not sample.authenticated:
        return
    keys = {correspondent_key(user, sample.sender): user for user in users}
    if label != "ham":
        senders.remove_contacts(db, keys)
    elif keys and (sample.judged_spam or verdicts.was_junked_for(db, sample.digest or "", users)):
        senders.add_contacts(db, [Contact(key, user, now + CORRESPONDENT_LIFE) for key, user in keys.items()])
