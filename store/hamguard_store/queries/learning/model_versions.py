"""Model versions, and which of them is live."""

import hashlib
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, insert, select, update

from hamguard_store.queries.rows import columns, every, first
from hamguard_store.queries.site import state
from hamguard_store.records import StoredModel
from hamguard_store.tables import models

_WITHOUT_DATA = select(*columns(StoredModel, models))


def add(db: Connection, data: bytes, **values: Any) -> int:
    row = {"data": data, "checksum": checksum(data), **values}
    model_id: int = db.execute(insert(models).returning(models.c.id), row).scalar_one()
    return model_id


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def by_id(db: Connection, model_id: int | None) -> StoredModel | None:
    if model_id is None or not 0 <= model_id < 1 << 31:
        return None
    return first(StoredModel, db.execute(_WITHOUT_DATA.where(models.c.id == model_id)))


def data(db: Connection, model_id: int) -> bytes:
    return bytes(db.execute(select(models.c.data).where(models.c.id == model_id)).scalar_one())


def history(db: Connection) -> list[StoredModel]:
    return every(StoredModel, db.execute(_WITHOUT_DATA.order_by(models.c.id.desc())))


def newest(db: Connection) -> StoredModel | None:
    return first(StoredModel, db.execute(_WITHOUT_DATA.order_by(models.c.id.desc()).limit(1)))


def any_with_features(db: Connection, feature_version: int) -> bool:
    """Of this version or a later one."""
    return (
        db.scalar(select(models.c.id).where(models.c.feature_version >= feature_version).limit(1)) is not None
    )


def promote(db: Connection, model_id: int, now: datetime) -> None:
    """Make a model live, noting the one that it replaces so that this can be rolled back."""
    live = state.lock(db).live_model
    if live != model_id:
        db.execute(update(models).where(models.c.id == model_id).values(promoted_at=now, replaced=live))
        state.change(db, live_model=model_id)
