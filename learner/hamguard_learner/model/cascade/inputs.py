"""What the second stage adds to the first stage's score, and the weight that each input starts from."""

from collections.abc import Collection, Mapping

from hamguard_learner.features.signals import Signal, Signals

Inputs = Mapping[str, float]

MEANING, VOTE, PASSAGE = "meaning", "vote", "passage"
NEED_THE_ENCODER = MEANING, VOTE
MEANING_UNIT = 20.0
"""The meaning's input is its lead over the words in these units, which makes it as large as the others."""

CHECK_PRIORS: Inputs = {
    Signal.IP_LISTED: 2.0,
    Signal.DOMAIN_LISTED: 2.0,
    Signal.SPAM_SIGNATURE: 2.0,
    Signal.DMARC_FAIL: 1.0,
    Signal.DMARC_QUARANTINE: 1.0,
    Signal.SIMILAR_DOMAIN: 0.75,
    Signal.UNVERIFIED_OWN: 0.5,
    Signal.WEAK_LISTING: 0.25,
    Signal.SPF_FAIL: 0.5,
    Signal.NO_REVERSE_DNS: 0.5,
    Signal.DKIM_FAIL: 0.25,
}
"""Chosen by judgement. Each stays far under the distance from typical good mail to the threshold."""
_BROKEN_IN_TRANSIT = Signal.SPF_FAIL, Signal.DKIM_FAIL, Signal.DMARC_FAIL, Signal.UNVERIFIED_OWN
_PASSES = Signal.SPF_PASS, Signal.DKIM_PASS, Signal.DMARC_PASS, Signal.AUTHENTICATED

PRIORS: Inputs = {
    MEANING: 0.3 * MEANING_UNIT,  # A retrain sets this one: see `meaning_share`.
    VOTE: 1.0,
    PASSAGE: 1.0,
    # Chosen by judgement, as no public mail has these as they were at delivery. A site's labels move them.
    Signal.SPF_PASS: -0.25,
    Signal.DKIM_PASS: -0.25,
    Signal.DMARC_PASS: -0.5,
    Signal.AUTHENTICATED: -0.5,
    Signal.SENDER_HISTORY: 2.0,
    Signal.DOMAIN_HISTORY: 1.0,
    Signal.NETWORK_HISTORY: 1.0,
    Signal.IMITATION: 2.0,
    Signal.COLLEAGUE_NAME: 2.0,
    Signal.NAME_HAS_ADDRESS: 1.0,
    Signal.REPLY_TO_ELSEWHERE: 0.25,
    Signal.LINK_MISMATCH: 0.5,
    Signal.MIXED_SCRIPTS: 2.0,
    Signal.IMAGE_ONLY: 0.5,
    Signal.RISKY_ATTACHMENT: 1.0,
    **CHECK_PRIORS,
}


def signal_inputs(signals: Signals, usual: Signals) -> dict[str, float]:
    """How far each signal is from its mean in good mail. One that is not known adds nothing.

    Imported mail lacks some signals, so their mean may be unknown. The threshold has then never seen what
    such a signal does to good mail, and it counts only in a message's favour.
    """
    return {
        name: value - usual.get(name, 0.0)
        for name, value in _telling(signals).items()
        if name in usual or PRIORS.get(name, 0.0) * value < 0
    }


def check_shares(signals: Signals, learned: Collection[str] = ()) -> dict[str, float]:
    """What failed checks and listings add to a score until a second stage has learned their weights."""
    signals = _telling(signals)
    return {
        name: weight for name, weight in CHECK_PRIORS.items() if signals.get(name) and name not in learned
    }


def _telling(signals: Signals) -> Signals:
    """That forwarded mail did not pass says nothing of its author."""
    if not signals.get(Signal.FORWARDED):
        return signals
    return {
        name: value
        for name, value in signals.items()
        if name not in _BROKEN_IN_TRANSIT and (value or name not in _PASSES)
    }
