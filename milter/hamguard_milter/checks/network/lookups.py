"""The checks that need DNS, each started at once and collected after the deadline."""

from collections.abc import Sequence
from functools import partial

from hamguard_learner.features.signals import Signal, Signals
from hamguard_learner.mail.authentication import AuthResult
from hamguard_milter.checks.findings import Arrival
from hamguard_milter.checks.network import lists
from hamguard_milter.checks.network.arc import check_arc
from hamguard_milter.checks.network.keys import fetch_key
from hamguard_milter.checks.network.policies import Policies
from hamguard_milter.checks.network.resolver import Resolver
from hamguard_milter.checks.network.signatures import signatures, verify
from hamguard_milter.checks.network.spf import check_spf
from hamguard_milter.checks.together import Aside, Together, or_none, outcome
from hamguard_milter.checks.upstream import spf_result, verdict_on

MAX_AUTHORS = 4


class Lookups:
    """Those for one message. A verifier before us saw it as it arrived, so what that decided stands."""

    def __init__(
        self,
        resolver: Resolver,
        together: Together,
        arrival: Arrival,
        upstream: Sequence[AuthResult],
        aside: Aside,
    ) -> None:
        self._arrival, self._aside = arrival, aside
        options, client, fields = arrival.options, arrival.client, arrival.contents.fields
        self._known = known = [each for each in upstream if each.result != "temperror" and not each.helo]
        decided = {each.method for each in known} - {
            each.method for each in upstream if each.result == "temperror"
        }
        address = client.outside

        # Half of the time is left for an SPF record that goes on after `ptr`.
        self._names = (
            together.start(lists.client_names(resolver, address), options.seconds / 2) if address else None
        )
        self._asks_spf, self._spf = "spf" not in decided, None
        if self._asks_spf and address and self._names and client.sender is not None:
            self._spf = together.start(
                check_spf(resolver, address, client.spf_identity, client.helo, self._names)
            )

        self._asks_dkim = "dkim" not in decided
        found = signatures(arrival.message, arrival.authors) if self._asks_dkim else []
        self._keys = [(each, together.start(fetch_key(resolver, each))) for each in found]
        asks_arc = "arc" not in decided and b"arc-seal" in fields
        self._arc = together.start(check_arc(resolver, arrival.message, fields, aside)) if asks_arc else None

        self._authors = [
            each for each in arrival.authors[:MAX_AUTHORS] if not _is_final(verdict_on(each, known))
        ]
        vouching = [client.spf_identity.rpartition("@")[2], *(each.domain for each in found)]
        vouching += [each.domain for each in known]
        self._policies = Policies(together, resolver, self._authors, vouching)

        addresses = [lists.reversed_address(address)] if address else []
        self._domains = lists.link_names(arrival.contents.link_hosts, options.own_domains)
        self._client = lists.Listing(together, resolver, options.ip_lists, addresses, lists.IP_TESTS[0])
        self._links = lists.Listing(
            together, resolver, options.domain_lists, self._domains, lists.DOMAIN_TESTS[0]
        )

    async def results(self) -> list[AuthResult]:
        """Signatures are verified only now. Under the deadline, a forger could make them too slow."""
        results = [each for each in self._known if each.method != "dmarc" or not self._asks_about(each)]
        if self._spf:
            results.append(spf_result(self._arrival.client, outcome(self._spf) or "temperror"))
        elif self._asks_spf:
            results.append(AuthResult("spf", "temperror", ""))
        if keyed := [(each, outcome(key)) for each, key in self._keys]:
            verified = await or_none(self._aside(partial(verify, self._arrival.message, keyed)))
            results += verified or [AuthResult("dkim", "temperror", each.domain) for each, _ in keyed]
        elif self._asks_dkim:
            results.append(AuthResult("dkim", "none", ""))
        results += filter(None, [outcome(self._arc)])
        return results + self._policies.evaluate(results)

    @property
    def client_names(self) -> Sequence[str]:
        return outcome(self._names) or ()

    def signals(self) -> Signals:
        names, asks_lists = outcome(self._names), bool(self._arrival.options.domain_lists)
        link = lists.Entry.NONE if asks_lists and not self._domains else self._links.entry
        found = {
            Signal.NO_REVERSE_DNS: None if names is None else not names,
            Signal.IP_LISTED: None if self._client.entry is None else bool(self._client.entry),
            Signal.DOMAIN_LISTED: None if link is None else link is lists.Entry.LISTED,
            Signal.WEAK_LISTING: None if link is None else link is lists.Entry.WEAK,
        }
        return {name: float(value) for name, value in found.items() if value is not None}

    def _asks_about(self, verdict: AuthResult) -> bool:
        return any(verdict_on(each, [verdict]) for each in self._authors)


def _is_final(verdict: AuthResult | None) -> bool:
    """A failure is worth little without the policy, which not every verifier states."""
    return verdict is not None and (verdict.result in ("pass", "none") or bool(verdict.policy))
