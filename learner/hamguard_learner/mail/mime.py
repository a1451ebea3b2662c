"""MIME parts, found in one pass over the delimiter lines.

A tree parser's cost grows with depth times size, and it gives up on broken structure, which spam is full
of. This pass is linear, and treats what it cannot split as text.
"""

import binascii
import re
from collections.abc import Iterator
from typing import NamedTuple

from hamguard_learner.mail.charsets import decode_text, from_base64
from hamguard_learner.mail.headers import FIELD_VALUE, Fields, Message, canonical, first, split_message
from hamguard_learner.mail.parameters import read_parameters

MAX_PARTS = 5000
MAX_DEPTH = 100
"""As in Postfix, which refuses deeper mail if it has to read it."""
MESSAGE_TYPES = ("message/rfc822", "message/global")

_DELIMITER = re.compile(rb"\n--([^\n]*+)")
_HEADER_END = re.compile(rb"\n(?:(?=\n)|--([^\n]*+))")
_CONTENT_FIELD = re.compile(
    rb"\n(content-(?:type|transfer-encoding|disposition))[ \t]*+:[ \t]*+(%s)" % FIELD_VALUE, re.IGNORECASE
)
_COMMENT = re.compile(rb"\([^()]*+\)")
_TEXT_TYPES = ("text/plain", "text/html", "text/enriched")
_MEDIA_TYPE = re.compile(rb"(?>\s|\([^()]*+\))*+([a-z0-9.+-]{1,40})\s*+(/)\s*+([a-z0-9.+-]{1,80})", re.I)

Containers = dict[bytes, tuple[str, int]]
"""By boundary, the media type and the depth of each."""


class Part(NamedTuple):
    media_type: str
    container: str
    """The media type of the enclosing part; empty for the message itself."""
    depth: int
    encoding: str
    charset: str
    is_attachment: bool
    names: list[str]
    """Clients differ on whether `filename` or `name` counts, and in which form, so here are all."""
    parameters: dict[bytes, list[bytes]] | None
    """None if it has no header."""
    body: bytes = b""
    """Still transfer-encoded. Of a container, only what precedes its first child."""
    has_children: bool = False

    @property
    def is_text(self) -> bool:
        """A multipart whose boundary never comes is text too."""
        return self.media_type in _TEXT_TYPES or (not self.has_children and "multipart/" in self.media_type)

    @property
    def is_file(self) -> bool:
        return not self.has_children and (bool(self.names) or self.is_attachment or not self.is_text)

    @property
    def filename(self) -> str:
        return self.names[0] if self.names else ""

    def content(self) -> bytes:
        if self.encoding.startswith("base64"):
            return from_base64(self.body)
        if self.encoding.startswith("quoted-printable"):
            # RFC 2045 lets a relay add spaces to a line, even after a soft break.
            return binascii.a2b_qp(self.body.replace(b"= \n", b"=\n"))
        return self.body


def read_parts(message: Message, *, enter_messages: bool = True) -> list[Part]:
    """The message itself and then every part, containers included, in order. One past MAX_PARTS at most."""
    whole = _described(message.fields, "", 0)
    if whole.media_type.startswith("multipart/") or (enter_messages and _is_message(whole)):
        return list(_walk(whole, b"\n" + message.body, enter_messages))
    return [whole._replace(body=message.body)]


def without_files(raw: bytes) -> bytes:
    """The header and the text, in canonical form. Of each file, only the header that names it stays."""
    message = split_message(text := canonical(raw))
    body, kept, at = message.body, [text[: len(text) - len(message.body)]], 0
    for part in read_parts(message, enter_messages=False):
        start = max(body.find(part.body, at), at)
        is_file = part.is_file and bool(part.is_attachment or part.filename or not part.is_text)
        kept.append(body[at : start if is_file else start + len(part.body)])
        at = start + len(part.body)
    return b"".join(kept) + b"\n"


def _walk(part: Part, text: bytes, enter_messages: bool) -> Iterator[Part]:
    """`start` is always the offset of the line end just before a header or a body."""
    containers: Containers = {}
    start = 0
    for _ in range(MAX_PARTS + 1):
        if enter_messages and _is_message(part):
            yield part._replace(has_children=True)
            container, depth = part.media_type, part.depth
        else:
            boundaries = (
                part.parameters and "multipart/" in part.media_type and part.parameters.get(b"boundary")
            )
            own = [each.rstrip() for each in boundaries or () if each.strip()]
            containers |= dict.fromkeys(own, (part.media_type, part.depth))
            end, following, boundary = _next_delimiter(text, start, containers)
            yield part._replace(body=text[start + 1 : end], has_children=boundary in own)
            if not boundary:
                return
            start, (container, depth) = following, containers[boundary]
        fields, start = _part_header(text, start, containers)
        part = _described(fields, container, depth + 1)


def _part_header(text: bytes, start: int, containers: Containers) -> tuple[Fields, int]:
    """A part that ends before any blank line has none."""
    fields: Fields = {}
    for end in _HEADER_END.finditer(text, start):
        if end[1] is None:
            for name, value in _CONTENT_FIELD.findall(text, start, end.start()):
                fields.setdefault(name.lower(), []).append(value)
            return fields, end.end()
        if (line := end[1].rstrip()) in containers or line.removesuffix(b"--") in containers:
            break
    return fields, start


def _next_delimiter(text: bytes, start: int, containers: Containers) -> tuple[int, int, bytes]:
    """Where this part ends, where the next one starts, and the boundary that opens it."""
    end = len(text)
    for line in _DELIMITER.finditer(text, start):
        name = line[1].rstrip()
        if name in containers:
            return min(end, line.start()), line.end(), name
        if name.endswith(b"--") and name[:-2] in containers:
            end = min(end, line.start())
    return end, len(text), b""


def _described(fields: Fields, container: str, depth: int) -> Part:
    types, dispositions = fields.get(b"content-type", []), fields.get(b"content-disposition", [])
    declared = _MEDIA_TYPE.match(types[0]) if types else None
    default = "message/rfc822" if container == "multipart/digest" else "text/plain"  # RFC 2046, 5.1.5
    parameters = read_parameters(b";".join(types + dispositions).replace(b"\n", b""))
    encoding = _COMMENT.sub(b"", first(fields, b"content-transfer-encoding")).strip(b' \t\n"')
    names = map(decode_text, parameters.get(b"filename", []) + parameters.get(b"name", []))
    return Part(
        b"".join(declared.groups()).lower().decode() if declared else default,
        container,
        depth,
        encoding[:40].lower().decode("latin-1"),
        first(parameters, b"charset").strip(b"' ").partition(b" ")[0][:40].lower().decode("latin-1"),
        first(fields, b"content-disposition").lstrip()[:10].lower() == b"attachment",
        list(filter(None, dict.fromkeys(names))),
        parameters if fields else None,
    )


def _is_message(part: Part) -> bool:
    return part.media_type in MESSAGE_TYPES and part.encoding not in ("base64", "quoted-printable")
