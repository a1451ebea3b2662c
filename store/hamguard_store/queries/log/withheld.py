"""Junk that was not forwarded to another site, until it is released or expires."""

import zlib
from dataclasses import asdict
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from hamguard_store.queries.rows import columns, every
from hamguard_store.records import Withheld
from hamguard_store.tables import withheld


def add(db: Connection, copy: Withheld, message: bytes) -> None:
    db.execute(insert(withheld), asdict(copy) | {"message": zlib.compress(message, 1)})


def of_verdict(db: Connection, verdict_id: str) -> list[Withheld]:
    query = select(*columns(Withheld, withheld)).where(withheld.c.verdict_id == verdict_id)
    return every(Withheld, db.execute(query))


def message(db: Connection, copy: Withheld) -> bytes:
    return zlib.decompress(db.execute(select(withheld.c.message).where(_is(copy))).scalar_one())


def note_released(db: Connection, copy: Withheld, released: bool) -> bool:
    """Returns whether that changed anything, so that of two releases only one sends it."""
    statement = update(withheld).where(_is(copy), withheld.c.released != released)
    return db.execute(statement.values(released=released)).rowcount == 1


def waiting(db: Connection) -> int:
    return db.execute(select(func.count()).where(~withheld.c.released)).scalar_one()


def expire(db: Connection, before: datetime) -> None:
    db.execute(delete(withheld).where(withheld.c.at < before))


def _is(copy: Withheld) -> ColumnElement[bool]:
    return (withheld.c.verdict_id == copy.verdict_id) & (withheld.c.recipient == copy.recipient)
