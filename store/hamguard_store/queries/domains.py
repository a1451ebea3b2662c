"""What belongs to one hosted domain, or to one user."""

from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import ColumnElement, or_


class Party(NamedTuple):
    """A user under each of their names, or everybody in a domain with those of its logins that have none."""

    names: tuple[str, ...] = ()
    domain: str = ""

    def has(self, address: ColumnElement[str]) -> ColumnElement[bool]:
        named = address.in_(self.names)
        return named | is_at(address, self.domain) if self.domain else named

    def has_extended(self, address: ColumnElement[str], delimiters: str) -> ColumnElement[bool]:
        """With or without an extension."""
        extended = (
            address.startswith(local + each, autoescape=True) & address.endswith(at + domain, autoescape=True)
            for local, at, domain in (name.rpartition("@") for name in self.names)
            for each in (delimiters if at else ())
        )
        return or_(self.has(address), *extended)


def is_at(address: ColumnElement[str], domain: str) -> ColumnElement[bool]:
    return or_(*(address.endswith(ending, autoescape=True) for ending in _endings(domain)))


def _endings(domain: str) -> tuple[str, ...]:
    """Addresses are stored as they were written, so a domain in punycode has two spellings."""
    with suppress(UnicodeError):
        if "xn--" in domain:
            return f"@{domain}", "@" + domain.encode().decode("idna")
    return (f"@{domain}",)
