"""When each job that is shared among the nodes last ran."""

from datetime import datetime

from sqlalchemy import Connection, select

from hamguard_store.database import upsert
from hamguard_store.tables import schedules


def last_run(db: Connection, name: str) -> datetime | None:
    ran_at: datetime | None = db.scalar(select(schedules.c.ran_at).where(schedules.c.name == name))
    return ran_at


def last_runs(db: Connection) -> dict[str, datetime]:
    return dict(db.execute(select(schedules.c.name, schedules.c.ran_at)).all())


def note_run(db: Connection, name: str, now: datetime) -> None:
    statement = upsert(db, schedules).values(name=name, ran_at=now)
    db.execute(statement.on_conflict_do_update(index_elements=["name"], set_={"ran_at": now}))
