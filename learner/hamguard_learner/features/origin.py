"""The client that handed a message over, as features."""

import ipaddress
from collections.abc import Iterator
from dataclasses import dataclass

from hamguard_learner.mail.domains import registered_domain


@dataclass(frozen=True, slots=True)
class Origin:
    client_address: str = ""
    helo: str = ""


def client_facts(origin: Origin) -> Iterator[str]:
    """Facts about a client on the Internet. A private one is only our own previous hop."""
    try:
        address = ipaddress.ip_address(origin.client_address.lower().strip("[]").removeprefix("ipv6:"))
    except ValueError:
        return
    address = getattr(address, "ipv4_mapped", None) or address
    if not address.is_global:
        return
    for prefix in (16, 24, 32) if address.version == 4 else (32, 48, 64):
        yield f"client in {ipaddress.ip_network((address, prefix), strict=False)}"
    helo = origin.helo[:255].lower()
    if helo.startswith("[") or helo.replace(".", "").isdigit():
        yield "HELO is an address"
    elif helo:
        yield f"HELO from {registered_domain(helo)}" if "." in helo else "HELO is not a full name"
