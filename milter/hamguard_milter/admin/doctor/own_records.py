"""What the site's own SPF and DMARC records allow. A forgery is put through the checks that judge mail."""

import asyncio
from collections.abc import Collection
from dataclasses import replace

from hamguard_learner.features.signals import Signal
from hamguard_learner.mail.authentication import AuthResult
from hamguard_learner.mail.contents import Contents
from hamguard_learner.reading.parse import parse
from hamguard_milter.admin.doctor.finding import Finding
from hamguard_milter.checks.authentication import Authentication
from hamguard_milter.checks.dmarc import Record, tags_in
from hamguard_milter.checks.findings import Arrival, Findings
from hamguard_milter.checks.network.resolver import Resolver
from hamguard_milter.checks.options import CheckOptions
from hamguard_milter.checks.together import inline, or_none
from hamguard_milter.envelope import Envelope
from hamguard_milter.live.options import Options

AT_ONCE = 20
_STRANGER = "203.0.113.254"
"""An address for documentation (RFC 5737), so no record names it. Nothing is sent to it."""

_SPF = {
    "fail": "SPF refuses other senders",
    "softfail": "SPF only discourages other senders (~all)",
    "neutral": "SPF says nothing of other senders",
    "pass": "SPF lets anyone send",
    "none": "there is no SPF record",
    "permerror": "the SPF record is broken",
}
_MEND_SPF = (
    "Publish one SPF record that names every sender of yours in at most 10 lookups, and ends in -all or ~all."
)
_ENFORCE = (
    "Once all your mail passes SPF or DKIM, publish one DMARC record with p=reject, and no sp, pct or t."
)


async def examine_own_records(options: Options, resolver: Resolver) -> list[Finding]:
    asking = replace(options.checks, ip_lists=(), domain_lists=(), clamd="")
    checks, turns = Authentication(asking), asyncio.Semaphore(AT_ONCE)

    async def examine(domain: str) -> Finding:
        async with turns:
            found = await checks.message(_forgery(domain, asking), inline)
            texts = await or_none(resolver.texts(f"_dmarc.{domain}"))
        return _in_words(domain, found, texts, options.sanctions)

    return await asyncio.gather(*map(examine, asking.own_domains))


def _forgery(domain: str, options: CheckOptions) -> Arrival:
    message = f"From: forger@{domain}\n\n".encode()
    parsed, envelope = parse(message), Envelope("smtp", f"forger@{domain}", (), _STRANGER)
    return Arrival(message, envelope, parsed.mail, Contents(parsed.fields), options)


def _in_words(domain: str, found: Findings, texts: list[bytes] | None, sanctions: Collection[str]) -> Finding:
    results = {each.method: each for each in found.results}
    spf, verdict = results["spf"].result, results["dmarc"]
    if spf not in _SPF or verdict.result == "temperror" or texts is None:
        message = f"DNS did not give the records of {domain}, so its forgeries are left to the model."
        return Finding("records", "warning", message, "Check its name servers, and those that SPF includes.")
    sound_spf, enforced = spf not in ("pass", "none", "permerror"), Signal.DMARC_REJECT in found.offences
    said = [f"For {domain}, {_SPF[spf]}.", _published(verdict, texts), _outcome(verdict, found, sanctions)]
    if enforced and not sound_spf:
        said.append("Your own mail may fail too, unless it is signed.")
    if enforced and (tags := tags_in(texts)) and Record(domain, tags).policy(f"mail.{domain}") == "none":
        enforced = False
        said.append("Anyone may use a subdomain in From.")
    fixes = [fix for fix, done in ((_MEND_SPF, sound_spf), (_ENFORCE, enforced)) if not done]
    return Finding("records", "warning" if fixes else "ok", " ".join(said), " ".join(fixes))


def _published(verdict: AuthResult, texts: list[bytes]) -> str:
    records = " and ".join(ascii(each[:200].decode("latin-1")) for each in texts[:3])
    if verdict.result == "none":
        return (
            f"DMARC needs exactly one valid record, and finds {records}."
            if texts
            else "It has no DMARC record."
        )
    if verdict.result == "pass":
        return "So DMARC passes for anyone."
    source = records if tags_in(texts) else "a domain above it"
    return f"The DMARC policy in force is {verdict.policy}, by {source}."


def _outcome(verdict: AuthResult, found: Findings, sanctions: Collection[str]) -> str:
    if not found.offences:
        return "Anyone may use the domain in From, so forgeries are left to the model."
    if not any(name in sanctions for name in found.offences):
        return "The fixed policy is set to off for forgeries, so they are left to the model."
    if not verdict.policy:
        return "A forgery is left to the model unless its envelope sender is ours too."
    unless = ", unless it seems forwarded" if verdict.policy == "quarantine" else ""
    return f"Mail in its name that does not pass is a forgery{unless}."
