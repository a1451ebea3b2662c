"""DNS lists of addresses and of domains (RFC 5782), and a client's reverse DNS."""

import asyncio
from collections.abc import Iterable, Sequence
from enum import IntEnum
from ipaddress import ip_address, ip_network

from hamguard_learner.mail.domains import is_within, registered_domain
from hamguard_milter.checks.client import IpAddress
from hamguard_milter.checks.network.resolver import Resolver
from hamguard_milter.checks.together import NotKnown, Together, or_none, outcome

MAX_DOMAINS, MAX_NAMES = 20, 30
MAX_POINTERS = 5

IP_TESTS, DOMAIN_TESTS = ("1.0.0.127", "2.0.0.127"), ("invalid", "test")
"""The entry that a list never has, and the one that it always has (RFC 5782, section 5)."""
_LISTINGS = ip_network("127.0.0.0/8")
_ERRORS = ip_network("127.255.255.0/24"), ip_network("127.0.0.1/32")
_WEAK = {"127.0.0.4", "127.0.0.32", "127.0.0.36", *(f"127.0.1.{code}" for code in range(100, 200))}
"""Of a domain: SURBL's disposable mail services and click trackers, URIBL's grey list, DBL's abused sites."""


class Entry(IntEnum):
    NONE = 0
    WEAK = 1
    LISTED = 2


class Listing:
    """Whether any of some names is on any of some lists. The lookups start at once."""

    def __init__(
        self, together: Together, resolver: Resolver, zones: Sequence[str], names: Sequence[str], never: str
    ) -> None:
        async def ask(name: str, zone: str, test: asyncio.Task[Entry | None]) -> Entry | None:
            return await look_up(resolver, name, zone) if await test is Entry.NONE else None

        tests = {zone: together.start(look_up(resolver, never, zone)) for zone in zones if names}
        self._lookups = [together.start(ask(name, zone, tests[zone])) for zone in zones for name in names]

    @property
    def entry(self) -> Entry | None:
        """The gravest, once the lookups have ended. None if some did not say, and no other has an entry."""
        answers = set(map(outcome, self._lookups))
        return max(filter(None, answers), default=Entry.NONE if answers == {Entry.NONE} else None)


async def look_up(resolver: Resolver, name: str, zone: str) -> Entry:
    answers = await resolver.addresses(f"{name}.{zone}")
    for answer in map(ip_address, answers):
        if answer not in _LISTINGS:
            raise NotKnown(f"It answers {answer}, which is outside 127.0.0.0/8 and so is no listing.")
        # Spamhaus and URIBL end their refusals in 255.
        if answer.packed[-1] == 255 or any(answer in errors for errors in _ERRORS):
            raise NotKnown(f"It answers {answer}, which is an error code and no listing.")
    return max((Entry.WEAK if answer in _WEAK else Entry.LISTED for answer in answers), default=Entry.NONE)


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


async def client_names(resolver: Resolver, address: IpAddress) -> list[str]:
    """The names of an address that lead back to it."""
    pointers = (await resolver.records(address.reverse_pointer, "PTR"))[:MAX_POINTERS]
    names = [each.target.to_text(omit_final_dot=True).lower() for each in pointers]
    answers = await asyncio.gather(*(or_none(resolver.addresses(each, address.version)) for each in names))
    found = [
        name for name, each in zip(names, answers, strict=True) if address in map(ip_address, each or ())
    ]
    if not found and None in answers:
        raise NotKnown(f"DNS does not say where the names of {address} lead.")
    return found
