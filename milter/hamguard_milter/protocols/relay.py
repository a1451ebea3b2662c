"""Delivery through an SMTP or LMTP next hop, which gives every answer."""

import hashlib
import logging
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from hamguard_milter.protocols.delivery import DeliveryError
from hamguard_milter.protocols.smtp_client import Client, NextHop
from hamguard_milter.protocols.smtp_codec import OK, TRY_LATER, MailPath, Reply

log = logging.getLogger(__name__)

_PARTLY_DELIVERED = Reply(451, "4.2.0 Not every recipient could take the message, try again later")
_MOST_REMEMBERED = 1000


class PartialDeliveries:
    """Who already has a message that is being retried for the sake of others.

    SMTP has one reply for all recipients, so a mixed result must be a 451. With this, a retry goes only to
    those who lack the message. If an entry is forgotten, some get a duplicate, but no mail is lost.
    """

    def __init__(self) -> None:
        self._served: OrderedDict[bytes, set[str]] = OrderedDict()

    def served(self, sender: MailPath, message: bytes) -> set[str]:
        return set(self._served.get(self._key(sender, message), ())) if self._served else set()

    def remember(self, sender: MailPath, message: bytes, addresses: set[str]) -> None:
        self._served[self._key(sender, message)] = addresses
        if len(self._served) > _MOST_REMEMBERED:
            self._served.popitem(last=False)

    def forget(self, sender: MailPath, message: bytes) -> None:
        self._served.pop(self._key(sender, message), None)

    @staticmethod
    def _key(sender: MailPath, message: bytes) -> bytes:
        return hashlib.sha256(message).digest() + sender.address.encode(errors="surrogateescape")


class Relay:
    _client: Client

    def __init__(self, hop: NextHop, junk_by_address: bool, partial: PartialDeliveries) -> None:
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

    async def commit(self, message: bytes, stamped: bytes, junk: bool) -> Reply:
        earlier = self._partial.served(self._sender, message)
        outcomes = dict.fromkeys(earlier, OK)
        try:
            await self._deliver(stamped, junk and self._junk_by_address, outcomes)
        except DeliveryError as error:
            log.warning("%s", error)
        replies = [outcomes.get(recipient.address, TRY_LATER) for recipient in self._recipients]
        refusals = [reply for reply in replies if not reply.ok]
        if not refusals:
            if earlier:
                self._partial.forget(self._sender, message)
            return replies[0]
        served = {address for address, reply in outcomes.items() if reply.ok}
        if served != earlier:
            self._partial.remember(self._sender, message, served)
            return _PARTLY_DELIVERED
        return min(refusals, key=lambda reply: reply.permanent)

    async def close(self) -> None:
        if self._connected:
            await self._client.close()

    async def _deliver(self, message: bytes, to_junk: bool, outcomes: dict[str, Reply]) -> None:
        """Fill in the outcome for each address that has not got the message yet."""
        if to_junk:
            await self._send_anew(message, outcomes, to_junk=True)
        if to_junk or outcomes:
            await self._send_anew(message, outcomes, to_junk=False)
        else:
            await self._send(message, self._recipients, outcomes)

    async def _send_anew(self, message: bytes, outcomes: dict[str, Reply], to_junk: bool) -> None:
        """Replace the open transaction by one for those who still lack the message."""
        waiting = [each for each in self._recipients if not outcomes.get(each.address, TRY_LATER).ok]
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
