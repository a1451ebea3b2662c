"""What spares mail that its From domain disowns. Each excuse rests on what a forger cannot write."""

from collections.abc import Sequence
from dataclasses import replace

from hamguard_learner.features.signals import Signal
from hamguard_learner.mail.domains import is_within, registered_domain
from hamguard_learner.model.scorer import Scorer, StarterScorer
from hamguard_milter.checks.findings import Arrival, Findings
from hamguard_milter.live.senders import Senders, forwarder_key, opening_words, original_key, sent_key

EXCUSABLE = Signal.FORGERY, Signal.DMARC_REJECT
GOOD_HISTORY = -0.7
"""Five good messages and no spam, or about six good ones to each spam."""


def spares_everyone(
    arrival: Arrival, findings: Findings, senders: Senders, scorer: Scorer | StarterScorer | None
) -> bool:
    authors = set(map(registered_domain, arrival.authors))
    strangers = (each for each in findings.forwarders if registered_domain(each) not in authors)
    return (
        any(
            is_within(each, named)
            for each in findings.forwarders
            for named in arrival.options.trusted_forwarders
        )
        or (
            isinstance(scorer, Scorer)
            and any(scorer.domain_history(each) <= GOOD_HISTORY for each in strangers)
        )
        or _was_sent_here(arrival, senders)
    )


def spares_user(names: Sequence[str], findings: Findings, senders: Senders) -> bool:
    """They have wanted this forwarder's mail before, or it is a bounce of their own."""
    keys = [forwarder_key(name, each) for name in names for each in findings.forwarders]
    keys += [sent_key(name, each) for name in names for each in findings.bounced]
    return any(map(senders.knows, keys))


def excused(findings: Findings) -> Findings:
    lifted = *EXCUSABLE, Signal.DMARC_QUARANTINE
    signals = {name: value for name, value in findings.signals.items() if name not in lifted}
    offences = {name: why for name, why in findings.offences.items() if name not in lifted}
    signals |= {} if findings.bounced else {Signal.FORWARDED: 1.0}
    return replace(findings, signals=signals, offences=offences)


def _was_sent_here(arrival: Arrival, senders: Senders) -> bool:
    """Any recipient could reuse the Message-ID, so the text must begin alike too. Lists add footers."""
    mail, words = arrival.mail, opening_words(arrival.contents.texts)
    keys = (original_key(mail, words[:length]) for length in range(len(words) + 1))
    return not mail.ambiguous_sender and any(map(senders.knows, keys))
