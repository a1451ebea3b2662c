"""What folder sync remembers of each account, so that it reads only what has changed."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from hamguard_store.database import upsert
from hamguard_store.queries.rows import columns, first
from hamguard_store.records import History, Mailbox
from hamguard_store.tables import copies as logged_copies
from hamguard_store.tables import mailbox_copies, mailbox_notes, mailboxes, verdicts

_MAILBOX = columns(Mailbox, mailboxes)
_HISTORY = columns(History, mailbox_copies)
_VERDICTS = (
    select(logged_copies.c.spam, logged_copies.c.shadow, verdicts.c.rival_spam)
    .join_from(verdicts, logged_copies)
    .where(verdicts.c.digest == bindparam("digest"))
    .distinct()
)


def find(db: Connection, location: str) -> Mailbox | None:
    named = mailboxes.c.location.in_((location, _hashed(location)))
    return first(Mailbox, db.execute(select(*_MAILBOX).where(named)))


def any_known(db: Connection) -> bool:
    """Whether a sync has ever stored anything."""
    return db.scalar(select(mailbox_copies.c.mailbox).limit(1)) is not None


def locations(db: Connection) -> dict[int, str]:
    return dict(db.execute(select(mailboxes.c.id, mailboxes.c.location)).all())


def erase(db: Connection, mailbox: int, location: str) -> None:
    """Only hashes stay, by which the next sync knows not to learn the same mail again."""
    change(db, mailbox, {"location": _hashed(location), "problem": None})
    db.execute(delete(mailbox_notes).where(mailbox_notes.c.mailbox == mailbox))


def find_or_add(db: Connection, location: str) -> Mailbox:
    add = insert(mailboxes).values(location=location).returning(*_MAILBOX)
    return find(db, location) or Mailbox(*db.execute(add).one())


def change(db: Connection, mailbox: int, values: Mapping[str, Any]) -> None:
    db.execute(update(mailboxes).where(mailboxes.c.id == mailbox).values(values))


def note(db: Connection, mailbox: int, topic: str) -> tuple[str | None, datetime | None]:
    row = db.execute(select(mailbox_notes).filter_by(mailbox=mailbox, topic=topic)).first()
    return (row.text, row.at) if row else (None, None)


def save_note(db: Connection, mailbox: int, topic: str, text: str, at: datetime | None) -> None:
    statement = upsert(db, mailbox_notes).values(mailbox=mailbox, topic=topic, text=text, at=at)
    db.execute(
        statement.on_conflict_do_update(index_elements=["mailbox", "topic"], set_={"text": text, "at": at})
    )


def copies(db: Connection, mailbox: int) -> dict[str, History]:
    """The history of each copy, by its place."""
    query = select(mailbox_copies.c.place, *_HISTORY).where(mailbox_copies.c.mailbox == mailbox)
    return {place: History(*history) for place, *history in db.execute(query)}


def save_copies(db: Connection, mailbox: int, histories: Mapping[str, History]) -> None:
    statement = upsert(db, mailbox_copies)
    newer = {column.name: statement.excluded[column.name] for column in _HISTORY}
    rows = [{"mailbox": mailbox, "place": place, **asdict(each)} for place, each in histories.items()]
    db.execute(statement.on_conflict_do_update(index_elements=["mailbox", "place"], set_=newer), rows)


def remove_copies(db: Connection, mailbox: int, places: Iterable[str]) -> None:
    theirs = delete(mailbox_copies).where(mailbox_copies.c.mailbox == mailbox)
    db.execute(theirs.where(mailbox_copies.c.place.in_(list(places))))


def forget_gone(db: Connection, mailbox: int, before: datetime) -> None:
    theirs = delete(mailbox_copies).where(mailbox_copies.c.mailbox == mailbox)
    db.execute(theirs.where(mailbox_copies.c.gone_at < before))


def delivered(db: Connection, digest: str) -> tuple[bool, bool]:
    """By the verdict log: whether a filter flagged this message for anyone, and whether we judged it."""
    logged = db.execute(_VERDICTS, {"digest": digest}).all()
    flagged = any(row.rival_spam if row.shadow else row.spam for row in logged)
    return flagged, any(row.spam is not None for row in logged)


def _hashed(location: str) -> str:
    return "erased:" + hashlib.sha256(ascii(location).encode()).hexdigest()
