"""The results of the verifiers that ran before hamguard, from our own server's Authentication-Results."""

from hamguard_learner.features.signals import Signal, Signals
from hamguard_learner.mail.message import Mail
from hamguard_milter.envelope import Envelope

_PASSES = {"spf": Signal.SPF_PASS, "dkim": Signal.DKIM_PASS, "dmarc": Signal.DMARC_PASS}


async def upstream_results(mail: Mail, envelope: Envelope) -> Signals:
    """A method passes if any of its results does. After a temporary error it is not known."""
    signals: dict[str, float] = {}
    for each in mail.authentication:
        if each.result != "temperror":
            name = _PASSES[each.method]
            signals[name] = max(signals.get(name, 0.0), float(each.result == "pass"))
    return signals | {Signal.AUTHENTICATED: float(mail.authenticated)} if signals else signals
