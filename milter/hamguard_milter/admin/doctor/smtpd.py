"""Postfix's SMTP services, each with the settings that it runs with, and where those send its mail."""

import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.setup.host import run
from hamguard_milter.admin.setup.postfix import Postfix, parse_settings
from hamguard_milter.config import Address

_STRANGERS = {"ipv4": "192.0.2.1", "ipv6": "2001:db8::1"}
_INDEXED_TABLES = "btree", "cdb", "hash", "lmdb"
_LOCAL_TABLES = *_INDEXED_TABLES, "cidr", "inline", "pcre", "regexp", "static", "texthash"
_ITEM = re.compile(r"(?:[^\s,{}]|\{(?:[^{}]|\{[^{}]*\})*\})+")
_INSIDERS = r"permit_(?:mynetworks|sasl_authenticated|tls_clientcerts) "
_FOR_INSIDERS = re.compile(rf"(?:{_INSIDERS}|(?!permit)\S+ )*{_INSIDERS}(?:reject_\S+ )*(?:reject|defer)\b")
_FILTER = re.compile(r"(?i)(?<![^\s{=:])(FILTER)\s+([\w.-]+):([^\s,}]*)")
_RESTRICTIONS = [
    f"smtpd_{stage}_restrictions"
    for stage in ("client", "helo", "sender", "relay", "recipient", "data", "end_of_data")
]
_CONTENT_CHECKS = "header_checks", "mime_header_checks", "nested_header_checks", "body_checks"
_SETTINGS = [
    *("smtpd_milters", "smtpd_milter_maps", "smtpd_proxy_filter", "content_filter", "inet_protocols"),
    *("receive_override_options", "smtpd_tls_wrappermode", "queue_directory", *_RESTRICTIONS),
]


class BrokenTable(HamguardError):
    """Postfix cannot use it either."""


@dataclass(frozen=True)
class Smtpd:
    postfix: Postfix
    name: str
    """As in master.cf: a port, or a host and a port."""
    chrooted: bool
    overrides: Mapping[str, str]
    """Its -o options."""
    values: Mapping[str, str]
    lacking: str = ""
    """The service that postscreen is to hand its clients to, if there is none."""

    @property
    def is_for_insiders(self) -> bool:
        """It is for users who log in, or for mail that comes back from a filter."""
        port = self.name.rpartition(":")[2]
        return port not in ("25", "smtp") and (
            port in ("465", "587", "smtps", "submission", "submissions")
            or self.values["smtpd_tls_wrappermode"] == "yes"
            or any(_FOR_INSIDERS.match(" ".join(items(self.values[each]))) for each in _RESTRICTIONS)
        )

    @property
    def is_on_loopback(self) -> bool:
        return bool(re.match(r"(127\.[\d.]+|\[?::1\]?|localhost):", self.name))

    def where(self, setting: str) -> str:
        """The setting as the administrator would find it."""
        if setting in self.overrides:
            return f"-o {setting}={self.overrides[setting]} in master.cf"
        return f"{setting} = {self.values[setting] or '(nothing)'} in main.cf"

    def listens_at(self, address: Address) -> bool:
        host, _, port = self.name.rpartition(":")
        with suppress(OSError):
            port = port if port.isdigit() else str(socket.getservbyname(port))
        return port == str(address.port) and _is_same_host(address.host, host.strip("[]") or "::")

    def milters_for_strangers(self) -> Iterator[tuple[str, str]]:
        """For each version of IP, the setting that names their milters, and what it names."""
        protocols = items(self.values["inet_protocols"].lower())
        for protocol, stranger in _STRANGERS.items():
            if protocol in protocols or "all" in protocols:
                tables = _local_tables(self.values["smtpd_milter_maps"])
                mapped = next(filter(None, (self._look_up(stranger, each) for each in tables)), "")
                yield (
                    ("smtpd_milter_maps", mapped)
                    if mapped
                    else ("smtpd_milters", self.values["smtpd_milters"])
                )

    def filter_actions(self) -> Iterator[tuple[str, str, str]]:
        """The table, transport and next hop of each FILTER, which takes the place of content_filter."""
        named = items(self.postfix.values["smtpd_restriction_classes"])
        if "no_header_body_checks" not in items(self.values["receive_override_options"].lower()):
            named += _CONTENT_CHECKS
        lists = [*map(self.values.get, _RESTRICTIONS), *map(self.postfix.values.get, named)]
        for table in dict.fromkeys(_local_tables(" ".join(filter(None, lists)))):
            for word, transport, hop in _FILTER.findall(self._text_of(table)):
                # In lower case it is more likely a word in the text of a refusal.
                if word.isupper() or self.postfix.command(transport, "unix"):
                    yield table, transport, hop

    def _look_up(self, key: str, table: str) -> str:
        try:
            return run("postmap", "-c", self.postfix.folder, "-q", key, table).strip()
        except HamguardError as error:
            if "Permission denied" in str(error):  # Postfix opens its tables as root.
                raise
            if "fatal:" in str(error):
                raise BrokenTable(table) from None
            return ""  # postmap also fails if the key is not in the table.

    def _text_of(self, table: str) -> str:
        kind, _, name = table.partition(":")
        if kind in _INDEXED_TABLES:
            return run("postmap", "-c", self.postfix.folder, "-s", table)
        if kind == "static" or name.startswith("{"):
            return name
        return re.sub(r"(?m)^\s*#.*", "", Path(name).read_text(errors="replace"))

    def reaches_milter(self, milter: str, listener: Address) -> bool:
        """Unlike a proxy filter, a milter must name its kind of socket."""
        return milter.lstrip("{ ").startswith(("inet:", "unix:", "local:")) and self.reaches(milter, listener)

    def reaches(self, endpoint: str, listener: Address) -> bool:
        """`endpoint` is a milter, a proxy filter or the next hop of a content filter."""
        endpoint = next(iter(items(endpoint.strip("{}"))), "")
        kind, _, path = endpoint.partition(":")
        if kind in ("unix", "local"):
            return listener.port is None and _is_same_socket(self.resolve(path), Path(listener.host))
        host, _, port = endpoint.removeprefix("inet:").rpartition(":")
        return port == str(listener.port) and _is_same_host(host.strip("[]") or "localhost", listener.host)

    def resolve(self, path: str) -> Path:
        """Postfix works in its queue's folder, which is also the root of a chrooted service."""
        return Path(self.values["queue_directory"], path.lstrip("/") if self.chrooted else path)


def smtp_services(postfix: Postfix) -> Iterator[Smtpd]:
    """One that is behind postscreen has the name of postscreen's port."""
    options = parse_settings(run("postconf", "-c", postfix.folder, "-P"))
    chroots = {(name, kind): chroot for name, kind, _, _, chroot, *_ in postfix.services}
    chrooted_by_default = postfix.values["compatibility_level"] == "0"

    def overrides(name: str, kind: str) -> dict[str, str]:
        prefix = f"{name}/{kind}/"
        return {key.removeprefix(prefix): value for key, value in options.items() if key.startswith(prefix)}

    for name, kind, _, _, _, _, _, command, *_ in postfix.services:
        if kind != "inet" or command not in ("smtpd", "postscreen"):
            continue
        entry = name, kind
        if command == "postscreen":
            entry = overrides(*entry).get("smtpd_service_name", postfix.values["smtpd_service_name"]), "pass"
        own = overrides(*entry)
        changes = [f"-o{key}={value}" for key, value in own.items()]
        values = parse_settings(run("postconf", "-c", postfix.folder, "-x", *changes, *_SETTINGS))
        chrooted = chroots.get(entry) == "y" or (chroots.get(entry) == "-" and chrooted_by_default)
        lacking = "" if postfix.command(*entry) == "smtpd" else " ".join(entry)
        yield Smtpd(postfix, name, chrooted, own, values, lacking)


def items(value: str) -> list[str]:
    """The parts of a list. Braces keep one together."""
    return _ITEM.findall(value)


def _local_tables(value: str) -> list[str]:
    """No database server is asked."""
    tables = (each.removeprefix("proxy:") for each in items(value))
    return [each for each in tables if each.partition(":")[0] in _LOCAL_TABLES]


def _is_same_socket(one: Path, other: Path) -> bool:
    """By their folders, which may be one through a link or a mount, and exist while the server is down."""
    one, other = one.resolve(), other.resolve()
    with suppress(OSError):
        return one.name == other.name and one.parent.samefile(other.parent)
    return one == other


def _is_same_host(host: str, listening: str) -> bool:
    theirs = _addresses(host)
    if listening not in ("0.0.0.0", "::"):
        return bool(theirs & _addresses(listening))
    return any(_is_ours(each) for each in theirs if listening == "::" or ":" not in each)


def _addresses(host: str) -> set[str]:
    try:
        return {str(each[4][0]) for each in socket.getaddrinfo(host, None)}
    except (OSError, UnicodeError):
        return set()


def _is_ours(address: str) -> bool:
    family = socket.AF_INET6 if ip_address(address).version == 6 else socket.AF_INET
    with suppress(OSError), socket.socket(family) as probe:
        probe.bind((address, 0))
        return True
    return False
