"""The milter protocol's packets, version 6, with no I/O. The letters and bits are those of libmilter."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntFlag
from typing import Self

VERSION = 6
LARGEST_PACKET = 4 << 20
"""Body chunks have 64 KB at most, but a header field comes whole."""


class MilterError(ValueError):
    """The peer is not speaking the milter protocol."""


class Command:
    ABORT = b"A"
    BODY = b"B"
    CONNECT = b"C"
    MACROS = b"D"
    END_OF_MESSAGE = b"E"
    HELO = b"H"
    NEXT_CONNECTION = b"K"
    HEADER = b"L"
    MAIL = b"M"
    END_OF_HEADER = b"N"
    NEGOTIATE = b"O"
    QUIT = b"Q"
    RCPT = b"R"
    DATA = b"T"
    UNKNOWN = b"U"


class Edit(IntFlag):
    ADD_HEADERS = 0x01
    ADD_RECIPIENTS = 0x04
    DELETE_RECIPIENTS = 0x08
    CHANGE_HEADERS = 0x10


HEADER_EDITS = Edit.ADD_HEADERS | Edit.CHANGE_HEADERS
RECIPIENT_EDITS = Edit.ADD_RECIPIENTS | Edit.DELETE_RECIPIENTS
LEADING_SPACE = 0x100000
NO_REPLY = {
    Command.HEADER: 0x80,
    Command.CONNECT: 0x1000,
    Command.HELO: 0x2000,
    Command.MAIL: 0x4000,
    Command.RCPT: 0x8000,
    Command.DATA: 0x10000,
    Command.UNKNOWN: 0x20000,
    Command.END_OF_HEADER: 0x40000,
    Command.BODY: 0x80000,
}
"""The steps before the end of a message, each with the option that lets it go unanswered."""
ANSWERED = Command.MAIL, Command.RCPT
"""A check may refuse these."""


@dataclass(frozen=True, slots=True)
class Options:
    version: int
    edits: int
    steps: int

    @classmethod
    def agree(cls, offer: bytes) -> Self:
        """Take what we can use from the mail server's offer."""
        if len(offer) < 12:
            raise MilterError("the offer of options is cut short")
        version, edits, steps = struct.unpack_from("!III", offer)
        if version < 2 or edits & HEADER_EDITS != HEADER_EDITS:
            raise MilterError("the mail server does not let a milter add and remove header fields")
        wanted_steps = sum(bit for step, bit in NO_REPLY.items() if step not in ANSWERED) | LEADING_SPACE
        return cls(min(version, VERSION), edits & (HEADER_EDITS | RECIPIENT_EDITS), steps & wanted_steps)

    def __bytes__(self) -> bytes:
        return _packet(Command.NEGOTIATE, struct.pack("!III", self.version, self.edits, self.steps))


class PacketReader:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The command and payload of each packet that is now complete."""
        buffer = self._buffer
        buffer += data
        while len(buffer) >= 4:
            length = int.from_bytes(buffer[:4])
            if not 0 < length <= LARGEST_PACKET:
                raise MilterError(f"a packet claims to have {length} bytes")
            if len(buffer) < 4 + length:
                return
            packet = bytes(buffer[4 : 4 + length])
            del buffer[: 4 + length]
            yield packet[:1], packet[1:]


def strings(payload: bytes, at_least: int = 1) -> list[bytes]:
    *found, rest = payload.split(b"\0")
    if rest or len(found) < at_least:
        raise MilterError("a string is missing or not terminated")
    return found


def client_address(payload: bytes) -> bytes:
    """From CONNECT: host name, NUL, family, and for IP families a port and the address."""
    _, _, rest = payload.partition(b"\0")
    if not rest:
        raise MilterError("CONNECT names no address family")
    return strings(rest[3:])[0] if rest[:1] in b"46" else b""


def is_local(payload: bytes) -> bool:
    """Whether CONNECT is the one that Postfix makes up for mail from `sendmail`. No connection has port 0."""
    return payload == b"localhost\x004\x00\x00127.0.0.1\x00"


def macros(payload: bytes) -> dict[bytes, bytes]:
    """The values by name, without braces. The first byte names the command that they are for."""
    words = strings(payload[1:], at_least=0)
    if not payload or len(words) % 2:
        raise MilterError("macros do not come in pairs")
    return {name.strip(b"{}"): value for name, value in zip(words[::2], words[1::2], strict=True)}


def _packet(letter: bytes, payload: bytes = b"") -> bytes:
    return (len(payload) + 1).to_bytes(4) + letter + payload


def _terminated(*words: str) -> bytes:
    return b"".join(word.encode(errors="surrogateescape") + b"\0" for word in words)


CONTINUE = _packet(b"c")
TEMPFAIL = _packet(b"t")
DISCARD = _packet(b"d")


def refuse(reply: str) -> bytes:
    return _packet(b"y", _terminated(reply.replace("%", "%%")))


def prepend_header(name: str, value: str) -> bytes:
    return _packet(b"i", bytes(4) + _terminated(name, value))


def delete_header(name: str, occurrence: int) -> bytes:
    return _packet(b"m", occurrence.to_bytes(4) + _terminated(name, ""))


def replace_recipient(old: str, *new: str) -> bytes:
    added = b"".join(_packet(b"+", _terminated(f"<{each}>")) for each in new)
    return added + _packet(b"-", _terminated(f"<{old}>"))
