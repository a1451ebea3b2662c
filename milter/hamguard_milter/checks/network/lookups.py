"""The checks that need DNS, each started at once and collected after the deadline."""

from collections.abc import Sequence
from functools import partial

from hamguard_learner.features.signals import Signal, Signals
from hamguard_learner.mail.authentication import AuthResult, Results
from hamguard_milter.checks.findings import Arrival
from hamguard_milter.checks.network import lists
from hamguard_milter.checks.network.arc import check_arc
from hamguard_milter.checks.network.keys import Key, Signature, fetch_key
from hamguard_milter.checks.network.policies import Policies
from hamguard_milter.checks.network.resolver import Resolver
from hamguard_milter.checks.network.signatures import MAX_SIGNATURES, signatures, verify
from hamguard_milter.checks.network.spf import check_spf
from hamguard_milter.checks.together import Aside, Together, or_none, outcome
from hamguard_milter.checks.upstream import spf_result, verdict_on

MAX_AUTHORS = 4


class Lookups:
    """Those for one message.

    A verifier before us saw it as it arrived, so its results stand, except where it may be too lenient.
    """

    def __init__(
        self, resolver: Resolver, together: Together, arrival: Arrival, upstream: Results, aside: Aside
    ) -> None:
        self._arrival, self._upstream, self._aside = arrival, upstream, aside
        options, client, fields = arrival.options, arrival.client, arrival.contents.fields
        self._names = self._spf = self._arc = None
        if address := client.outside:
            # Half of the time is left for an SPF record that goes on after `ptr`.
            self._names = together.start(lists.client_names(resolver, address), options.seconds / 2)
            if client.sender is not None and not self._decided("spf"):
                spf = check_spf(resolver, address, client.spf_identity, client.helo, self._names)
                self._spf = together.start(spf)
        if b"arc-seal" in fields and not self._decided("arc"):
            self._arc = together.start(check_arc(resolver, arrival.message, fields, aside))
        found = signatures(arrival.message, arrival.authors)
        self._keys = [(each, together.start(fetch_key(resolver, each))) for each in found]

        vouching = [client.spf_identity.rpartition("@")[2], *(each.domain for each in found)]
        vouching += [each.domain for each in upstream if each.result == "pass"]
        self._policies = Policies(together, resolver, arrival.authors[:MAX_AUTHORS], vouching)

        addresses = [lists.reversed_address(address)] if address else []
        self._domains = lists.link_names(arrival.contents.link_hosts, options.own_domains)
        self._client = lists.Listing(together, resolver, options.ip_lists, addresses, lists.IP_TESTS[0])
        self._links = lists.Listing(
            together, resolver, options.domain_lists, self._domains, lists.DOMAIN_TESTS[0]
        )

    async def results(self) -> Results:
        """Signatures are verified only now. Under the deadline, a forger could make them too slow."""
        spf = self._decided("spf") or [AuthResult("spf", "temperror", "")]
        if self._spf:
            spf = [spf_result(self._arrival.client, outcome(self._spf) or "temperror")]
        dkim = await self._dkim()
        results = [*spf, *dkim, *self._decided("arc"), *filter(None, [outcome(self._arc)])]
        passes_stand = all(each in dkim for each in self._decided("dkim") if each.result == "pass")
        verdicts = (self._dmarc(own, passes_stand) for own in self._policies.evaluate(results))
        return [*results, *verdicts]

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

    def _decided(self, method: str) -> Results:
        """The verifier's results, unless it left one open."""
        stated = [each for each in self._upstream if each.method == method and not each.helo]
        return [] if any(each.result == "temperror" for each in stated) else stated

    async def _dkim(self) -> Results:
        keyed, decided = [(each, outcome(key)) for each, key in self._keys], self._decided("dkim")
        if decided:
            crowded = len(keyed) == MAX_SIGNATURES
            doubted = {each.domain for each, key in keyed if crowded or _is_suspect(each, key)}
            keyed = [(each, key) for each, key in keyed if each.domain in doubted]
            decided = [each for each in decided if each.domain not in doubted]
        if not keyed:
            return decided or [AuthResult("dkim", "none", "")]
        verified = await or_none(self._aside(partial(verify, self._arrival.message, keyed)))
        return [*decided, *(verified or (AuthResult("dkim", "temperror", each.domain) for each, _ in keyed))]

    def _dmarc(self, own: AuthResult, passes_stand: bool) -> AuthResult:
        """Older verifiers know no `np` and no Unicode domain, and not every one states the policy."""
        stated = verdict_on(own.domain, self._upstream)
        if stated is None or (stated.result == "pass" and not passes_stand):
            return own
        is_sure = stated.result == "pass" or stated.policy in ("quarantine", "reject")
        return stated if is_sure or (own.result == "temperror" and stated.result != "permerror") else own


def _is_suspect(signature: Signature, key: Key | None) -> bool:
    """OpenDKIM passes rsa-sha1, keys in testing, and whatever is added past l=."""
    return "l" in signature.tags or (key is not None and (key.testing or not key.record))
