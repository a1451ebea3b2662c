"""Pulling delivered mail back into Junk, and undoing that. Nothing is deleted, and nothing is learned."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from itertools import groupby, islice

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.messages.labelling import Speaker
from hamguard_milter.admin.messages.reach import OUT_OF_REACH, Reach
from hamguard_milter.admin.messages.search import matching
from hamguard_milter.envelope import domain_of
from hamguard_milter.feedback import history
from hamguard_milter.filter.verdict import Reason
from hamguard_milter.protocols.delivery import DeliveryError
from hamguard_milter.protocols.mailboxes import Unreachable
from hamguard_milter.site import Site
from hamguard_store.queries.log import copies
from hamguard_store.records import Copy, LoggedVerdict, Move

MOST = 5000
_NOTED_AT_ONCE = 10


class State(StrEnum):
    """The values are part of the API."""

    WOULD_MOVE = "would_move"
    MOVED = "moved"
    NOT_THERE = "not_there"
    """Its user has deleted it, or moved it already."""
    OUT_OF_REACH = "out_of_reach"
    FAILED = "failed"


@dataclass(frozen=True)
class Affected:
    """A copy. The fields are public."""

    id: str
    at: datetime
    sender: str
    subject: str
    recipient: str
    mailbox: str
    state: State
    folder: str = ""
    """Where it is taken from or, in an undo, goes back to."""
    read: bool | None = None
    problem: str = ""


@dataclass(frozen=True)
class Recall:
    copies: list[Affected]
    before: int
    """Given back, it keeps mail that has come since out of the action."""
    made_at: datetime | None
    """Of a recall that was carried out. Given to an undo, it picks that one recall."""
    summary: str

    def count(self, state: State) -> int:
        return sum(each.state is state for each in self.copies)


@dataclass(frozen=True)
class Wave:
    """The copies that a search finds."""

    query: str
    before: int | None = None
    undo: bool = False
    made_at: datetime | None = None


@dataclass(frozen=True)
class _Target:
    row: LoggedVerdict
    copy: Copy
    move: Move | None
    domain: str
    """The administrator's, who is not told of another domain's mailboxes."""

    def affected(self, state: State, folder: str = "", read: bool | None = None) -> Affected:
        row, copy = self.row, self.copy
        mailbox = copy.mailbox if self.domain in ("", domain_of(copy.mailbox)) else copy.recipient
        return Affected(row.id, row.at, row.sender, row.subject, copy.recipient, mailbox, state, folder, read)


def preview(site: Site, wave: Wave, speaker: Speaker) -> Recall:
    """What `carry_out` would move, as the mailboxes are now."""
    reach, targets = Reach(site, speaker.domain), _targets(site, wave, speaker)

    def look(target: _Target) -> Affected:
        filed = reach.find(target.row, target.copy)
        if filed is None or filed.junk != wave.undo:
            return target.affected(State.NOT_THERE)
        folder = target.move.folder if wave.undo and target.move else filed.folder
        return target.affected(State.WOULD_MOVE, folder, filed.read)

    return _result(list(_each(reach, targets, look)), targets, wave)


def carry_out(site: Site, wave: Wave, speaker: Speaker) -> Recall:
    reach, targets, now = Reach(site, speaker.domain), _targets(site, wave, speaker), site.store.now()

    def move(target: _Target) -> Affected:
        if wave.undo and target.move:
            moved = reach.restore(target.row, target.copy, target.move.folder)
            return target.affected(State.MOVED if moved else State.NOT_THERE, target.move.folder)
        was = reach.recall(target.row, target.copy)
        return target.affected(State.MOVED, was.folder, was.read) if was else target.affected(State.NOT_THERE)

    # An undo also ends the recall of a copy that its user has dealt with since.
    noted = (State.MOVED, State.NOT_THERE) if wave.undo else (State.MOVED,)
    done, results = zip(targets, _each(reach, targets, move), strict=True), []
    while batch := list(islice(done, _NOTED_AT_ONCE)):
        results += [result for _, result in batch]
        moved = [(target, result.folder) for target, result in batch if result.state in noted]
        _note(site, moved, speaker.name, now, undo=wave.undo)
    return replace(_result(results, targets, wave), made_at=None if wave.undo else now)


def _targets(site: Site, wave: Wave, speaker: Speaker) -> list[_Target]:
    if not wave.query.strip():
        raise HamguardError("Say which mail: give the terms of a search, such as link:evil.example.")

    def is_wanted(target: _Target) -> bool:
        if not wave.undo:
            copy = target.copy
            return copy.place == "inbox" and bool(copy.mailbox) and copy.reason != Reason.OUTGOING
        move = target.move
        return move is not None and move.deed == "recall" and wave.made_at in (None, move.at)

    targets: list[_Target] = []
    with site.store.reading() as db:
        for row in matching(db, wave.query, speaker.scope, before=wave.before):
            # A recall labels its copies, so an undo need not ask for the history of the others.
            moves = copies.moves_of(db, row) if wave.undo and any(c.label for c in row.copies) else {}
            for copy in row.copies:
                move = history.last_move(moves.get((row.seq, copy.position), ()))
                targets += filter(is_wanted, [_Target(row, copy, move, speaker.domain)])
            if len(targets) > MOST:
                raise HamguardError(f"That matches over {MOST:,} copies. Add a term, such as a domain.")
    return targets


def _each(reach: Reach, targets: Sequence[_Target], act: Callable[[_Target], Affected]) -> Iterator[Affected]:
    """A mailbox that fails stops no other, unless the whole mail store is away."""
    away = ""
    for target in targets:
        if why := _why_out_of_reach(reach, target):
            yield replace(target.affected(State.OUT_OF_REACH), problem=why)
            continue
        try:
            yield replace(target.affected(State.FAILED), problem=away) if away else act(target)
        except DeliveryError as error:
            away = str(error) if isinstance(error, Unreachable) else ""
            failed = target.affected(State.FAILED)
            yield replace(failed, problem=away or f"For {failed.mailbox}: {str(error).rstrip('.')}.")


def _why_out_of_reach(reach: Reach, target: _Target) -> str:
    if not reach.covers(target.row):
        return OUT_OF_REACH
    return "" if reach.users(target.row, target.copy) else "It was passed on to a mailbox in another domain."


def _note(site: Site, moved: Sequence[tuple[_Target, str]], actor: str, at: datetime, *, undo: bool) -> None:
    with site.store.writing() as db:
        for row, own in groupby(moved, lambda each: each[0].row):
            moves = [
                Move(row.seq, target.copy.position, at, actor, "restore" if undo else "recall", folder)
                for target, folder in own
            ]
            history.note_moves(db, row, moves)


def _result(results: list[Affected], targets: Sequence[_Target], wave: Wave) -> Recall:
    counts, where = Counter(each.state for each in results), "back" if wave.undo else "to Junk"
    read = sum(bool(each.read) for each in results)
    problems = {
        state: " ".join(list(dict.fromkeys(each.problem for each in results if each.state is state))[:3])
        for state in State
    }
    sentences = {
        State.WOULD_MOVE: f"{{}} would move {where}.",
        State.MOVED: f"Moved {{}} {where}.",
        State.NOT_THERE: "Not found in Junk: {}." if wave.undo else "Deleted or in Junk already: {}.",
        State.OUT_OF_REACH: "Out of reach: {}.",
        State.FAILED: "Failed: {}.",
    }
    said = [
        f"{sentence.format(_copies(counts[state]))} {problems[state]}".strip()
        for state, sentence in sentences.items()
        if counts[state]
    ]
    if read and not wave.undo:
        said.insert(1, f"{read:,} of them {'has' if read == 1 else 'have'} been read.")
    nothing = f"The search finds no copy that {'is recalled' if wave.undo else 'is outside Junk'}."
    before = max((each.row.seq for each in targets), default=-1) + 1
    return Recall(results, before, None, " ".join(said) or nothing)


def _copies(count: int) -> str:
    return f"{count:,} {'copy' if count == 1 else 'copies'}"
