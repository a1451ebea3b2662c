"""What the reader of each format gives: entries, and remarks on the lines that lose their meaning."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hamguard_learner.errors import HamguardError
from hamguard_learner.mail.domains import ascii_domain, is_public
from hamguard_store.records import RuleKind

ADDRESSES = "sender", "envelope"
"""A list that does not tell these apart gives a rule for each."""
NO_KIND = "It does not say whether to allow or to block. Add --allow or --block."
IGNORES_CASE = "The regular expression told capitals from small letters. A rule does not."

_KINDS: dict[str, RuleKind] = {
    **dict.fromkeys(("ok", "permit", "accept", "allow", "allowed", "whitelist", "safe"), "allow"),
    **dict.fromkeys(("reject", "discard", "deny", "block", "blocked", "blacklist"), "block"),
}
_RESERVED = "example", "test", "invalid", "local", "localhost", "localdomain", "internal", "lan"
_OCTETS = re.compile(r"(\d{1,3}(?:\.\d{1,3}){0,2})(?:\.\*?)*")
_GROUPS = re.compile(r"[0-9a-f]{1,4}(?::[0-9a-f]{1,4}){1,6}")
_NETWORK = re.compile(r"\[?(?:\d+(?:\.\d+){3}|[0-9a-f]*:[0-9a-f:.]*)\]?(?:/\d+\]?)?")
_WHOLE_DOMAIN = re.compile(r"(\*?@)?([\w-]+(?:\.[\w-]+)+)\.?")


class Line(NamedTuple):
    number: int
    text: str


@dataclass(frozen=True)
class Reading:
    """What the administrator, or else the file's name or format, says of the entries that do not say it."""

    kind: RuleKind | None = None
    match: str | None = None
    subdomains: bool | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    line: Line
    kind: RuleKind
    field: str
    pattern: str
    """As it would be typed, unless `is_glob`."""
    also: tuple[str, str] | None = None
    """A second condition."""
    is_glob: bool = False
    """It is for all of a subject, and each * and ? is a wildcard."""
    overlap: Literal["narrower", "first", "cancel"] = "narrower"
    """What the other program did where entries of both kinds matched."""


@dataclass(frozen=True, slots=True)
class Remark:
    line: Line
    reason: str
    carried: bool = False
    """The line gave a rule, which does not do quite the same."""


Found = Iterator[Entry | Remark]


def each_line(lines: Iterable[Line], read: Callable[[Line], Found]) -> Found:
    """A line that cannot be read costs only itself."""
    for line in lines:
        try:
            yield from list(read(line))
        except HamguardError as error:
            yield Remark(line, str(error))


def kind_named(word: str) -> RuleKind | None:
    return _KINDS.get(word.strip().lower())


def is_suffix(label: str) -> bool:
    return label in _RESERVED or is_public(label) or ascii_domain(label).startswith("xn--")


def network_in(key: str) -> str:
    """Empty if it is none. Postfix and SpamAssassin let an address stop short, for all that begin so."""
    if octets := _OCTETS.fullmatch(key):
        count = octets[1].count(".") + 1
        return f"{octets[1]}{'.0' * (4 - count)}/{8 * count}"
    if _GROUPS.fullmatch(key):
        return f"{key}::/{16 * (key.count(':') + 1)}"
    return key if _NETWORK.fullmatch(key) else ""


def pattern_for(key: str, field: str, subdomains: bool) -> str:
    """The key of a table or map, as a pattern. With an @ before it, a domain is that one alone."""
    if field in (*ADDRESSES, "link") and re.fullmatch(r"[\w-]+", key):
        return f".{key}"
    domain = _WHOLE_DOMAIN.fullmatch(key) if field in ADDRESSES else None
    return f"?*@{domain[2]}" if domain and (domain[1] or not subdomains) else key
