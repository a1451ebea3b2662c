"""Delivery through an SMTP or LMTP next hop, which gives every answer."""

import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hamguard_milter.filter.headers import stamp_aside
from hamguard_milter.filter.verdict import Action, Verdict
from hamguard_milter.protocols.delivery import DeliveryError, by_verdict
from hamguard_milter.protocols.partial import PartialDelivery
from hamguard_milter.protocols.smtp_client import Client, NextHop
from hamguard_milter.protocols.smtp_codec import TRY_LATER, MailPath, Reply, xforward_text

log = logging.getLogger(__name__)

_PARTLY_DELIVERED = Reply(451, "4.2.0 Not every recipient could take the message, try again later")


class Relay:
    _client: Client
    served: Collection[str] = ()

    def __init__(self, hop: NextHop, junk_by_address: bool, partial: Path) -> None:
        self._hop = hop
        self._junk_by_address = junk_by_address
        self._partial = partial
        self._connected = False
        self._sender = MailPath("")
        self._forwarded: Mapping[str, str] = {}
        self._recipients: list[MailPath] = []

    async def begin(self, sender: MailPath, forwarded: Mapping[str, str]) -> Reply:
        self._sender, self._forwarded, self._recipients = sender, forwarded, []
        if self._connected:
            # The next hop may have closed the connection since the last message.
            with suppress(DeliveryError):
                return await self._client.mail(sender, forwarded)
        self._client = await Client.connect(self._hop)
        self._connected = True
        return await self._client.mail(sender, forwarded)

    async def add(self, recipient: MailPath) -> Reply:
        reply = await self._client.rcpt(recipient)
        if reply.ok:
            self._recipients.append(recipient)
        return reply

    async def commit(self, message: bytes, verdict: Verdict) -> Reply:
        """250 rests on what the next hop says now, for every recipient, and never on a mark."""
        queue_id = xforward_text(self._forwarded.get("IDENT", ""))
        partial = PartialDelivery(self._partial, self._sender, queue_id, message)
        marked = await partial.marked(each.address for each in self._recipients)
        first = [each for each in self._recipients if each.address not in marked]
        last = [each for each in self._recipients if each.address in marked]
        outcomes: dict[str, Reply] = {}
        refusals = await self._deliver_copies(message, verdict, first, outcomes)
        refusals = refusals or await self._deliver_copies(message, verdict, last, outcomes)
        self.served = served = {address for address, reply in outcomes.items() if reply.ok}
        if refusals and served:
            await partial.forget(marked & refusals.keys())
            await partial.remember(served)
            return _PARTLY_DELIVERED
        reply = min((refusals or outcomes).values(), key=lambda reply: reply.permanent)
        if marked and (reply.ok or reply.permanent):
            await partial.forget(marked)
        return reply

    async def close(self) -> None:
        if self._connected:
            await self._client.close()

    async def _deliver_copies(
        self, message: bytes, verdict: Verdict, recipients: Sequence[MailPath], outcomes: dict[str, Reply]
    ) -> dict[str, Reply]:
        """A copy for each verdict. Returns the reply for each of the recipients who did not get theirs."""
        try:
            for own, sharing in by_verdict(verdict, recipients).items():
                to_junk = self._junk_by_address and own.action is not Action.DELIVER
                await self._deliver(await stamp_aside(message, own), sharing, to_junk, outcomes)
        except DeliveryError as error:
            log.warning("%s", error)
        replies = {each.address: outcomes.get(each.address, TRY_LATER) for each in recipients}
        return {address: reply for address, reply in replies.items() if not reply.ok}

    async def _deliver(
        self, message: bytes, recipients: Sequence[MailPath], to_junk: bool, outcomes: dict[str, Reply]
    ) -> None:
        """Fill in the outcome for each of the recipients who has not got the message yet."""
        if to_junk:
            await self._send_anew(message, recipients, outcomes, to_junk=True)
        if to_junk or outcomes or len(recipients) < len(self._recipients):
            await self._send_anew(message, recipients, outcomes, to_junk=False)
        else:
            await self._send(message, recipients, outcomes)

    async def _send_anew(
        self, message: bytes, recipients: Sequence[MailPath], outcomes: dict[str, Reply], to_junk: bool
    ) -> None:
        """Replace the open transaction by one for those who still lack the message."""
        waiting = [each for each in recipients if not outcomes.get(each.address, TRY_LATER).ok]
        for recipient in waiting:
            # A refusal of the +Junk address does not apply to the plain one.
            outcomes.pop(recipient.address, None)
        if waiting and (await self._client.mail(self._sender, self._forwarded)).ok:
            accepted = [each for each in waiting if await self._offer(each, to_junk)]
            if accepted:
                await self._send(message, accepted, outcomes)

    async def _offer(self, recipient: MailPath, to_junk: bool) -> bool:
        if to_junk and (await self._client.rcpt(recipient.at_junk())).ok:
            return True
        return (await self._client.rcpt(recipient)).ok

    async def _send(self, message: bytes, recipients: Sequence[MailPath], outcomes: dict[str, Reply]) -> None:
        replies: list[Reply] = []
        try:
            await self._client.data(message, len(recipients), replies)
        finally:
            outcomes.update(zip((each.address for each in recipients), replies, strict=False))


async def with_junk_address(hop: NextHop, recipients: Sequence[MailPath]) -> list[MailPath]:
    """The recipients whose +Junk address the next hop accepts. Nothing is delivered."""
    try:
        client = await Client.connect(hop)
        try:
            await client.mail(MailPath(""), {})
            candidates = [each for each in recipients if each.at_junk() != each]
            return [each for each in candidates if (await client.rcpt(each.at_junk())).ok]
        finally:
            await client.close()
    except DeliveryError as error:
        log.warning("%s", error)
        return []
