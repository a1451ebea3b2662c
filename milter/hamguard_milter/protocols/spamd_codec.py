"""SpamAssassin's spamd protocol, with no I/O: one request, then one response."""

import re
import zlib
from dataclasses import dataclass
from enum import IntEnum

from hamguard_milter.protocols.room import Share
from hamguard_milter.protocols.smtp_codec import MessageBuffer
from hamguard_milter.protocols.stream import LONGEST_LINE, PIECE

PONG = b"SPAMD/1.5 0 PONG\r\n"

_REQUEST_LINE = re.compile(
    rb"(PING|SKIP|CHECK|SYMBOLS|REPORT|REPORT_IFSPAM|PROCESS|HEADERS|TELL) SPAMC/(\d{1,3})\.(\d{1,3})\s*"
)
_END_OF_HEAD = re.compile(rb"\n\r?\n")


class Status(IntEnum):
    """From sysexits.h."""

    EX_DATAERR = 65
    EX_TEMPFAIL = 75
    EX_PROTOCOL = 76


class SpamdError(ValueError):
    """A request that cannot be served. The text is a fixed phrase, fit for the status line."""

    def __init__(self, text: str, status: Status = Status.EX_PROTOCOL) -> None:
        super().__init__(text)
        self.status = status

    def __bytes__(self) -> bytes:
        return f"SPAMD/1.0 {self.status.value} {self.status.name} {self}\r\n".encode()


@dataclass(frozen=True, slots=True)
class Request:
    verb: str
    version: tuple[int, int]
    fields: dict[str, str]
    """By lower-case name."""
    message: bytes = b""

    def names_local(self, field: str) -> bool:
        """Whether TELL's Set or Remove means our own store, and not only a shared blocklist."""
        return "local" in self.fields.get(field, "").lower().replace(",", " ").split()


class RequestReader:
    def __init__(self, limit: int, share: Share | None = None) -> None:
        self._limit, self._share = limit, share
        self._start = b""
        self._body: _Body | None = None

    def feed(self, data: bytes) -> Request | None:
        """The request, once it is complete. Empty data means that the client has finished sending."""
        ended = not data
        if self._body is None:
            self._start += data
            line, newline, _ = self._start[:LONGEST_LINE].partition(b"\n")
            if newline and (head := _parse_head(line)).verb in ("PING", "SKIP"):
                return head
            end = _END_OF_HEAD.search(self._start, 0, LONGEST_LINE)
            if not end:
                if ended or len(self._start) >= LONGEST_LINE:
                    raise SpamdError("The request's header does not end")
                return None
            self._body = _Body(_parse_head(self._start[: end.start()]), self._limit, self._share)
            data = self._start[end.end() :]
        return self._body.feed(data, ended)


def _parse_head(head: bytes) -> Request:
    first, *lines = head.split(b"\n")
    match = _REQUEST_LINE.fullmatch(first)
    if not match:
        raise SpamdError("Bad request line")
    fields = {}
    for line in lines:
        name, colon, value = line.decode(errors="replace").partition(":")
        if not colon or "\0" in value:
            raise SpamdError("Bad header line")
        fields[name.strip().lower()] = value.strip()
    return Request(match[1].decode(), (int(match[2]), int(match[3])), fields)


class _Body:
    def __init__(self, head: Request, limit: int, share: Share | None) -> None:
        self._head = head
        self._content = MessageBuffer(limit, share)
        length = head.fields.get("content-length")
        if length is not None and not re.fullmatch(r"[0-9]{1,20}", length):
            raise SpamdError("Bad Content-length")
        self._missing = None if length is None else int(length)
        if (self._missing or 0) > limit:
            raise SpamdError("Message too large", Status.EX_DATAERR)
        compression = head.fields.get("compress")
        if compression is not None and compression.lower() != "zlib":
            raise SpamdError("Unknown compression")
        self._inflater = zlib.decompressobj() if compression else None

    def feed(self, data: bytes, ended: bool) -> Request | None:
        if self._missing is not None:
            data = data[: self._missing]
            self._missing -= len(data)
        self._check_room()
        self._add(data)
        if self._missing != 0 and not ended:
            return None
        if self._missing or (self._inflater and not self._inflater.eof):
            raise SpamdError("The message is cut short")
        return Request(self._head.verb, self._head.version, self._head.fields, self._content.message)

    def _add(self, data: bytes) -> None:
        if self._inflater is None:
            return self._keep(data)
        try:
            # In pieces, so that a compression bomb is stopped at the limit and not after it.
            while not self._inflater.eof and (piece := self._inflater.decompress(data, PIECE)):
                self._keep(piece)
                data = self._inflater.unconsumed_tail
        except zlib.error:
            raise SpamdError("Bad zlib data", Status.EX_DATAERR) from None
        return None

    def _keep(self, data: bytes) -> None:
        self._content.add(data)
        self._check_room()

    def _check_room(self) -> None:
        if self._content.overflowed:
            raise SpamdError("Message too large", Status.EX_DATAERR)
        if self._content.crowded_out:
            raise SpamdError("Too much mail at once", Status.EX_TEMPFAIL)


def response_head(*fields: str) -> bytes:
    return "".join(f"{line}\r\n" for line in ("SPAMD/1.1 0 EX_OK", *fields, "")).encode()
