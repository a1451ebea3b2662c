"""Who From names, as a mail client reads it. Clients accept much that RFC 5322 does not."""

import re
from typing import NamedTuple

from hamguard_learner.mail.body import visible
from hamguard_learner.mail.charsets import decode_text
from hamguard_learner.mail.headers import OVERSIZED, Fields
from hamguard_learner.mail.padding import ends

MAX_ADDRESS = 254
MAX_NAMED = 10

_ADDRESS = re.compile(
    rb"""(?:"([^"]{1,200}+)"|(?<![^\s<>()\[\],;:"])([^\s<>()\[\],;:"@]{1,200}+))
         @([^\s<>()\[\],;:"'@?]{1,255}+|\[[\w.:]{1,60}+\])(?!@)""",
    re.VERBOSE,
)
_SAID_IN_PASSING = re.compile(rb'"(?>[^"\\]|\\.){0,300}+"(@?)|\([^()]*+\)')
_BRACKETED = re.compile(rb"<[^<>]*+>")
_FILLING = re.compile(rb"\([^()]*+\)|(?<!\s)\s++(?=[@.])|(?<=[@.])\s++")
_BEFORE_A_DOT = re.compile(rb"(@[\w.-]{1,253}+)\s++(?=\.\w)")
_SPREAD = re.compile(rb"(?:(?<!\s)\s++)?@\s*+(?=[^\s<>,;@]++\s*+(?:[,;]|\Z))")
"""The middle of `a @ b.example`, but not of the name in `Ann @ Work <a@b.example>`."""
_ITEM = re.compile(rb'(?>"[^"]*+"|[^,;])++')
_ENCODED_WORD = re.compile(rb"=\?[^?\s]++\?.\?[^?]*+\?=")
_PLAIN = re.compile(
    rb"""\s*+(?:(?:"([^"\\]*+)"\s*+|([^"@()<>,;:]*+))(<))?  # a name
         ([\w+=.-]++@[\w.'-]++)(?<![.'])(?(3)>)\s*+""",
    re.VERBOSE,
)
_LAST_RESORT = re.compile(rb"(?<![^\s<])[^\s<>@]*+(?>@[^\s<>@]++)++")
_NEEDS_QUOTES = re.compile(rb"[\s<>()\[\],;:@]")
_PUNCTUATION = re.compile(rb'["\\<>\n]')


class Author(NamedTuple):
    address: str = ""
    """In lower case. Of several, the first that is in angle brackets."""
    name: str = ""
    others: tuple[str, ...] = ()
    """The other addresses that a program could take for the author's."""
    ambiguous: bool = False
    """It may have others, so no check of it can be trusted."""


def read_author(fields: Fields) -> Author:
    written = fields.get(b"from", [])[:MAX_NAMED]
    only = len(written) == 1 and OVERSIZED not in fields
    if only and (plain := _PLAIN.fullmatch(written[0])):
        return Author(_storable(plain[4].decode()), decode_text(plain[1] or plain[2] or b"").strip())
    values = list(map(_without_filling, written))
    said = b",".join(_SAID_IN_PASSING.sub(_unless_an_address, value) for value in values)
    said = _SPREAD.sub(b"@", said)
    openly, whole = _ENCODED_WORD.sub(b" ", said), b" ".join(values)
    in_the_open = _addresses(openly)
    named = in_the_open or _addresses(said) or _addresses(whole) or _addresses(_decoded(whole))
    if not named:
        odd = _LAST_RESORT.search(whole)
        return Author(_storable(odd[0].decode(errors="replace")) if odd else "", _name(whole), ambiguous=True)
    bracketed = _addresses(b" ".join(_BRACKETED.findall(said)))
    address, *others = sorted(named, key=lambda each: each not in bracketed)
    half_named = any(b"@" in item and not _ADDRESS.search(item) for item in _ITEM.findall(openly))
    return Author(
        address,
        _name(values[0]),
        tuple(ends(others, MAX_NAMED)),
        ambiguous=not only or len(in_the_open) != 1 or half_named,
    )


def addresses_in(value: bytes) -> list[str]:
    """Of a field such as To."""
    return _addresses(_ENCODED_WORD.sub(b" ", _SAID_IN_PASSING.sub(_unless_an_address, value)))


def _without_filling(value: bytes) -> bytes:
    spaced = value.replace("\N{NO-BREAK SPACE}".encode(), b" ")
    return _BEFORE_A_DOT.sub(rb"\1", _BRACKETED.sub(lambda found: _FILLING.sub(b"", found[0]), spaced))


def _decoded(value: bytes) -> bytes:
    return decode_text(value).encode(errors="replace")


def _unless_an_address(quoted: re.Match[bytes]) -> bytes:
    return quoted[0] if quoted[1] else b"" if quoted[0].startswith(b"(") else b" "


def _addresses(text: bytes) -> list[str]:
    written = [
        b"%b@%b" % (b'"%b"' % quoted if _NEEDS_QUOTES.search(quoted) else quoted or bare, domain)
        for quoted, bare, domain in _ADDRESS.findall(text)
    ]
    return list(dict.fromkeys(_storable(each.decode(errors="replace")) for each in written))


def _name(value: bytes) -> str:
    """All before the address, however it is punctuated."""
    before = value.rpartition(b"<")[0] if b"<" in value else _ADDRESS.sub(b"", value).strip(b" ()")
    name = _PUNCTUATION.sub(b"", before).strip(b" \t,;:")
    return decode_text(name).strip()


def _storable(address: str) -> str:
    """Without what a reader cannot see. One that is too long keeps its domain."""
    shown = visible(address, set()).replace("\N{BRAILLE PATTERN BLANK}", "")
    shown = shown if shown.isprintable() else "".join(filter(str.isprintable, shown))
    return shown.lower().strip().lstrip("'").rstrip(".")[-MAX_ADDRESS:]
