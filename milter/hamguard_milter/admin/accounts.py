"""Accounts that have sent spam or too much: the evidence, telling an administrator, and resuming them."""

import logging
import textwrap
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError, NotFound
from hamguard_milter.admin.mailings.mailer import LINE, Mailer
from hamguard_milter.envelope import Envelope
from hamguard_milter.filter.accounts import PASSED_ON, SENDMAIL, account_name, contact_for, known_as
from hamguard_milter.filter.ledger import PERIOD
from hamguard_milter.site import Site
from hamguard_store.queries.people import accounts
from hamguard_store.records import Account

log = logging.getLogger(__name__)

_CURES = {
    SENDMAIL: "find the program that did",
    PASSED_ON: "find the Sieve script or program that forwards it",
}


@dataclass(frozen=True)
class Sent:
    at: datetime
    id: str
    recipients: int
    client_address: str
    spam: bool
    score: float
    subject: str
    """Only of spam."""


@dataclass(frozen=True)
class Flagged:
    """The fields are public."""

    name: str
    domain: str
    paused: bool
    """False if it was only flagged, as in shadow mode."""
    since: datetime
    reason: str
    messages: list[Sent]
    """Its last ones, newest first. If it is paused, the first was refused."""

    @property
    def in_words(self) -> str:
        state = "is paused" if self.paused else "would be paused, but its mail is not stopped"
        cure = _CURES.get(self.name, "change its password")
        resume = (
            ", delete its spam from the queue, and run hamguard accounts resume with its name" * self.paused
        )
        return f"The account {self.name!a} {state}. {self.reason} If that was not meant, {cure}{resume}."


def flagged_accounts(site: Site, db: Connection, domain: str = "") -> list[Flagged]:
    return [_flagged(site, each) for each in accounts.flagged(db, site.store.now() - PERIOD, domain)]


def list_accounts(site: Site, domain: str = "") -> list[Flagged]:
    with site.store.reading() as db:
        return flagged_accounts(site, db, domain)


def resume(site: Site, typed: str, domain: str = "") -> str:
    """Its counts start afresh."""
    name = account_name(Envelope(login=typed))
    logins = [each for each in (name, name.partition("@")[0]) if name in known_as(each, site.options)]
    with site.store.writing() as db:
        for account in filter(None, (accounts.find(db, each, lock=True) for each in logins)):
            if account.flagged_at and domain in ("", account.domain):
                accounts.save(db, Account(account.name, account.domain, account.sent_at))
                return f"{account.name} can send again."
    raise NotFound(f"No account {typed[:80]!a} is paused.")


def tell_of_new(site: Site) -> None:
    """For the keeper. A letter that could not be sent is tried again."""
    with site.store.reading() as db:
        untold = [each for each in accounts.flagged(db, site.store.now() - PERIOD) if not each.told]
    for account in untold:
        with site.store.writing() as db:
            if not accounts.note_told(db, account.name, told=True):
                continue
        flagged, told = _flagged(site, account), False
        try:
            told = _mail(site, flagged)
        finally:
            if not told:
                with site.store.writing() as db:
                    accounts.note_told(db, account.name, told=False)
        if not told:
            raise HamguardError(f"The mail server put off the letter about {account.name!a}.")
        log.warning("%s", flagged.in_words)


def _mail(site: Site, flagged: Flagged) -> bool:
    """Not to the account itself, which its thief reads. False if nobody has it, and somebody yet may."""
    settings, own = site.settings, site.settings.domains.get(flagged.domain)
    for_site = settings.report.to or (contact_for("", site.options),)
    readers = {*for_site, contact_for(flagged.name, site.options), *(own.report_to if own else ())} - {
        "",
        *known_as(flagged.name, site.options),
    }
    if not (readers and settings.mailer.sender):
        return True
    lines = [
        f"  {each.at.astimezone():%-d %b %H:%M}  {'spam' if each.spam else 'good'}"
        f"  {each.recipients:5,} recipients  from {each.client_address or 'an unknown client'}"
        for each in flagged.messages
    ]
    ending = "The console has their subjects under Accounts, as has hamguard accounts list."
    paragraphs = flagged.in_words, "Its last messages:"
    text = "\n\n".join(
        [*(textwrap.fill(each, LINE) for each in paragraphs), "\n".join(lines), textwrap.fill(ending, LINE)]
    )
    subject = f"The account {ascii(flagged.name)[1:-1]} {'is paused' if flagged.paused else 'may be stolen'}"
    mailer = Mailer(site)
    sent = mailer.send([mailer.write(each, subject, text + "\n") for each in sorted(readers)])
    for recipient, answer in sent.refused.items():
        log.warning("The mail server refused the letter on a paused account for %a: %a", recipient, answer)
    return bool(sent.taken) or not sent.unfinished


def _flagged(site: Site, account: Account) -> Flagged:
    messages = [Sent(datetime.fromtimestamp(each.at, UTC), *each[1:]) for each in reversed(account.recent)]
    paused = account.paused and site.options.pauses(account.domain)
    return Flagged(
        account.name, account.domain, paused, account.flagged_at or account.sent_at, account.why, messages
    )
