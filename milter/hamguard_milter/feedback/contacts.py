"""Remembering whom users write to, so that mail from them is not junked."""

from datetime import datetime, timedelta

from hamguard_learner.mail.domains import registered_domain
from hamguard_learner.mail.message import Mail
from hamguard_milter.envelope import Envelope, domain_of
from hamguard_milter.live.senders import (
    colleague_key,
    correspondent_key,
    original_key,
    sends_here_key,
    sent_key,
)
from hamguard_store.records import Contact

SENT_LIFE = timedelta(days=90)
CORRESPONDENT_LIFE = timedelta(days=730)


def of_outgoing(
    user: str, mail: Mail, envelope: Envelope, now: datetime, opening: str, *, by_a_program: bool
) -> list[Contact]:
    # An automatic reply says nothing of whom a user knows.
    rows = [
        Contact(correspondent_key(user, other), user, now + CORRESPONDENT_LIFE)
        for other in (() if by_a_program else envelope.recipients)
    ]
    rows.append(Contact(sends_here_key(domain_of(user)), user, now + SENT_LIFE))
    # One word, such as "Support", is anybody's name.
    if domain_of(mail.sender) and len(mail.sender_name.split()) > 1 and not envelope.local:
        domains = "", registered_domain(mail.sender.rpartition("@")[2])
        rows += [Contact(colleague_key(mail.sender_name, each), user, now + SENT_LIFE) for each in domains]
    if not mail.message_id:
        return rows
    sent = {sent_key(user, mail.message_id, each) for each in ("", *map(domain_of, envelope.recipients))}
    if domain_of(mail.sender) == domain_of(user):
        sent.add(original_key(mail, opening))
    return rows + [Contact(key, user, now + SENT_LIFE) for key in sent]
