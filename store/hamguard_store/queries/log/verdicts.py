"""The verdict log."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from sqlalchemy import Connection, Select, bindparam, insert, select

from hamguard_store.database import upsert
from hamguard_store.queries.log import terms
from hamguard_store.queries.rows import columns, first
from hamguard_store.records import Copy, LoggedVerdict, NewVerdict, StoredFeatures
from hamguard_store.tables import copies, samples, verdict_features, verdicts

_COLUMNS = [field.name for field in fields(NewVerdict) if field.name != "copies"]
_COPY_COLUMNS = [field.name for field in fields(Copy)]
_KEYS_AT_ONCE = 1000
SAME_IN_A_RETRY = "digest", "envelope_sender", "way_in"

LOGGED = (
    select(*(verdicts.c[name] for name in _COLUMNS))
    .add_columns(verdicts.c.seq, samples.c.label, verdict_features.c.feature_version)
    .outerjoin_from(verdicts, samples, samples.c.digest == verdicts.c.digest)
    .outerjoin_from(verdicts, verdict_features)
)
"""Every verdict. Narrow it, and pass it to `load`."""

_ALL_OF_DIGEST = LOGGED.where(verdicts.c.digest == bindparam("digest")).order_by(verdicts.c.seq.desc())
_FIRST_OF_DIGEST = (
    LOGGED.where(verdicts.c.digest == bindparam("digest"), verdict_features.c.seq.is_not(None))
    .order_by(verdicts.c.seq)
    .limit(1)
)
_COPIES = select(copies.c.seq, *columns(Copy, copies)).order_by(*copies.primary_key)


def add(
    db: Connection,
    batch: Sequence[NewVerdict],
    features: Mapping[str, StoredFeatures],
    grounds: Mapping[str, Mapping[str, Any]] | None = None,
    clues: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Log a batch, with the rest by verdict id. A known id is skipped, so a retry is safe.

    `clues` are those of `terms.clues`.
    """
    statement = upsert(db, verdicts).on_conflict_do_nothing().returning(verdicts.c.id, verdicts.c.seq)
    # Drivers keep a prepared statement for each number of rows, and long ones add up to tens of megabytes.
    statement = statement.execution_options(insertmanyvalues_page_size=20)
    rows = [
        {name: getattr(each, name) for name in _COLUMNS}
        | {"terms": terms.of_verdict(each, (clues or {}).get(each.id, ()))}
        for each in batch
    ]
    added: dict[str, int] = dict(db.execute(statement, rows).all())
    copy_rows = [
        {name: getattr(each, name) for name in _COPY_COLUMNS}
        | {
            "seq": added[verdict.id],
            "at": verdict.at,
            "detail": each.detail * (each.detail != verdict.detail),
        }
        for verdict in batch
        if verdict.id in added
        for each in verdict.copies
    ]
    feature_rows = [
        {
            "seq": added[verdict_id],
            "feature_version": each.feature_version,
            "features": each.features,
            "signals": each.signals,
            "meaning": each.meaning,
            "grounds": grounds and grounds.get(verdict_id),
        }
        for verdict_id, each in features.items()
        if verdict_id in added
    ]
    for table, new in (copies, copy_rows), (verdict_features, feature_rows):
        if new:
            db.execute(insert(table), new)


def load(db: Connection, query: Select[*tuple[Any, ...]], **parameters: object) -> list[LoggedVerdict]:
    """Run a query made from LOGGED, and give each verdict its copies."""
    rows = db.execute(query, parameters).all()
    details, found = {row.seq: row.detail for row in rows}, defaultdict(list)
    keys = list(details)
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        for seq, *values in db.execute(_COPIES.where(copies.c.seq.in_(keys[start : start + _KEYS_AT_ONCE]))):
            copy = Copy(*values)
            found[seq].append(copy if copy.detail else replace(copy, detail=details[seq]))
    return [LoggedVerdict(tuple(found[row.seq]), *row) for row in rows]


def by_id(db: Connection, verdict_id: str) -> LoggedVerdict | None:
    if not (verdict_id.isascii() and verdict_id.isalnum()):
        return None
    return next(iter(load(db, LOGGED.where(verdicts.c.id == verdict_id))), None)


def earliest(db: Connection, digest: str) -> LoggedVerdict | None:
    """The first verdict on a message that has its features. No report of the message can have swayed it."""
    return next(iter(load(db, _FIRST_OF_DIGEST, digest=digest)), None)


def of_message(db: Connection, digest: str) -> list[LoggedVerdict]:
    """Newest first. A message that could not be read has no digest, and is like no other."""
    return load(db, _ALL_OF_DIGEST, digest=digest) if digest else []


def attempts(db: Connection, verdict: LoggedVerdict) -> list[LoggedVerdict]:
    """This verdict, and then those on the other tries at delivering its message, newest first.

    A retry may have a new queue id or none, so a recipient whose copy was deferred links them too.
    """
    same = (verdicts.c[name] == getattr(verdict, name) for name in SAME_IN_A_RETRY)
    deferred = [each.mailbox for each in verdict.copies if each.action == "defer"]
    theirs = select(copies.c.seq).where(
        copies.c.seq == verdicts.c.seq, copies.c.mailbox.in_(verdict.mailboxes)
    )
    retried = theirs.where((copies.c.action == "defer") | copies.c.mailbox.in_(deferred))
    in_the_queue = verdicts.c.queue_id == verdict.queue_id
    related = retried.exists() | (in_the_queue if verdict.queue_id else in_the_queue & theirs.exists())
    query = LOGGED.where(*same, related, verdicts.c.seq != verdict.seq).order_by(verdicts.c.seq.desc())
    return [verdict, *(load(db, query) if verdict.digest else ())]


def features(db: Connection, verdict: LoggedVerdict) -> StoredFeatures | None:
    query = select(*columns(StoredFeatures, verdict_features)).where(verdict_features.c.seq == verdict.seq)
    return first(StoredFeatures, db.execute(query))


def grounds(db: Connection, verdict: LoggedVerdict) -> Mapping[str, Any] | None:
    """Of a verdict that is narrowed to some copies, theirs."""
    if all(own := [each.grounds for each in verdict.copies]):
        return own[0]
    query = select(verdict_features.c.grounds).where(verdict_features.c.seq == verdict.seq)
    found: Mapping[str, Any] | None = db.scalar(query)
    return found


def latest(db: Connection, limit: int) -> list[tuple[LoggedVerdict, StoredFeatures]]:
    """Those of the newest verdicts that have their features."""
    newest = load(db, LOGGED.order_by(verdicts.c.seq.desc()).limit(limit))
    return [(verdict, stored) for verdict in newest if (stored := features(db, verdict))]
