"""What the results say of who sent a message: signals, and the certainties that the fixed policy acts on."""

from collections.abc import Sequence
from dataclasses import replace

from hamguard_learner.features.signals import Signal, Signals
from hamguard_learner.mail.authentication import Results, is_authenticated
from hamguard_learner.mail.domains import is_within, registered_domain
from hamguard_milter.checks import transit
from hamguard_milter.checks.dmarc import aligned_outcome
from hamguard_milter.checks.findings import Arrival, Findings
from hamguard_milter.checks.own_domains import imitated_domain, is_hosted, misspelt_domain
from hamguard_milter.checks.upstream import verdict_on
from hamguard_milter.envelope import domain_of

Offences = dict[Signal, str]

_OUTCOMES = {"spf": (Signal.SPF_PASS, Signal.SPF_FAIL), "dkim": (Signal.DKIM_PASS, Signal.DKIM_FAIL)}


def identify(arrival: Arrival, results: Results, client_names: Sequence[str] = ()) -> Findings:
    """Among `results`, `temperror` stands for all that is not known."""
    unchecked = _unchecked(arrival, results)
    signals, offences = _outcomes(arrival, results, bool(unchecked)), Offences()
    forwarders: Sequence[str] = ()
    bounced: Sequence[Sequence[str]] = ()
    unverified = signals.get(Signal.AUTHENTICATED) == 0
    if unverified:
        fields, sender = arrival.contents.fields, arrival.client.sender
        if transit.seems_forwarded(fields, sender, arrival.envelope.recipients, arrival.authors, results):
            signals[Signal.FORWARDED] = 1.0
        forwarders = transit.forwarders(results)
        bounced = _bounced(arrival)
        # A mail server's name is often in no SPF record, but its reverse DNS shows whose it is.
        at_home = set(map(registered_domain, arrival.authors)) & set(map(registered_domain, client_names))
        if not (at_home and transit.is_bounce(arrival.mail, sender)):
            offences = _impersonation(arrival, results, signals)
            if unchecked:
                offences.setdefault(Signal.DMARC_REJECT, unchecked)
    return Findings(signals, offences, results, (), forwarders, bounced, disowned=bool(offences))


def with_resemblance(arrival: Arrival, findings: Findings, guarded: Sequence[str]) -> Findings:
    """For mail to one customer: whether its sender passes for one of that customer's domains."""
    if not arrival.options.own_domains:
        return findings
    signals = {name: value for name, value in findings.signals.items() if name != Signal.LOOKALIKE}
    if Signal.AUTHENTICATED in signals:
        claims = any(is_within(each, own) for each in arrival.authors for own in guarded)
        signals[Signal.UNVERIFIED_OWN] = float(claims and not signals[Signal.AUTHENTICATED])
    found = _resemblance(arrival, signals, tuple(guarded))
    account = domain_of(arrival.envelope.login)
    if account and signals.get(Signal.UNVERIFIED_OWN) and not any(is_within(account, own) for own in guarded):
        found[Signal.FORGERY] = (
            "It claims to be from the recipient's domain, and another domain's user sent it."
        )
    offences = {name: why for name, why in findings.offences.items() if name != Signal.LOOKALIKE} | found
    return replace(findings, signals=signals | dict.fromkeys(found, 1.0), offences=offences)


def _bounced(arrival: Arrival) -> list[tuple[str, str]]:
    """Any server may report on a message. Under another name, only a domain that it went to may answer it."""
    sender, authors = arrival.client.sender, arrival.authors
    if not transit.is_automatic(sender) or len(authors) != 1 or arrival.borrows_a_name:
        return []
    is_bounce = transit.is_bounce(arrival.mail, sender)
    if not is_bounce and arrival.is_own(authors[0]):
        return []
    quoted = transit.quoted_ids(arrival.message, arrival.mail, arrival.contents)
    return [(each, "" if is_bounce else authors[0]) for each in quoted]


def _outcomes(arrival: Arrival, results: Results, unchecked: bool) -> dict[str, float]:
    """SPF and DKIM pass if any of their results does, and DMARC only if it does for every author."""
    signals: dict[str, float] = {}
    for method, (passed, failed) in _OUTCOMES.items():
        outcomes = {each.result for each in results if each.method == method and not each.helo}
        if "pass" in outcomes or (outcomes and "temperror" not in outcomes):
            signals[passed] = float("pass" in outcomes)
            signals[failed] = float("fail" in outcomes and "pass" not in outcomes)
    verdicts = [each for each in results if each.method == "dmarc"]
    outcomes = {each.result for each in verdicts}
    if "fail" in outcomes or (outcomes and "temperror" not in outcomes):
        signals[Signal.DMARC_PASS] = float(outcomes == {"pass"} and not unchecked)
        signals[Signal.DMARC_FAIL] = float("fail" in outcomes)
    if "quarantine" in (policies := {each.policy for each in verdicts}) and "reject" not in policies:
        signals[Signal.DMARC_QUARANTINE] = 1.0
    if any((each.method, each.result) == ("arc", "pass") for each in results):
        signals[Signal.ARC_PASS] = 1.0
    if is_authenticated(arrival.mail.sender, results) and not (
        arrival.mail.ambiguous_sender or arrival.hides_authors
    ):
        signals[Signal.AUTHENTICATED] = 1.0
    elif (
        signals.get(Signal.DMARC_FAIL) or unchecked or (signals and not _might_have_passed(arrival, results))
    ):
        signals[Signal.AUTHENTICATED] = 0.0
    return signals


def _might_have_passed(arrival: Arrival, results: Results) -> bool:
    return any(aligned_outcome(each, results, {}) == "temperror" for each in arrival.authors or [""])


def _unchecked(arrival: Arrival, results: Results) -> str:
    """Why DMARC says nothing of an author, if that is the sender's doing: it had something else checked."""
    if not results:
        return ""
    if arrival.hides_authors:
        return "Its From is too long to be checked."
    verdicts = [each for each in results if each.method == "dmarc" and each.result != "permerror"]
    for author in arrival.authors:
        if verdict_on(author, verdicts) or aligned_outcome(author, results, {}) != "fail":
            continue
        if len(arrival.authors) > 1 or any(f"@{each.domain}" in arrival.written_from for each in verdicts):
            return f"Its From names {author!a} beside another domain, so that DMARC could not check it."
        if arrival.disguises(author):
            return f"Its From disguises {author!a}, so that DMARC could not check it."
    return ""


def _impersonation(arrival: Arrival, results: Results, signals: Signals) -> Offences:
    """Anyone can make mail seem forwarded, so that spares it only where the domain is not sure itself."""
    offences, forwarded = {}, signals.get(Signal.FORWARDED)
    for author in arrival.authors:
        verdict = verdict_on(author, results)
        policy = verdict.policy if verdict else ""
        if enforced := policy == "reject" or (policy == "quarantine" and not forwarded):
            wish = "rejected" if policy == "reject" else "quarantined"
            offences[Signal.DMARC_REJECT] = f"It fails DMARC, and {author!a} asks that such mail be {wish}."
        if arrival.is_own(author) and (
            enforced or (not forwarded and _spf_disowns(arrival, author, results))
        ):
            offences[Signal.FORGERY] = (
                f"It claims to be from {author!a}, which is ours, and is not authenticated."
            )
    return offences


def _spf_disowns(arrival: Arrival, author: str, results: Results) -> bool:
    """Where no DMARC policy is known, `-all` is the only word that a domain has given."""
    verdict = verdict_on(author, results)
    if verdict and (verdict.policy or verdict.result in ("pass", "temperror")):
        return False
    # A verifier may write nothing about DKIM for a message with no signature.
    unchecked = b"dkim-signature" in arrival.contents.fields and all(
        each.method != "dkim" for each in results
    )
    refused = any(
        (each.method, each.result) == ("spf", "fail") and arrival.is_own(each.domain) for each in results
    )
    return refused and not unchecked and aligned_outcome(author, results, {}) == "fail"


def _resemblance(arrival: Arrival, signals: dict[str, float], guarded: tuple[str, ...]) -> Offences:
    """Honest names differ by one letter too, so a misspelling needs something else against it."""
    strangers = [each for each in arrival.authors if not is_hosted(each, arrival.options.own_domains)]
    misspelt = {each: own for each in strangers if (own := misspelt_domain(each, guarded))}
    imitated = {each: own for each in strangers if (own := imitated_domain(each, guarded))}
    signals[Signal.SIMILAR_DOMAIN] = float(bool(misspelt))
    failed = signals.get(Signal.AUTHENTICATED) == 0 and not signals.get(Signal.FORWARDED)
    for author, own in (imitated or (misspelt if failed or arrival.borrows_a_name else {})).items():
        return {Signal.LOOKALIKE: f"Its sender's domain {author!a} looks like {own!a}."}
    return {}
