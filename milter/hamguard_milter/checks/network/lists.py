"""DNS lists of addresses and of domains (RFC 5782), and a client's reverse DNS."""

import asyncio
from collections.abc import Iterable, Sequence
from ipaddress import ip_address, ip_network

from hamguard_learner.mail.domains import is_within, registered_domain
from hamguard_milter.checks.client import IpAddress
from hamguard_milter.checks.network.resolver import Resolver
from hamguard_milter.checks.together import NotKnown, Together, outcome

MAX_DOMAINS, MAX_NAMES = 20, 30
MAX_POINTERS = 5

IP_TESTS, DOMAIN_TESTS = ("1.0.0.127", "2.0.0.127"), ("invalid", "test")
"""The entry that a list never has, and the one that it always has (RFC 5782, section 5)."""
_LISTINGS = ip_network("127.0.0.0/8")
_ERRORS = ip_network("127.255.255.0/24"), ip_network("127.0.0.1/32")


class Listing:
    """Whether any of some names is on any of some lists. The lookups start at once."""

    def __init__(
        self, together: Together, resolver: Resolver, zones: Sequence[str], names: Sequence[str], never: str
    ) -> None:
        async def ask(name: str, zone: str, lists_everything: asyncio.Task[bool | None]) -> bool | None:
            return await is_listed(resolver, name, zone) if await lists_everything is False else None

        tests = {zone: together.start(is_listed(resolver, never, zone)) for zone in zones if names}
        self._lookups = [together.start(ask(name, zone, tests[zone])) for zone in zones for name in names]

    @property
    def listed(self) -> bool | None:
        """Once the lookups have ended. None if some did not say, and none of the others listed it."""
        answers = set(map(outcome, self._lookups))
        return True if True in answers else False if answers == {False} else None


async def is_listed(resolver: Resolver, name: str, zone: str) -> bool:
    answers = list(map(ip_address, await resolver.addresses(f"{name}.{zone}")))
    for answer in answers:
        if answer not in _LISTINGS:
            raise NotKnown(f"It answers {answer}, which is outside 127.0.0.0/8 and so is no listing.")
        if any(answer in errors for errors in _ERRORS):
            raise NotKnown(f"It answers {answer}, which is an error code and no listing.")
    return bool(answers)


def reversed_address(address: IpAddress) -> str:
    return address.reverse_pointer.rsplit(".", 2)[0]


def link_names(hosts: Iterable[str], own_domains: Sequence[str]) -> list[str]:
    """Some lists hold registered domains, and some also hosts."""
    named = [
        host.removeprefix("www.")
        for host in hosts
        if not (host.rpartition(".")[2].isdigit() or any(is_within(host, own) for own in own_domains))
    ]
    domains = list(dict.fromkeys(map(registered_domain, named)))[:MAX_DOMAINS]
    return list(dict.fromkeys(domains + named))[:MAX_NAMES]


async def lacks_reverse_dns(resolver: Resolver, address: IpAddress) -> bool:
    """Whether the address has no name that leads back to it."""
    for pointer in (await resolver.records(address.reverse_pointer, "PTR"))[:MAX_POINTERS]:
        if address in map(ip_address, await resolver.addresses(pointer.target.to_text(), address.version)):
            return False
    return True
