"""Handing our own mail to the mail server."""

import asyncio
import secrets
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime
from pathlib import Path
from urllib.parse import quote

from hamguard_learner.errors import HamguardError
from hamguard_learner.mail.message import read_mail
from hamguard_milter.envelope import domain_of
from hamguard_milter.filter.headers import stamp
from hamguard_milter.filter.site_checks.signing import keys_of
from hamguard_milter.filter.verdict import Action, Reason, Verdict
from hamguard_milter.live.senders import written_key
from hamguard_milter.protocols.context import destination
from hamguard_milter.protocols.delivery import Delivery, DeliveryError
from hamguard_milter.protocols.maildir import Maildirs
from hamguard_milter.protocols.relay import Relay
from hamguard_milter.protocols.smtp_codec import TRY_LATER, MailPath, Reply
from hamguard_milter.site import Site
from hamguard_store.queries.log.copies import IN_A_QUEUE
from hamguard_store.queries.people import senders
from hamguard_store.records import Contact

LINE = 76
"""RFC 2045, 6.7."""
UNSTAMPED = Verdict("", Action.DELIVER, Reason.OUTGOING)


@dataclass(frozen=True)
class Letter:
    recipient: str
    message: bytes


@dataclass
class Sent:
    taken: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    """By recipient, the mail server's answer."""
    unfinished: bool = False
    """Some were refused only for now."""

    def note(self, letter: Letter, reply: Reply) -> None:
        if reply.ok:
            self.taken.append(letter.recipient)
        else:
            self.refused[letter.recipient] = f"{reply.code} {' '.join(reply.text.split())}"
            self.unfinished |= not reply.permanent


class Mailer:
    def __init__(self, site: Site) -> None:
        settings = site.settings
        if not settings.mailer.sender:
            raise HamguardError("Set mailer.sender: the address that hamguard's own mail comes from.")
        if not (settings.mailer.url or settings.listen.smtp or settings.relay.url != "maildir:"):
            raise HamguardError('Set mailer.url to the mail server, such as "smtp://127.0.0.1:25".')
        self._site, self._sender = site, settings.mailer.sender
        self._destination = destination(settings, site.home, settings.mailer.url)

    def write(self, recipient: str, subject: str, text: str, page: str = "", stop: str = "") -> Letter:
        """`stop` is an address to post to, after which they get no more such mail."""
        message = EmailMessage(
            SMTP.clone(cte_type="7bit", utf8=not recipient.isascii(), max_line_length=LINE)
        )
        message["From"] = Address("Spam filter", addr_spec=self._sender)
        message["To"] = recipient
        message["Subject"] = subject
        message["Date"] = format_datetime(self._site.store.now().astimezone())
        message["Message-ID"] = f"<{secrets.token_hex(12)}@{domain_of(self._sender)}>"
        message["Auto-Submitted"] = "auto-generated"  # RFC 3834: no out-of-office reply.
        if stop.startswith("https:"):
            message["List-Unsubscribe-Post"] = "List-Unsubscribe=One-Click"  # RFC 8058
        message.set_content(text)
        if page:
            message.add_alternative(page, "html")
        # The email package would fold a long address into encoded words, which no client reads here.
        unsubscribe = stop and f"List-Unsubscribe:\r\n <{quote(stop, ':/?=@%[]+')}>\r\n"
        return Letter(recipient, self._signed(unsubscribe.encode() + bytes(message)))

    def send(self, letters: Sequence[Letter], settled: Callable[[str], None] = lambda _: None) -> Sent:
        """`settled` hears at once of each recipient who need not be tried again, so nobody gets two."""
        sent = Sent()

        def answered(letter: Letter, reply: Reply) -> None:
            sent.note(letter, reply)
            if reply.ok or reply.permanent:
                settled(letter.recipient)

        if letters:
            self._announce(letters)
            asyncio.run(self._send(letters, answered))
        return sent

    def check(self) -> None:
        """Raises unless a message could be begun."""

        async def begin() -> None:
            async with self._connected() as delivery:
                await _begin(delivery, self._sender)

        asyncio.run(begin())

    def _signed(self, message: bytes) -> bytes:
        """It comes with no login, so the filter would not."""
        if not (keys := keys_of(self._site.home.keys, self._sender)):
            return message
        from hamguard_milter.signing.fields import signatures  # Slow to import, and many sites have no key.

        now = int(self._site.store.now().timestamp())
        return stamp(message, replace(UNSTAMPED, fields=tuple(signatures(message, keys, now))))

    def _announce(self, letters: Sequence[Letter]) -> None:
        """They may come back through the filter, which knows them by a hash of their whole content."""
        store = self._site.store
        until = store.now() + IN_A_QUEUE
        known = [
            Contact(written_key(read_mail(each.message).digest), each.recipient, until) for each in letters
        ]
        with store.writing() as db:
            senders.add_contacts(db, known)
        self._site.publish()

    async def _send(self, letters: Sequence[Letter], answered: Callable[[Letter, Reply], None]) -> None:
        """After a connection has dropped, the next letter gets a new one."""
        waiting = deque(letters)
        try:
            while waiting:
                async with self._connected() as delivery:
                    await _hand_over(delivery, self._sender, waiting, answered)
        except HamguardError as error:
            if len(waiting) == len(letters):
                raise
            for letter in waiting:
                answered(letter, Reply(TRY_LATER.code, str(error)))

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Delivery]:
        target, partial = self._destination, self._site.home.partial
        delivery: Delivery = Maildirs(target) if isinstance(target, Path) else Relay(target, False, partial)
        try:
            yield delivery
        except DeliveryError as error:
            raise HamguardError(str(error)) from None
        finally:
            await delivery.close()


async def _hand_over(
    delivery: Delivery, sender: str, waiting: deque[Letter], answered: Callable[[Letter, Reply], None]
) -> None:
    while waiting:
        if waiting[0].recipient.isascii():
            await _begin(delivery, sender)
        elif not (reply := await delivery.begin(MailPath(sender, ("SMTPUTF8",)), {})).ok:
            answered(waiting.popleft(), reply)
            continue
        letter = waiting.popleft()
        try:
            if (reply := await delivery.add(MailPath(letter.recipient))).ok:
                reply = await delivery.commit(letter.message, UNSTAMPED)
        except DeliveryError as error:
            answered(letter, Reply(TRY_LATER.code, str(error)))
            return
        answered(letter, reply)


async def _begin(delivery: Delivery, sender: str) -> None:
    if not (reply := await delivery.begin(MailPath(sender), {})).ok:
        raise HamguardError(f"The mail server refused mailer.sender: {reply.code} {reply.text}")
