"""The verdict log."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Row, bindparam, insert, select

from hamguard_store.database import upsert
from hamguard_store.queries import terms
from hamguard_store.tables import verdict_features, verdicts

_WITH_FEATURES = select(verdicts, verdict_features.c.feature_version, verdict_features.c.features).outerjoin(
    verdict_features
)
_FIRST_OF_DIGEST = _WITH_FEATURES.where(
    verdicts.c.digest == bindparam("digest"), verdict_features.c.features.is_not(None)
).order_by(verdicts.c.seq)


def add(
    db: Connection, rows: Sequence[Mapping[str, Any]], features: Mapping[str, bytes], feature_version: int
) -> None:
    """Log a batch, with features by verdict id. Ids already there are skipped, so a retry is safe."""
    statement = upsert(db, verdicts).on_conflict_do_nothing().returning(verdicts.c.seq, verdicts.c.id)
    # Drivers keep a prepared statement for each number of rows, and long ones add up to tens of megabytes.
    statement = statement.execution_options(insertmanyvalues_page_size=20)
    findable = [{**row, "terms": terms.of_verdict(row)} for row in rows]
    kept = [
        {"seq": seq, "feature_version": feature_version, "features": features[verdict_id]}
        for seq, verdict_id in db.execute(statement, findable)
        if verdict_id in features
    ]
    if kept:
        db.execute(insert(verdict_features), kept)


def by_id(db: Connection, verdict_id: str) -> Row[Any] | None:
    if not (verdict_id.isascii() and verdict_id.isalnum()):
        return None
    return db.execute(_WITH_FEATURES.where(verdicts.c.id == verdict_id)).first()


def recipients_of(db: Connection, digest: str) -> set[str]:
    """Everyone that a message was sent to, in any of its deliveries."""
    query = select(verdicts.c.recipients).where(verdicts.c.digest == digest)
    return {recipient for lines in db.scalars(query) for recipient in lines.split("\n")}


def first_delivery(db: Connection, digest: str) -> Row[Any] | None:
    """The earliest verdict on a message: the one that no report of it can have swayed."""
    return db.execute(_FIRST_OF_DIGEST, {"digest": digest}).first()
