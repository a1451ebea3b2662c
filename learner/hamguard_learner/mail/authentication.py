"""What our own server verified about a message, by its Authentication-Results header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hamguard_learner.mail.domains import registered_domain
from hamguard_learner.mail.headers import Fields

_LEXEME = re.compile(r'\\.|[()";=]|\s+|[^\\()";=\s]+', re.DOTALL)
_SIGNED_DOMAIN = {"dmarc": ("header.from",), "dkim": ("header.d", "header.i"), "spf": ("smtp.mailfrom",)}


@dataclass(frozen=True, slots=True)
class AuthResult:
    """One SPF, DKIM or DMARC result (RFC 8601)."""

    method: str
    result: str
    domain: str


def read_results(fields: Fields, authserv_id: str) -> list[AuthResult]:
    """The results in the topmost header that bears our id. One further down could be the sender's work."""
    for value in fields.get(b"authentication-results", ())[:20] if authserv_id else ():
        server, *clauses = _clauses(value.decode("latin-1").lower())
        if server[:1] == [authserv_id.lower()] and "=" not in server:
            return [found for clause in clauses[:20] if (found := _result(clause))]
    return []


def is_authenticated(sender: str, results: Sequence[AuthResult]) -> bool:
    """Whether the From domain passed DMARC, or DKIM or SPF in relaxed alignment (RFC 7489, 3.1)."""
    if not sender or not results or any(c.method == "dmarc" and c.result == "fail" for c in results):
        return False
    domain = registered_domain(sender.rpartition("@")[2])
    return any(
        registered_domain(found.domain) == domain or (found.method == "dmarc" and not found.domain)
        for found in results
        if found.result == "pass"
    )


def _result(words: list[str]) -> AuthResult | None:
    pairs: dict[str, str] = {}
    for name, sign, value in zip(words, words[1:], words[2:], strict=False):
        if sign == "=":
            pairs.setdefault(name.partition("/")[0], value)
    method = next(iter(pairs), "")
    if method not in _SIGNED_DOMAIN:
        return None
    identity = next((pairs[name] for name in _SIGNED_DOMAIN[method] if name in pairs), "")
    return AuthResult(method, pairs[method][:20], identity.rpartition("@")[2][:255])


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
