"""What the mail server says about a message, and the form in which its addresses are compared."""

import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hamguard_learner.mail.domains import ascii_domain

if TYPE_CHECKING:
    from asyncio import Future

_DOMAIN = re.compile(r"(?=.{,253}$)(?:[a-z0-9_-]{1,63}\.)+(?![0-9]+$)[a-z0-9_-]{1,63}")
_NEVER_SPLIT = re.compile(r"mailer-daemon|double-bounce|owner-.*|.+-request")


@dataclass(frozen=True, slots=True)
class Envelope:
    """What is known of a message besides its bytes. Empty means unknown."""

    way_in: str = ""
    sender: str = ""
    recipients: tuple[str, ...] = ()
    client_address: str = ""
    helo: str = ""
    login: str = ""
    """Set only when the mail server vouches that one of its own users sent the message."""
    queue_id: str = ""
    may_reject: bool = False
    """Whether the sender is still connected, so that a refusal makes no backscatter."""
    local: bool = False
    """A program on the mail server's own machine handed it in, through `sendmail`."""
    hosted: Collection[str] = frozenset()
    """The recipients that the mail server says it delivers itself."""
    system_users: Collection[str] = frozenset()
    """Those that are, or may lead to, a user of its machine, who can have a .forward."""
    divertible: bool = field(default=False, compare=False)
    """Whether it goes on to a mail server that follows aliases, and a recipient can be taken off it."""
    movable: Callable[[Mapping[str, Sequence[str]]], Awaitable[Collection[str]]] | None = field(
        default=None, compare=False
    )
    """Where all recipients share one copy: which of these can have theirs sent to Junk all the same.

    Each comes with the addresses that lead to its mailboxes: its own, unless it is an alias.
    """
    untaken: "Future[Mapping[str, str]] | None" = field(default=None, compare=False)
    """Where hamguard passes the message on: in time, the next hop's reply for each recipient who lacks it."""

    @property
    def from_inside(self) -> bool:
        return bool(self.login) or self.local

    @property
    def may_split(self) -> bool:
        """Whether each recipient can be given a copy with its own header."""
        return self.way_in in ("smtp", "submission")

    @property
    def from_mail_server(self) -> bool:
        """If so, an empty sender is that of a bounce, and not an unknown one."""
        return self.may_split or self.way_in == "milter"


def mailbox(address: str) -> str:
    """An address in lower case and without its +extension."""
    return without_extension(address.strip().lower(), "+")


def without_extension(address: str, delimiters: str) -> str:
    """As Postfix splits it: at the first of any of the delimiters, but for a few names."""
    local, at, domain = address.rpartition("@")
    ends = [end for each in delimiters if (end := local.find(each)) >= 0]
    if not ends or min(ends) == 0 or ("-" in delimiters and _NEVER_SPLIT.fullmatch(local)):
        return address
    return local[: min(ends)] + at + domain


def mailboxes(addresses: Iterable[str]) -> list[str]:
    """Each address's mailbox, once and in order."""
    return list(filter(None, dict.fromkeys(map(mailbox, addresses))))


def in_ascii(address: str) -> str:
    """An address, or a domain alone, with the domain as DNS has it."""
    local, at, domain = address.rpartition("@")
    return local + at + ascii_domain(domain)


def in_unicode(address: str) -> str:
    """The reverse of `in_ascii`. A domain that is not valid punycode stays as it is."""
    local, at, domain = address.rpartition("@")
    with suppress(UnicodeError):
        return local + at + domain.lower().encode("ascii").decode("idna")
    return address


def spellings(address: str) -> list[str]:
    """An address as it is written, and with its domain in punycode and in Unicode."""
    if "@" not in address or (address.isascii() and "xn--" not in address):
        return [address]
    return list(dict.fromkeys([address, in_ascii(address), in_unicode(in_ascii(address))]))


def domain_of(address: str) -> str:
    """Empty for a name with no @."""
    return ascii_domain(address.rpartition("@")[2]) if "@" in address else ""


def is_among(address: str, patterns: Collection[str]) -> bool:
    """A pattern is an address, `name@` or `@domain`."""
    forms = in_ascii(address), f"{address.rpartition('@')[0] or address}@", f"@{domain_of(address)}"
    return any(form in patterns for form in forms)


def parse_domain(text: str) -> str:
    """A domain as somebody typed it, in the form that `domain_of` gives."""
    domain = ascii_domain(text.strip().removeprefix("@")[:300])
    if not _DOMAIN.fullmatch(domain):
        raise ValueError(f"{text[:80]!a} is not a domain, such as example.com")
    return domain
