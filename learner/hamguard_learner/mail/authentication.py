"""What our own server verified about a message, by its Authentication-Results fields."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from hamguard_learner.mail.domains import ascii_domain, registered_domain
from hamguard_learner.mail.headers import Fields

POLICIES = "none", "quarantine", "reject"
"""What a domain may ask for mail that fails DMARC, the mildest first."""

_LEXEME = re.compile(r'\\.|[()";=]|\s+|[^\\()";=\s]+', re.DOTALL)
_SIGNED_DOMAIN = {
    "dmarc": ("header.from",),
    "dkim": ("header.d", "header.i"),
    "spf": ("smtp.mailfrom", "smtp.mail"),
    "arc": (),
}
_AS_IN_RFC_8601 = {
    "tempfail": "temperror",
    "error": "temperror",
    "permfail": "permerror",
    "unknown": "permerror",
    "hardfail": "fail",
}
# No standard says where the policy goes. OpenDMARC and rspamd put it in a comment, others in a property.
_TAG = re.compile(r'(?<![\w.-])([\w.-]{1,60}+)\s*+=\s*+"?o?(\w++)')
_FOR_THE_DOMAIN = "p", "policy", "policy.published-domain-policy"
_FOR_SUBDOMAINS = "sp", "policy.published-subdomain-policy"
_APPLIED = "dis", "action", "policy.dmarc", "policy.evaluated-disposition"


@dataclass(frozen=True, slots=True)
class AuthResult:
    """One SPF, DKIM, DMARC or ARC result (RFC 8601)."""

    method: str
    result: str
    domain: str
    policy: str = ""
    """One of POLICIES, if DMARC failed and the domain's wish is known."""
    helo: bool = False
    """SPF was checked for the client's HELO name, which vouches for no From."""


Results = Sequence[AuthResult]


@dataclass(slots=True)
class _Clause:
    words: list[str] = field(default_factory=lambda: [""])
    """Without comments. A quoted string is part of one word."""
    text: str = ""


def read_results(fields: Fields, authserv_id: str) -> list[AuthResult]:
    """The results in every field that bears our id, as each verifier writes its own.

    Of two fields that answer the same question the upper counts, since the lower could be the sender's work.
    """
    merged: list[AuthResult] = []
    for value in fields.get(b"authentication-results", ())[:20] if authserv_id else ():
        above = {(each.method, each.helo, each.domain if each.method == "dkim" else "") for each in merged}
        merged += [
            each
            for each in _results_in(value.decode(errors="replace").lower(), authserv_id.lower())
            if above.isdisjoint({(each.method, each.helo, ""), (each.method, each.helo, each.domain)})
        ]
    return merged


def is_authenticated(sender: str, results: Sequence[AuthResult]) -> bool:
    """Whether the From domain passed DMARC, or DKIM or SPF in relaxed alignment (RFC 9989)."""
    if not sender or not results or any(c.method == "dmarc" and c.result == "fail" for c in results):
        return False
    domain = registered_domain(ascii_domain(sender.rpartition("@")[2]))
    return any(
        registered_domain(found.domain) == domain or (found.method == "dmarc" and not found.domain)
        for found in results
        if found.result == "pass" and found.method in ("dmarc", "dkim", "spf") and not found.helo
    )


def _results_in(value: str, authserv_id: str) -> list[AuthResult]:
    first, *clauses = _clauses(value)
    server = list(filter(None, first.words))
    # OpenDKIM and OpenDMARC can append the queue id (AuthservIDWithJobID).
    if not server or "=" in server or authserv_id not in (server[0], server[0].rpartition("/")[0]):
        return []
    return list(dict.fromkeys(filter(None, map(_result, clauses))))


def _result(clause: _Clause) -> AuthResult | None:
    words = list(filter(None, clause.words))
    pairs: dict[str, str] = {}
    for name, sign, value in zip(words, words[1:], words[2:], strict=False):
        if sign == "=":
            pairs.setdefault(name.partition("/")[0], value)
    method = next(iter(pairs), "")
    if method not in _SIGNED_DOMAIN:
        return None
    result = _AS_IN_RFC_8601.get(pairs[method], pairs[method][:20])
    domain = _domain(next((pairs[name] for name in _SIGNED_DOMAIN[method] if name in pairs), ""))
    # An empty smtp.mailfrom= takes the name of the next property for its value.
    if method == "spf" and domain in ("", "smtp.helo") and "smtp.helo" in pairs:
        return AuthResult(method, result, _domain(pairs["smtp.helo"]), helo=True)
    if (method, result, pairs.get("header.a")) == ("dkim", "pass", "rsa-sha1"):
        return AuthResult(method, "policy", domain)  # RFC 8301, 3.1
    return AuthResult(
        method, result, domain, _policy(clause.text, domain) if (method, result) == ("dmarc", "fail") else ""
    )


def _domain(identity: str) -> str:
    return ascii_domain(identity.strip("<>").rpartition("@")[2][:255])


def _policy(text: str, domain: str) -> str:
    """A verifier seldom says whether a subdomain has its own record, so the milder of p and sp is taken."""
    tags = dict(_TAG.findall(text))

    def stated(names: Sequence[str]) -> list[str]:
        return [tags[name] for name in names if tags.get(name) in POLICIES]

    published = stated(_FOR_THE_DOMAIN + (_FOR_SUBDOMAINS if domain != registered_domain(domain) else ()))
    if tags.get("pct", "100") != "100":
        published.append("none")
    mildest = sorted(published, key=POLICIES.index)[:1]
    return max(mildest + stated(_APPLIED), key=POLICIES.index, default="")


def _clauses(value: str) -> list[_Clause]:
    """What stands between semicolons."""
    clauses, depth, quoted = [_Clause()], 0, False
    for lexeme in _LEXEME.findall(value):
        words = clauses[-1].words
        clauses[-1].text += lexeme
        if lexeme == '"' and not depth:
            quoted = not quoted
        elif quoted:
            words[-1] += lexeme.replace("=", "%3d")
        elif depth or lexeme == "(":
            depth += (lexeme == "(") - (lexeme == ")")
        elif lexeme == ";":
            clauses.append(_Clause())
        elif lexeme.isspace():
            words.append("")
        elif lexeme == "=" and words[-2:-1] != ["="]:  # An SRS or VERP address has "=" inside it.
            words += ["=", ""]
        else:
            words[-1] += lexeme
    return clauses
