"""Saying what the checks found: Authentication-Results (RFC 8601), sealed if the mail is forwarded."""

import re
import time
from functools import partial

from hamguard_learner.mail.authentication import AuthResult
from hamguard_learner.mail.headers import EMPTY_LINE
from hamguard_milter.checks.check import NOTHING, Check, Passage
from hamguard_milter.checks.findings import Findings
from hamguard_milter.checks.together import Aside
from hamguard_milter.filter.site_checks.facilities import Facilities
from hamguard_milter.filter.site_checks.signing import keys_of

_PROPERTIES = {"spf": "smtp.mailfrom", "dkim": "header.d", "dmarc": "header.from"}
_RESULTS = {"pass", "fail", "softfail", "neutral", "none", "policy", "temperror", "permerror"}
_DOMAIN = re.compile(r"[a-z0-9._-]{1,253}")
_HAS_CHAIN = re.compile(rb"(?im)^arc-(?:seal|message-signature|authentication-results)[ \t]*:")


class Results(Check):
    def __init__(self, site: Facilities) -> None:
        self._site = site

    async def judged(self, passage: Passage, aside: Aside) -> Findings:
        options, envelope = self._site.options, passage.envelope
        # An SPF check that was never made, as of a client on the local network, has no domain.
        results = [each for each in passage.findings.results if each.domain or each.method != "spf"]
        if not (options.results_name and results) or envelope.from_inside or options.in_shadow():
            return NOTHING
        value = ";\n\t".join([options.results_name, *dict.fromkeys(map(_written, results))])
        seal = await self._seal(passage, value, aside)
        return Findings(fields=(*seal, ("Authentication-Results", value)))

    async def _seal(self, passage: Passage, results: str, aside: Aside) -> list[tuple[str, str]]:
        """With the oldest RSA key, which DNS surely has. A chain that is not known to be valid ends here."""
        aliases, message = self._site.options.alias_table, passage.message
        forwarding = (each for each in passage.envelope.recipients if aliases.leaving(each))
        keys = (
            key for each in forwarding for key in keys_of(self._site.keys, each) if key.algorithm == "rsa"
        )
        if (key := next(keys, None)) is None:
            return []
        chain = [each.result for each in passage.findings.results if each.method == "arc"]
        end = EMPTY_LINE.search(message)
        if _HAS_CHAIN.search(message, 0, end.start() if end else len(message)) and set(chain) != {"pass"}:
            return []
        from hamguard_milter.signing.fields import arc_set

        return await aside(partial(arc_set, message, key, results, int(time.time())))


def _written(found: AuthResult) -> str:
    words = [f"{found.method}={found.result if found.result in _RESULTS else 'neutral'}"]
    if found.policy:
        words.append(f"(p={found.policy})")
    if found.method in _PROPERTIES and _DOMAIN.fullmatch(found.domain):
        words.append(f"{'smtp.helo' if found.helo else _PROPERTIES[found.method]}={found.domain}")
    return " ".join(words)
