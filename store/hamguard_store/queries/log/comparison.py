"""The verdict log beside another filter's headers and the labels."""

from datetime import datetime

from sqlalchemy import Connection, func, select

from hamguard_learner.labels import Label
from hamguard_store.queries.log.verdicts import LOGGED, load
from hamguard_store.records import LoggedVerdict
from hamguard_store.tables import samples, verdicts

_LABELLED = verdicts.outerjoin(samples, samples.c.digest == verdicts.c.digest)


def counts(db: Connection, since: datetime) -> dict[tuple[bool, bool | None, Label | None], int]:
    """Judged messages by our verdict, the other filter's, and their label."""
    columns = verdicts.c.spam, verdicts.c.rival_spam, samples.c.label
    query = select(*columns, func.count()).select_from(_LABELLED).group_by(*columns)
    rows = db.execute(query.where(verdicts.c.at >= since, verdicts.c.spam.is_not(None)))
    return {(ours, theirs, label): n for ours, theirs, label, n in rows}


def disagreements(db: Connection, since: datetime, unmarked_ham: bool, limit: int) -> list[LoggedVerdict]:
    """Newest first."""
    theirs = func.coalesce(verdicts.c.rival_spam, False) if unmarked_ham else verdicts.c.rival_spam
    query = LOGGED.order_by(verdicts.c.seq.desc())
    return load(db, query.where(verdicts.c.at >= since, verdicts.c.spam != theirs).limit(limit))
