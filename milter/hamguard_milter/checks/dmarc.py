"""DMARC (RFC 9989): which record speaks for a domain, and whether SPF and DKIM satisfy it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hamguard_learner.mail.authentication import POLICIES, AuthResult
from hamguard_learner.mail.domains import is_within, registered_domain

Tags = Mapping[str, str]
Published = Mapping[str, Tags]
"""By domain, the tags of its record; none if it has none. A domain of which DNS did not say is absent."""

_ANCESTORS = 7
_RECORD = re.compile(rb"v\s*=\s*DMARC1\s*(?:;|$)")
_TAG = re.compile(r"(?:^|;)\s*+(\w++)\s*+=\s*+([^;\s]*+)")


@dataclass(frozen=True, slots=True)
class Record:
    """The record that speaks for a From domain."""

    owner: str
    tags: Tags

    def policy(self, domain: str, *, exists: bool = True) -> str:
        names = ["p"] if domain == self.owner else ["sp", "p"] if exists else ["np", "sp", "p"]
        stated = [self.tags.get("p"), *(self.tags.get(name, "none") for name in ("sp", "np"))]
        # The pct tag is obsolete, but a domain that still has it below 100 is not sure of its own mail.
        if any(each not in POLICIES for each in stated) or self.tags.get("pct", "100") != "100":
            return "none"
        level = POLICIES.index(next(self.tags[name] for name in names if name in self.tags))
        return POLICIES[max(level - (self.tags.get("t") == "y"), 0)]


def tags_in(texts: Sequence[bytes]) -> Tags:
    """Two records are as good as none."""
    records = list(filter(_RECORD.match, texts))
    return dict(_TAG.findall(records[0].decode("latin-1").lower())) if len(records) == 1 else {}


def tree_walk(domain: str) -> list[str]:
    """The domain and those above it, of which a sender cannot make more than eight."""
    labels = domain.split(".")
    return [domain, *(".".join(labels[n:]) for n in range(max(len(labels) - _ANCESTORS, 1), len(labels)))]


def organisation(domain: str, published: Published) -> str:
    """By the nearest psd tag. Few domains have one yet, so without it the Public Suffix List decides."""
    for name in tree_walk(domain):
        flag = published.get(name, {}).get("psd")
        if flag in ("y", "n"):
            return ".".join(domain.split(".")[-(name.count(".") + 1 + (flag == "y")) :])
    return registered_domain(domain)


def find_record(domain: str, published: Published) -> Record | None:
    """Its own, its organisation's or its suffix's. With no tags if there is none; None if not known."""
    top, walk = organisation(domain, published), tree_walk(domain)
    inside = [name for name in walk if is_within(name, top)]
    for name in [domain, *reversed(inside)]:
        if name not in published:
            return None
        if published[name]:
            return Record(name, published[name])
    above = (Record(name, published[name]) for name in walk[len(inside) :] if published.get(name))
    return next(above, Record(domain, {}))


def evaluate(domain: str, results: Sequence[AuthResult], published: Published, *, exists: bool) -> AuthResult:
    record = find_record(domain, published)
    if record is None or not record.tags:
        return AuthResult("dmarc", "none" if record else "temperror", domain)
    strict = frozenset(method for method in ("spf", "dkim") if record.tags.get(f"a{method}") == "s")
    outcome = aligned_outcome(domain, results, published, strict)
    if outcome == "doubtful":
        return AuthResult("dmarc", "fail", domain, "none")
    if outcome != "fail":
        return AuthResult("dmarc", outcome, domain)
    # A host that does not say psd=y is one organisation with all its customers to RFC 9989, and to the
    # Public Suffix List is not. So a pass for another name there proves nothing either way.
    shared = not is_within(record.owner, organisation(domain, published)) and record.tags.get("psd") != "y"
    if shared and any(each.result == "pass" and is_within(each.domain, record.owner) for each in results):
        return AuthResult("dmarc", "none", domain)
    return AuthResult("dmarc", "fail", domain, record.policy(domain, exists=exists))


def aligned_outcome(
    domain: str, results: Sequence[AuthResult], published: Published, strict: frozenset[str] = frozenset()
) -> str:
    """`pass` if SPF or DKIM passed for the domain, and `temperror` if its own DNS kept one from passing.

    It is `doubtful` if one might have passed, but a forger could have brought that about: by choosing a
    subdomain whose DNS is broken, or by adding to a message that is signed only in part. Else it is `fail`.
    """

    def is_aligned(each: AuthResult) -> bool:
        if each.method in strict:
            return each.domain == domain
        return organisation(each.domain, published) == organisation(domain, published)

    relevant = [each for each in results if each.method in ("spf", "dkim") and not each.helo]
    if any(each.result == "pass" and is_aligned(each) for each in relevant):
        return "pass"
    unsettled = [each for each in relevant if each.result in ("temperror", "partial")]
    unsettled = [each for each in unsettled if not each.domain or is_aligned(each)]
    if any(
        each.result == "temperror" and (not each.domain or is_within(domain, each.domain))
        for each in unsettled
    ):
        return "temperror"
    return "doubtful" if unsettled else "fail"
