"""Tokens, and the console's sessions that were opened with them. Only hashes of secrets are stored."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select

from hamguard_store.tables import sessions, tokens

_PUBLIC = select(*(column for column in tokens.c if column is not tokens.c.hash))


def add(db: Connection, name: str, role: str, hashed: str, now: datetime) -> None:
    db.execute(insert(tokens), {"name": name, "role": role, "hash": hashed, "created_at": now})


def all_tokens(db: Connection) -> Sequence[Row[Any]]:
    return db.execute(_PUBLIC.order_by(tokens.c.id)).all()


def by_hash(db: Connection, hashed: str) -> Row[Any] | None:
    return db.execute(_PUBLIC.where(tokens.c.hash == hashed)).first()


def remove(db: Connection, keys: Sequence[int]) -> None:
    """Their sessions go with them."""
    db.execute(delete(tokens).where(tokens.c.id.in_(keys)))


def add_session(db: Connection, token: int, hashed: str, now: datetime, until: datetime) -> None:
    db.execute(delete(sessions).where(sessions.c.expires_at <= now))
    db.execute(insert(sessions), {"hash": hashed, "token": token, "expires_at": until})


def by_session(db: Connection, hashed: str, now: datetime) -> Row[Any] | None:
    query = _PUBLIC.join(sessions).where(sessions.c.hash == hashed, sessions.c.expires_at > now)
    return db.execute(query).first()


def remove_session(db: Connection, hashed: str) -> None:
    db.execute(delete(sessions).where(sessions.c.hash == hashed))
