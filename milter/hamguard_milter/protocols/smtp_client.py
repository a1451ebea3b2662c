"""A connection to the next hop, in SMTP or LMTP (RFC 2033). It sends what it is given and reports replies."""

import asyncio
import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from hamguard_milter.protocols.delivery import DeliveryError
from hamguard_milter.protocols.smtp_codec import XFORWARD_GROUPS, MailPath, Reply, parse_reply_line, stuffed
from hamguard_milter.protocols.stream import HangupError, Stream

_PARAMETERS = {
    "SIZE": {"SIZE"},
    "8BITMIME": {"BODY"},
    "SMTPUTF8": {"SMTPUTF8"},
    "DSN": {"RET", "ENVID", "NOTIFY", "ORCPT"},
}
"""The MAIL and RCPT parameters that each extension brings."""

_BAD_PARAMETER = (500, 501, 504, 555)
_NOT_ABOUT_THE_MAIL = (421, 530)
"""Closing down, and "encrypt or log in first": these concern our connection, and must not bounce mail."""
_MOST_REPLY_LINES = 100
_GOODBYE_SECONDS = 2


@dataclass(frozen=True, slots=True)
class NextHop:
    url: str
    helo: str
    patience: float
    tls: ssl.SSLContext | None

    @property
    def lmtp(self) -> bool:
        return urlsplit(self.url).scheme == "lmtp"


class Client:
    """Every method raises DeliveryError if the connection fails, after which it is closed."""

    def __init__(self, hop: NextHop) -> None:
        self._hop = hop
        self._stream = Stream(hop.patience)
        self._extensions: dict[str, list[str]] = {}
        self._unknown_parameters: set[str] = set()
        self._in_transaction = False
        self._in_data = False

    @classmethod
    async def connect(cls, hop: NextHop) -> Self:
        client = cls(hop)
        await client._dial()
        try:
            client._require(await client._reply(), "the connection")
            await client._hello()
            await client._encrypt()
        except asyncio.CancelledError:
            client._stream.transport.abort()
            raise
        return client

    async def mail(self, sender: MailPath, forwarded: Mapping[str, str]) -> Reply:
        if self._in_transaction:
            self._require(await self._command("RSET"), "RSET")
        self._in_transaction = True
        await self._xforward(forwarded)
        sender = sender.without(self._unknown_parameters)
        reply = await self._command(f"MAIL FROM:{sender}")
        # Servers that offer no AUTH differ on whether they take AUTH=, and it is not worth a bounce.
        if reply.code in _BAD_PARAMETER and (plain := sender.without({"AUTH"})) != sender:
            reply = await self._command(f"MAIL FROM:{plain}")
        return reply

    async def rcpt(self, recipient: MailPath) -> Reply:
        return await self._command(f"RCPT TO:{recipient.without(self._unknown_parameters)}")

    async def data(self, message: bytes, recipients: int, replies: list[Reply]) -> None:
        """Append a reply for each recipient to `replies`, which keeps those that came before a failure."""
        await self._send(b"DATA\r\n")
        reply = await self._reply(go_ahead=True)
        if reply.code != 354:
            replies += [reply] * recipients
            return
        self._in_data = True
        for number, piece in enumerate(stuffed(message)):
            if number:
                await asyncio.sleep(0)
            await self._send(piece)
        if self._hop.lmtp:
            for _ in range(recipients):
                replies.append(await self._reply())
        else:
            replies += [await self._reply()] * recipients
        self._in_transaction = self._in_data = False

    async def close(self) -> None:
        try:
            if not self._in_data:
                self._stream.patience = min(self._hop.patience, _GOODBYE_SECONDS)
                with suppress(DeliveryError):
                    await self._command("QUIT")
        finally:
            self._stream.transport.abort()

    async def _dial(self) -> None:
        loop, url = asyncio.get_running_loop(), urlsplit(self._hop.url)
        try:
            async with asyncio.timeout(self._hop.patience):
                if url.hostname and url.port:
                    await loop.create_connection(lambda: self._stream, url.hostname, url.port)
                else:
                    await loop.create_unix_connection(lambda: self._stream, url.path)
        except (OSError, UnicodeError) as error:
            raise DeliveryError(f"Cannot connect to {self._hop.url}: {str(error) or 'Timed out'}") from error

    async def _hello(self) -> None:
        lmtp = self._hop.lmtp
        verb = "LHLO" if lmtp else "EHLO"
        reply = await self._command(f"{verb} {self._hop.helo}")
        if reply.permanent and not lmtp:
            reply = await self._command(f"HELO {self._hop.helo}")
        self._require(reply, verb)
        offers = (line.split() for line in reply.text.upper().split("\n")[1:])
        self._extensions = {words[0]: words[1:] for words in offers if words}
        self._unknown_parameters = {
            name
            for extension, names in _PARAMETERS.items()
            if extension not in self._extensions
            for name in names
        }

    async def _encrypt(self) -> None:
        context = self._hop.tls
        if context is None:
            return
        if "STARTTLS" in self._extensions and (await self._command("STARTTLS")).ok:
            try:
                await self._stream.start_tls(context, urlsplit(self._hop.url).hostname or "localhost")
            except HangupError as error:
                raise self._failure(str(error)) from error
            await self._hello()
        elif context.verify_mode == ssl.CERT_REQUIRED:
            raise self._failure('It offers no STARTTLS, which relay.tls = "verify" demands')

    async def _xforward(self, forwarded: Mapping[str, str]) -> None:
        offered = self._extensions.get("XFORWARD", [])
        for group in XFORWARD_GROUPS:
            if words := [
                f"{name}={forwarded[name]}" for name in group if name in forwarded and name in offered
            ]:
                # A refusal costs only detail in the next hop's log.
                await self._command(f"XFORWARD {' '.join(words)}")

    async def _command(self, line: str) -> Reply:
        await self._send(line.encode(errors="surrogateescape") + b"\r\n")
        return await self._reply()

    async def _send(self, data: bytes) -> None:
        try:
            await self._stream.send(data)
        except HangupError as error:
            raise self._failure(str(error)) from error

    async def _reply(self, go_ahead: bool = False) -> Reply:
        lines: list[str] = []
        more = True
        try:
            while more and len(lines) < _MOST_REPLY_LINES:
                code, text, more = parse_reply_line(await self._stream.readuntil())
                lines.append(text)
        except (HangupError, ValueError) as error:
            raise self._failure(str(error)) from error
        in_place = code >= 400 or (code == 354 if go_ahead else code < 300)
        if more or not in_place or code in _NOT_ABOUT_THE_MAIL:
            raise self._failure(f"It answered {code} {lines[0]}")
        return Reply(code, "\n".join(lines))

    def _require(self, reply: Reply, what: str) -> None:
        if not reply.ok:
            raise self._failure(f"It refused {what} with {reply.code} {' '.join(reply.text.split())}")

    def _failure(self, cause: str) -> DeliveryError:
        self._stream.transport.abort()
        return DeliveryError(f"The next hop {self._hop.url} failed: {cause}")
