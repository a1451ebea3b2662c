"""Refusing one recipient before the message comes, by a rule that needs only the envelope."""

import logging

from hamguard_learner.mail.contents import Contents
from hamguard_learner.reading.parse import parse
from hamguard_milter.checks.check import NOTHING, Check
from hamguard_milter.checks.findings import Arrival, Findings
from hamguard_milter.envelope import Envelope, domain_of
from hamguard_milter.filter.policy import Policy, names_of
from hamguard_milter.filter.site_checks.facilities import Facilities

log = logging.getLogger(__name__)


class EarlyRefusals(Check):
    def __init__(self, site: Facilities) -> None:
        self._site = site

    async def recipient(self, envelope: Envelope, address: str) -> Findings:
        options, senders = self._site.options, self._site.senders()
        if not (senders.rules.rejects and envelope.may_reject) or envelope.from_inside:
            return NOTHING
        if options.in_shadow(domain_of(address)):
            return NOTHING
        blank = parse(b"")
        arrival = Arrival(b"", envelope, blank.mail, Contents(blank.fields), options.checks)
        policy = Policy(arrival, NOTHING, senders, options, names_of([address], options.alias_table))
        if rule := policy.sure_to_reject(address):
            log.info(
                "Rule %d refused mail from %a at %s to %a",
                rule.id,
                envelope.sender,
                envelope.client_address,
                address,
            )
            return Findings(refusal="550 5.7.1 Mail from this sender is not accepted")
        return NOTHING
