"""What users' own mail and labels say of senders: their contacts and their opinions."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select

from hamguard_store.database import upsert
from hamguard_store.queries.domains import Party
from hamguard_store.queries.rows import columns, every
from hamguard_store.queries.site import state
from hamguard_store.records import Contact, Opinion
from hamguard_store.tables import contacts, opinions

_OPINION = columns(Opinion, opinions)
_TOPIC = opinions.c.owner, opinions.c.kind, opinions.c.sender, opinions.c.verified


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


def keys_of(db: Connection, owners: Collection[str]) -> set[int]:
    return set(db.scalars(select(contacts.c.key).where(contacts.c.owner.in_(owners))))


def expiries(db: Connection, keys: Collection[int]) -> dict[int, datetime]:
    """Of those that are contacts."""
    return dict(
        db.execute(select(contacts.c.key, contacts.c.expires_at).where(contacts.c.key.in_(keys))).all()
    )


def remove_contacts(db: Connection, keys: Collection[int]) -> None:
    remove_contacts_where(db, contacts.c.key.in_(keys))


def remove_contacts_where(db: Connection, condition: ColumnElement[bool]) -> None:
    # Nodes only ever add to the contacts they hold, and read them afresh when this counter moves.
    if db.execute(delete(contacts).where(condition)).rowcount:
        state.advance(db, "contact_removals")


def add_opinions(db: Connection, new: Sequence[Opinion]) -> None:
    db.execute(insert(opinions), list(map(asdict, new)))


def latest_opinions(db: Connection, **values: object) -> list[Opinion]:
    """Of those with these values, each user's last of each kind on each sender; the newest first."""
    latest = select(func.max(opinions.c.id)).filter_by(**values).group_by(*_TOPIC)
    query = select(*_OPINION).where(opinions.c.id.in_(latest.correlate(None)))
    return every(Opinion, db.execute(query.order_by(opinions.c.id.desc())))


def opinions_since(db: Connection, expiry: datetime, **values: object) -> list[Opinion]:
    """Those with these values that expire then or later."""
    query = select(*_OPINION).filter_by(**values).where(opinions.c.expires_at >= expiry)
    return every(Opinion, db.execute(query))


def remove_opinions(
    db: Connection,
    owners: Collection[str] | None = None,
    channels: Collection[str] | None = None,
    **values: object,
) -> list[Opinion]:
    """None stands for any."""
    if owners is not None and not owners:
        return []  # Each message of an import asks this.
    among = (opinions.c.owner, owners), (opinions.c.channel, channels)
    statement = (
        delete(opinions)
        .filter_by(**values)
        .where(*(c.in_(list(each)) for c, each in among if each is not None))
    )
    return every(Opinion, db.execute(statement.returning(*_OPINION)))


def remove_opinions_of(db: Connection, party: Party, *, about_them_too: bool) -> list[Opinion]:
    """Those that their labels gave, to anybody."""
    theirs = party.has(opinions.c.reporter)
    if about_them_too:
        theirs |= party.has(opinions.c.owner) | party.has(opinions.c.sender)
    return every(Opinion, db.execute(delete(opinions).where(theirs).returning(*_OPINION)))
