"""The mailbox in which a logged copy lies, and moving it there."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.messages.forwarding import forward
from hamguard_milter.envelope import domain_of, in_ascii, spellings
from hamguard_milter.filter.verdict import Action
from hamguard_milter.protocols.context import destination
from hamguard_milter.protocols.delivery import DeliveryError
from hamguard_milter.protocols.dovecot import DovecotMailboxes
from hamguard_milter.protocols.mailboxes import Filed, Mailboxes, NoSuchUser, OwnMaildirs
from hamguard_milter.site import Site
from hamguard_store.queries.log import withheld
from hamguard_store.records import Copy, LoggedVerdict, Withheld

OUT_OF_REACH = "hamguard cannot reach the mailboxes. Set release.socket, as docs/how-to/dovecot.md says."

Answer = TypeVar("Answer", Filed | None, bool)


class MailboxFault(HamguardError):
    """The mail store is out of order. Trying again is safe."""


class Reach:
    """For one action. Copies that share a mailbox move together, so each mailbox is asked once.

    Its methods raise DeliveryError. With `domain`, no mailbox outside that is touched.
    """

    def __init__(self, site: Site, domain: str = "") -> None:
        target, service = destination(site.settings, site.home), site.settings.release.socket
        self._site, self._options, self._domain = site, site.options, domain
        self.forwarded: list[str] = []
        """The aliases for which withheld mail has been sent on."""
        delimiters = site.options.recipient_delimiter
        self._maildirs = OwnMaildirs(target, delimiters) if isinstance(target, Path) else None
        self._dovecot = DovecotMailboxes(service) if service else None
        self._answers: dict[tuple[str, str], Any] = {}

    def covers(self, row: LoggedVerdict) -> bool:
        return (
            self._in_maildirs(row)
            or self._dovecot is not None
            or any(self._withheld(row, each) for each in row.copies)
        )

    def require(self, row: LoggedVerdict) -> None:
        if not self.covers(row):
            raise HamguardError(OUT_OF_REACH)

    def users(self, row: LoggedVerdict, copy: Copy) -> list[str]:
        """The Maildir relay knows no aliases. The log knows neither a catch-all nor a table added since."""
        if self._withheld(row, copy):
            return [copy.recipient]
        users = [copy.recipient if self._in_maildirs(row) else copy.mailbox]
        if not self._in_maildirs(row) and copy.mailbox == in_ascii(copy.recipient):
            aliases = self._options.alias_table
            users = [*aliases.mailboxes(copy.recipient), in_ascii(aliases.names(copy.recipient)[-1])]
        return [each for each in dict.fromkeys(users) if each and self._domain in ("", domain_of(each))]

    def find(self, row: LoggedVerdict, copy: Copy) -> Filed | None:
        found = self._ask(row, copy, lambda mailboxes, user: mailboxes.find(user, row.id))
        return min(filter(None, found), key=lambda each: each.junk, default=None)

    def recall(self, row: LoggedVerdict, copy: Copy) -> Filed | None:
        found = self._ask(row, copy, lambda mailboxes, user: mailboxes.recall(user, row.id))
        return next(filter(None, found), None)

    def restore(self, row: LoggedVerdict, copy: Copy, folder: str) -> bool:
        if kept := self._withheld(row, copy):
            if (row.id, kept.recipient) not in self._answers:
                self._answers[row.id, kept.recipient] = sent = forward(self._site, kept)
                self.forwarded += [kept.recipient] * sent
            return bool(self._answers[row.id, kept.recipient])
        return any(self._ask(row, copy, lambda mailboxes, user: mailboxes.restore(user, row.id, folder)))

    def _withheld(self, row: LoggedVerdict, copy: Copy) -> Withheld | None:
        """If only an alias's outside members were left out, theirs is the copy under the alias's name."""
        if copy.action != Action.JUNK:
            return None
        with self._site.store.reading() as db:
            kept = next(
                (each for each in withheld.of_verdict(db, row.id) if each.recipient == copy.recipient), None
            )
        whole = kept is not None and self._options.alias_table.plain(kept.targets[0]) == kept.recipient
        return kept if whole or copy.mailbox == in_ascii(copy.recipient) else None

    def _in_maildirs(self, row: LoggedVerdict) -> bool:
        return self._maildirs is not None and row.way_in in ("smtp", "submission")

    def _ask(self, row: LoggedVerdict, copy: Copy, act: Callable[[Mailboxes, str], Answer]) -> list[Answer]:
        mailboxes = self._maildirs if self._in_maildirs(row) else self._dovecot
        if mailboxes is None:
            raise DeliveryError(OUT_OF_REACH)
        answers = []
        for user in self.users(row, copy):
            for login in self._logins(user):
                with suppress(NoSuchUser):
                    if (row.id, login) not in self._answers:
                        self._answers[row.id, login] = act(mailboxes, login)
                    answers.append(self._answers[row.id, login])
                    break
        if not answers:
            raise NoSuchUser("Dovecot has no such user. If it is an alias, name its table in policy.aliases.")
        return answers

    def _logins(self, user: str) -> list[str]:
        """A system user's has no domain."""
        own = self._options.checks.own_domains
        is_local = "@" in user and (not own or domain_of(user) in (*own, *self._options.local_domains))
        return [*spellings(user), *[user.rpartition("@")[0]] * is_local]
