"""Which account sent a message, what it may have in From, and which of its recipients are the site's own."""

import re
from dataclasses import replace

from hamguard_learner.mail.domains import is_within
from hamguard_learner.mail.headers import EMPTY_LINE, FIELD_VALUE
from hamguard_learner.mail.message import Mail
from hamguard_milter.envelope import Envelope, domain_of, in_ascii, is_among, mailbox
from hamguard_milter.live.options import Options

SENDMAIL = "sendmail"
"""The one account of all programs on the mail server's machine, since each can name any sender."""
PASSED_ON = "sendmail-forwarded"
"""For what they hand in and did not write. Strangers decide what that is, and must not stop the rest."""

_SEARCHED = 1 << 17
_RECEIVED = re.compile(rb"(?im)^received:(%s)" % FIELD_VALUE)
_ROUTED = re.compile(r"[%!@]")
"""Postfix sends dan%far.example@here on to dan@far.example."""
_AUTHENTICATED = re.compile(rb"\(Authenticated sender: ([^()\r\n]{1,320})\)")


def with_login(envelope: Envelope, message: bytes) -> Envelope:
    """Completed from the top Received field, which Postfix writes for the proxy and hides from a milter."""
    if not (envelope.local or envelope.way_in == "submission"):
        return envelope
    end = EMPTY_LINE.search(message, 0, _SEARCHED)
    received = _RECEIVED.search(message, 0, end.start() + 1 if end else _SEARCHED)
    if envelope.local:
        # With one, it was written elsewhere, and Sieve or fetchmail is passing it on.
        return envelope if received or not end else replace(envelope, login=SENDMAIL)
    named = received and _AUTHENTICATED.search(received[1])
    return replace(envelope, login=named[1].decode(errors="replace")) if named else envelope


def account_name(envelope: Envelope) -> str:
    name = envelope.login.strip().lower() or PASSED_ON * envelope.local
    return in_ascii(name) if "@" in name else name


def known_as(name: str, options: Options) -> list[str]:
    """The names under which an administrator may mean this account. A system user's login has no domain."""
    is_bare = "@" not in name and name not in (SENDMAIL, PASSED_ON)
    return [name, *(f"{name}@{each}" for each in options.alias_table.login_domains if is_bare)]


def has_own_from(mail: Mail, envelope: Envelope, options: Options) -> bool:
    if not (envelope.login and mail.sender) or mail.ambiguous_sender or mail.other_senders:
        return False
    return may_use(mail.sender, envelope, options)


def may_use(address: str, envelope: Envelope, options: Options) -> bool:
    """An account has the addresses whose mail it gets, and those that the settings give it.

    A program has those of its envelope sender, which Postfix's local_login_sender_maps can restrict.
    """
    aliases, name = options.alias_table, account_name(envelope)
    given = [each for known in known_as(name, options) for each in options.account_senders.get(known, ())]
    if is_among(address.lower(), given):
        return True
    if envelope.local:
        name = in_ascii(aliases.plain(envelope.sender))
        if name.partition("@")[0] == "root":
            return True
    readers = {in_ascii(aliases.plain(address)), *aliases.mailboxes(address)}
    return name in readers or any(
        name == local and (aliases.is_local(domain) or aliases.own_domains == (domain,))
        for local, _, domain in (each.rpartition("@") for each in readers)
    )


def credited(envelope: Envelope, options: Options) -> str:
    """Whose mail it is. An account cannot make contacts for another customer by naming them as its sender."""
    name, sender = account_name(envelope), mailbox(envelope.sender)
    if not (envelope.login and sender):
        return ""
    is_theirs = domain_of(name) in ("", domain_of(sender)) or may_use(sender, envelope, options)
    return sender if is_theirs else name


def is_hosted(recipient: str, envelope: Envelope, options: Options) -> bool:
    domain = domain_of(recipient)
    ours = *options.checks.own_domains, *options.related_domains
    is_ours = any(is_within(domain, each) for each in ours) or (
        bool(domain) and domain == domain_of(envelope.login)
    )
    return recipient in envelope.hosted or (is_ours and not _ROUTED.search(recipient.rpartition("@")[0]))


def contact_for(name: str, options: Options) -> str:
    """Whom the user of a paused account is to ask. Empty if nobody is known."""
    domain = domain_of(name) or next(iter(options.checks.own_domains), "")
    return options.contact or (domain and f"postmaster@{domain}")
