"""What a user can see and do through a digest's link: only the messages that it lists, as they got them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection

from hamguard_learner.errors import NotFound
from hamguard_learner.labels import Label
from hamguard_milter.admin.messages.explain import at_delivery
from hamguard_milter.admin.messages.labelling import Speaker, can_be_ruled, label_message, rule_on_sender_of
from hamguard_milter.admin.messages.release import danger, mover, release
from hamguard_milter.admin.messages.search import find_verdict
from hamguard_milter.admin.sender_rules import remove_rule
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import Outcome, Report
from hamguard_milter.site import Site
from hamguard_store.queries import labels, mailings, rules, samples, verdicts
from hamguard_store.queries.domains import narrowed
from hamguard_store.records import Digest, LoggedVerdict, Rule

Answer = Literal["release", "confirm", "allow", "block", "remove_rule"]


@dataclass(frozen=True)
class Entry:
    row: LoggedVerdict
    summary: str
    label: Label | None
    """The user's own."""
    released: bool
    movable: bool
    danger: str
    """The virus or program in it, which only an administrator can release."""
    may_rule: bool
    rule: Rule | None
    """The user's own, on this very sender."""


@dataclass(frozen=True)
class Listing:
    entries: list[Entry]
    subscribed: bool


def read_listing(site: Site, digest: Digest) -> Listing:
    with site.store.reading() as db:
        logged = filter(None, (verdicts.by_id(db, each) for each in digest.verdicts))
        rows = filter(None, (narrowed(row, digest.recipient) for row in logged))
        entries = [_entry(site, db, row, digest.recipient) for row in rows]
        return Listing(entries, mailings.is_subscribed(db, digest.recipient))


def answer(site: Site, digest: Digest, verdict_id: str, choice: Answer) -> str:
    """Returns what came of it. To allow is also to release, and to block is also to confirm."""
    _check_listed(digest, [verdict_id])
    user = Speaker(digest.recipient, Channel.DIGEST, digest.recipient)
    row, _ = find_verdict(site.store, verdict_id, user.whose)
    if choice == "remove_rule":
        with site.store.reading() as db:
            rule = rules.on_sender(db, row.sender, user.name)
        if rule:
            remove_rule(site.store, rule.id)
        return "You now have no rule on this sender."
    good, ruling = choice in ("release", "allow"), choice in ("allow", "block")
    with site.store.reading() as db:
        entry = _entry(site, db, row, user.name)
    if good and entry.movable:
        said = release(site, verdict_id, user, looking_ahead=not ruling).summary
    else:
        said = label_message(site, verdict_id, "ham" if good else "spam", user, looking_ahead=not ruling)
        if good and not entry.released:
            said += (
                f" It stays in Junk. {entry.danger}"
                if entry.danger
                else " To read it, open your Junk folder."
            )
    return (
        f"{said} {rule_on_sender_of(site, verdict_id, 'allow' if good else 'block', user)}"
        if ruling
        else said
    )


def confirm_all(site: Site, digest: Digest, verdict_ids: Sequence[str]) -> str:
    """Those of them that are still unanswered: the page may be older than an answer given elsewhere."""
    _check_listed(digest, verdict_ids)
    entries = [each for each in read_listing(site, digest).entries if each.row.id in verdict_ids]
    unanswered = [each.row.id for each in entries if not (each.label or each.released)]
    outcomes = site.recorder.record(
        [Report(each, "spam", digest.recipient, Channel.DIGEST) for each in unanswered]
    )
    if Outcome.HELD in outcomes:
        return "Your answers are held until an administrator has looked."
    return f"Marked {len(outcomes)} as spam. Thank you: this teaches the filter."


def _check_listed(digest: Digest, verdict_ids: Sequence[str]) -> None:
    if not set(verdict_ids).issubset(digest.verdicts):
        raise NotFound("That message is not in this list.")


def _entry(site: Site, db: Connection, row: LoggedVerdict, user: str) -> Entry:
    sample = samples.by_digest(db, row.digest)
    own = (
        [event.label for event in labels.of_sample(db, sample.id) if event.reporter == user] if sample else []
    )
    found = danger(db, row)
    return Entry(
        row,
        at_delivery(db, row).summary,
        own[-1] if own else None,
        released=user in verdicts.releases(db, row),
        movable=not found and mover(site, row) is not None,
        danger=found,
        may_rule=can_be_ruled(row.sender),
        rule=rules.on_sender(db, row.sender, user),
    )
