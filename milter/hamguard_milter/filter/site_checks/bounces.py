"""A bounce of mail that its recipient did not send: backscatter, or spam in a bounce's clothes."""

from hamguard_learner.features.signals import Signal
from hamguard_milter.checks import transit
from hamguard_milter.checks.check import NOTHING, Check
from hamguard_milter.checks.findings import Arrival, Findings
from hamguard_milter.checks.together import Aside
from hamguard_milter.envelope import domain_of
from hamguard_milter.filter.site_checks.facilities import Facilities
from hamguard_milter.live.senders import sends_here_key, sent_key


class StrayBounces(Check):
    def __init__(self, site: Facilities) -> None:
        self._site = site

    async def message(self, arrival: Arrival, aside: Aside) -> Findings:
        recipients = arrival.envelope.recipients
        if not (recipients and transit.is_bounce(arrival.mail, arrival.client.sender)):
            return NOTHING
        senders, aliases = self._site.senders(), self._site.options.alias_table
        quoted = transit.quoted_ids(arrival.message, arrival.mail, arrival.contents)
        # Only of a domain whose outgoing mail passes through here is it known what was not sent.
        if not (quoted and all(senders.knows(sends_here_key(domain_of(each))) for each in recipients)):
            return NOTHING
        names = {name for each in recipients for name in aliases.names(each)}
        was_sent = any(senders.knows(sent_key(name, each)) for name in names for each in quoted)
        return NOTHING if was_sent else Findings({Signal.STRAY_BOUNCE: 1.0})
