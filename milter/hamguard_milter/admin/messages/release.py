"""Giving a junked message back: its delivered copy moves to the inbox, and it is labelled ham."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError, NotFound
from hamguard_learner.features.signals import Signal
from hamguard_milter.admin.messages.again import outlook
from hamguard_milter.admin.messages.labelling import Speaker, label_in_words
from hamguard_milter.admin.messages.reach import MailboxFault, Reach
from hamguard_milter.admin.messages.search import find_verdict
from hamguard_milter.feedback import history
from hamguard_milter.feedback.scopes import narrowed, scope_of, within
from hamguard_milter.figures.rates import some
from hamguard_milter.filter.grounds import Grounds
from hamguard_milter.filter.verdict import Action
from hamguard_milter.protocols.delivery import DeliveryError
from hamguard_milter.protocols.mailboxes import INBOX
from hamguard_milter.site import Site
from hamguard_store.queries.log import copies, verdicts
from hamguard_store.records import Copy, LoggedVerdict, Move


class Fate(StrEnum):
    """From the best to the worst. The values are part of the API."""

    MOVED = "moved"
    RELEASED_BEFORE = "released_before"
    NOT_IN_JUNK = "not_in_junk"


_IN_WORDS = {
    Fate.MOVED: "Moved to the inbox of {}.",
    Fate.RELEASED_BEFORE: "It had already been released to {}.",
    Fate.NOT_IN_JUNK: "It is not in the Junk folder of {}. It may have been moved or deleted.",
}
_NO_COPY = {
    Action.DELIVER: "That message did not go to Junk, so there is nothing to release.",
    Action.REJECT: "That message was rejected, so there is no copy to release. Ask its sender for another.",
    Action.DEFER: "That message was deferred, so there is no copy to release. Its sender will try again.",
}
_DANGERS = {Signal.VIRUS: "The virus scanner found a virus.", Signal.EXECUTABLE: "It carries a program."}


@dataclass(frozen=True)
class Released:
    id: str
    copies: dict[str, Fate]
    """By recipient."""
    summary: str


class Dangerous(HamguardError):
    """It has a virus or a program, and the release was not forced. Nothing was moved or labelled."""


@dataclass(frozen=True)
class Junked:
    """A copy that went to Junk, on delivery or by a recall."""

    row: LoggedVerdict
    copy: Copy
    move: Move | None

    @property
    def released(self) -> bool:
        return self.move is not None and self.move.deed == "release"


def release(
    site: Site, verdict_id: str, speaker: Speaker, recipient: str = "", *, force: bool = False
) -> Released:
    """For one recipient, or for all of the speaker's who got it in Junk."""
    row, _ = find_verdict(site.store, verdict_id, speaker.scope)
    scope = scope_of(recipient)
    with site.store.reading() as db:
        junked, why = junked_copies(db, row, speaker.scope, scope), danger(db, row)
    if not junked:
        own = narrowed(row, scope)
        if own is None:
            raise NotFound(f"That message was not sent to {recipient[:80]!a}.")
        raise HamguardError(_NO_COPY.get(Action(own.action), "The log does not say who got that message."))
    (reach := Reach(site, speaker.domain)).require(row)
    if not (junked := [each for each in junked if reach.users(each.row, each.copy)]):
        raise HamguardError("It was passed on to a mailbox in another domain, which you cannot change.")
    if why and not force:
        raise Dangerous(f"It was not released. {why}")

    by_recipient = defaultdict(list)
    for each in junked:
        by_recipient[each.copy.recipient].append(each)
    fates, faults = {}, []
    for name, theirs in by_recipient.items():
        try:
            fates[name] = move_to_inbox(site, reach, theirs, speaker.name)
        except DeliveryError as error:
            faults.append(f"The release to {name} did not finish. {error}")
            break
    moved = {name: fate for name, fate in fates.items() if name not in reach.forwarded}
    said = [words.format(some(names)) for fate, words in _IN_WORDS.items() if (names := _with(moved, fate))]
    said += [f"Sent on to those behind {some(reach.forwarded)}."] * bool(reach.forwarded)
    if fates and (scored := [each.row.id for each in junked if each.row.feature_version is not None]):
        # A label speaks for no copy that was not meant, or that is still in Junk by our fault.
        some_only = {each.copy.mailbox for name in fates for each in by_recipient[name]}
        scopes = sorted(some_only) if scope or faults else [speaker.scope]
        *_, outcome = site.recorder.record([speaker.report(scored[0], "ham", each) for each in scopes])
        said += (
            label_in_words("ham", outcome),
            outlook(site, scored[0], scopes[0] if scope else speaker.scope),
        )
    if faults:
        raise MailboxFault(" ".join([*faults, *said]).strip())
    return Released(row.id, fates, " ".join(said).strip())


def junked_copies(db: Connection, row: LoggedVerdict, *scopes: str) -> list[Junked]:
    """Those in all of the scopes.

    Each attempt at a message that was deferred has its own verdict, and any of them may have left a copy.
    """
    moves, found = copies.moves_of(db, row), []
    for attempt in verdicts.attempts(db, row):
        own: Sequence[Copy] = attempt.copies
        for scope in scopes:
            own = within(own, scope)
        for copy in own:
            move = history.last_move(moves.get((attempt.seq, copy.position), ()))
            meant = copy.mailbox and (row.queue_id or copy.mailbox in row.mailboxes)
            if meant and (move or copy.action == Action.JUNK):
                found.append(Junked(attempt, copy, move))
    return found


def move_to_inbox(site: Site, reach: Reach, junked: Sequence[Junked], actor: str) -> Fate:
    """One recipient's copies. Raises DeliveryError."""
    waiting = defaultdict(list)
    for each in junked:
        if not each.released:
            waiting[each.copy.mailbox].append(each)
    moved = False
    for attempts in waiting.values():
        if [each for each in attempts if reach.restore(each.row, each.copy, INBOX)]:
            moved = True
            with site.store.writing() as db:
                for each in attempts:  # Also any that left no copy, or a page would offer it again.
                    move = Move(each.row.seq, each.copy.position, site.store.now(), actor, "release")
                    history.note_moves(db, each.row, [move])
    if moved:
        return Fate.MOVED
    return Fate.RELEASED_BEFORE if any(each.released for each in junked) else Fate.NOT_IN_JUNK


def danger(db: Connection, row: LoggedVerdict) -> str:
    """The virus or program that was found in it, in words. Empty if there was none.

    This goes by the signals, which are logged whatever decided the verdict and whatever the policy acts on.
    Every attempt counts, since the scanner may have been down for one.
    """
    return next(filter(None, (_found_in(db, each) for each in verdicts.attempts(db, row))), "")


def _found_in(db: Connection, row: LoggedVerdict) -> str:
    stored, offences = verdicts.features(db, row), Grounds(**verdicts.grounds(db, row) or {}).offences
    signals = stored.signals if stored else {}
    return " ".join(offences.get(name, words) for name, words in _DANGERS.items() if signals.get(name))


def _with(fates: dict[str, Fate], fate: Fate) -> list[str]:
    return [name for name, each in fates.items() if each is fate]
