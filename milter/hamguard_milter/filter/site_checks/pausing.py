"""Stopping an account that sends spam or too much, as one with a stolen password does."""

from hamguard_learner.labels import JUNK_SCORE
from hamguard_milter.checks.check import NOTHING, Check, Passage
from hamguard_milter.checks.findings import Findings
from hamguard_milter.checks.together import Aside
from hamguard_milter.envelope import Envelope, domain_of, in_ascii
from hamguard_milter.filter.accounts import account_name, contact_for, is_hosted, known_as
from hamguard_milter.filter.site_checks.facilities import Facilities
from hamguard_store.records import Sending

_COMPLAINTS = "abuse@", "postmaster@"
"""Spam is what people send there."""
_SUBJECT = 100


class Pausing(Check):
    def __init__(self, site: Facilities) -> None:
        self._options, self._ledger = site.options, site.ledger

    async def sender(self, envelope: Envelope) -> Findings:
        """The proxy learns the login only from the message."""
        name = account_name(envelope) if envelope.login and envelope.way_in == "milter" else ""
        paused = (
            name
            and self._ledger
            and self._options.pauses(domain_of(name))
            and await self._ledger.is_still_paused(name)
        )
        return self._refusal(name) if paused else NOTHING

    async def judged(self, passage: Passage, aside: Aside) -> Findings:
        envelope, options = passage.envelope, self._options
        if not (envelope.from_inside and self._ledger):
            return NOTHING
        # What cron tells root must get through, whatever a hacked web site on the same machine does.
        counted = [
            each.lower()
            for each in envelope.recipients
            if each.lower() not in options.report_addresses
            and not (envelope.local and is_hosted(each, envelope, options))
        ]
        if not counted:
            return NOTHING
        spam = passage.score >= JUNK_SCORE and not all(each.startswith(_COMPLAINTS) for each in counted)
        subject = passage.mail.subject[:_SUBJECT] if spam and passage.mail else ""
        sending = Sending(
            int(self._ledger.now().timestamp()),
            passage.id,
            len(counted),
            envelope.client_address,
            spam,
            round(passage.score, 1),
            subject,
        )
        name, limits = account_name(envelope), options.hourly_limits
        names = known_as(name, options)
        owners = *names, *(f"@{domain_of(each)}" for each in names), ""
        limit = next((limits[each] for each in owners if each in limits), 0)
        paused = await self._ledger.count(
            name, sending, limit, may_pause=self._options.pauses(domain_of(name))
        )
        return self._refusal(name) if paused else NOTHING

    def _refusal(self, name: str) -> Findings:
        contact = in_ascii(contact_for(name, self._options)) or "your administrator"
        return Findings(refusal=f"451 4.7.1 Sending from this account is paused. Please ask {contact}")
