"""What became of the verdicts: how many there were, and the labels that their messages were given later."""

from datetime import date, datetime

from sqlalchemy import Connection, func, select

from hamguard_learner.labels import Label
from hamguard_store.tables import samples, verdicts


def volume(db: Connection, start: datetime, end: datetime) -> tuple[int, int]:
    """How many verdicts were given in a period, and how many of them were spam."""
    query = select(func.count(), func.count().filter(verdicts.c.spam))
    total, spam = db.execute(query.where(verdicts.c.at >= start, verdicts.c.at < end)).one()
    return total, spam


def totals(db: Connection, since: datetime) -> dict[tuple[Label, bool], int]:
    """Fairly labelled samples that were judged before they were labelled, counted by label and by verdict."""
    groups = samples.c.label, samples.c.judged_spam
    query = select(*groups, func.count()).where(
        samples.c.fair, samples.c.judged_spam.is_not(None), samples.c.stored_at >= since
    )
    return {(label, spam): n for label, spam, n in db.execute(query.group_by(*groups))}


def daily(db: Connection, since: datetime) -> dict[tuple[date, Label, bool], int]:
    """`totals` for each day in UTC."""
    groups = func.date(samples.c.stored_at), samples.c.label, samples.c.judged_spam
    query = select(*groups, func.count()).where(
        samples.c.fair, samples.c.judged_spam.is_not(None), samples.c.stored_at >= since
    )
    rows = db.execute(query.group_by(*groups))
    return {(date.fromisoformat(str(day)), label, spam): n for day, label, spam, n in rows}
