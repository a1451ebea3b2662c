"""The messages that are kept: those with a label, and those drawn for audit."""

import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, LargeBinary, Text, bindparam, cast, func, insert, or_, select, update

from hamguard_store.queries.rows import columns, every, first
from hamguard_store.queries.site import state
from hamguard_store.records import LabelGroup, Queue, ReportedSample, Sample, StoredFeatures
from hamguard_store.tables import sample_contents, sample_recipients, samples

MESSAGE_BYTES = 1 << 20

_SAMPLE = columns(Sample, samples)
_FEATURES = columns(StoredFeatures, sample_contents)
_BY_DIGEST = select(*_SAMPLE).where(samples.c.digest == bindparam("digest"))
_ADD = insert(samples).returning(*_SAMPLE)
_CHANGE = update(samples).where(samples.c.id == bindparam("key"))


def by_digest(db: Connection, digest: str) -> Sample | None:
    return first(Sample, db.execute(_BY_DIGEST, {"digest": digest}))


def labelled_among(db: Connection, digests: Collection[str]) -> list[Sample]:
    query = select(*_SAMPLE).where(samples.c.digest.in_(digests), samples.c.labelled_at.is_not(None))
    return every(Sample, db.execute(query))


def by_id(db: Connection, key: int) -> Sample | None:
    return by_ids(db, [key]).get(key) if 0 <= key < 1 << 63 else None


def by_ids(db: Connection, keys: Collection[int]) -> dict[int, Sample]:
    found = every(Sample, db.execute(select(*_SAMPLE).where(samples.c.id.in_(keys))))
    return {sample.id: sample for sample in found}


def add(
    db: Connection, recipients: Sequence[str], features: StoredFeatures, message: bytes | None, **values: Any
) -> Sample:
    sample = Sample(*db.execute(_ADD, {"audit": False, **values}).one())
    db.execute(insert(sample_contents), {"id": sample.id, **asdict(features), "message": _compress(message)})
    if recipients:
        rows = [{"sample": sample.id, "position": n, "recipient": each} for n, each in enumerate(recipients)]
        db.execute(insert(sample_recipients), rows)
    return sample


def recipients(db: Connection, key: int) -> Sequence[str]:
    query = select(sample_recipients.c.recipient).where(sample_recipients.c.sample == key)
    return db.scalars(query.order_by(sample_recipients.c.position)).all()


def change(db: Connection, key: int, **values: Any) -> None:
    db.execute(_CHANGE, {"key": key, **values})


def relabel(db: Connection, key: int, **values: Any) -> None:
    """Change a sample's label under a new revision, so that every node learns from the change."""
    change(db, key, revision=state.advance(db, "label_revision"), **values)


def message(db: Connection, key: int) -> bytes | None:
    data = db.scalar(select(sample_contents.c.message).where(sample_contents.c.id == key))
    return None if data is None else zlib.decompress(data)


def supply_message(db: Connection, key: int, raw: bytes) -> None:
    """Keep the message of a sample that was known only by its features."""
    lacking = (sample_contents.c.id == key) & sample_contents.c.message.is_(None)
    if db.scalar(select(sample_contents.c.id).where(lacking)):
        db.execute(update(sample_contents).where(lacking).values(message=_compress(raw)))


def outdated(
    db: Connection, feature_version: int, after: int, limit: int
) -> list[tuple[Sample, StoredFeatures]]:
    """The next samples by id whose features are of another version, and whose message is still kept."""
    query = select(*_SAMPLE, *_FEATURES).join_from(samples, sample_contents).order_by(samples.c.id)
    query = query.where(
        samples.c.id > after,
        sample_contents.c.feature_version != feature_version,
        sample_contents.c.message.is_not(None),
    )
    return [
        (Sample(*sample), StoredFeatures(version, data, signals, meaning))
        for *sample, version, data, signals, meaning in db.execute(query.limit(limit))
    ]


def replace_features(db: Connection, key: int, features: StoredFeatures) -> None:
    db.execute(update(sample_contents).where(sample_contents.c.id == key).values(asdict(features)))


def signals(db: Connection, key: int) -> Mapping[str, float]:
    return db.scalar(select(sample_contents.c.signals).where(sample_contents.c.id == key)) or {}


def set_signals(db: Connection, key: int, values: Mapping[str, float], authenticated: bool) -> None:
    db.execute(update(sample_contents).where(sample_contents.c.id == key).values(signals=values))
    change(db, key, authenticated=authenticated)


def lacking_signals(db: Connection, names: Collection[str]) -> Sequence[int]:
    """The labelled samples that lack any of these signals, and whose message is still kept."""
    # Values are numbers, so a quoted name can only be a key. PostgreSQL would parse the JSON for each name.
    stored = cast(sample_contents.c.signals, Text)
    query = select(samples.c.id).join_from(samples, sample_contents).order_by(samples.c.id)
    query = query.where(
        samples.c.label.is_not(None),
        sample_contents.c.message.is_not(None),
        or_(*(~stored.contains(f'"{name}"', autoescape=True) for name in names)),
    )
    return db.scalars(query).all()


def set_meaning(db: Connection, key: int, meaning: bytes) -> None:
    db.execute(update(sample_contents).where(sample_contents.c.id == key).values(meaning=meaning))


def revised(db: Connection, after: int, until: int) -> Iterator[tuple[Sample, StoredFeatures | None]]:
    """The samples whose label last changed between two revisions, in that order, with any features."""
    query = select(*_SAMPLE, *_FEATURES).outerjoin_from(samples, sample_contents)
    query = query.where(samples.c.revision > after, samples.c.revision <= until)
    with db.execute(query.order_by(samples.c.revision).execution_options(yield_per=1000)) as rows:
        for *sample, version, data, signals, meaning in rows:
            yield Sample(*sample), None if data is None else StoredFeatures(version, data, signals, meaning)


def latest_reports(
    db: Connection, until: int, limit: int, head_bytes: int, *, every_label: bool = False
) -> list[ReportedSample]:
    """The last labels up to a revision that were given while a model was live, or at all; oldest first.

    Good mail from a verified sender is among them whenever it was labelled, so that imitations are known.
    Only the start of their features is read, because a model swap waits for this query.
    """
    head = func.substr(sample_contents.c.features, 1, head_bytes, type_=LargeBinary)
    query = select(
        samples.c.id,
        samples.c.digest,
        samples.c.label,
        samples.c.sender,
        samples.c.authenticated,
        samples.c.raw_score,
        samples.c.reach,
        head,
    )
    wanted = samples.c.reported | ((samples.c.label == "ham") & samples.c.authenticated)
    query = query.outerjoin_from(samples, sample_contents).where(
        samples.c.label.is_not(None) if every_label else wanted, samples.c.revision <= until
    )
    return every(ReportedSample, db.execute(query.order_by(samples.c.revision.desc()).limit(limit)))[::-1]


def label_counts(db: Connection) -> dict[str, int]:
    query = select(samples.c.label, func.count()).where(samples.c.label.is_not(None))
    return {"ham": 0, "spam": 0} | dict(db.execute(query.group_by(samples.c.label)).all())


def label_groups(db: Connection) -> list[LabelGroup]:
    keys = (
        samples.c.label,
        samples.c.fair,
        sample_contents.c.feature_version,
        sample_contents.c.message.is_not(None),
    )
    query = (
        select(*keys, func.count()).join_from(samples, sample_contents).where(samples.c.label.is_not(None))
    )
    return every(LabelGroup, db.execute(query.group_by(*keys)))


def audits_since(db: Connection, since: datetime) -> int:
    query = select(func.count()).where(samples.c.audit, samples.c.stored_at >= since)
    return db.execute(query).scalar_one()


def mark_suspects(db: Connection, suspicion: Mapping[int, float]) -> None:
    db.execute(update(samples).where(samples.c.suspicion.is_not(None)).values(suspicion=None))
    if suspicion:
        db.execute(_CHANGE, [{"key": key, "suspicion": p} for key, p in suspicion.items()])


QUEUES = {
    "audit": (samples.c.audit & samples.c.answered_in.is_(None), [samples.c.id.desc()]),
    "suspect": (
        samples.c.suspicion.is_not(None) & ~samples.c.confirmed,
        [samples.c.suspicion.desc(), samples.c.id.desc()],
    ),
    "disputed": (samples.c.disputed & ~samples.c.confirmed, [samples.c.id.desc()]),
}


def queue(db: Connection, name: Queue, limit: int) -> list[Sample]:
    """The samples that wait for an administrator's label."""
    waiting, order = QUEUES[name]
    return every(Sample, db.execute(select(*_SAMPLE).where(waiting).order_by(*order).limit(limit)))


def queue_ids(db: Connection, name: Queue) -> Sequence[int]:
    waiting, order = QUEUES[name]
    return db.scalars(select(samples.c.id).where(waiting).order_by(*order)).all()


def queue_lengths(db: Connection) -> dict[str, int]:
    return {
        name: db.execute(select(func.count()).where(waiting)).scalar_one()
        for name, (waiting, _) in QUEUES.items()
    }


def _compress(raw: bytes | None) -> bytes | None:
    return None if raw is None else zlib.compress(raw[:MESSAGE_BYTES], 3)
