"""Label events: who said what of a sample, when, and through which channel."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Connection, bindparam, case, delete, distinct, false, func, insert, select, update

from hamguard_learner.labels import Label
from hamguard_store.queries.domains import Party
from hamguard_store.queries.rows import columns, every
from hamguard_store.records import LabelEvent
from hamguard_store.tables import labels

_EVENT = columns(LabelEvent, labels)
_OF_SAMPLE = select(*_EVENT).where(labels.c.sample == bindparam("key")).order_by(labels.c.id)
_ADD = insert(labels).returning(*_EVENT)


def of_sample(db: Connection, key: int) -> list[LabelEvent]:
    return every(LabelEvent, db.execute(_OF_SAMPLE, {"key": key}))


def add(
    db: Connection,
    key: int,
    at: datetime,
    reporter: str,
    channel: str,
    label: Label | None,
    *,
    scope: str,
    fair: bool,
    reported: bool,
    correction: bool,
) -> LabelEvent:
    event = {"sample": key, "at": at, "reporter": reporter, "channel": channel, "label": label}
    event |= {"fair": fair, "reported": reported, "correction": correction, "held": False, "scope": scope}
    return LabelEvent(*db.execute(_ADD, event).one())


def corrections(db: Connection, reporter: str, since: datetime, except_through: Collection[str]) -> int:
    """On how many messages a reporter has overruled the filter."""
    query = select(func.count(distinct(labels.c.sample))).where(labels.c.channel.not_in(except_through))
    query = query.where(labels.c.reporter == reporter, labels.c.correction, labels.c.at >= since)
    return db.execute(query).scalar_one()


def hold(db: Connection, reporter: str, since: datetime) -> set[int]:
    """Stop counting a reporter's recent labels. Returns the samples affected."""
    statement = update(labels).where(labels.c.reporter == reporter, labels.c.at >= since, ~labels.c.held)
    return set(db.scalars(statement.values(held=True).returning(labels.c.sample)))


def latest_like(db: Connection, event: LabelEvent, since: datetime, limit: int) -> list[LabelEvent]:
    """With the same reporter, channel and label, oldest first."""
    alike = (labels.c[name] == getattr(event, name) for name in ("reporter", "channel", "label"))
    recent = labels.c.id > event.id - 10 * limit  # So that a long history is not searched.
    query = select(*_EVENT).where(*alike, recent, labels.c.at >= since).order_by(labels.c.id.desc())
    return every(LabelEvent, db.execute(query.limit(limit)))[::-1]


def hold_these(db: Connection, events: Collection[int]) -> set[int]:
    """Returns the samples affected."""
    statement = update(labels).where(labels.c.id.in_(events), ~labels.c.held)
    return set(db.scalars(statement.values(held=True).returning(labels.c.sample)))


def remove_held(db: Connection, reporter: str, sample: int | None = None) -> set[int]:
    """On one sample, or on all. Returns the samples affected."""
    statement = delete(labels).where(labels.c.reporter == reporter, labels.c.held)
    if sample is not None:
        statement = statement.where(labels.c.sample == sample)
    return set(db.scalars(statement.returning(labels.c.sample)))


def release(db: Connection, reporter: str) -> set[int]:
    """Count a reporter's held labels again, and start their cap afresh. Returns the samples affected."""
    statement = update(labels).where(labels.c.reporter == reporter, labels.c.held)
    return set(db.scalars(statement.values(held=False, correction=False).returning(labels.c.sample)))


def remove(db: Connection, party: Party) -> set[int]:
    """Delete all that they said. Returns the samples affected."""
    theirs = party.has(labels.c.reporter) | (party.has(labels.c.scope) if party.domain else false())
    return set(db.scalars(delete(labels).where(theirs).returning(labels.c.sample)))


def reporters_without_domain(db: Connection, channels: Collection[str]) -> dict[str, bool]:
    """For each, whether they have used one of the channels."""
    used = func.max(case((labels.c.channel.in_(channels), 1), else_=0))
    query = select(labels.c.reporter, used).where(~labels.c.reporter.contains("@"))
    return {name: bool(has) for name, has in db.execute(query.group_by(labels.c.reporter))}


def latest_held(db: Connection, limit: int) -> list[LabelEvent]:
    query = select(*_EVENT).where(labels.c.held).order_by(labels.c.id.desc())
    return every(LabelEvent, db.execute(query.limit(limit)))


def held_counts(db: Connection) -> dict[str, int]:
    query = select(labels.c.reporter, func.count(distinct(labels.c.sample))).where(labels.c.held)
    return dict(db.execute(query.group_by(labels.c.reporter)).all())
