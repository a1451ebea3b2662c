"""A user's junk, as they got it, and their answers about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError, NotFound
from hamguard_learner.labels import Label
from hamguard_milter.admin.messages.again import decide_again
from hamguard_milter.admin.messages.explain import at_delivery
from hamguard_milter.admin.messages.labelling import may_be_forged
from hamguard_milter.admin.messages.reach import Reach
from hamguard_milter.admin.messages.release import Fate, Junked, danger, junked_copies, move_to_inbox
from hamguard_milter.admin.sender_rules import add_rule, ruled_address
from hamguard_milter.admin.users.senders import end_rule, own_rules
from hamguard_milter.admin.users.why import why_junked
from hamguard_milter.admin.users.words import Words
from hamguard_milter.envelope import in_ascii
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import Outcome, Report
from hamguard_milter.feedback.scopes import by_outcome, narrowed
from hamguard_milter.filter.grounds import Grounds
from hamguard_milter.filter.verdict import Action
from hamguard_milter.site import Site
from hamguard_store.queries.learning import labels, samples
from hamguard_store.queries.log import copies, search, verdicts
from hamguard_store.records import LoggedVerdict, Rule

PAGE = 20
Answer = Literal["release", "confirm", "withdraw", "allow", "block", "remove_rule"]


class Said(NamedTuple):
    text: str
    as_asked: bool = True


@dataclass(frozen=True)
class Entry:
    row: LoggedVerdict
    junked: Sequence[Junked]
    why: str
    details: str
    """In English."""
    label: Label | None
    """The user's own."""
    movable: bool
    dangerous: bool
    """It has a virus or a program, which only an administrator can release."""
    recalled: bool
    may_allow: bool
    may_block: bool
    rule: Rule | None
    """The user's own, on this very sender."""

    @property
    def in_inbox(self) -> bool:
        return any(each.copy.place == "inbox" for each in self.junked)


@dataclass(frozen=True)
class Junk:
    site: Site
    user: str
    words: Words

    def entries(self, verdict_ids: Sequence[str]) -> list[Entry]:
        """Of those that are theirs, and still in the log."""
        with self.site.store.reading() as db:
            return self._entries(db, [row for each in verdict_ids if (row := verdicts.by_id(db, each))])

    def page(self, before: int | None) -> tuple[list[Entry], int | None]:
        """Newest first, and the `before` that gives the next page."""
        before = search.LAST if before is None else min(max(before, 0), search.LAST)
        with self.site.store.reading() as db:
            rows = copies.junk_of(db, self.user, before, PAGE + 1)
            return self._entries(db, rows[:PAGE]), rows[PAGE - 1].seq if rows[PAGE:] else None

    def answer(self, verdict_id: str, choice: Answer) -> Said:
        """To allow is also to release, and to block is also to confirm. Raises DeliveryError."""
        _, (entry,) = self.words.gettext, self._own([verdict_id])
        if choice == "remove_rule":
            if entry.rule:
                end_rule(self.site, self.user, entry.rule.id)
            return Said(_("You now have no rule on this sender."))
        if choice == "withdraw":
            self._label(entry, None)
            return Said(_("Your answer is taken back."))
        good, ruling = choice in ("release", "allow"), choice in ("allow", "block")
        if ruling and not (entry.may_allow if good else entry.may_block):
            raise HamguardError(_("You cannot make a rule from this message."))
        said = [self._release(entry) if good else Said(_("Marked as spam."))]
        if ruling:
            said.append(self._rule(entry, good))
        said += self._label(entry, "ham" if good else "spam"), self._outlook(entry, good)
        return Said(" ".join(each.text for each in said if each.text), all(each.as_asked for each in said))

    def confirm_all(self, verdict_ids: Sequence[str]) -> Said:
        """Those of them that are still unanswered: the page may be older than an answer given elsewhere."""
        waiting = [each.row for each in self._own(verdict_ids) if not (each.label or each.in_inbox)]
        reports = [
            Report(row.id, "spam", self.user, Channel.DIGEST) for row in waiting if row.feature_version
        ]
        if Outcome.HELD in self.site.recorder.record(reports):
            return self._held()
        return Said(
            self.words.ngettext(
                "Marked {count} message as spam.", "Marked {count} messages as spam.", len(reports)
            )
        )

    def _own(self, verdict_ids: Sequence[str]) -> list[Entry]:
        if entries := self.entries(verdict_ids):
            return entries
        raise NotFound(self.words.gettext("That message is no longer on record."))

    def _entries(self, db: Connection, rows: Sequence[LoggedVerdict]) -> list[Entry]:
        rules = {each.sender: each for each in own_rules(self.site, db, self.user) if not each.conditions}
        reach, aliases, entries = Reach(self.site), self.site.options.alias_table, []
        for row in filter(None, (narrowed(each, self.user) for each in rows)):
            if not (junked := junked_copies(db, row, self.user)):
                continue
            row, address, dangerous = by_outcome(row)[0], ruled_address(row.sender), bool(danger(db, row))
            recalled = not row.spam or any(each.move and each.move.deed == "recall" for each in junked)
            why = why_junked(row, Grounds(**verdicts.grounds(db, row) or {}), self.words)
            # Their rules do not reach an alias that they share with others.
            is_theirs = any(self.user in map(in_ascii, aliases.names(each.recipient)) for each in row.copies)
            entry = Entry(
                row,
                junked,
                self.words.gettext("Your administrator moved it to Junk.") if recalled else why,
                "" if recalled else at_delivery(db, row).summary,
                self._own_label(db, row),
                movable=not dangerous and reach.covers(row),
                dangerous=dangerous,
                recalled=recalled,
                may_allow=bool(address) and is_theirs,
                may_block=bool(address) and is_theirs and not may_be_forged(self.site, db, row),
                rule=rules.get(address),
            )
            entries.append(entry)
        return entries

    def _own_label(self, db: Connection, row: LoggedVerdict) -> Label | None:
        events = labels.of_sample(db, sample.id) if (sample := samples.by_digest(db, row.digest)) else []
        return next((each.label for each in reversed(events) if each.reporter == self.user), None)

    def _release(self, entry: Entry) -> Said:
        _ = self.words.gettext
        if entry.in_inbox:
            return Said(_("It had been moved to your inbox already."))
        if not entry.movable:
            return Said(_("Marked as not spam. It stays in Junk."))
        if move_to_inbox(self.site, Reach(self.site), entry.junked, self.user) is Fate.MOVED:
            return Said(_("Moved to your inbox."))
        return Said(_("It is not in your Junk folder. You may have moved or deleted it."), as_asked=False)

    def _rule(self, entry: Entry, good: bool) -> Said:
        _, sender = self.words.gettext, entry.row.sender
        add_rule(self.site.store, "allow" if good else "block", sender, self.user)
        if not good:
            return Said(_("You have blocked {sender}.", sender=sender))
        caveat = _("That holds only for mail that proves to be from them, and this did not.")
        allowed = _("You have allowed {sender}.", sender=sender)
        return Said(allowed) if entry.row.authenticated else Said(f"{allowed} {caveat}", as_asked=False)

    def _label(self, entry: Entry, label: Label | None) -> Said:
        reports = (
            [Report(entry.row.id, label, self.user, Channel.DIGEST)] if entry.row.feature_version else []
        )
        return self._held() if Outcome.HELD in self.site.recorder.record(reports) else Said("")

    def _held(self) -> Said:
        text = self.words.gettext("The filter will learn from your answers once an administrator has looked.")
        return Said(text, as_asked=False)

    def _outlook(self, entry: Entry, good: bool) -> Said:
        _ = self.words.gettext
        again = decide_again(self.site, entry.row.id, self.user).values()
        if len(delivered := {each.action is Action.DELIVER for each in again}) != 1:
            return Said("")
        if delivered.pop():
            return Said(_("If it came again, it would reach your inbox."), as_asked=good)
        return Said(_("If it came again, it would not reach your inbox."), as_asked=not good)
