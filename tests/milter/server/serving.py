"""The real service behind the protocols, in the test's own process."""

import re
from contextlib import ExitStack, closing

import pytest

from hamguard_milter.server.gateway import Gateway
from tests.milter.protocols.rig import Rig
from tests.peers import milter_send, smtp_send


class Served(Rig):
    def __init__(self, site, gateway):
        sections = site.settings.model_dump(exclude_unset=True)
        super().__init__(site.home, filter=gateway, **sections)
        self.site = site

    def by_milter(self, message, *recipients, login="", sender=None):
        macros = {"{auth_authen}": login} if login else None
        return milter_send(
            self.milter, message, sender or login or "dana@partner.example", recipients, macros
        )

    def by_proxy(self, message, *recipients, login="", sender=None):
        """With the Received field that Postfix would have written."""
        received = f"Received: from pc ([192.0.2.9])\r\n\t(Authenticated sender: {login})\r\n\tby mx\r\n"
        address, sender = self.submission if login else self.smtp, sender or login or "dana@partner.example"
        return smtp_send(address, received.encode() * bool(login) + message, sender, recipients)


@pytest.fixture
def serve():
    """Each call is another worker."""
    with ExitStack() as stack:

        def start(site):
            site.publish()
            gateway = stack.enter_context(closing(Gateway(lambda: site)))
            return stack.enter_context(closing(Served(site, gateway)))

        yield start


def sent_as(sender, message):
    return re.sub(rb"(?m)^From: [^\r]*", f"From: {sender}".encode(), message, count=1)
