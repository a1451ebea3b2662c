"""What the second stage adds to the first stage's score, and the weight that each input starts from."""

from collections.abc import Mapping

from hamguard_learner.features.signals import Signal, Signals

Inputs = Mapping[str, float]

MEANING, VOTE, PASSAGE = "meaning", "vote", "passage"
NEED_THE_ENCODER = MEANING, VOTE
MEANING_UNIT = 20.0
"""The meaning's input is its lead over the words in these units, which makes it as large as the others."""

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
}


def signal_inputs(signals: Signals, usual: Signals) -> dict[str, float]:
    """How far each signal is from its mean in good mail. One that is not known adds nothing.

    Imported mail lacks some signals, so their mean may be unknown. The threshold has then never seen what
    such a signal does to good mail, and it counts only in a message's favour.
    """
    return {
        name: value - usual.get(name, 0.0)
        for name, value in signals.items()
        if name in usual or PRIORS.get(name, 0.0) * value < 0
    }
