"""The machine that handed a message to the site: behind the site's own relays, or by Received alone."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from itertools import chain

from hamguard_learner.mail.domains import ascii_domain
from hamguard_learner.mail.headers import Fields, first
from hamguard_milter.envelope import Envelope

IpAddress = IPv4Address | IPv6Address

MAX_HOPS = 30
_THIS_MACHINE = "127.0.0.1", "::1"
_PRIVATE = (
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "169.254.0.0/16",
    "fc00::/7",
    "fe80::/10",
)

_ADDRESS = r"(?:ipv6:)?(?P<address>[0-9a-f:.]{2,45})"
# The client chooses its HELO name, which may look like an address. So the address that the server saw is
# taken only from the places where servers put it, in this order.
_FROM_CLAUSES = [
    # Postfix, Sendmail and Exim: from HELO (NAME [ADDRESS]), from NAME ([ADDRESS] helo=HELO)
    re.compile(rf"from (?P<name>\S+) \((?:[^\s()\[=]+ )?\[{_ADDRESS}\]"),
    # Exchange and qmail: from HELO (ADDRESS), from NAME (HELO HELO) (ADDRESS)
    re.compile(rf"from (?P<name>\S+) (?:\(helo \S+\) )?\({_ADDRESS}\)"),
    # Exim, for a client with no name: from [ADDRESS] (helo=HELO)
    re.compile(rf"from (?P<name>\[{_ADDRESS}\])(?::\d+)? (?:\((?:port|helo|ident)=|by )"),
]
_HELO = re.compile(r"[( ]helo[= ]([^\s()]+)")
_COMMENT = re.compile(r"\([^()]*+\)")
_PROTOCOL = re.compile(r"from \S+ (?:\S+ )?by \S+ (?:via \S+ )?with (\w+)")
_AFTER_ARRIVAL = re.compile(r"(?:utf8)?lmtp|imap|pop|local")
_LOGGED_IN = re.compile(r"(?:e|utf8)smtps?a$")
_ENVELOPE_FROM = re.compile(rb"\(envelope-from\s++<?([^\s<>()]*+)")


@dataclass(frozen=True, slots=True)
class Client:
    address: IpAddress | None
    """None if the message began on one of the site's own machines, or nothing says where."""
    helo: str
    sender: str | None
    """The envelope sender: empty for a bounce, and None if it is not known."""

    @property
    def outside(self) -> IpAddress | None:
        """The address, unless it is a private one, of which DNS can say nothing."""
        return None if self.address is None or _is_in(self.address, _PRIVATE) else self.address

    @property
    def spf_identity(self) -> str:
        """The address that SPF checks, with its domain as DNS has it (RFC 7208, section 2.4)."""
        local, _, domain = (self.sender or f"@{self.helo}").rpartition("@")
        return f"{local or 'postmaster'}@{ascii_domain(domain)}"


def find_client(envelope: Envelope, fields: Fields, trusted_relays: tuple[str, ...]) -> Client:
    """Only the Received fields that trusted machines wrote are read. All below them could be made up."""
    connected = _address(envelope.client_address)
    hops = chain([(connected, envelope.helo)] if connected else [], _hops(fields.get(b"received", ())))
    trusted = _THIS_MACHINE + trusted_relays
    address, helo = next((hop for hop in hops if not (hop[0] and _is_in(hop[0], trusted))), (None, ""))
    return Client(address, helo, _sender(envelope, fields))


def _hops(received: Sequence[bytes]) -> Iterator[tuple[IpAddress | None, str]]:
    """The address and HELO name of each client, latest first. No address means that the trail ends."""
    for value in received[:MAX_HOPS]:
        text = " ".join(value[:2000].decode("latin-1").lower().split())
        found = _PROTOCOL.match(" ".join(_COMMENT.sub("", _COMMENT.sub("", text)).split()))
        protocol = found[1] if found else ""
        if not text.startswith("from ") or _AFTER_ARRIVAL.match(protocol):
            continue
        clause = next(filter(None, (pattern.match(text) for pattern in _FROM_CLAUSES)), None)
        if clause is None or _LOGGED_IN.match(protocol):
            yield None, ""
        else:
            helo = _HELO.search(text.partition(" by ")[0])
            yield _address(clause["address"]), helo[1] if helo else clause["name"]


def _sender(envelope: Envelope, fields: Fields) -> str | None:
    """A client that makes up one of these fields gains no more than by giving that sender in SMTP."""
    if envelope.from_mail_server or envelope.sender:
        return envelope.sender.lower()
    written = [first(fields, name) for name in (b"x-envelope-from", b"return-path") if name in fields]
    written += _ENVELOPE_FROM.findall(first(fields, b"received"))
    return written[0].strip(b"<> \t\n").decode(errors="replace").lower()[:320] if written else None


def _address(text: str) -> IpAddress | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _is_in(address: IpAddress, networks: tuple[str, ...]) -> bool:
    return any(address in network for network in _parsed(networks))


@cache
def _parsed(networks: tuple[str, ...]) -> list[IPv4Network | IPv6Network]:
    return list(map(ip_network, networks))
