"""What folder sync remembers of each account, so that it reads only what has changed."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, insert, select, update

from hamguard_store.database import upsert
from hamguard_store.tables import mailbox_copies, mailboxes, verdicts

_FACTS = [column for column in mailbox_copies.c if not column.primary_key]
_DELIVERIES = (
    select(verdicts.c.spam, verdicts.c.shadow, verdicts.c.rival_spam)
    .where(verdicts.c.digest == bindparam("digest"))
    .distinct()
)


def find(db: Connection, location: str) -> Row[Any] | None:
    return db.execute(select(mailboxes).where(mailboxes.c.location == location)).first()


def find_or_add(db: Connection, location: str) -> Row[Any]:
    return (
        find(db, location) or db.execute(insert(mailboxes).returning(mailboxes), {"location": location}).one()
    )


def change(db: Connection, mailbox: int, values: Mapping[str, Any]) -> None:
    db.execute(update(mailboxes).where(mailboxes.c.id == mailbox).values(values))


def copies(db: Connection, mailbox: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each copy's place, and the other columns by name."""
    query = select(mailbox_copies.c.place, *_FACTS).where(mailbox_copies.c.mailbox == mailbox)
    names = [column.name for column in _FACTS]
    for place, *facts in db.execute(query):
        yield place, dict(zip(names, facts, strict=True))


def save_copies(db: Connection, mailbox: int, facts: Mapping[str, Mapping[str, Any]]) -> None:
    statement = upsert(db, mailbox_copies)
    newer = {column.name: statement.excluded[column.name] for column in _FACTS}
    rows = [{"mailbox": mailbox, "place": place, **values} for place, values in facts.items()]
    db.execute(statement.on_conflict_do_update(index_elements=["mailbox", "place"], set_=newer), rows)


def remove_copies(db: Connection, mailbox: int, places: Iterable[str]) -> None:
    theirs = delete(mailbox_copies).where(mailbox_copies.c.mailbox == mailbox)
    db.execute(theirs.where(mailbox_copies.c.place.in_(list(places))))


def forget_gone(db: Connection, mailbox: int, before: datetime) -> None:
    theirs = delete(mailbox_copies).where(mailbox_copies.c.mailbox == mailbox)
    db.execute(theirs.where(mailbox_copies.c.gone_at < before))


def delivered(db: Connection, digest: str) -> tuple[bool, bool]:
    """By the verdict log: whether a filter flagged this message on delivery, and whether we judged it."""
    deliveries = db.execute(_DELIVERIES, {"digest": digest}).all()
    flagged = any(row.rival_spam if row.shadow else row.spam for row in deliveries)
    return flagged, any(row.spam is not None for row in deliveries)
