"""What is known of senders: allow and block rules, and users' contacts."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, delete, select

from hamguard_store.database import upsert
from hamguard_store.queries import state
from hamguard_store.queries.rows import columns, every
from hamguard_store.records import Contact, Rule, RuleKind
from hamguard_store.tables import contacts, rules


def set_rule(db: Connection, kind: RuleKind, sender: str, recipient: str, now: datetime) -> Rule:
    """Add a rule, or replace the one for the same sender and recipient."""
    state.advance(db, "rule_revision")
    values = {"kind": kind, "created_at": now}
    statement = upsert(db, rules).values(sender=sender, recipient=recipient, **values)
    statement = statement.on_conflict_do_update(index_elements=["sender", "recipient"], set_=values)
    return Rule(*db.execute(statement.returning(*columns(Rule, rules))).one())


def remove_rule(db: Connection, rule_id: int) -> bool:
    state.advance(db, "rule_revision")
    return 0 <= rule_id < 1 << 31 and db.execute(delete(rules).where(rules.c.id == rule_id)).rowcount == 1


def all_rules(db: Connection) -> list[Rule]:
    return every(Rule, db.execute(select(*columns(Rule, rules)).order_by(rules.c.id)))


def add_contacts(db: Connection, new: Collection[Contact]) -> None:
    """Add contacts, or put off their expiry."""
    revision = state.advance(db, "contact_revision")
    statement = upsert(db, contacts)
    renew = {"expires_at": statement.excluded.expires_at}
    statement = statement.on_conflict_do_update(index_elements=["key"], set_=renew)
    distinct = {contact.key: {**asdict(contact), "revision": revision} for contact in new}
    db.execute(statement, list(distinct.values()))


def contact_keys(db: Connection, after: int) -> Sequence[int]:
    return db.scalars(select(contacts.c.key).where(contacts.c.revision > after)).all()


def remove_contacts(db: Connection, keys: Collection[int]) -> None:
    remove_contacts_where(db, contacts.c.key.in_(keys))


def remove_contacts_where(db: Connection, condition: ColumnElement[bool]) -> None:
    # Nodes only ever add to the contacts they hold, and read them afresh when the rules change.
    if db.execute(delete(contacts).where(condition)).rowcount:
        state.advance(db, "rule_revision")
