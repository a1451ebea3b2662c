"""What all of a process's connections share, worked out once from the settings."""

import re
import socket
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from hamguard_milter.config import Settings
from hamguard_milter.filter.counters import Meter
from hamguard_milter.filter.verdict import Filter
from hamguard_milter.home import Home
from hamguard_milter.protocols.delivery import Delivery
from hamguard_milter.protocols.maildir import Maildirs
from hamguard_milter.protocols.relay import Relay
from hamguard_milter.protocols.smtp_client import NextHop
from hamguard_milter.protocols.tls import client_context, server_context


def destination(settings: Settings, home: Home, url: str | None = None) -> NextHop | Path:
    """The next hop, or the folder that holds the Maildirs. It is the proxy's unless `url` names another."""
    url = url or settings.relay.url
    if urlsplit(url).scheme == "maildir":
        folder = re.sub(r"^//", "", url.partition(":")[2])
        return Path(folder).expanduser().absolute() if folder else home.mail
    return NextHop(url, host_name(), settings.limits.next_hop_seconds, client_context(settings.relay))


def host_name() -> str:
    # Postfix takes a server that greets it with its own name for a mail loop, and bounces the mail.
    return f"hamguard.{socket.gethostname()}"


@dataclass(frozen=True, slots=True)
class Context:
    filter: Filter
    settings: Settings
    destination: NextHop | Path
    tls: ssl.SSLContext | None
    partial: Path
    meter: Meter = field(default_factory=Meter)
    name: str = field(default_factory=host_name)

    @classmethod
    def open(cls, filter: Filter, settings: Settings, home: Home, meter: Meter | None = None) -> Self:
        hop, tls = destination(settings, home), server_context(settings.listen)
        return cls(filter, settings, hop, tls, home.partial, meter or Meter())

    def new_delivery(self) -> Delivery:
        if isinstance(self.destination, Path):
            return Maildirs(self.destination)
        return Relay(self.destination, self.settings.relay.junk == "address", self.partial)
