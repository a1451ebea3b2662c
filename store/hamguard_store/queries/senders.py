"""What is known of senders: allow and block rules, and users' contacts."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, select

from hamguard_store.database import upsert
from hamguard_store.queries import state
from hamguard_store.tables import contacts, rules


def set_rule(db: Connection, kind: str, sender: str, recipient: str, now: datetime) -> Row[Any]:
    """Add a rule, or replace the one for the same sender and recipient."""
    state.advance(db, "rule_revision")
    values = {"kind": kind, "created_at": now}
    statement = upsert(db, rules).values(sender=sender, recipient=recipient, **values)
    statement = statement.on_conflict_do_update(index_elements=["sender", "recipient"], set_=values)
    return db.execute(statement.returning(rules)).one()


def remove_rule(db: Connection, rule_id: int) -> bool:
    state.advance(db, "rule_revision")
    return 0 <= rule_id < 1 << 31 and db.execute(delete(rules).where(rules.c.id == rule_id)).rowcount == 1


def all_rules(db: Connection) -> Sequence[Row[Any]]:
    return db.execute(select(rules).order_by(rules.c.id)).all()


def add_contacts(db: Connection, rows: Collection[Mapping[str, Any]]) -> None:
    """Add contacts (key, owner, expires_at), or put off their expiry."""
    revision = state.advance(db, "contact_revision")
    statement = upsert(db, contacts)
    renew = {"expires_at": statement.excluded.expires_at}
    statement = statement.on_conflict_do_update(index_elements=["key"], set_=renew)
    distinct = {row["key"]: {**row, "revision": revision} for row in rows}
    db.execute(statement, list(distinct.values()))


def contact_keys(db: Connection, after: int) -> Sequence[int]:
    return db.scalars(select(contacts.c.key).where(contacts.c.revision > after)).all()


def remove_contacts(db: Connection, keys: Collection[int]) -> None:
    remove_contacts_where(db, contacts.c.key.in_(keys))


def remove_contacts_where(db: Connection, condition: ColumnElement[bool]) -> None:
    # Nodes only ever add to the contacts they hold, and read them afresh when the rules change.
    if db.execute(delete(contacts).where(condition)).rowcount:
        state.advance(db, "rule_revision")
