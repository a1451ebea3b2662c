"""Tokens, and the console's sessions that were opened with them. Only hashes of secrets are stored."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, delete, insert, select

from hamguard_store.queries.rows import columns, every, first
from hamguard_store.records import Role, Token
from hamguard_store.tables import sessions, tokens

_PUBLIC = select(*columns(Token, tokens))


def add(db: Connection, name: str, role: Role, hashed: str, now: datetime, domain: str = "") -> None:
    db.execute(
        insert(tokens), {"name": name, "role": role, "hash": hashed, "created_at": now, "domain": domain}
    )


def all_tokens(db: Connection) -> list[Token]:
    return every(Token, db.execute(_PUBLIC.order_by(tokens.c.id)))


def by_hash(db: Connection, hashed: str) -> Token | None:
    return first(Token, db.execute(_PUBLIC.where(tokens.c.hash == hashed)))


def remove(db: Connection, keys: Sequence[int]) -> None:
    """Their sessions go with them."""
    db.execute(delete(tokens).where(tokens.c.id.in_(keys)))


def add_session(db: Connection, token: int, hashed: str, now: datetime, until: datetime) -> None:
    db.execute(delete(sessions).where(sessions.c.expires_at <= now))
    db.execute(insert(sessions), {"hash": hashed, "token": token, "expires_at": until})


def by_session(db: Connection, hashed: str, now: datetime) -> Token | None:
    query = _PUBLIC.join(sessions).where(sessions.c.hash == hashed, sessions.c.expires_at > now)
    return first(Token, db.execute(query))


def remove_session(db: Connection, hashed: str) -> None:
    db.execute(delete(sessions).where(sessions.c.hash == hashed))
