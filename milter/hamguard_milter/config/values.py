"""The kinds of value that settings have, each with its check."""

import re
from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
)

from hamguard_milter.config.cron import check_cron
from hamguard_milter.envelope import parse_domain


class Address(NamedTuple):
    """Where to listen or connect: a host and port, or the path of a Unix socket with no port."""

    host: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.startswith("unix:/"):
            return cls(text.removeprefix("unix:"), None)
        host, _, port = text.rpartition(":")
        if not (port.isdecimal() and int(port) < 1 << 16):
            raise ValueError(f"{text!r} is not HOST:PORT, PORT or unix:/PATH")
        return cls(host.strip("[]") or "127.0.0.1", int(port))


def _check_address(text: str) -> str:
    Address.parse(text)
    return text


def _check_next_hop(url: str) -> str:
    parts = urlsplit(url)
    networked = parts.scheme in ("smtp", "lmtp") and (parts.port or (not parts.netloc and parts.path))
    if not (networked or parts.scheme == "maildir"):
        raise ValueError(f"{url!r} is not smtp://HOST:PORT, lmtp://HOST:PORT, lmtp:/SOCKET or maildir:DIR")
    return url


def _check_resolver(text: str) -> str:
    """Returns `system` or ADDRESS:PORT. A name cannot be looked up before there is a resolver."""
    if (text := text.strip().lower()) == "system":
        return text
    for written in text.replace("localhost", "127.0.0.1"), f"[{text.replace('localhost', '127.0.0.1')}]:53":
        with suppress(ValueError):
            host, port = Address.parse(written)
            if port and written.count(":") == 1 + written.startswith("[") * host.count(":"):
                return f"[{host}]:{port}" if ip_address(host).version == 6 else f"{host}:{port}"
    raise ValueError(f"{text!r} is neither system nor an IP address and port, such as 127.0.0.1:53")


def _check_exempt(text: str) -> str:
    local, at, domain = text.strip().lower().rpartition("@")
    if not (at and (local or domain)) or "*" in text:
        raise ValueError(f"{text!r} is not postmaster@, postmaster@example.com or @example.com")
    return f"{local}@{domain and parse_domain(domain)}"


def _check_folder(name: str) -> str:
    """It goes into a header field, and names a folder in any mail store."""
    if not re.fullmatch(r"(?a)\w[\w -]{0,39}(?<! )", name) or name.lower() in (
        "inbox",
        "junk",
        "spam",
        "trash",
    ):
        raise ValueError("must be a folder of its own, in up to 40 letters A to Z, digits, spaces, - and _")
    return name


def _check_delimiters(text: str) -> str:
    if not re.fullmatch(r"[!#$%&'*+./=?^_`{|}~-]*", text):
        raise ValueError(f"{text!r} is not punctuation with nothing between, such as + or +-")
    return text


def _check_whole_address(text: str) -> str:
    local, _, domain = text.strip().lower().rpartition("@")
    if not re.fullmatch(r"[a-z0-9.!#$%&'*+/=?^_`{|}~-]+", local):
        raise ValueError(f"{text!r} is not an address, such as postmaster@example.com")
    return f"{local}@{parse_domain(domain)}"


def _check_public_url(url: str) -> str:
    if not re.fullmatch(r"https?://[a-z0-9.:\[\]-]+", url := url.strip().lower().removesuffix("/")):
        raise ValueError(f"{url!r} is not https://HOST or https://HOST:PORT, with no path")
    return url


def join_dotted(tables: Any, above: str = "") -> Any:
    """TOML reads [domains.example.com] as a table inside a table."""
    if not isinstance(tables, dict):
        return tables
    joined = {}
    for name, table in tables.items():
        below = (
            {key: each for key, each in table.items() if isinstance(each, dict)}
            if isinstance(table, dict)
            else {}
        )
        if not below or len(below) < len(table):
            joined[above + name] = {key: table[key] for key in table.keys() - below} if below else table
        joined |= join_dotted(below, f"{above}{name}.")
    return joined


def _check_imap(url: str) -> str:
    # The error does not quote the URL, which may hold a password.
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        named = parts.username and parts.hostname and parts.port != 0 and parts.path in ("", "/")
        if parts.scheme in ("imap", "imaps") and named and not (parts.password or parts.query):
            return parts.geturl()
    raise ValueError(
        "must be imaps://USER@HOST[:PORT] or imap://USER@HOST[:PORT], with no folder and no password. "
        "The password goes in a file or in HAMGUARD_IMAP_PASSWORD"
    )


def _check_token_url(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
        if (
            (parts.scheme == "https" or local)
            and parts.hostname
            and parts.port != 0
            and "@" not in parts.netloc
        ):
            return parts.geturl()
    raise ValueError("must be https://HOST/PATH, with no user or password")


Listener = Annotated[str, AfterValidator(_check_address)]
MIN_BUDGET = 1e-6
Budget = Annotated[float, Field(ge=MIN_BUDGET, le=0.5)]
# Bounded, so that no date or timer worked out from them overflows.
Span = Annotated[float, Field(gt=0, le=1_000_000)]
Days = Annotated[float, Field(gt=0, le=100_000)]
Mailbox = Annotated[str, AfterValidator(str.lower)]
Delimiters = Annotated[str, AfterValidator(_check_delimiters)]
FolderName = Annotated[str, AfterValidator(_check_folder)]
DomainName = Annotated[str, AfterValidator(parse_domain)]
Sanction = Literal["junk", "reject", "off"]
NextHopUrl = Annotated[str, AfterValidator(_check_next_hop)]
ResolverAddress = Annotated[str, AfterValidator(_check_resolver)]
Exemption = Annotated[str, AfterValidator(_check_exempt)]
WholeAddress = Annotated[str, AfterValidator(_check_whole_address)]
PublicUrl = Annotated[str, AfterValidator(_check_public_url)]
Cron = Annotated[str, AfterValidator(check_cron)]
ImapUrl = Annotated[str, AfterValidator(_check_imap)]
TokenUrl = Annotated[str, AfterValidator(_check_token_url)]
