"""Giving a junked message back: its delivered copy moves to the inbox, and it is labelled ham."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError, NotFound
from hamguard_learner.features.signals import Signal
from hamguard_milter.admin.messages.again import some
from hamguard_milter.admin.messages.labelling import Speaker, label_message
from hamguard_milter.admin.messages.search import find_verdict
from hamguard_milter.envelope import domain_of, mailbox
from hamguard_milter.filter.grounds import Grounds
from hamguard_milter.filter.verdict import Action
from hamguard_milter.protocols import dovecot, maildir
from hamguard_milter.protocols.context import destination
from hamguard_milter.protocols.delivery import DeliveryError
from hamguard_milter.rules.aliases import read_aliases
from hamguard_milter.site import Site
from hamguard_store.database import Store
from hamguard_store.queries import verdicts
from hamguard_store.queries.domains import narrowed
from hamguard_store.records import LoggedVerdict

Move = Callable[[str, str], bool]
"""Given a verdict's id and a recipient, it moves that copy and says whether it found one."""


class Fate(StrEnum):
    """The values are part of the API."""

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


class MailboxFault(HamguardError):
    """The mail store is out of order. Trying again is safe."""


class Dangerous(HamguardError):
    """It has a virus or a program, and the release was not forced. Nothing was moved or labelled."""


def release(
    site: Site,
    verdict_id: str,
    speaker: Speaker,
    recipient: str = "",
    *,
    force: bool = False,
    looking_ahead: bool = True,
) -> Released:
    """For one recipient, or for all of the speaker's who got it in Junk.

    Each attempt at a message that was deferred has its own verdict, and any of them may have left a copy.
    """
    row, _ = find_verdict(site.store, verdict_id, speaker.whose)
    with site.store.reading() as db:
        attempts = [own for each in verdicts.attempts(db, row) if (own := narrowed(each, speaker.whose))]
    junked = _junked(attempts, recipient)
    if (move := mover(site, row)) is None:
        raise HamguardError(
            "hamguard cannot reach the mailboxes. Set release.socket, as docs/dovecot.md says."
        )
    with site.store.reading() as db:
        if not force and (why := danger(db, row)):
            raise Dangerous(f"It was not released. {why}")

    fates, faults = {}, []
    for name, theirs in junked.items():
        try:
            fates[name] = _release_copies(site, theirs, name, move)
        except DeliveryError as error:
            faults.append(f"The copy of {name} was not released. {error}")
            break
    said = [words.format(some(names)) for fate, words in _IN_WORDS.items() if (names := _with(fates, fate))]
    if fates and (scored := [each for each in attempts if each.feature_version is not None]):
        said.append(label_message(site, scored[0].id, "ham", speaker, looking_ahead=looking_ahead))
    if faults:
        raise MailboxFault(" ".join([*faults, *said]))
    return Released(row.id, fates, " ".join(said))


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


def releases(store: Store, row: LoggedVerdict) -> dict[str, datetime]:
    """When each of the row's recipients got their copy back, if they did."""
    with store.reading() as db:
        return {name: at for name, at in verdicts.releases(db, row).items() if name in row.recipients}


def mover(site: Site, row: LoggedVerdict) -> Move | None:
    """None if the mailboxes are out of reach."""
    target = destination(site.settings, site.home) if row.way_in in ("smtp", "submission") else None
    if isinstance(target, Path):
        return partial(maildir.move_to_inbox, target)
    service = site.settings.release.socket
    return partial(_in_dovecot, site, service) if service else None


def _junked(attempts: Sequence[LoggedVerdict], recipient: str) -> dict[str, list[LoggedVerdict]]:
    """By recipient, the attempts that were for their Junk folder. Raises HamguardError if there is none."""
    row = attempts[0]
    copies = [
        (attempt, each)
        for attempt in attempts
        for each in attempt.deliveries
        if mailbox(recipient) in ("", each.recipient) and (row.queue_id or each.recipient in row.recipients)
    ]
    if recipient and not copies:
        raise NotFound(f"That message was not sent to {recipient[:80]!a}.")
    junked: dict[str, list[LoggedVerdict]] = {}
    for attempt, each in copies:
        if each.action == Action.JUNK:
            junked.setdefault(each.recipient, []).append(attempt)
    if not junked:
        action = copies[0][1].action if copies else row.action
        raise HamguardError(_NO_COPY.get(Action(action), "The log does not say who got that message."))
    return junked


def _release_copies(site: Site, attempts: Sequence[LoggedVerdict], recipient: str, move: Move) -> Fate:
    waiting = [each for each in attempts if recipient not in releases(site.store, each)]
    if not [each for each in waiting if move(each.id, recipient)]:
        return Fate.NOT_IN_JUNK if len(waiting) == len(attempts) else Fate.RELEASED_BEFORE
    with site.store.writing() as db:
        for each in waiting:  # Also those that left no copy, or a page or a digest would offer them again.
            verdicts.note_release(db, each, recipient, site.store.now())
    return Fate.MOVED


def _in_dovecot(site: Site, service: Path, verdict_id: str, recipient: str) -> bool:
    options = site.options
    aliases, own_domains = (
        read_aliases(options.aliases, options.recipient_delimiter),
        options.checks.own_domains,
    )
    outcomes = set()
    for user in dict.fromkeys([*aliases.mailboxes(recipient, own_domains), aliases.names(recipient)[-1]]):
        outcome = dovecot.move_to_inbox(service, user, verdict_id)
        if outcome == "unknown" and "@" in user and (not own_domains or domain_of(user) in own_domains):
            outcome = dovecot.move_to_inbox(service, user.rpartition("@")[0], verdict_id)  # A system user.
        outcomes.add(outcome)
    if outcomes == {"unknown"}:
        raise DeliveryError("Dovecot has no such user. If it is an alias, name its table in policy.aliases.")
    return "moved" in outcomes


def _with(fates: dict[str, Fate], fate: Fate) -> list[str]:
    return [name for name, each in fates.items() if each is fate]
