"""The messages that are kept: those with a label, and those drawn for audit."""

import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, LargeBinary, Row, bindparam, func, insert, select, update

from hamguard_store.queries import state
from hamguard_store.tables import sample_contents, samples

MESSAGE_BYTES = 1 << 20

_BY_DIGEST = select(samples).where(samples.c.digest == bindparam("digest"))
_ADD = insert(samples).returning(samples)
_CHANGE = update(samples).where(samples.c.id == bindparam("key"))
_WITH_FEATURES = select(samples, sample_contents.c.feature_version, sample_contents.c.features).outerjoin(
    sample_contents
)


def by_digest(db: Connection, digest: str) -> Row[Any] | None:
    return db.execute(_BY_DIGEST, {"digest": digest}).first()


def by_id(db: Connection, key: int) -> Row[Any] | None:
    return db.execute(_WITH_FEATURES.where(samples.c.id == key)).first() if 0 <= key < 1 << 63 else None


def add(
    db: Connection, row: Mapping[str, Any], features: bytes, feature_version: int, message: bytes | None
) -> Row[Any]:
    sample = db.execute(_ADD, row).one()
    contents = {"features": features, "feature_version": feature_version, "message": _compress(message)}
    db.execute(insert(sample_contents), {"id": sample.id, **contents})
    return sample


def change(db: Connection, key: int, **values: Any) -> None:
    db.execute(_CHANGE, {"key": key, **values})


def relabel(db: Connection, key: int, **values: Any) -> None:
    """Change what is to be learned from a sample, where the learners will notice."""
    change(db, key, revision=state.advance(db, "label_revision"), suspicion=None, **values)


def message(db: Connection, key: int) -> bytes | None:
    data = db.scalar(select(sample_contents.c.message).where(sample_contents.c.id == key))
    return None if data is None else zlib.decompress(data)


def supply_message(db: Connection, key: int, raw: bytes) -> None:
    """Keep the message of a sample that was known only by its features."""
    lacking = (sample_contents.c.id == key) & sample_contents.c.message.is_(None)
    if db.scalar(select(sample_contents.c.id).where(lacking)):
        db.execute(update(sample_contents).where(lacking).values(message=_compress(raw)))


def outdated(db: Connection, feature_version: int) -> Sequence[Row[Any]]:
    """The samples whose features are of another version and can be computed again."""
    query = select(samples).join(sample_contents).where(sample_contents.c.feature_version != feature_version)
    return db.execute(query.where(sample_contents.c.message.is_not(None))).all()


def replace_features(db: Connection, key: int, features: bytes, feature_version: int) -> None:
    values = {"features": features, "feature_version": feature_version}
    db.execute(update(sample_contents).where(sample_contents.c.id == key).values(values))


def revised(db: Connection, after: int, until: int) -> Iterator[Row[Any]]:
    """The samples whose label last changed between two revisions, in that order."""
    query = _WITH_FEATURES.where(samples.c.revision > after, samples.c.revision <= until)
    with db.execute(query.order_by(samples.c.revision).execution_options(yield_per=1000)) as rows:
        yield from rows


def latest_reports(db: Connection, until: int, limit: int, feature_bytes: int) -> Sequence[tuple[Any, ...]]:
    """The last labels up to a revision that were given while a model was live, oldest first.

    Each is an id, digest, label, feature version and the start of the features: a model swap waits for these.
    """
    start = func.substr(sample_contents.c.features, 1, feature_bytes, type_=LargeBinary)
    query = select(samples.c.id, samples.c.digest, samples.c.label, sample_contents.c.feature_version, start)
    query = query.outerjoin_from(samples, sample_contents).where(
        samples.c.reported, samples.c.revision <= until
    )
    return db.execute(query.order_by(samples.c.revision.desc()).limit(limit)).all()[::-1]


def recent_features(db: Connection, feature_version: int, limit: int) -> Iterator[tuple[int, bytes]]:
    """The id and features of the newest samples."""
    query = select(sample_contents.c.id, sample_contents.c.features).order_by(sample_contents.c.id.desc())
    with db.execute(query.where(sample_contents.c.feature_version == feature_version).limit(limit)) as rows:
        yield from rows


def label_counts(db: Connection) -> dict[str, int]:
    query = select(samples.c.label, func.count()).where(samples.c.label.is_not(None))
    return {"ham": 0, "spam": 0} | dict(db.execute(query.group_by(samples.c.label)).all())


def outcomes(db: Connection, since: datetime) -> dict[tuple[str, bool], int]:
    """Fair samples that were judged before they were labelled, counted by label and by verdict."""
    columns = samples.c.label, samples.c.judged_spam
    query = select(*columns, func.count()).where(
        samples.c.fair, samples.c.judged_spam.is_not(None), samples.c.stored_at >= since
    )
    return {(label, spam): n for label, spam, n in db.execute(query.group_by(*columns))}


def audits_since(db: Connection, since: datetime) -> int:
    query = select(func.count()).where(samples.c.audit, samples.c.stored_at >= since)
    return db.execute(query).scalar_one()


def mark_suspects(db: Connection, suspicion: Mapping[int, float]) -> None:
    db.execute(update(samples).where(samples.c.suspicion.is_not(None)).values(suspicion=None))
    if suspicion:
        db.execute(_CHANGE, [{"key": key, "suspicion": p} for key, p in suspicion.items()])


QUEUES = {
    "audit": (samples.c.audit, samples.c.id.desc()),
    "suspect": (samples.c.suspicion.is_not(None), samples.c.suspicion.desc()),
    "disputed": (samples.c.disputed, samples.c.id.desc()),
}


def queue(db: Connection, name: str, limit: int, offset: int = 0) -> Sequence[Row[Any]]:
    """The samples that wait for an administrator's label."""
    waiting, order = QUEUES[name]
    query = select(samples).where(waiting, ~samples.c.confirmed).order_by(order)
    return db.execute(query.limit(limit).offset(offset)).all()


def queue_lengths(db: Connection) -> dict[str, int]:
    return {
        name: db.execute(select(func.count()).where(waiting, ~samples.c.confirmed)).scalar_one()
        for name, (waiting, _) in QUEUES.items()
    }


def by_ids(db: Connection, keys: Collection[int]) -> dict[int, Row[Any]]:
    return {row.id: row for row in db.execute(select(samples).where(samples.c.id.in_(keys)))}


def _compress(raw: bytes | None) -> bytes | None:
    return None if raw is None else zlib.compress(raw[:MESSAGE_BYTES], 3)
