"""The SMTP proxy: aiosmtpd's command loop, with a transaction that the next hop answers step by step."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from aiosmtpd.smtp import SMTP, syntax

from hamguard_milter.envelope import Envelope, mailbox
from hamguard_milter.filter.verdict import Action, Verdict
from hamguard_milter.protocols.context import Context
from hamguard_milter.protocols.delivery import DeliveryError
from hamguard_milter.protocols.smtp_codec import (
    OK,
    SPAM,
    TOO_LARGE,
    TRY_LATER,
    XFORWARD_NAMES,
    DataReader,
    MailPath,
    Reply,
    bare_address,
    parse_xforward,
    printable,
    xforward_text,
)
from hamguard_milter.protocols.stream import LONGEST_LINE, HangupError, Stream

log = logging.getLogger(__name__)
# aiosmtpd logs every command, raw.
logging.getLogger("mail.log").setLevel(logging.ERROR)

_VERBS = (
    "HELO",
    "EHLO",
    "STARTTLS",
    "XFORWARD",
    "MAIL",
    "RCPT",
    "DATA",
    "RSET",
    "NOOP",
    "VRFY",
    "HELP",
    "QUIT",
)
_COMMANDS = [f"smtp_{verb}" for verb in _VERBS]
_OUT_OF_TURN = Reply(503, "5.5.1 MAIL, RCPT and DATA must be accepted in that order")


async def converse(stream: Stream, context: Context, way_in: str) -> None:
    await Proxy(stream, context, way_in).run()


class Proxy(SMTP):
    """Runs on a Stream and not as aiosmtpd's own protocol, whose disconnect and timer cancel a delivery."""

    command_size_limit = LONGEST_LINE

    def __init__(self, stream: Stream, context: Context, way_in: str) -> None:
        super().__init__(None, enable_SMTPUTF8=True, hostname=context.name, ident="ESMTP hamguard")
        self.command_size_limits = defaultdict(lambda: LONGEST_LINE)
        self.session = self._create_session()
        self.transport = stream.transport
        self._reader = stream  # type: ignore[assignment]
        # aiosmtpd closes its writer on a hangup, and `run` must still be able to send a 421 after that.
        self._writer = self  # type: ignore[assignment]
        self._stream = stream
        self._context = context
        self._limits = context.settings.limits
        self._way_in = way_in
        self._delivery = context.new_delivery()
        self._set_post_data_state()

    def __dir__(self) -> list[str]:
        # aiosmtpd finds its commands by inspecting every attribute, anew for each connection.
        return _COMMANDS

    async def run(self) -> None:
        try:
            await self._handle_client()
        except HangupError as reason:
            with suppress(HangupError):
                await self.push(f"421 4.4.2 {self.hostname} {reason}")
        finally:
            await self._delivery.close()

    def close(self) -> None:
        """End the command loop."""
        self.transport = None

    async def push(self, status: str | bytes | Reply) -> None:
        if not isinstance(status, Reply):
            # aiosmtpd quotes the client in some of its own replies.
            status = printable(status if isinstance(status, bytes) else status.encode(errors="replace"))
        await self._stream.send(f"{status}\r\n".encode())

    async def handle_exception(self, error: Exception) -> str:
        if isinstance(error, DeliveryError):
            log.warning("%s", error)
        else:
            log.error("A fault in the SMTP proxy deferred a message", exc_info=error)
        return str(TRY_LATER)

    def _reset_timeout(self, duration: float | None = None) -> None:
        """The stream times each wait for the client, so no timer runs while we are the slow one."""

    def _set_post_data_state(self) -> None:
        self._sender: MailPath | None = None
        self._recipients: list[MailPath] = []
        self._forwarded: dict[str, str] = {}
        self._stream.busy = False
        self._stream.share.give_back()

    @syntax("EHLO hostname")
    async def smtp_EHLO(self, hostname: str | None) -> None:
        if not hostname:
            return await self.push("501 5.5.4 Syntax: EHLO hostname")
        self._greeted_by(hostname)
        offers = [f"SIZE {self._limits.message_bytes}", "PIPELINING", "8BITMIME", "SMTPUTF8", "DSN"]
        if self._context.tls and not self._stream.encrypted:
            offers.append("STARTTLS")
        return await self.push(
            Reply(250, "\n".join([self.hostname, *offers, f"XFORWARD {' '.join(XFORWARD_NAMES)}"]))
        )

    @syntax("STARTTLS")
    async def smtp_STARTTLS(self, arg: str | None) -> None:
        if not self._context.tls or self._stream.encrypted:
            return await self.push("454 4.7.0 TLS not available")
        await self.push("220 2.0.0 Ready to start TLS")
        self._greeted_by(None)
        await self._stream.start_tls(self._context.tls)
        self.transport = self._stream.transport
        return None

    @syntax("XFORWARD attribute=value ...")
    async def smtp_XFORWARD(self, arg: str | None) -> None:
        if self._sender:
            return await self.push("503 5.5.1 A transaction is under way")
        if (attributes := parse_xforward(arg or "")) is None:
            return await self.push("501 5.5.4 Syntax: XFORWARD attribute=value ...")
        self._forwarded |= attributes
        return await self.push(OK)

    @syntax("MAIL FROM:<address> [parameters]")
    async def smtp_MAIL(self, arg: str | None) -> None:
        if not await self.check_helo_needed():
            await self.push(await self._begin(MailPath.parse(arg or "", "FROM:")))

    @syntax("RCPT TO:<address> [parameters]")
    async def smtp_RCPT(self, arg: str | None) -> None:
        await self.push(await self._add(MailPath.parse(arg or "", "TO:")))

    @syntax("DATA")
    async def smtp_DATA(self, arg: str | None) -> None:
        if not self._recipients:
            return await self.push(_OUT_OF_TURN)
        await self.push("354 End data with <CR><LF>.<CR><LF>")
        try:
            reply = await self._pass_on(await self._receive())
        finally:
            self._set_post_data_state()  # Before the reply, which a client may be slow to take.
        return await self.push(reply)

    @syntax("QUIT")
    async def smtp_QUIT(self, arg: str | None) -> None:
        await self.push("221 2.0.0 Bye")
        self.close()

    def _greeted_by(self, hostname: str | None) -> None:
        self._set_post_data_state()
        assert self.session
        self.session.host_name = hostname

    async def _begin(self, sender: MailPath | None) -> Reply:
        if self._sender:
            return Reply(503, "5.5.1 A transaction is under way")
        if sender is None:
            return Reply(501, "5.5.4 Syntax: MAIL FROM:<address>")
        if sender.declared_size > self._limits.message_bytes:
            return TOO_LARGE
        if refusal := await self._context.filter.check_sender(self._opening(sender)):
            return Reply.of(refusal)
        reply = await self._delivery.begin(sender, self._forwarded)
        if reply.ok:
            self._sender = sender
            self._stream.busy = True
        return reply

    async def _add(self, recipient: MailPath | None) -> Reply:
        if not self._sender:
            return _OUT_OF_TURN
        if recipient is None or not recipient.address:
            return Reply(501, "5.5.4 Syntax: RCPT TO:<address>")
        if len(self._recipients) >= self._limits.recipients:
            return Reply(452, "4.5.3 Too many recipients")
        if refusal := await self._context.filter.check_recipient(
            self._opening(self._sender), recipient.mailbox
        ):
            return Reply.of(refusal)
        reply = await self._delivery.add(recipient)
        if reply.ok:
            self._recipients.append(recipient)
        return reply

    async def _receive(self) -> DataReader:
        data = DataReader(self._limits.message_bytes, self._stream.share)
        deadline = self._stream.deadline(self._limits.data_seconds)
        while chunk := await self._stream.read(deadline):
            if (rest := data.feed(chunk)) is not None:
                self._stream.unread(rest)
                return data
        raise HangupError("Connection closed")

    async def _pass_on(self, data: DataReader) -> Reply:
        if data.refusal:
            return data.refusal
        untaken: asyncio.Future[Mapping[str, str]] = asyncio.get_running_loop().create_future()
        message, envelope, lacking = data.message, self._envelope(untaken), {}
        try:
            verdict = await self._context.filter.check(message, envelope)
            if verdict.action is Action.DEFER:
                return Reply.of(verdict.refusal) if verdict.refusal else TRY_LATER
            if verdict.action is Action.REJECT and envelope.may_reject:
                return SPAM
            lacking = dict.fromkeys(envelope.recipients, str(TRY_LATER))
            reply = await (self._divert if verdict.diverted else self._delivery.commit)(message, verdict)
            refused = () if reply.ok else self._recipients
            lacking = {
                each.mailbox: str(reply)[:200]
                for each in refused
                if each.address not in self._delivery.served
            }
            return reply
        finally:
            untaken.set_result(lacking)

    async def _divert(self, message: bytes, verdict: Verdict) -> Reply:
        """Begin again, with an alias's own members in its place. The store has the copy for the others."""
        assert self._sender
        staying = [each for each in self._recipients if each.mailbox not in verdict.diverted]
        members = {
            member: verdict.for_recipient(alias)
            for alias, own in verdict.diverted.items()
            for member in own
            if member not in (each.mailbox for each in staying)
        }
        if not (await self._delivery.begin(self._sender, self._forwarded)).ok:
            return TRY_LATER
        for recipient in (recipients := [*staying, *map(MailPath, members)]):
            if not (await self._delivery.add(recipient)).ok:
                return TRY_LATER
        return (
            await self._delivery.commit(message, replace(verdict, apart={**verdict.apart, **members}))
            if recipients
            else OK
        )

    def _opening(self, sender: MailPath) -> Envelope:
        """All but the recipients."""
        return Envelope(
            way_in=self._way_in,
            sender=sender.mailbox,
            client_address=bare_address(xforward_text(self._forwarded.get("ADDR", ""))),
            helo=xforward_text(self._forwarded.get("HELO", "")),
            login=(mailbox(sender.mailbox) or "<>") if self._way_in == "submission" else "",
            queue_id=xforward_text(self._forwarded.get("IDENT", "")),
            may_reject=self._context.settings.relay.before_queue and self._way_in != "submission",
        )

    def _envelope(self, untaken: asyncio.Future[Mapping[str, str]]) -> Envelope:
        return replace(
            self._opening(self._sender or MailPath("")),
            recipients=tuple(recipient.mailbox for recipient in self._recipients),
            divertible=self._context.settings.relay.url.startswith("smtp:"),
            untaken=untaken,
        )
