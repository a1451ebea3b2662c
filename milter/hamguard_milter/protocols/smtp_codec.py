"""SMTP's syntax (RFC 5321), with no I/O: replies, paths, XFORWARD and the transparency of DATA."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hamguard_milter.protocols.room import Share
from hamguard_milter.protocols.stream import PIECE

END_OF_DATA = b"\r\n.\r\n"
XFORWARD_GROUPS = (("NAME", "ADDR", "PORT"), ("PROTO", "HELO", "IDENT", "SOURCE"))
"""Postfix's attributes, in groups that each fit on one command line."""
XFORWARD_NAMES = tuple(name for group in XFORWARD_GROUPS for name in group)

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_PATH = re.compile(r'\s*+(?:<((?>"(?>[^"\\]|\\.)*+"|[^>])*+)>|([^\s<>]++))(\s.*)?', re.ASCII)
_SOURCE_ROUTE = re.compile(r"^@[^:]*:")
_REPLY_LINE = re.compile(rb"([2-5]\d\d)(?:([ -])(.*))?", re.DOTALL)
_UNPRINTABLE = re.compile(rb"[^ -~]")
_XTEXT_ESCAPE = re.compile(r"\+([2-7][0-9A-F])")
_LONE_DOT = re.compile(rb"\.(?<=[\r\n]\.)(?=[\r\n])")


@dataclass(frozen=True, slots=True)
class Reply:
    code: int
    text: str
    """Printable ASCII, with a line feed between the lines of a long reply."""

    @classmethod
    def of(cls, line: str) -> Self:
        return cls(int(line[:3]), printable(line[4:].encode(errors="replace")))

    @property
    def ok(self) -> bool:
        return self.code < 300

    @property
    def permanent(self) -> bool:
        return self.code >= 500

    def __str__(self) -> str:
        *first, last = self.text.split("\n")
        return "".join(f"{self.code}-{line}\r\n" for line in first) + f"{self.code} {last}"


OK = Reply(250, "2.0.0 Ok")
TRY_LATER = Reply(451, "4.3.0 Temporary failure, try again later")
SPAM = Reply(550, "5.7.1 Message refused as spam")
NO_ROOM = Reply(452, "4.3.1 Too much mail at once, try again later")
TOO_LARGE = Reply(552, "5.3.4 Message too large")


def parse_reply_line(line: bytes) -> tuple[int, str, bool]:
    """The code, the text, and whether more lines follow."""
    match = _REPLY_LINE.fullmatch(line.rstrip(b"\r\n"))
    if not match:
        raise ValueError(f"not an SMTP reply: {line[:80]!r}")
    return int(match[1]), printable(match[3] or b""), match[2] == b"-"


def printable(text: bytes) -> str:
    return _UNPRINTABLE.sub(b"?", text).decode()


def readable(text: str) -> str:
    """Text from the wire without the surrogates that stand for invalid UTF-8, which cannot be stored."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


@dataclass(frozen=True, slots=True)
class MailPath:
    """The argument of MAIL or RCPT, spelled as the client spelled it."""

    address: str
    parameters: tuple[str, ...] = ()

    @classmethod
    def parse(cls, argument: str, keyword: str) -> Self | None:
        """Read `FROM:<address> ...` or `TO:<address> ...`. Judging the address is left to the next hop."""
        if argument[: len(keyword)].upper() != keyword or _CONTROL.search(argument):
            return None
        match = _PATH.fullmatch(argument, len(keyword))
        if not match:
            return None
        parameters = (match[3] or "").replace("\t", " ").split(" ")
        return cls(match[1] or match[2] or "", tuple(filter(None, parameters)))

    @property
    def mailbox(self) -> str:
        return readable(_SOURCE_ROUTE.sub("", self.address))

    @property
    def declared_size(self) -> int:
        sizes = (re.fullmatch(r"(?i)SIZE=([0-9]{1,20})", parameter) for parameter in self.parameters)
        return max((int(size[1]) for size in sizes if size), default=0)

    def without(self, keywords: set[str]) -> Self:
        kept = (each for each in self.parameters if each.partition("=")[0].upper() not in keywords)
        return replace(self, parameters=tuple(kept))

    def at_junk(self, detail: str = "Junk") -> Self:
        """The `user+Junk` address, or the like. One with an extension, quotes or no domain is left alone."""
        local, _, domain = self.address.rpartition("@")
        if not local or any(special in local for special in '+"@'):
            return self
        return replace(self, address=f"{local}+{detail}@{domain}")

    def __str__(self) -> str:
        return " ".join((f"<{self.address}>", *self.parameters))


def parse_xforward(argument: str) -> dict[str, str] | None:
    """The attributes by upper-case name, their values still in xtext."""
    pairs = [word.partition("=") for word in argument.split(" ") if word]
    if not pairs or _CONTROL.search(argument) or not all(equals for _, equals, _ in pairs):
        return None
    return {name.upper(): value for name, _, value in pairs if name.upper() in XFORWARD_NAMES}


def xforward_text(value: str) -> str:
    """An attribute's value as plain text; empty if the client did not know it."""
    if value.upper() in ("[UNAVAILABLE]", "[TEMPUNAVAIL]"):
        return ""
    return readable(_XTEXT_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), value))


def bare_address(client: str) -> str:
    """An IP address without the tag that mail servers put before IPv6 (RFC 5321 section 4.1.3)."""
    return re.sub(r"(?i)^IPv6:", "", client)


class MessageBuffer:
    """Collects a message in a single copy. Past the limit, or with no room left, it only counts."""

    def __init__(self, limit: int, share: Share | None = None) -> None:
        self._allowed, self._share = limit, share
        self._content = io.BytesIO()

    def add(self, data: bytes) -> None:
        self._allowed -= len(data)
        if self._content.closed:
            return
        if self.overflowed or (data and self._share and not self._share.take(len(data), self._discard)):
            self._discard()
        else:
            self._content.write(data)

    def _discard(self) -> None:
        self._content.close()
        if self._share:
            self._share.give_back()

    @property
    def refusal(self) -> Reply | None:
        return TOO_LARGE if self.overflowed else NO_ROOM if self.crowded_out else None

    @property
    def overflowed(self) -> bool:
        return self._allowed < 0

    @property
    def crowded_out(self) -> bool:
        return self._content.closed and not self.overflowed

    @property
    def message(self) -> bytes:
        return self._content.getvalue()


class DataReader(MessageBuffer):
    """Undoes dot-stuffing in bulk. Only CRLF ends a line, so only CRLF.CRLF ends the message."""

    def __init__(self, limit: int, share: Share | None = None) -> None:
        super().__init__(limit, share)
        # The line end of the DATA command, which makes the first line like any other.
        self._held = b"\r\n"
        self._to_skip = len(self._held)

    def feed(self, data: bytes) -> bytes | None:
        """None while the message goes on; at its end, the bytes that follow it."""
        data = self._held + data
        content, found, rest = data.partition(END_OF_DATA)
        if found:
            self._add_unstuffed(content + b"\r\n")
            return rest
        self._held = next(END_OF_DATA[:n] for n in (4, 3, 2, 1, 0) if data.endswith(END_OF_DATA[:n]))
        self._add_unstuffed(data[: len(data) - len(self._held)])
        return None

    def _add_unstuffed(self, content: bytes) -> None:
        if content:
            self.add(content.replace(b"\r\n.", b"\r\n")[self._to_skip :])
            self._to_skip = 0


def stuffed(message: bytes) -> Iterator[bytes]:
    """The message as DATA sends it, in pieces, the last of which has the final dot.

    A dot that stands alone after a bare CR or LF is doubled as well. A lenient next hop would take it for
    the end of the message, and what follows for commands: SMTP smuggling.
    """
    for start in range(0, len(message), PIECE):
        # What a dot needs depends on the two bytes before it and the one after.
        before = (b"\r\n" + message[max(start - 2, 0) : start])[-2:]
        piece, after = message[start : start + PIECE], message[start + PIECE : start + PIECE + 1]
        last = b"" if after else b".\r\n" if message.endswith(b"\r\n") else b"\r\n.\r\n"
        yield _stuff(before, piece, after or b"\r") + last
    if not message:
        yield b".\r\n"


def _stuff(before: bytes, piece: bytes, after: bytes) -> bytes:
    # Neither neighbour may change, so a dot among them stands as an ordinary byte.
    text = before.replace(b".", b"x") + piece + after.replace(b".", b"x")
    return _LONE_DOT.sub(b"..", text.replace(b"\r\n.", b"\r\n.."))[len(before) : -1]
