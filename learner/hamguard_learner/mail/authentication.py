"""What our own server verified about a message, by its Authentication-Results fields."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hamguard_learner.mail.domains import registered_domain
from hamguard_learner.mail.headers import Fields

_LEXEME = re.compile(r'\\.|[()";=]|\s+|[^\\()";=\s]+', re.DOTALL)
_SIGNED_DOMAIN = {
    "dmarc": ("header.from",),
    "dkim": ("header.d", "header.i"),
    "spf": ("smtp.mailfrom",),
    "arc": (),
}
# No standard says where the policy goes. OpenDMARC and rspamd put it in a comment, others in a property.
_REJECT_POLICY = re.compile(r'\bdmarc\s*+=\s*+fail[^;]{0,400}?\b(?:p|policy[.\w-]{0,40}+|action)="?o?reject')


@dataclass(frozen=True, slots=True)
class AuthResult:
    """One SPF, DKIM, DMARC or ARC result (RFC 8601)."""

    method: str
    result: str
    domain: str
    reject: bool = False
    """DMARC failed, and the domain asks that such mail be rejected."""


def read_results(fields: Fields, authserv_id: str) -> list[AuthResult]:
    """The results in every field that bears our id, as each verifier writes its own.

    Of two fields that answer the same question the upper counts, since the lower could be the sender's work.
    """
    merged: list[AuthResult] = []
    for value in fields.get(b"authentication-results", ())[:20] if authserv_id else ():
        above = {(each.method, each.domain if each.method == "dkim" else "") for each in merged}
        merged += [
            each
            for each in _results_in(value.decode("latin-1").lower(), authserv_id.lower())
            if above.isdisjoint({(each.method, ""), (each.method, each.domain)})
        ]
    return merged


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


def _results_in(value: str, authserv_id: str) -> list[AuthResult]:
    server, *clauses = _clauses(value)
    # OpenDKIM and OpenDMARC can append the queue id (AuthservIDWithJobID).
    if not server or "=" in server or authserv_id not in (server[0], server[0].rpartition("/")[0]):
        return []
    results = [found for clause in clauses[:20] if (found := _result(clause))]
    if _REJECT_POLICY.search(value):
        return [replace(each, reject=(each.method, each.result) == ("dmarc", "fail")) for each in results]
    return results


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
