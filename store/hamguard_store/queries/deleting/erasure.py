"""Erasing what is stored of a user or a domain, and nothing of anybody else's."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Connection, delete, or_, select, type_coerce, update

from hamguard_store.columns import MailName
from hamguard_store.queries.domains import Party
from hamguard_store.queries.learning import samples as sample_queries
from hamguard_store.queries.log import search, terms
from hamguard_store.queries.log.verdicts import LOGGED, load
from hamguard_store.queries.people import senders
from hamguard_store.queries.site import state
from hamguard_store.tables import (
    accounts,
    contacts,
    copies,
    digests,
    labels,
    moves,
    preferences,
    rules,
    sample_contents,
    sample_recipients,
    samples,
    schedules,
    verdicts,
    withheld,
)


def erase_copies(db: Connection, party: Party) -> int:
    """Their copies, and what they sent. Returns on how many verdicts.

    A user's address is easily forged, so mail in their name that another user has stays that user's.
    """
    sent = or_(*map(party.has, (verdicts.c.envelope_sender, verdicts.c.sender, verdicts.c.login)))
    theirs = party.has(copies.c.mailbox) | party.has(copies.c.recipient)
    if party.domain or db.scalar(select(copies.c.seq).where(theirs).limit(1)) is not None:
        judged = select(copies.c.seq).where(
            copies.c.seq == verdicts.c.seq, copies.c.spam.is_not(None), ~theirs
        )
        sent &= ~judged.exists()
    erased = db.execute(delete(verdicts).where(sent)).rowcount
    received = verdicts.c.seq.in_(select(copies.c.seq).where(theirs))
    shared = select(copies.c.seq).where(copies.c.seq == verdicts.c.seq, ~party.has(copies.c.mailbox))
    erased += db.execute(delete(verdicts).where(received, ~shared.exists())).rowcount
    before = load(db, LOGGED.where(received))
    db.execute(delete(copies).where(party.has(copies.c.mailbox)))
    # Their address may be an alias that leads to others too.
    db.execute(update(copies).where(party.has(copies.c.recipient)).values(recipient=copies.c.mailbox))
    for old in before:
        (new,) = load(db, LOGGED.where(verdicts.c.seq == old.seq))
        kept = terms.of_message(new).union(*map(terms.of_copy, new.copies))
        search.remove_terms(db, old.seq, set().union(*map(terms.of_copy, old.copies)) - kept)
    db.execute(update(moves).where(party.has(moves.c.actor)).values(actor=""))
    return erased + len(before)


def erase_labels_about(db: Connection, party: Party) -> set[int]:
    """Those that others gave their copies. Returns the samples affected."""
    return set(db.scalars(delete(labels).where(party.has(labels.c.scope)).returning(labels.c.sample)))


def erase_samples(db: Connection, party: Party, labelled: Collection[int], now: datetime) -> int:
    """Their mail, and the samples in `labelled` that nobody else has a part in. Returns how many.

    A message that others got too keeps its features and their labels, but not its text, which names them all.
    """
    theirs = delete(sample_recipients).where(party.has(sample_recipients.c.recipient))
    received = set(db.scalars(theirs.returning(sample_recipients.c.sample)))
    still_logged = select(verdicts.c.seq).where(verdicts.c.digest == samples.c.digest).exists()
    whole = set(db.scalars(select(samples.c.id).where(party.has(samples.c.sender), ~still_logged)))
    for key in {*received, *labelled} - whole:
        logged = select(verdicts.c.seq).join(samples, samples.c.digest == verdicts.c.digest)
        others = select(labels.c.id).where(labels.c.sample == key)
        if key in received and not sample_queries.recipients(db, key):
            others = others.where(labels.c.scope != "")
        if not any(db.scalar(each.limit(1)) for each in (logged.where(samples.c.id == key), others)):
            whole.add(key)
        elif key in received:
            db.execute(update(sample_contents).where(sample_contents.c.id == key).values(message=None))
    for key in whole:
        _erase_sample(db, key, now)
    return len(whole | received)


def erase_settings(db: Connection, party: Party, delimiters: str) -> None:
    """Their rules, contacts, links, preferences, counts and withheld mail."""
    db.execute(delete(rules).where(party.has_extended(rules.c.recipient, delimiters)))
    state.advance(db, "rule_revision")
    for column in digests.c.recipient, preferences.c.owner, accounts.c.name, withheld.c.recipient:
        db.execute(delete(column.table).where(party.has(column)))
    for ending in [f" to {name}" for name in party.names] + [f"@{party.domain}"] * bool(party.domain):
        db.execute(
            delete(schedules).where(type_coerce(schedules.c.name, MailName).endswith(ending, autoescape=True))
        )
    senders.remove_contacts_where(db, party.has(contacts.c.owner))


def _erase_sample(db: Connection, key: int, now: datetime) -> None:
    # An empty row stays until it expires, so that every node's learner sees the label go.
    db.execute(delete(sample_contents).where(sample_contents.c.id == key))
    db.execute(delete(sample_recipients).where(sample_recipients.c.sample == key))
    db.execute(delete(labels).where(labels.c.sample == key))
    texts = dict.fromkeys(("client_address", "helo", "sender", "subject"), "")
    flags = dict.fromkeys(("audit", "fair", "confirmed", "disputed", "reported"), False)
    absent = dict.fromkeys(("digest", "verdict_id", "label", "suspicion", "answered_in", "reach"))
    sample_queries.relabel(db, key, labelled_at=now, **absent, **texts, **flags)
