"""The digests and links that users are sent, and what they have chosen on their page."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, func, insert, select, update

from hamguard_store.database import upsert
from hamguard_store.queries.log.copies import ADDRESSED, is_for
from hamguard_store.queries.log.verdicts import LOGGED, load
from hamguard_store.queries.rows import columns, first
from hamguard_store.records import Digest, LoggedVerdict, Preferences
from hamguard_store.tables import contacts, copies, digests, preferences, rules, site, verdicts

_DIGEST = columns(Digest, digests)


def link_key(db: Connection) -> bytes:
    return bytes.fromhex(db.execute(select(site.c.link_key)).scalar_one())


def with_junk(db: Connection, since: datetime, reasons: Collection[str]) -> list[tuple[str, str]]:
    """The recipient and the mailbox of each copy that waits in Junk for one of these reasons."""
    query = select(copies.c.recipient, copies.c.mailbox).distinct().join(verdicts)
    return [(recipient, mailbox) for recipient, mailbox in db.execute(query.where(*_waiting(since, reasons)))]


def most_doubtful(
    db: Connection, user: str, since: datetime, reasons: Sequence[str], limit: int
) -> list[LoggedVerdict]:
    """Their junk that nobody has settled, the lowest score first. The last of the reasons comes last."""
    query = LOGGED.join(copies, copies.c.seq == verdicts.c.seq).where(is_for(user), *_waiting(since, reasons))
    return load(
        db, query.order_by(copies.c.reason == reasons[-1], copies.c.score, verdicts.c.seq).limit(limit)
    )


def last_sent(db: Connection, recipient: str) -> datetime | None:
    query = select(func.max(digests.c.made_at)).where(digests.c.recipient == recipient, digests.c.sent)
    made_at: datetime | None = db.scalar(query)
    return made_at


def links_since(db: Connection, recipient: str, since: datetime) -> int:
    """How many they asked for. Such a link lists nothing, and is never noted as sent."""
    theirs = digests.c.recipient == recipient, digests.c.made_at >= since, ~digests.c.sent
    return sum(not listed for listed in db.scalars(select(digests.c.verdicts).where(*theirs)))


def add(db: Connection, recipient: str, listed: Sequence[str], now: datetime, until: datetime) -> Digest:
    row = {"recipient": recipient, "made_at": now, "expires_at": until, "sent": False, "verdicts": listed}
    return Digest(*db.execute(insert(digests).returning(*_DIGEST), row).one())


def note_sent(db: Connection, digest: Digest) -> None:
    db.execute(update(digests).where(digests.c.id == digest.id).values(sent=True))


def by_id(db: Connection, key: int) -> Digest | None:
    return first(Digest, db.execute(select(*_DIGEST).where(digests.c.id == key)))


def is_known(db: Connection, user: str) -> bool:
    """Whether mail has come for them, or anything is kept under their name."""
    owned = (
        select(each).where(each == user)
        for each in (rules.c.recipient, contacts.c.owner, preferences.c.owner)
    )
    addressed = select(copies.c.seq).join(verdicts).where(is_for(user), ADDRESSED)
    return any(db.scalar(query.limit(1)) is not None for query in (addressed, *owned))


def preferences_of(db: Connection, user: str) -> Preferences:
    query = select(*columns(Preferences, preferences)).where(preferences.c.owner == user)
    return first(Preferences, db.execute(query)) or Preferences(user)


def prefer(db: Connection, chosen: Preferences) -> None:
    statement = upsert(db, preferences).values(asdict(chosen))
    db.execute(statement.on_conflict_do_update(index_elements=["owner"], set_=asdict(chosen)))


def _waiting(since: datetime, reasons: Collection[str]) -> list[ColumnElement[bool]]:
    junked = copies.c.action == "junk", copies.c.place == "junk", copies.c.reason.in_(reasons)
    # An administrator's "ham" leaves it in Junk, where its owner should still hear of it.
    unsettled = copies.c.label.is_(None) | ((copies.c.label == "ham") & ~copies.c.rescued)
    return [copies.c.at > since, ADDRESSED, ~copies.c.retried, *junked, unsettled]
