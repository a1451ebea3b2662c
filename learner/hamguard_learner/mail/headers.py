"""The header section, and the form of a message that all its copies share."""

import hashlib
import re
from dataclasses import dataclass

from fast_mail_parser import PyMailMetadata, parse_email

Fields = dict[bytes, list[bytes]]
"""Undecoded values by lower-case name. Names and values are in the order of the message."""

MAX_HEADER = 1 << 16
MAX_VALUE = 1 << 13

_NAME = rb"[!-9;-~]{1,100}+"
_VALUE = rb"[^\n]*+(?:\n[ \t][^\n]*+)*+"
_FIELD = re.compile(rb"\n(%s)[ \t]*+:[ \t]*+(%s)" % (_NAME, _VALUE))
_FIELD_START = re.compile(rb"%s[ \t]*+:(?!//)" % _NAME)
_SECTION = re.compile(rb"(?:%s[ \t]*+:(?!//)%s\n?)*+" % (_NAME, _VALUE))
_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf|\n++|>?From (?![ \t]*+:)[^\n]*+){0,8}+")
_ESCAPED_FROM = re.compile(rb"\n>++From ")
_IDENTITY = (b"from", b"to", b"cc", b"subject", b"date", b"message-id")
_ESSENTIAL = (*_IDENTITY, b"content-type", b"content-transfer-encoding")


@dataclass(frozen=True, slots=True)
class Entity:
    """A message or a MIME part."""

    fields: Fields
    body: bytes


def canonical(raw: bytes) -> bytes:
    """The message with LF line ends and without what saving it to a file or an mbox adds."""
    text = raw.translate(None, b"\r") if b"\n" in raw else raw.replace(b"\r", b"\n")
    preamble = _PREAMBLE.match(text)
    text = text[preamble.end() if preamble else 0 :].rstrip()
    return _ESCAPED_FROM.sub(b"\nFrom ", text, count=10_000) if b">From " in text else text


def split_header(text: bytes, start: int, end: int) -> tuple[Fields, int]:
    """The fields of the entity in text[start:end], and the offset of its body."""
    if not _FIELD_START.match(text, start, end):
        return {}, start
    stop = text.find(b"\n\n", start, end)
    if stop < 0:
        section = _SECTION.match(text, start, min(end, start + MAX_HEADER))
        stop = section.end() if section else start
    return _fields(b"\n" + text[start:stop]), stop + text[stop : stop + 2].count(b"\n")


def read_entity(text: bytes) -> Entity:
    fields, body_start = split_header(text, 0, len(text))
    return Entity(fields, text[body_start:])


def first(fields: Fields, name: bytes) -> bytes:
    values = fields.get(name)
    return values[0] if values else b""


def digest(message: Entity) -> str:
    """The identity of a message: what its author wrote, and nothing that delivery adds."""
    state = hashlib.sha256()
    for name in _IDENTITY:
        state.update(b" ".join(b" ".join(message.fields.get(name, ())).split()) + b"\n")
    state.update(message.body)
    return state.hexdigest()[:32]


def decode(fields: Fields, names: tuple[bytes, ...]) -> PyMailMetadata:
    """The named fields with encoded words, addresses and file names decoded; blank if they defeat the parser."""
    lines = [b"%s: %s\n" % (name, fields[name][0]) for name in names if name in fields]
    try:
        return parse_email(b"".join(lines) + b"X: \n\n", mode="metadata")
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException:  # A Rust panic is not an Exception.
        return parse_email(b"X: \n\n", mode="metadata")


def _fields(section: bytes) -> Fields:
    fields: Fields = {}
    for name, value in _FIELD.findall(section, 0, MAX_HEADER):
        fields.setdefault(name.lower(), []).append(value if len(value) < MAX_VALUE else _shorten(value))
    if len(section) > MAX_HEADER:
        _add_essential(fields, section)
    return fields


def _add_essential(fields: Fields, section: bytes) -> None:
    """Find the fields that junk has pushed past MAX_HEADER."""
    lowered = section.lower()
    for name in _ESSENTIAL:
        at = lowered.find(b"\n%s:" % name, MAX_HEADER - MAX_VALUE)
        if at >= 0 and (field := _FIELD.match(section, at, at + MAX_HEADER)):
            value = _shorten(field[2])
            earlier = [seen for seen in fields.get(name, ()) if not value.startswith(seen)]
            fields[name] = [*earlier, value]


def _shorten(value: bytes) -> bytes:
    value = b" ".join(value.split())
    return value if len(value) < MAX_VALUE else value[: MAX_VALUE // 2] + value[-MAX_VALUE // 2 :]
