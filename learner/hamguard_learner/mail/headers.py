"""The header section, and the form of a message that all its copies share."""

import hashlib
import re
from dataclasses import dataclass
from itertools import islice

from fast_mail_parser import PyMailMetadata, parse_email

from hamguard_learner.mail.charsets import with_whole_characters
from hamguard_learner.mail.padding import clip
from hamguard_learner.mail.parameters import in_plain_parameters

Fields = dict[bytes, list[bytes]]
"""Undecoded values by lower-case name. Names and values are in the order of the message."""

MAX_HEADER = 1 << 16
MAX_VALUE = 1 << 13
MAX_SEARCHED = 1 << 23
MAX_FROM_FIELDS = 20
OVERSIZED = b": oversized"
"""A key in Fields that marks a header longer than MAX_HEADER. No real field can have this name."""

_NAME = rb"(?:\xef\xbb\xbf)?+([!-9;-~]{1,100}+)"
FIELD_VALUE = rb"[^\n]*+(?:\n[ \t][^\n]*+)*+"
_FIELD = re.compile(rb"\n%s[ \t]*+:[ \t]*+(%s)" % (_NAME, FIELD_VALUE))
_FROM = re.compile(rb"\n(?:\xef\xbb\xbf)?+from[ \t]*+:[ \t]*+(%s)" % FIELD_VALUE, re.IGNORECASE)
_SECTION = re.compile(rb"(?:%s[ \t]*+:(?!//)%s\n?)*" % (_NAME, FIELD_VALUE))
_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf|\n++|>?From (?![ \t]*+:)[^\n]*+){0,8}+")
_ESCAPED_FROM = re.compile(rb"\n>++From ")
# Postfix breaks a longer line after 998 bytes, and goes on after a space.
_WRAPPED = re.compile(rb"\n (?<=(?<![^\n])[^\n]{998}\n )")
_IDENTITY = (b"from", b"to", b"cc", b"subject", b"date", b"message-id")
_ESSENTIAL = (*_IDENTITY, b"content-type", b"content-transfer-encoding")


@dataclass(frozen=True, slots=True)
class Message:
    fields: Fields
    body: bytes


def canonical(raw: bytes) -> bytes:
    """The message with LF line ends and without what relaying it, or saving it to a file or an mbox, adds."""
    text = raw
    if b"\r" in raw:
        text = raw.translate(None, b"\r") if b"\n" in raw else raw.replace(b"\r", b"\n")
    preamble = _PREAMBLE.match(text)
    text = text[preamble.end() if preamble else 0 :].rstrip()
    text = _WRAPPED.sub(b"", text) if len(text) <= MAX_SEARCHED else text
    return _ESCAPED_FROM.sub(b"\nFrom ", text, count=10_000) if b">From " in text else text


def split_message(text: bytes) -> Message:
    """Split a message in canonical form into header and body."""
    blank = text.find(b"\n\n")
    stop = blank if blank >= 0 else len(text)
    fields = _fields(b"\n" + text[:stop])
    if blank < 0 or b"from" not in fields:
        # Loose text, such as a Subject line with the body right below it.
        section = _SECTION.match(text, 0, MAX_HEADER)
        if section and section.end() < min(stop, MAX_HEADER - MAX_VALUE):
            return Message(_fields(b"\n" + section[0]), text[section.end() :])
    return Message(fields, text[stop + 2 :])


def find_fields(section: bytes, names: tuple[bytes, ...]) -> Fields:
    """The first of each named field, however much junk surrounds it. The section starts with a line end."""
    section = clip(section, MAX_SEARCHED)
    lowered = section.lower()
    fields: Fields = {}
    for name in names:
        at = lowered.find(b"\n%s:" % name)
        if at >= 0 and (field := _FIELD.match(section, at, at + MAX_SEARCHED // 16)):
            fields[name] = [_shorten(field[2])]
    return fields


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


def decode(fields: Fields, names: tuple[bytes, ...]) -> PyMailMetadata:
    """Decode the encoded words, addresses and file names in the named fields; blank if that fails."""
    lines = [b"%s: %s\n" % (name, _decodable(name, fields[name][0])) for name in names if name in fields]
    try:
        return parse_email(b"".join(lines) + b"X: \n\n", mode="metadata")
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException:  # A Rust panic is not an Exception.
        return parse_email(b"X: \n\n", mode="metadata")


def decode_text(value: bytes) -> str:
    """Any value, read as a subject is."""
    return decode({b"subject": [value]}, (b"subject",)).subject


def _decodable(name: bytes, value: bytes) -> bytes:
    return with_whole_characters(in_plain_parameters(value) if name.startswith(b"content-") else value)


def _fields(section: bytes) -> Fields:
    fields: Fields = {}
    for name, value in _FIELD.findall(section, 0, MAX_HEADER):
        fields.setdefault(name.lower(), []).append(value if len(value) < MAX_VALUE else _shorten(value))
    if len(section) > MAX_HEADER:
        for name, values in find_fields(section, _ESSENTIAL).items():
            fields[name] = values + fields.get(name, [])[1:]
        # A second From must not be able to hide behind padding.
        if authors := [_shorten(found[1]) for found in islice(_FROM.finditer(section), MAX_FROM_FIELDS)]:
            fields[b"from"] = authors
        fields[OVERSIZED] = []
    return fields


def _shorten(value: bytes) -> bytes:
    return value if len(value) < MAX_VALUE else clip(b" ".join(value.split()), MAX_VALUE)
