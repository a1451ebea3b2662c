"""What became of the verdicts: how many there were, and the labels that their messages were given later."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

from sqlalchemy import Connection, Row, func, select

from hamguard_store.tables import samples, verdicts


def volume(db: Connection, start: datetime, end: datetime) -> tuple[int, int]:
    """How many verdicts were given in a period, and how many of them were spam."""
    query = select(func.count(), func.count().filter(verdicts.c.spam))
    total, spam = db.execute(query.where(verdicts.c.at >= start, verdicts.c.at < end)).one()
    return total, spam


def daily(db: Connection, since: datetime) -> dict[tuple[date, str, bool], int]:
    """`samples.outcomes` for each day in UTC."""
    columns = func.date(samples.c.stored_at), samples.c.label, samples.c.judged_spam
    query = select(*columns, func.count()).where(
        samples.c.fair, samples.c.judged_spam.is_not(None), samples.c.stored_at >= since
    )
    rows = db.execute(query.group_by(*columns))
    return {(date.fromisoformat(str(day)), label, spam): n for day, label, spam, n in rows}


def scored_by(db: Connection, model_id: int, limit: int) -> Sequence[Row[Any]]:
    """The latest labelled samples that a model scored at delivery, oldest first."""
    columns = [samples.c[name] for name in ("id", "raw_score", "label", "fair", "confirmed")]
    query = select(*columns).where(samples.c.model == model_id, samples.c.label.is_not(None))
    return db.execute(query.order_by(samples.c.revision.desc()).limit(limit)).all()[::-1]
