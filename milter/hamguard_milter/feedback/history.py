"""What the moves and the labels of a copy come to. The figures and the pages read nothing else.

It is always worked out from the whole history, which is what makes an undo exact.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection

from hamguard_milter.feedback.consensus import USERS, Channel, consensus, not_withdrawn, standing
from hamguard_milter.feedback.scopes import scopes_of
from hamguard_store.queries.learning import labels, samples
from hamguard_store.queries.log import copies, verdicts
from hamguard_store.queries.site import state
from hamguard_store.records import Copy, LabelEvent, LoggedVerdict, Move, Place, Sample

_BY_MOVING = Channel.MOVE, Channel.SYNC
_TAKING_OUT = USERS - {Channel.DIGEST}
"""A user's page moves a copy only by a release."""
PLACE_BY_ACTION: dict[str, Place] = {"deliver": "inbox", "junk": "junk"}


def last_move(moves: Sequence[Move]) -> Move | None:
    """The release or recall that stands. Undoing a recall leaves things as they were before it."""
    undone = False
    for move in reversed(moves):
        undone |= move.deed == "restore"
        if move.deed == "release" or not undone:
            return move
    return None


def note_moves(db: Connection, verdict: LoggedVerdict, moves: Sequence[Move]) -> None:
    state.lock(db)
    logged = verdicts.by_id(db, verdict.id)  # It may just have expired, or been erased.
    present = {each.position for each in logged.copies} if logged else set()
    if logged and (moves := [each for each in moves if each.position in present]):
        copies.add_moves(db, moves)
        sample = samples.by_digest(db, verdict.digest)
        sum_up(db, [logged], sample, labels.of_sample(db, sample.id) if sample else [])


def take_up_labels(db: Connection, digests: Collection[str]) -> None:
    """For messages that have just been logged: a report can be quicker than the log."""
    if labelled := samples.labelled_among(db, digests):
        state.lock(db)
    for sample in labelled:
        sum_up(db, verdicts.of_message(db, sample.digest or ""), sample, labels.of_sample(db, sample.id))


def sum_up(
    db: Connection, logged: Sequence[LoggedVerdict], sample: Sample | None, events: Sequence[LabelEvent]
) -> list[Copy]:
    """`logged` are verdicts on one message, and `events` all of its labels. Returns their copies."""
    if not logged:
        return []
    summed = []
    moves, by_scope, changed = copies.moves_of(db, logged[0]), defaultdict(list), []
    counted = {event.id for event in standing(events)}
    for event in {event.id: event for event in (*standing(events), *not_withdrawn(events))}.values():
        by_scope[event.scope].append(event)
    for verdict in logged:
        mailboxes = {each.mailbox for each in verdict.copies}
        odds = sample.audit_odds if sample and sample.verdict_id == verdict.id else None
        for copy in verdict.copies:
            own = [event for scope in scopes_of(copy, mailboxes) for event in by_scope.get(scope, ())]
            own.sort(key=lambda event: event.id)
            move = last_move(moves.get((verdict.seq, copy.position), ()))
            traced = _labelled(copy, verdict.at, [each for each in own if each.id in counted], move, odds)
            if (traced := replace(traced, place=_place(copy, verdict.at, own, move))) != copy:
                changed.append((verdict.seq, traced))
            summed.append(traced)
    copies.sum_up(db, changed)
    return summed


def _labelled(
    copy: Copy, at: datetime, events: Sequence[LabelEvent], move: Move | None, odds: float | None
) -> Copy:
    """`odds` is None unless the audit drew this very verdict."""
    agreed = consensus(events, junked=bool(copy.spam))
    label, released = agreed.label, move is not None and move.deed == "release"
    if released:
        label = label or "ham"
    elif move and not any(event.at > move.at for event in events):
        label = "spam"
    by_its_user = any(
        each.label == "ham" and each.channel in _TAKING_OUT and each.at >= at for each in events
    )
    audited = agreed.answered_in is Channel.AUDIT
    return replace(
        copy,
        label=label,
        rescued=copy.action == "junk" and label == "ham" and (released or by_its_user),
        answered_in=None if audited and odds is None else agreed.answered_in,
        audit_odds=odds if audited else None,
    )


def _place(copy: Copy, at: datetime, events: Sequence[LabelEvent], move: Move | None) -> Place | None:
    since = move.at if move else at
    if by_user := [event for event in events if event.channel in _BY_MOVING and event.at >= since]:
        return "junk" if by_user[-1].label == "spam" else "inbox"
    if move:
        return "junk" if move.deed == "recall" else "inbox"
    return PLACE_BY_ACTION.get(copy.action)
