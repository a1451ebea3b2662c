"""Running the checks on a message."""

from collections.abc import Awaitable, Callable, Sequence

from hamguard_learner.features.signals import Signals
from hamguard_learner.mail.message import Mail
from hamguard_milter.checks.upstream import upstream_results
from hamguard_milter.envelope import Envelope

Check = Callable[[Mail, Envelope], Awaitable[Signals]]
"""Gives the signals that it could determine, and leaves out the rest."""

CHECKS: tuple[Check, ...] = (upstream_results,)


async def run_checks(checks: Sequence[Check], mail: Mail, envelope: Envelope) -> Signals:
    """Where two checks give the same signal, the later one counts."""
    signals: dict[str, float] = {}
    for check in checks:
        signals |= await check(mail, envelope)
    return signals
