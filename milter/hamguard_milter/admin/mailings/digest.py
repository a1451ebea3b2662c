"""Choosing each user's most doubtful junk, and mailing them the list or a new link to their page."""

import re
import textwrap
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError
from hamguard_learner.mail.body import visible
from hamguard_milter import config
from hamguard_milter.admin.mailings.links import PREFIX, token_of
from hamguard_milter.admin.mailings.mailer import LINE, Letter, Mailer, Sent
from hamguard_milter.admin.users.words import Words
from hamguard_milter.envelope import domain_of, in_ascii, is_among
from hamguard_milter.feedback.scopes import narrowed
from hamguard_milter.filter.verdict import Reason
from hamguard_milter.site import Site
from hamguard_store.database import Store
from hamguard_store.queries.people import mailings
from hamguard_store.queries.site import state
from hamguard_store.records import Digest, LoggedVerdict

OLDEST = timedelta(days=8)
"""How far back a digest looks: a week, and a day for one that is late."""
REASONS = Reason.MODEL, Reason.STARTER, Reason.CHECKS, Reason.REPORTED
"""What a rule or the fixed policy junked is not in doubt. A report puts spam just over the threshold."""
LINKS_AN_HOUR = 5
_COPIES = 20
_PLAIN_ADDRESS = re.compile(r"[\w!#$%&'*+/=?^`{|}~-]+(?:\.[\w!#$%&'*+/=?^`{|}~-]+)*@[\w.-]+")
_LINK = re.compile(r"(?<=\w)\.(?=\w\w)|:(?=//)")


def choose(
    site: Site, only: Collection[str] = (), due: datetime | None = None
) -> dict[str, list[LoggedVerdict]]:
    """By user, what their next digest would list. None for a user with nothing new, or one since `due`."""
    settings, oldest = site.settings.digest, site.store.now() - OLDEST
    if not settings.to:
        raise HamguardError(
            'Digests are off. Say who gets them, as in digest.to = ["@example.com"], and reload.'
        )
    chosen = {}
    with site.store.reading() as db:
        users = {_reader(settings, *each) for each in mailings.with_junk(db, oldest, REASONS)} - {""}
        for user in sorted(users.intersection(only) if only else users):
            last = mailings.last_sent(db, user) or oldest
            if mailings.preferences_of(db, user).digests and not (due and last >= due):
                chosen[user] = _for_user(db, settings, user, max(last, oldest))
    return {user: rows for user, rows in chosen.items() if rows}


def send_digests(site: Site, only: Collection[str] = (), due: datetime | None = None) -> Sent:
    """The caller holds the lease."""
    chosen, mailer = choose(site, only, due), Mailer(site)
    with site.store.writing() as db:
        made = {user: _new_digest(site, db, user, rows) for user, rows in chosen.items()}
        letters = [_list(site, db, mailer, digest, chosen[user]) for user, digest in made.items()]

    def settled(user: str) -> None:
        with site.store.writing() as db:
            mailings.note_sent(db, made[user])

    return mailer.send(letters, settled)


def send_link(site: Site, typed: str, language: str) -> Sent:
    """To a user who has asked for one. Whoever typed the address must not learn what comes of this."""
    settings, user = site.settings.digest, user_at(site, typed)
    served = is_among(user, settings.to) or domain_of(user) in site.options.checks.own_domains
    if not (served and _PLAIN_ADDRESS.fullmatch(user)) or is_among(user, settings.skip):
        return Sent()
    with site.store.writing() as db:
        state.lock(db)
        asked = mailings.links_since(db, user, site.store.now() - timedelta(hours=1))
        if asked >= LINKS_AN_HOUR or not mailings.is_known(db, user):
            return Sent()
        words, digest = (
            Words(mailings.preferences_of(db, user).language or language),
            _new_digest(site, db, user, []),
        )
        link = _link(site, db, digest)
    _, mailer = words.gettext, Mailer(site)
    opening = _("Somebody, probably you, asked for a link to the spam filter’s page for {user}:", user=user)
    paragraphs = (
        _wrapped(opening),
        link,
        _warning(digest, words),
        _wrapped(_("If you did not ask, you need do nothing.")),
    )
    return mailer.send(
        [mailer.write(user, _("Your link to the spam filter"), "\n\n".join(paragraphs) + "\n")]
    )


def user_at(site: Site, typed: str) -> str:
    """An alias for one person stands for them."""
    aliases = site.options.alias_table
    first, *others = aliases.mailboxes(typed)
    return in_ascii(aliases.plain(typed)) if others else first


def why_not(site: Site, user: str) -> str:
    """Empty if the user gets digests."""
    with site.store.reading() as db:
        subscribed = mailings.preferences_of(db, user).digests
    why = _left_out(site.settings.digest, user) or "they have unsubscribed; --resume undoes that" * (
        not subscribed
    )
    return why and f"{user[:80]} gets no digest: {why}."


def subscribe(store: Store, user: str, *, wanted: bool) -> bool:
    """Returns whether that changed anything."""
    with store.writing() as db:
        before = mailings.preferences_of(db, user)
        if before.digests != wanted:
            mailings.prefer(db, replace(before, digests=wanted))
    return before.digests != wanted


def _reader(settings: config.Digest, recipient: str, mailbox: str) -> str:
    """Who hears of a copy: its mailbox's owner, or else the address that it was sent to. Empty for nobody."""
    names = (
        () if is_among(recipient, settings.skip) or is_among(mailbox, settings.skip) else (mailbox, recipient)
    )
    return next((in_ascii(each) for each in names if not _left_out(settings, each)), "")


def _left_out(settings: config.Digest, user: str) -> str:
    if not _PLAIN_ADDRESS.fullmatch(user):
        return "that is not a whole address, or it needs quotes"
    if not is_among(user, settings.to):
        return "digest.to does not cover that address"
    return "that address is in digest.skip" if is_among(user, settings.skip) else ""


def _for_user(db: Connection, settings: config.Digest, user: str, since: datetime) -> list[LoggedVerdict]:
    """One of each mailing comes before any second, so that a flood does not push out the rest."""
    found = mailings.most_doubtful(db, user, since, REASONS, _COPIES * settings.messages)
    different: dict[str, LoggedVerdict] = {}
    for row in filter(None, (narrowed(each, user) for each in found)):
        if any(_reader(settings, each.recipient, each.mailbox) == user for each in row.copies):
            different.setdefault(row.digest, row)
    firsts = {(row.sender, row.subject): row for row in reversed(different.values())}
    rows = sorted(different.values(), key=lambda row: firsts[row.sender, row.subject] is not row)
    return rows[: settings.messages]


def _new_digest(site: Site, db: Connection, user: str, rows: list[LoggedVerdict]) -> Digest:
    now = site.store.now()
    until = (now + timedelta(site.settings.digest.link_days)).replace(microsecond=0)
    return mailings.add(db, user, [row.id for row in rows], now, until)


def _link(site: Site, db: Connection, digest: Digest) -> str:
    return f"{site.settings.digest.url}{PREFIX}/{token_of(digest, mailings.link_key(db))}"


def _list(site: Site, db: Connection, mailer: Mailer, digest: Digest, rows: list[LoggedVerdict]) -> Letter:
    user, link = digest.recipient, _link(site, db, digest)
    words = Words(mailings.preferences_of(db, user).language or site.settings.digest.language)
    _ = words.gettext

    def entry(row: LoggedVerdict) -> str:
        sender = _inert(row.sender_name + f" <{row.sender}>" * bool(row.sender))
        lines = (
            _("From: {sender}", sender=sender or _("(no address)")),
            _("Subject: {subject}", subject=_inert(row.subject) or _("(no subject)")),
            _("Arrived: {when}", when=words.when(row.at)),
        )
        return "\n".join(
            textwrap.fill(each, LINE, initial_indent="  ", subsequent_indent="    ") for each in lines
        )

    paragraphs = [
        _wrapped(
            _("Of the mail to {user} that went to Junk, the filter is least sure about this:", user=user)
        ),
        *map(entry, rows),
        _wrapped(_("To move any of it to your inbox, to see the rest, or to stop these lists, open:")),
        link,
        _warning(digest, words),
    ]
    subject = words.ngettext("Is this message spam?", "Are these {count} messages spam?", len(rows))
    return mailer.write(user, subject, "\n\n".join(paragraphs) + "\n", stop=f"{link}/stop")


def _warning(digest: Digest, words: Words) -> str:
    _, day = words.gettext, words.day(digest.expires_at)
    return _wrapped(
        _("The link works until {day} and asks for no password, so do not forward this message.", day=day)
    )


def _wrapped(text: str) -> str:
    return textwrap.fill(text, LINE, break_on_hyphens=False)


def _inert(text: str) -> str:
    """A spammer wrote it, so it becomes one line with nothing that a mail client would make a link of."""
    shown = "".join(each if each.isprintable() else " " for each in visible(text, set()))
    return _LINK.sub(r"[\g<0>]", " ".join(shown.split())[:100])
