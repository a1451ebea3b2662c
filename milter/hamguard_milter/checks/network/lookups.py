"""The checks that need DNS, each started at once and collected after the deadline."""

from collections.abc import Callable, Sequence

from hamguard_learner.features.signals import Signal, Signals
from hamguard_learner.mail.authentication import AuthResult
from hamguard_milter.checks import dmarc
from hamguard_milter.checks.findings import Arrival
from hamguard_milter.checks.network import lists
from hamguard_milter.checks.network.resolver import Resolver
from hamguard_milter.checks.network.signatures import check_arc, check_dkim, signatures
from hamguard_milter.checks.network.spf import check_spf
from hamguard_milter.checks.options import CheckOptions
from hamguard_milter.checks.together import Aside, Together, outcome
from hamguard_milter.envelope import domain_of

Results = Sequence[AuthResult]


class Lookups:
    def __init__(self, options: CheckOptions) -> None:
        self._options = options
        self._resolver = Resolver(options.resolver, options.seconds)

    def start(
        self, together: Together, arrival: Arrival, aside: Aside
    ) -> Callable[[], tuple[Results, Signals]]:
        results, signals = self._authenticate(together, arrival, aside), self._ask_lists(together, arrival)
        return lambda: (results(), signals())

    def _authenticate(self, together: Together, arrival: Arrival, aside: Aside) -> Callable[[], Results]:
        """A verifier before us saw the message as it arrived, so what it decided is not asked again."""
        resolver, client, fields = self._resolver, arrival.client, arrival.contents.fields
        decided = {each.method for each in arrival.mail.authentication if each.result != "temperror"}
        known = [each for each in arrival.mail.authentication if each.method in decided]
        # Each check, with the result that stands if it does not finish.
        started = []
        if "spf" not in decided:
            unknown = AuthResult("spf", "temperror", domain_of(client.sender or ""))
            if client.outside and client.sender is not None:
                started.append(
                    (together.start(check_spf(resolver, client.outside, client.sender, client.helo)), unknown)
                )
            else:
                known.append(AuthResult("spf", "temperror", ""))
        if "dkim" not in decided:
            known += [] if b"dkim-signature" in fields else [AuthResult("dkim", "none", "")]
            for each in signatures(fields, arrival.author):
                unknown = AuthResult("dkim", "temperror", each.domain)
                started.append((together.start(check_dkim(resolver, arrival.message, each, aside)), unknown))
        if "arc" not in decided and b"arc-seal" in fields:
            unknown = AuthResult("arc", "temperror", "")
            started.append((together.start(check_arc(resolver, arrival.message, fields, aside)), unknown))
        needs_policy = "dmarc" not in decided and arrival.author
        policy = together.start(dmarc.fetch_policy(resolver, arrival.author)) if needs_policy else None

        def collect() -> Results:
            results = known + [outcome(task) or unknown for task, unknown in started]
            return (
                [*results, dmarc.apply_policy(outcome(policy), arrival.author, results)]
                if policy
                else results
            )

        return collect

    def _ask_lists(self, together: Together, arrival: Arrival) -> Callable[[], Signals]:
        resolver, options, address = self._resolver, self._options, arrival.client.outside
        nameless = together.start(lists.lacks_reverse_dns(resolver, address)) if address else None
        addresses = [lists.reversed_address(address)] if address else []
        domains = lists.link_names(arrival.contents.link_hosts, options.own_domains)
        client = lists.Listing(together, resolver, options.ip_lists, addresses, lists.IP_TESTS[0])
        links = lists.Listing(together, resolver, options.domain_lists, domains, lists.DOMAIN_TESTS[0])

        def collect() -> Signals:
            found = {
                Signal.NO_REVERSE_DNS: outcome(nameless),
                Signal.IP_LISTED: client.listed,
                Signal.DOMAIN_LISTED: links.listed if domains or not options.domain_lists else False,
            }
            return {name: float(value) for name, value in found.items() if value is not None}

        return collect
