"""Who sent it: by the account that did, by a verifier before us, and by DNS."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from hamguard_learner.features.signals import Signal
from hamguard_milter.checks.check import NOTHING, Check
from hamguard_milter.checks.findings import Arrival, Findings
from hamguard_milter.checks.identity import identify
from hamguard_milter.checks.options import CheckOptions
from hamguard_milter.checks.together import Aside, Together
from hamguard_milter.checks.upstream import upstream_results
from hamguard_milter.envelope import domain_of

if TYPE_CHECKING:
    from hamguard_milter.checks.network.lookups import Lookups


class Authentication(Check):
    def __init__(self, options: CheckOptions) -> None:
        self._seconds, self.waits = options.seconds, bool(options.resolver)
        self._look_up: Callable[..., Lookups] | None = None
        if options.resolver:
            from hamguard_milter.checks.network import lookups, resolver  # They take 0.2 s to import.

            self._look_up = partial(lookups.Lookups, resolver.Resolver(options.resolver, options.seconds))

    async def message(self, arrival: Arrival, aside: Aside) -> Findings:
        if arrival.envelope.login:
            return _by_account(arrival)
        if not self._look_up:
            return identify(arrival, upstream_results(arrival))
        lookups = self._look_up(together := Together(), arrival, upstream_results(arrival), aside)
        await together.wait(self._seconds)
        return Findings(lookups.signals()) | identify(arrival, await lookups.results(), lookups.client_names)


def _by_account(arrival: Arrival) -> Findings:
    """Another address of its own domain may be an alias that we do not know."""
    if arrival.own_from:
        return Findings({Signal.AUTHENTICATED: 1.0})
    domain = domain_of(arrival.envelope.login)
    return Findings({Signal.AUTHENTICATED: 0.0}) if domain and arrival.authors != [domain] else NOTHING
