"""Where a message came from, and what our own server could verify about it."""

import ipaddress
import re
from collections.abc import Iterator
from dataclasses import dataclass

from hamguard_learner.mail.domains import registered_domain
from hamguard_learner.mail.headers import Fields

_LEXEME = re.compile(r'\\.|[()";=]|\s+|[^\\()";=\s]+', re.DOTALL)
_SIGNED_DOMAIN = {"dmarc": ("header.from",), "dkim": ("header.d", "header.i"), "spf": ("smtp.mailfrom",)}


@dataclass(frozen=True, slots=True)
class Origin:
    client_address: str = ""
    helo: str = ""
    authserv_id: str = ""
    """The name under which our own server writes Authentication-Results. Empty trusts none."""


@dataclass(frozen=True, slots=True)
class Check:
    """One SPF, DKIM or DMARC result (RFC 8601)."""

    method: str
    result: str
    domain: str


def read_checks(fields: Fields, authserv_id: str) -> list[Check]:
    """The results in the topmost header that bears our id. One further down could be the sender's work."""
    for value in fields.get(b"authentication-results", ())[:20] if authserv_id else ():
        server, *clauses = _clauses(value.decode("latin-1").lower())
        if server[:1] == [authserv_id.lower()] and "=" not in server:
            return [check for clause in clauses[:20] if (check := _check(clause))]
    return []


def is_authenticated(sender: str, checks: list[Check]) -> bool:
    """Whether the From domain passed DMARC, or DKIM or SPF in relaxed alignment (RFC 7489, 3.1)."""
    if not sender or not checks or any(c.method == "dmarc" and c.result == "fail" for c in checks):
        return False
    domain = registered_domain(sender.rpartition("@")[2])
    return any(
        registered_domain(check.domain) == domain or (check.method == "dmarc" and not check.domain)
        for check in checks
        if check.result == "pass"
    )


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


def _check(words: list[str]) -> Check | None:
    pairs: dict[str, str] = {}
    for name, sign, value in zip(words, words[1:], words[2:], strict=False):
        if sign == "=":
            pairs.setdefault(name.partition("/")[0], value)
    method = next(iter(pairs), "")
    if method not in _SIGNED_DOMAIN:
        return None
    identity = next((pairs[name] for name in _SIGNED_DOMAIN[method] if name in pairs), "")
    return Check(method, pairs[method][:20], identity.rpartition("@")[2][:255])


def _clauses(value: str) -> list[list[str]]:
    """The words between semicolons. Comments go, and a quoted string is part of one word."""
    clauses, depth, quoted = [[""]], 0, False
    for lexeme in _LEXEME.findall(value):
        words = clauses[-1]
        if lexeme == '"' and not depth:
            quoted = not quoted
        elif quoted:
            words[-1] += lexeme.replace("=", "%3d")
        elif depth or lexeme == "(":
            depth += (lexeme == "(") - (lexeme == ")")
        elif lexeme == ";":
            clauses.append([""])
        elif lexeme.isspace():
            words.append("")
        elif lexeme == "=" and words[-2:-1] != ["="]:  # An SRS or VERP address has "=" inside it.
            words += ["=", ""]
        else:
            words[-1] += lexeme
    return [[word for word in words if word] for words in clauses]
