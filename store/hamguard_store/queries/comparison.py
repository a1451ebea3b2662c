"""The verdict log beside another filter's headers and the labels."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, func, select

from hamguard_store.tables import samples, verdicts

_LABELLED = verdicts.outerjoin(samples, samples.c.digest == verdicts.c.digest)


def counts(db: Connection, since: datetime) -> dict[tuple[bool, bool | None, str | None], int]:
    """Judged messages by our verdict, the other filter's, and their label."""
    columns = verdicts.c.spam, verdicts.c.rival_spam, samples.c.label
    query = select(*columns, func.count()).select_from(_LABELLED).group_by(*columns)
    rows = db.execute(query.where(verdicts.c.at >= since, verdicts.c.spam.is_not(None)))
    return {(ours, theirs, label): n for ours, theirs, label, n in rows}


def disagreements(db: Connection, since: datetime, unmarked_ham: bool, limit: int) -> Sequence[Row[Any]]:
    """Newest first."""
    theirs = func.coalesce(verdicts.c.rival_spam, False) if unmarked_ham else verdicts.c.rival_spam
    query = select(verdicts, samples.c.label).select_from(_LABELLED).order_by(verdicts.c.seq.desc())
    return db.execute(query.where(verdicts.c.at >= since, verdicts.c.spam != theirs).limit(limit)).all()
