"""MIME parts, found in one pass over the delimiter lines.

A tree parser's cost grows with depth times size, and it gives up on broken structure, which spam is full
of. This pass is linear, has no depth limit, and treats what it cannot split as text.
"""

import binascii
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass

import webencodings

from hamguard_learner.mail.headers import Entity, Fields, decode, first, split_header
from hamguard_learner.mail.padding import clip, squeeze

MAX_DELIMITERS = 25_000
MAX_HEADER_BYTES = 1 << 20
"""Once the parts' headers add up to this, only the fields that say how to decode a part are read."""

_DELIMITER = re.compile(rb"\n--([^\n]*+)")
_MEDIA_TYPE = re.compile(rb"[a-z0-9.+-]{1,40}/[a-z0-9.+-]{1,80}")
_BOUNDARY = re.compile(rb'boundary\s*+=\s*+(?:"([^"]++)"|([^\s;"]++))', re.IGNORECASE)
_CHARSET = re.compile(rb"""charset\s*+=\s*+["']?([\w.:-]{1,40})""")
_NOT_BASE64 = bytes(set(range(256)) - set(f"{string.ascii_letters}{string.digits}+/".encode()))


@dataclass(frozen=True, slots=True)
class Part:
    media_type: str
    fields: Fields
    body: bytes
    """Still transfer-encoded. Of a container, only what precedes its first child."""
    container: str
    """The media type of the enclosing part; empty for the message itself."""

    @property
    def charset(self) -> str:
        label = _CHARSET.search(first(self.fields, b"content-type").lower())
        return label[1].decode() if label else ""

    @property
    def encoding(self) -> str:
        return first(self.fields, b"content-transfer-encoding")[:40].strip().lower().decode("latin-1")

    @property
    def filename(self) -> str:
        names = (b"content-type", b"content-disposition")
        if not any(b"name" in first(self.fields, name).lower() for name in names):
            return ""
        attachments = decode(self.fields, names).attachments
        return attachments[0].filename if attachments else ""

    def content(self) -> bytes:
        if self.encoding.startswith("base64"):
            letters = self.body.partition(b"=")[0].translate(None, _NOT_BASE64)
            return binascii.a2b_base64(letters + (b"A==" if len(letters) % 4 == 1 else b"=="))
        return binascii.a2b_qp(self.body) if self.encoding.startswith("quoted-printable") else self.body


def to_text(content: bytes, charset: str) -> str:
    """Decode by the WHATWG label. Without a usable one, bytes that are not UTF-8 stay distinct."""
    encoding = None if charset == "us-ascii" else webencodings.lookup(charset)
    if encoding is None or encoding.name == "replacement":
        return content.decode("utf-8", "surrogateescape")
    return str(webencodings.decode(content, encoding)[0])


def read_parts(message: Entity, *, enter_messages: bool = True) -> list[Part]:
    """The message itself and then every part, containers included, in order."""
    parts = [Part(_media_type(message.fields), message.fields, message.body, "")]
    if parts[0].media_type.startswith("multipart/") or (enter_messages and _is_message(parts[0])):
        return list(_walk(message.fields, _with_bounded_delimiters(b"\n" + message.body), enter_messages))
    return parts


def _walk(fields: Fields, text: bytes, enter_messages: bool) -> Iterator[Part]:
    containers: dict[bytes, str] = {}
    start, container = 0, ""
    for _ in range(MAX_DELIMITERS):
        media_type = _media_type(fields, container)
        if media_type.startswith("multipart/") and (name := _BOUNDARY.search(first(fields, b"content-type"))):
            containers[(name[1] or name[2]).rstrip()] = media_type
        if enter_messages and _is_message(part := Part(media_type, fields, b"", container)):
            yield part
            start, container = start + text.startswith(b"\n", start), media_type
        else:
            end, following, parent = _next_delimiter(text, start - 1, containers)
            yield Part(media_type, fields, text[start:end], container)
            if following >= len(text):
                return
            start, container = following, parent
        fields, start = _part_header(text, start)


def _part_header(text: bytes, start: int) -> tuple[Fields, int]:
    delimiter = text.find(b"\n--", start - 1)
    return split_header(text, start, len(text) if delimiter < 0 else delimiter + 1)


def _next_delimiter(text: bytes, start: int, containers: dict[bytes, str]) -> tuple[int, int, str]:
    """Where this part ends, where the next one starts, and the type of the next one's container."""
    end = len(text)
    for line in _DELIMITER.finditer(text, max(start, 0)):
        name = line[1].rstrip()
        if name in containers:
            return min(end, line.start()), line.end() + 1, containers[name]
        if name.endswith(b"--") and name[:-2] in containers:
            end = min(end, line.start())
    return end, len(text), ""


def _with_bounded_delimiters(text: bytes) -> bytes:
    if len(text) > MAX_DELIMITERS and text.count(b"\n--") > MAX_DELIMITERS:
        text = squeeze(text, MAX_DELIMITERS)
        while (count := text.count(b"\n--")) > MAX_DELIMITERS:
            text = clip(text, len(text) * MAX_DELIMITERS // count * 3 // 4)
    return text


def _media_type(fields: Fields, container: str = "") -> str:
    declared = _MEDIA_TYPE.match(first(fields, b"content-type")[:200].lstrip().lower())
    if declared:
        return declared[0].decode()
    return "message/rfc822" if container == "multipart/digest" else "text/plain"  # RFC 2046, 5.1.5


def _is_message(part: Part) -> bool:
    return part.media_type in ("message/rfc822", "message/global") and part.encoding != "base64"
