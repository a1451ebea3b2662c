"""Whose copies are meant. A scope is an address, a login, @ and a domain, or empty for everybody's."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from hamguard_milter.envelope import in_ascii, mailbox
from hamguard_store.records import Copy, LoggedVerdict

_DECIDED = "action", "reason", "spam", "shadow", "ruled", "score", "detail"


def scopes_of(copy: Copy, mailboxes: Collection[str]) -> set[str]:
    """`mailboxes` are all that the message reached. An alias that is one of them stands for it alone."""
    recipient = in_ascii(copy.recipient) if "@" in copy.recipient else copy.recipient
    names = {"", f"@{copy.domain}", copy.mailbox, copy.mailbox.partition("@")[0]}
    return names if recipient in mailboxes else {recipient, *names}


def scope_of(address: str) -> str:
    """Of an address as somebody typed it."""
    return in_ascii(mailbox(address)) if "@" in address else mailbox(address)


def within(copies: Sequence[Copy], scope: str) -> list[Copy]:
    mailboxes = {each.mailbox for each in copies}
    return [each for each in copies if not scope or scope in scopes_of(each, mailboxes)]


def narrowed(verdict: LoggedVerdict, scope: str) -> LoggedVerdict | None:
    """As if the message had gone to them alone. None if it did not go there."""
    own = within(verdict.copies, scope)
    if not scope:
        return replace(of_copies(verdict, own), label=verdict.label)
    return of_copies(verdict, own) if own else None


def of_copies(verdict: LoggedVerdict, copies: Iterable[Copy]) -> LoggedVerdict:
    own = tuple(copies)
    foremost = min(own, key=lambda each: (each.place is None, each.ruled, not each.spam))
    return replace(verdict, copies=own, **{name: getattr(foremost, name) for name in (*_DECIDED, "label")})


def by_outcome(verdict: LoggedVerdict) -> list[LoggedVerdict]:
    """One for each set of copies that fared alike; spam first."""
    alike: dict[object, list[Copy]] = {}
    for copy in sorted(verdict.copies, key=lambda each: not each.spam):
        alike.setdefault((copy.action, copy.reason, copy.spam, copy.detail), []).append(copy)
    return [of_copies(verdict, copies) for copies in alike.values()]
