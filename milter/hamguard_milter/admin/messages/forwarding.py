"""Sending on a message that was withheld from an alias."""

import asyncio

from hamguard_learner.mail.message import read_mail
from hamguard_milter.admin.mailings.mailer import UNSTAMPED
from hamguard_milter.live.senders import released_key
from hamguard_milter.protocols.context import destination
from hamguard_milter.protocols.delivery import DeliveryError
from hamguard_milter.protocols.relay import Relay
from hamguard_milter.protocols.smtp_client import NextHop
from hamguard_milter.protocols.smtp_codec import MailPath
from hamguard_milter.site import Site
from hamguard_store.queries.log import withheld
from hamguard_store.queries.log.copies import IN_A_QUEUE
from hamguard_store.queries.people import senders
from hamguard_store.records import Contact, Withheld

NO_WAY = 'To forward it, set mailer.url to the mail server, such as "smtp://127.0.0.1:25".'


def mail_server(site: Site) -> NextHop | None:
    """One that can pass mail on to other sites."""
    url = site.settings.mailer.url or site.settings.relay.url
    hop = destination(site.settings, site.home, url)
    return hop if isinstance(hop, NextHop) and url.startswith("smtp:") else None


def forward(site: Site, copy: Withheld) -> bool:
    """False if that has been done. Raises DeliveryError, and then nobody has it."""
    if (hop := mail_server(site)) is None:
        raise DeliveryError(NO_WAY)
    with site.store.writing() as db:
        if not withheld.note_released(db, copy, released=True):
            return False
        message, until = withheld.message(db, copy), site.store.now() + IN_A_QUEUE
        # It may come back through the filter.
        digest = read_mail(message).digest
        keys = [released_key(digest, each) for each in copy.targets]
        senders.add_contacts(db, [Contact(key, copy.recipient, until) for key in keys])
    try:
        site.publish()
        asyncio.run(_send(Relay(hop, False, site.home.partial), copy, message))
    except BaseException:
        with site.store.writing() as db:
            withheld.note_released(db, copy, released=False)
        raise
    return True


async def _send(relay: Relay, copy: Withheld, message: bytes) -> None:
    needs = () if "".join((copy.sender, *copy.targets)).isascii() else ("SMTPUTF8",)
    try:
        reply = await relay.begin(MailPath(copy.sender, needs), {})
        for target in copy.targets:
            reply = await relay.add(MailPath(target)) if reply.ok else reply
        reply = await relay.commit(message, UNSTAMPED) if reply.ok else reply
    finally:
        await relay.close()
    if not reply.ok:
        raise DeliveryError(f"The mail server refused to forward it: {reply.code} {reply.text}")
