"""The results of a verifier before us, completed with what it left unsaid."""

from collections.abc import Sequence
from dataclasses import replace

from hamguard_learner.mail.authentication import AuthResult
from hamguard_learner.mail.domains import is_within, registered_domain
from hamguard_milter.checks.client import Client
from hamguard_milter.checks.dmarc import aligned_outcome
from hamguard_milter.checks.findings import Arrival
from hamguard_milter.checks.transit import last_sealer
from hamguard_milter.envelope import domain_of


def upstream_results(arrival: Arrival) -> list[AuthResult]:
    results = [_completed(each, arrival) for each in arrival.mail.authentication]
    return [_reconsidered(each, arrival, results) if each.method == "dmarc" else each for each in results]


def spf_result(client: Client, result: str, domain: str = "") -> AuthResult:
    """A bounce is checked by its HELO name. That may pass, but a name whose DNS fails is easily chosen."""
    helo = client.sender == "" and result == "temperror"
    return AuthResult("spf", result, domain or domain_of(client.spf_identity), helo=helo)


def verdict_on(author: str, results: Sequence[AuthResult]) -> AuthResult | None:
    """Some verifiers name the domain whose record they used."""
    verdicts = [
        each
        for each in results
        if each.method == "dmarc"
        and is_within(author, each.domain)
        and is_within(each.domain, registered_domain(author))
    ]
    return max(verdicts, key=lambda each: len(each.domain), default=None)


def _reconsidered(verdict: AuthResult, arrival: Arrival, results: Sequence[AuthResult]) -> AuthResult:
    """A verdict that rests on too little. As a `permerror`, it says nothing."""
    outcome = aligned_outcome(verdict.domain, [each for each in results if each.domain], {})
    if verdict.result == "fail" and outcome in ("temperror", "doubtful"):
        # OpenDMARC writes `fail` even when the lookup that could have passed did not finish.
        return (
            replace(verdict, policy="none")
            if outcome == "doubtful"
            else AuthResult("dmarc", outcome, verdict.domain)
        )
    by_sha1 = verdict.result == "pass" and any(
        (each.method, each.result) == ("dkim", "policy") for each in results
    )
    misread = (
        verdict.result == "none" and verdict.domain in arrival.authors and arrival.disguises(verdict.domain)
    )
    return replace(verdict, result="permerror") if (by_sha1 or misread) and outcome != "pass" else verdict


def _completed(stated: AuthResult, arrival: Arrival) -> AuthResult:
    if stated.method == "arc":
        return replace(stated, domain=last_sealer(arrival.contents.fields))
    if stated.method == "dmarc" and not stated.domain:
        return replace(stated, domain=domain_of(arrival.mail.sender))
    if stated.method != "spf" or (stated.helo and arrival.client.sender != ""):
        return stated
    # The sender may have been rewritten since, so a pass counts only for a domain that the verifier named.
    if stated.domain or (stated.result != "pass" and arrival.envelope.from_mail_server):
        return spf_result(arrival.client, stated.result, stated.domain)
    return stated
