"""The record of retrains, and the lease that keeps them to one at a time."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from hamguard_store.database import upsert
from hamguard_store.queries.rows import columns, first
from hamguard_store.records import LoggedRetrain
from hamguard_store.tables import leases, retrains

CLOCK_ERROR = timedelta(minutes=5)
"""What is dated further ahead than this was dated by a wrong clock, and is not waited for."""


def start(db: Connection, now: datetime, cause: str, label_revision: int) -> int:
    """Note a new run. The caller holds the lease, so any run still open has died."""
    died = update(retrains).where(retrains.c.finished_at.is_(None))
    db.execute(died.values(finished_at=now, error="Its process died."))
    row = {"started_at": now, "cause": cause, "label_revision": label_revision, "step": "", "progress": 0}
    run: int = db.execute(insert(retrains).returning(retrains.c.id), row).scalar_one()
    return run


def change(db: Connection, run: int, **values: Any) -> None:
    db.execute(update(retrains).where(retrains.c.id == run).values(values))


def latest(db: Connection) -> LoggedRetrain | None:
    query = select(*columns(LoggedRetrain, retrains)).order_by(retrains.c.id.desc())
    return first(LoggedRetrain, db.execute(query.limit(1)))


def any_with_cause(db: Connection, cause: str) -> bool:
    return db.scalar(select(retrains.c.id).where(retrains.c.cause == cause).limit(1)) is not None


def take_lease(db: Connection, name: str, holder: str, now: datetime, until: datetime) -> bool:
    """Take a lease that is free, has run out, or was dated by a wrong clock."""
    values = {"holder": holder, "expires_at": until}
    statement = (
        upsert(db, leases)
        .values(name=name, **values)
        .on_conflict_do_update(index_elements=["name"], set_=values, where=~_holds(now, until))
    )
    return db.execute(statement.returning(leases.c.name)).first() is not None


def renew_lease(db: Connection, name: str, holder: str, until: datetime) -> bool:
    """False if somebody else has taken the lease meanwhile."""
    statement = update(leases).where(leases.c.name == name, leases.c.holder == holder)
    return db.execute(statement.values(expires_at=until)).rowcount == 1


def release_lease(db: Connection, name: str, holder: str) -> None:
    db.execute(delete(leases).where(leases.c.name == name, leases.c.holder == holder))


def is_leased(db: Connection, name: str, now: datetime, seconds: float) -> bool:
    """`seconds` is how long such a lease is taken for."""
    query = select(leases.c.name).where(leases.c.name == name, _holds(now, now + timedelta(seconds=seconds)))
    return db.execute(query).first() is not None


def _holds(now: datetime, until: datetime) -> ColumnElement[bool]:
    """`until` is when a lease taken now would run out."""
    return (leases.c.expires_at > now) & (leases.c.expires_at <= until + CLOCK_ERROR)
