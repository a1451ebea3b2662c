"""Each recipient's copy of a logged message, and how hamguard has moved it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, func, insert, select, update

from hamguard_store.queries.log.verdicts import LOGGED, SAME_IN_A_RETRY, load
from hamguard_store.queries.rows import columns, every
from hamguard_store.records import Copy, LoggedVerdict, Move, NewVerdict
from hamguard_store.tables import copies, moves, verdicts

IN_A_QUEUE = timedelta(days=5)
"""How long senders go on trying, by RFC 5321, 4.5.4.1."""
_HISTORY = "place", "label", "rescued", "answered_in", "audit_odds"
_CHANGE = update(copies).where(copies.c.seq == bindparam("key"), copies.c.position == bindparam("nth"))
_STANDING = (
    select(*(verdicts.c[name] for name in SAME_IN_A_RETRY), copies.c.recipient, copies.c.mailbox)
    .add_columns(verdicts.c.at, verdicts.c.message_id, copies.c.action, copies.c.seq, copies.c.position)
    .join_from(verdicts, copies)
    .where(verdicts.c.digest.in_(bindparam("digests", expanding=True)), ~copies.c.retried)
    .order_by(verdicts.c.seq)
)
# By any other way in, the recipients may be what a spammer wrote in To.
ADDRESSED = verdicts.c.way_in.in_(("milter", "smtp", "submission"))


def note_retries(db: Connection, batch: Sequence[NewVerdict]) -> None:
    """Let the last attempt at each of these messages stand for a user's earlier ones.

    One that was not deferred gives way only to its like: a mistake is not undone by sending it again.
    """
    earlier: dict[object, list[Any]] = defaultdict(list)
    retried = []
    for row in db.execute(_STANDING, {"digests": list({each.digest for each in batch} - {""})}):
        standing = earlier[row[: len(SAME_IN_A_RETRY) + 2]]
        over = [
            each
            for each in standing
            if each.seq != row.seq
            and row.at - each.at < IN_A_QUEUE
            and (each.action == "defer" or (each.action == row.action and row.message_id))
        ]
        retried += over
        standing[:] = [
            each
            for each in (*standing, row)
            if each not in over and (each.message_id or each.action == "defer")
        ]
    if retried:
        rows = [{"key": each.seq, "nth": each.position, "retried": True, "tally": None} for each in retried]
        db.execute(_CHANGE, rows)


def sum_up(db: Connection, changed: Sequence[tuple[int, Copy]]) -> None:
    """Store what the history of each comes to. The number is its verdict's."""
    rows = [
        {"key": seq, "nth": copy.position} | {name: getattr(copy, name) for name in _HISTORY}
        for seq, copy in changed
    ]
    if rows:
        db.execute(_CHANGE, rows)


def add_moves(db: Connection, new: Sequence[Move]) -> None:
    db.execute(insert(moves), list(map(asdict, new)))


def moves_of(db: Connection, verdict: LoggedVerdict) -> dict[tuple[int, int], list[Move]]:
    """By verdict and position, oldest first, for every copy of its message."""
    same = verdicts.c.digest == verdict.digest if verdict.digest else verdicts.c.seq == verdict.seq
    query = select(*columns(Move, moves)).join(verdicts, verdicts.c.seq == moves.c.seq).where(same)
    found = defaultdict(list)
    for move in every(Move, db.execute(query.order_by(moves.c.id))):
        found[move.seq, move.position].append(move)
    return found


def names_for(db: Connection, digest: str) -> set[str]:
    """Everyone that a message was sent to, in any of its deliveries, and the mailboxes that it reached."""
    query = select(copies.c.recipient, copies.c.mailbox).join(verdicts).where(verdicts.c.digest == digest)
    return {name for row in db.execute(query) for name in row if name}


def is_recipient(db: Connection, name: str) -> bool:
    return db.scalar(select(copies.c.seq).where(is_for(name)).limit(1)) is not None


def junk_of(db: Connection, user: str, before: int, limit: int) -> list[LoggedVerdict]:
    """What was junked or recalled for them, newest first."""
    moved = select(moves.c.id).where(moves.c.seq == copies.c.seq, moves.c.position == copies.c.position)
    recalled = (copies.c.place == "junk") & moved.exists()
    theirs = select(copies.c.seq).where(
        is_for(user), ~copies.c.retried, (copies.c.action == "junk") | recalled
    )
    query = LOGGED.where(verdicts.c.seq.in_(theirs), verdicts.c.seq < before, ADDRESSED)
    return load(db, query.order_by(verdicts.c.seq.desc()).limit(limit))


def senders_by_reason(db: Connection, user: str, reasons: Collection[str]) -> dict[str, datetime]:
    """Whose mail to the user was decided for one of these reasons, and when last."""
    query = select(verdicts.c.sender, func.max(verdicts.c.at)).join(copies)
    return dict(
        db.execute(query.where(is_for(user), copies.c.reason.in_(reasons)).group_by(verdicts.c.sender)).all()
    )


def is_for(user: str) -> ColumnElement[bool]:
    return (copies.c.mailbox == user) | (copies.c.recipient == user)
