"""DMARC (RFC 7489): a domain's policy, and whether SPF and DKIM satisfy it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hamguard_learner.mail.authentication import AuthResult
from hamguard_learner.mail.domains import registered_domain

if TYPE_CHECKING:
    from hamguard_milter.checks.network.resolver import Resolver

_RECORD = re.compile(rb"v\s*=\s*DMARC1\s*(?:;|$)")
_TAG = re.compile(r";\s*+(\w++)\s*+=\s*+([^;\s]*+)")


@dataclass(frozen=True, slots=True)
class Policy:
    published: bool
    reject: bool = False
    """For all failing mail, and not as a trial or on a sample."""
    strict: frozenset[str] = frozenset()
    """The methods that must name the very domain of From."""


async def fetch_policy(resolver: "Resolver", domain: str) -> Policy:
    for owner in dict.fromkeys([domain, registered_domain(domain)]):
        records = [text for text in await resolver.texts(f"_dmarc.{owner}") if _RECORD.match(text)]
        if len(records) > 1:
            break
        if records:
            tags = dict(_TAG.findall(records[0].decode("latin-1").lower()))
            wish = tags.get("p") if owner == domain else tags.get("sp", tags.get("p"))
            enforced = tags.get("pct", "100") == "100" and tags.get("t") != "y"
            strict = frozenset(method for method in ("spf", "dkim") if tags.get(f"a{method}") == "s")
            return Policy(True, wish == "reject" and enforced, strict)
    return Policy(False)


def aligned_outcome(domain: str, results: Sequence[AuthResult], strict: frozenset[str] = frozenset()) -> str:
    """`pass` if SPF or DKIM passed for the domain, `temperror` if either still might have, else `fail`."""

    def is_aligned(each: AuthResult) -> bool:
        if each.method in strict:
            return each.domain == domain
        return registered_domain(each.domain) == registered_domain(domain)

    relevant = [each for each in results if each.method in ("spf", "dkim")]
    if any(each.result == "pass" and is_aligned(each) for each in relevant):
        return "pass"
    undecided = any(each.result == "temperror" and (not each.domain or is_aligned(each)) for each in relevant)
    return "temperror" if undecided else "fail"


def apply_policy(policy: Policy | None, domain: str, results: Sequence[AuthResult]) -> AuthResult:
    """`policy` is None if it could not be fetched."""
    if policy is None or not policy.published:
        return AuthResult("dmarc", "none" if policy else "temperror", domain)
    result = aligned_outcome(domain, results, policy.strict)
    return AuthResult("dmarc", result, domain, policy.reject and result == "fail")
