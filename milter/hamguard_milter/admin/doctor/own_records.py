"""What the site's own SPF and DMARC records allow. A forgery is put through the checks that judge mail."""

import asyncio
from dataclasses import replace

from hamguard_learner.features.signals import Signal
from hamguard_learner.mail.contents import Contents
from hamguard_learner.mail.message import parse
from hamguard_milter.admin.doctor.finding import Finding
from hamguard_milter.checks.findings import Arrival, Findings
from hamguard_milter.checks.options import CheckOptions
from hamguard_milter.checks.runner import Checks
from hamguard_milter.envelope import Envelope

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
_ENFORCE = "Once every service that sends in its name passes SPF or DKIM, publish DMARC with p=reject."


async def examine_own_records(options: CheckOptions) -> list[Finding]:
    options = replace(options, ip_lists=(), domain_lists=(), clamd="")
    checks, turns = Checks(options), asyncio.Semaphore(AT_ONCE)

    async def examine(domain: str) -> Finding:
        message, envelope = (
            f"From: forger@{domain}\n\n".encode(),
            Envelope("smtp", f"forger@{domain}", (), _STRANGER),
        )
        parsed = parse(message)
        async with turns:
            found = await checks.run(
                Arrival(message, envelope, parsed.mail, Contents(parsed.fields), options)
            )
        return _in_words(domain, found)

    return await asyncio.gather(*map(examine, options.own_domains))


def _in_words(domain: str, found: Findings) -> Finding:
    results = {each.method: each for each in found.results}
    spf, dmarc = results["spf"].result, results["dmarc"]
    if spf not in _SPF or dmarc.result == "temperror":
        message = f"DNS did not give the records of {domain}, so its forgeries are left to the model."
        return Finding(
            "own records",
            "warning",
            message,
            "Check its name servers, and those that its SPF record includes.",
        )
    policy = {"none": "there is no DMARC record", "pass": "so DMARC passes for anyone"}.get(
        dmarc.result, f"the DMARC policy in force is {dmarc.policy}"
    )
    if dmarc.policy == "reject":
        outcome = "Mail in its name that does not pass is a forgery."
    elif dmarc.policy == "quarantine":
        outcome = "Mail in its name that does not pass is a forgery, unless it seems forwarded."
    elif Signal.FORGERY in found.offences:
        outcome = "A forgery is left to the model unless its envelope sender is ours too."
    else:
        outcome = "Anyone may use it in From, so forgeries are left to the model."
    sound_spf, enforced = spf not in ("pass", "none", "permerror"), Signal.DMARC_REJECT in found.offences
    if enforced and not sound_spf:
        outcome += " That includes your own, unless it is signed."
    fixes = [fix for fix, done in ((_MEND_SPF, sound_spf), (_ENFORCE, enforced)) if not done]
    message = f"For {domain}, {_SPF[spf]}, and {policy}. {outcome}"
    return Finding("own records", "warning" if fixes else "ok", message, " ".join(fixes))
