"""What each login has sent lately, and whether it is paused."""

from dataclasses import fields, replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Result, bindparam, delete, select, true, update

from hamguard_store.database import upsert
from hamguard_store.queries.rows import columns, every
from hamguard_store.records import Account, Sending
from hamguard_store.tables import accounts

_ALL = select(*columns(Account, accounts))
_NAMED = _ALL.where(accounts.c.name == bindparam("key"))
_LOCKED = _NAMED.with_for_update()
_SAVE = update(accounts).where(accounts.c.name == bindparam("key"))


def find(db: Connection, name: str, *, lock: bool = False) -> Account | None:
    return next(iter(_read(db.execute(_LOCKED if lock else _NAMED, {"key": name}))), None)


def lock_or_add(db: Connection, new: Account) -> Account:
    """Every worker of every node takes its turn at an account."""
    while (account := find(db, new.name, lock=True)) is None:
        db.execute(upsert(db, accounts).on_conflict_do_nothing(), _values(new))
    return account


def save(db: Connection, account: Account) -> None:
    db.execute(_SAVE, _values(account) | {"key": account.name})


def flagged(db: Connection, since: datetime, domain: str = "") -> list[Account]:
    """Those that are paused, and others that were flagged since then. The latest first."""
    theirs = accounts.c.domain == domain if domain else true()
    query = _ALL.where(accounts.c.paused | (accounts.c.flagged_at >= since), theirs)
    return _read(db.execute(query.order_by(accounts.c.flagged_at.desc())))


def note_told(db: Connection, name: str, told: bool) -> bool:
    """Returns whether that changed anything, so that only one node tells."""
    statement = update(accounts).where(accounts.c.name == name, accounts.c.told != told)
    return db.execute(statement.values(told=told)).rowcount == 1


def expire(db: Connection, before: datetime) -> None:
    db.execute(delete(accounts).where(accounts.c.sent_at < before, ~accounts.c.paused))


def _read(result: Result[*tuple[Any, ...]]) -> list[Account]:
    return [replace(each, recent=list(map(Sending._make, each.recent))) for each in every(Account, result)]


def _values(account: Account) -> dict[str, Any]:
    return {each.name: getattr(account, each.name) for each in fields(account)}
