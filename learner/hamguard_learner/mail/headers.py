"""The header section, and the form of a message that all its copies share."""

import hashlib
import re
from typing import NamedTuple

from hamguard_learner.mail.padding import clip

Fields = dict[bytes, list[bytes]]
"""Undecoded values by lower-case name. Names and values are in the order of the message."""

MAX_HEADER = 1 << 20
MAX_FIELDS = 10_000
MAX_VALUE = 1 << 13
"""Of a longer field, the start and the end are kept. The Content- fields are kept whole."""
OVERSIZED = b": oversized"
"""A key in Fields that marks a header past the first two limits. No real field can have this name."""

_NAME = rb"(?>\xef\xbb\xbf)?+([!-9;-~]{1,100}+)"
FIELD_VALUE = rb"[^\n]*+(?>\n[ \t][^\n]*+)*+"
EMPTY_LINE = re.compile(rb"\n\r?\n")
_FIELD = re.compile(rb"\n%s[ \t]*+:[ \t]*+(%s)" % (_NAME, FIELD_VALUE))
_SECTION = re.compile(rb"(?:%s[ \t]*+:(?!//)%s\n?)*" % (_NAME, FIELD_VALUE))
_PREAMBLE = re.compile(rb"(?>\xef\xbb\xbf|\n++|>?From (?![ \t]*+:)[^\n]*+){0,8}+")
_ESCAPED_FROM = re.compile(rb"\n>++From ")
# Postfix breaks a longer line after 998 bytes, and goes on after a space.
_WRAPPED = re.compile(rb"\n (?<=(?<![^\n])[^\n]{998}\n )")
_MAX_UNWRAPPED = 1 << 23
_MAX_LOOSE = 56 << 10
_IDENTITY = (b"from", b"to", b"cc", b"subject", b"date", b"message-id")


class Message(NamedTuple):
    fields: Fields
    body: bytes


def canonical(raw: bytes) -> bytes:
    """The message with LF line ends and without what relaying it, or saving it to a file or an mbox, adds."""
    text = raw
    if b"\r" in raw:
        text = raw.translate(None, b"\r") if b"\n" in raw else raw.replace(b"\r", b"\n")
    preamble = _PREAMBLE.match(text)
    text = text[preamble.end() if preamble else 0 :].rstrip()
    text = _WRAPPED.sub(b"", text) if len(text) <= _MAX_UNWRAPPED else text
    return _ESCAPED_FROM.sub(b"\nFrom ", text, count=10_000) if b">From " in text else text


def split_message(text: bytes) -> Message:
    """Split a message in canonical form into header and body."""
    blank = text.find(b"\n\n")
    stop = blank if blank >= 0 else len(text)
    fields = _fields(text, stop)
    if blank < 0 or b"from" not in fields:
        # Loose text, such as a Subject line with the body right below it.
        section = _SECTION.match(text, 0, MAX_HEADER)
        if section and section.end() < min(stop, _MAX_LOOSE):
            return Message(_fields(text, section.end()), text[section.end() :])
    return Message(fields, text[stop + 2 :])


def first(fields: Fields, name: bytes) -> bytes:
    values = fields.get(name)
    return values[0] if values else b""


def digest(message: Message) -> str:
    """The identity of a message: what its author wrote, and nothing that delivery adds."""
    state = hashlib.sha256()
    for name in _IDENTITY:
        state.update(b" ".join(b" ".join(message.fields.get(name, ())).split()) + b"\n")
    state.update(message.body)
    return state.hexdigest()[:32]


def _fields(text: bytes, stop: int) -> Fields:
    found = _FIELD.findall(b"\n" + text[: min(stop, MAX_HEADER)])
    fields: Fields = {OVERSIZED: []} if stop > MAX_HEADER or len(found) > MAX_FIELDS else {}
    for name, value in found[:MAX_FIELDS]:
        if len(value) >= MAX_VALUE and not name.lower().startswith(b"content-"):
            value = clip(b" ".join(value.split()), MAX_VALUE)
        fields.setdefault(name.lower(), []).append(value)
    return fields
