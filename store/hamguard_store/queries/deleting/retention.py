"""Deleting what has expired."""

from datetime import datetime
from itertools import pairwise

from sqlalchemy import Connection, delete, func, select, update

from hamguard_store.queries.people import senders
from hamguard_store.queries.site import state
from hamguard_store.tables import (
    contacts,
    digests,
    models,
    opinions,
    retrains,
    sample_contents,
    samples,
    verdicts,
)

BATCH = 2000
"""Rows deleted in one transaction, so that other writers never wait long."""


def expire_verdicts(db: Connection, before: datetime) -> int:
    old = select(verdicts.c.seq).where(verdicts.c.at < before).limit(BATCH)
    return db.execute(delete(verdicts).where(verdicts.c.seq.in_(old))).rowcount


def expire_messages(db: Connection, before: datetime) -> int:
    """Drop the text of old samples. Their labels and features stay."""
    old = select(samples.c.id).join(sample_contents).limit(BATCH)
    old = old.where(samples.c.stored_at < before, sample_contents.c.message.is_not(None)).correlate(None)
    return db.execute(
        update(sample_contents).where(sample_contents.c.id.in_(old)).values(message=None)
    ).rowcount


def expire_samples(db: Connection, labelled_before: datetime, unlabelled_before: datetime) -> int:
    last_touched = func.coalesce(samples.c.labelled_at, samples.c.stored_at)
    expired = (last_touched < labelled_before) | (
        samples.c.label.is_(None) & (last_touched < unlabelled_before)
    )
    old = select(samples.c.id).where(expired).limit(BATCH)
    return db.execute(delete(samples).where(samples.c.id.in_(old))).rowcount


def labels_at_risk(
    db: Connection, labelled_before: datetime, stored_before: datetime, sure_until: datetime
) -> tuple[int, int]:
    """How many labels would go or lose their text by those two, and how many there were at `sure_until`."""
    has_text = sample_contents.c.message.is_not(None)
    at_risk = (samples.c.labelled_at < labelled_before) | ((samples.c.stored_at < stored_before) & has_text)
    earlier = at_risk | (samples.c.labelled_at <= sure_until)
    query = select(func.count().filter(at_risk), func.count().filter(earlier))
    query = query.join_from(samples, sample_contents).where(samples.c.label.is_not(None))
    expiring, labelled = db.execute(query).one()
    return expiring, labelled


def longest_lull(db: Connection, now: datetime) -> datetime:
    """When the longest time without a new label began."""
    query = select(samples.c.labelled_at).where(samples.c.label.is_not(None), samples.c.labelled_at < now)
    times = [*db.scalars(query.order_by(samples.c.labelled_at)), now]
    start: datetime = max(pairwise(times), key=lambda pair: pair[1] - pair[0], default=(now, now))[0]
    return start


def expire_contacts(db: Connection, now: datetime) -> None:
    state.lock(db)
    senders.remove_contacts_where(db, contacts.c.expires_at < now)
    db.execute(delete(opinions).where(opinions.c.expires_at < now))


def expire_digests(db: Connection, made_before: datetime, now: datetime) -> None:
    db.execute(delete(digests).where(digests.c.made_at < made_before, digests.c.expires_at < now))


def expire_models(db: Connection, keep: int) -> None:
    """Keep the newest models, the live one, and the one that a rollback would return to."""
    live = state.lock(db).live_model
    kept = {live, db.scalar(select(models.c.replaced).where(models.c.id == live))} - {None}
    kept.update(db.scalars(select(models.c.id).order_by(models.c.id.desc()).limit(keep)))
    db.execute(delete(models).where(models.c.id.not_in(kept)))
    newest = db.scalar(select(func.max(retrains.c.id))) or 0
    db.execute(delete(retrains).where(retrains.c.id <= newest - 100))
