"""A field's parameters, which RFC 2231 lets a sender encode and split anywhere."""

import re
from urllib.parse import unquote_to_bytes

from hamguard_learner.mail.charsets import to_text

_PARAMETER = re.compile(
    rb"""(?<![\w-])(boundary|charset|filename|name|x-spam-type)(?>(\*\d*+\*?+))?+\s*+=\s*+
    (?:"((?>[^"\\]++|\\.)*+)"? | ([^\s;]*+(?>\s++(?![\w*-]++\s*+=|\([^;()]*+\)\s*+(?:;|\Z))[^\s;]++)*+))""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
"""An unquoted value may have spaces. It ends at a semicolon, at another parameter or at a final comment."""
_ESCAPED = re.compile(rb'\\(["\\])')


def read_parameters(field: bytes) -> dict[bytes, list[bytes]]:
    """Every value of each, as clients differ on which counts. One in RFC 2231's form is first, in UTF-8."""
    values: dict[bytes, list[bytes]] = {}
    sections: dict[bytes, list[tuple[int, bool, bytes]]] = {}
    for name, stars, quoted, bare in _PARAMETER.findall(field):
        value = bare or (_ESCAPED.sub(rb"\1", quoted) if b"\\" in quoted else quoted)
        if stars:
            number = int(stars.strip(b"*")[-9:] or 0)
            sections.setdefault(name.lower(), []).append((number, stars.endswith(b"*"), value))
        else:
            values.setdefault(name.lower(), []).append(value)
    for name, pieces in sections.items():
        values.setdefault(name, []).insert(0, _joined(sorted(pieces)))
    return values


def _joined(sections: list[tuple[int, bool, bytes]]) -> bytes:
    charset, pieces = b"", []
    for place, (_, encoded, text) in enumerate(sections):
        if place == 0 and encoded and text.count(b"'") >= 2:
            charset, _language, text = text.split(b"'", 2)
        pieces.append(unquote_to_bytes(text) if encoded else text)
    return to_text(b"".join(pieces), charset.decode("latin-1").lower()).encode(errors="replace")
