"""Finding verdicts. The index of terms is FTS5 on SQLite and GIN on PostgreSQL."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, select, text, update

from hamguard_store.queries.log.verdicts import LOGGED, load
from hamguard_store.records import LoggedVerdict
from hamguard_store.tables import verdicts

LAST = (1 << 63) - 1
_RECENT = 10_000
_BATCH = 64

_SQLITE = text(
    "SELECT rowid FROM verdict_search WHERE verdict_search MATCH :terms AND rowid < :before"
    " ORDER BY rowid DESC LIMIT :limit"
)
_HAS_TERMS = "string_to_array(terms, ' ') COLLATE \"C\" @> string_to_array(:terms, ' ')"
_POSTGRESQL_RECENT = text(
    "SELECT seq FROM (SELECT seq, terms FROM verdicts WHERE seq < :before ORDER BY seq DESC"
    f" LIMIT {_RECENT}) AS recent WHERE {_HAS_TERMS} ORDER BY seq DESC LIMIT :limit"
)
_POSTGRESQL_ALL = text(
    f"WITH found AS MATERIALIZED (SELECT seq FROM verdicts WHERE {_HAS_TERMS})"
    " SELECT seq FROM found WHERE seq < :before ORDER BY seq DESC LIMIT :limit"
)
_NEWEST_FIRST = LOGGED.order_by(verdicts.c.seq.desc())
_UNINDEX = text("INSERT INTO verdict_search (verdict_search, rowid, terms) VALUES ('delete', :seq, :terms)")
_INDEX = text("INSERT INTO verdict_search (rowid, terms) VALUES (:seq, :terms)")


def find(
    db: Connection, wanted: Collection[str], before: int = LAST, any_of: Collection[str] = ()
) -> Iterator[LoggedVerdict]:
    """Below a sequence number, those with all the wanted terms and one of `any_of`; newest first."""
    queries = [" ".join([*wanted, each]) for each in any_of] or [" ".join(wanted)]
    limit = _BATCH
    while True:
        if any(queries):
            found = (_matching(db, {"terms": each, "before": before, "limit": limit}) for each in queries)
            keys = sorted({key for keys in found for key in keys})[-limit:]
            batch = load(db, _NEWEST_FIRST.where(verdicts.c.seq.in_(keys)))
        else:
            batch = load(db, _NEWEST_FIRST.where(verdicts.c.seq < before).limit(limit))
        yield from batch
        if len(batch) < limit:
            return
        before, limit = batch[-1].seq, min(2 * limit, 16 * _BATCH)


def remove_terms(db: Connection, seq: int, gone: Collection[str]) -> None:
    old = db.execute(select(verdicts.c.terms).where(verdicts.c.seq == seq)).scalar_one()
    new = " ".join(term for term in old.split() if term not in gone)
    db.execute(update(verdicts).where(verdicts.c.seq == seq).values(terms=new))
    if db.dialect.name == "sqlite":
        db.execute(_UNINDEX, {"seq": seq, "terms": old})
        db.execute(_INDEX, {"seq": seq, "terms": new})


def _matching(db: Connection, values: dict[str, Any]) -> Sequence[int]:
    if db.dialect.name == "sqlite":
        return db.scalars(_SQLITE, values).all()
    # GIN has no order, so it would fetch every match of a common term. Try the newest rows first.
    recent: Sequence[int] = db.scalars(_POSTGRESQL_RECENT, values).all()
    if len(recent) == values["limit"]:
        return recent
    db.execute(text("SET LOCAL enable_seqscan = off"))  # Common terms may still be rare together.
    return db.scalars(_POSTGRESQL_ALL, values).all()
