"""The settings that bear on a verdict, in a form that needs no settings library."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from hamguard_learner.features.extractor import Extractor
from hamguard_milter.checks.options import CheckOptions
from hamguard_milter.rules.aliases import Aliases, read_aliases


@dataclass(frozen=True, slots=True)
class Options:
    scan_bytes: int
    message_bytes: int
    authserv_id: str
    max_fpr: float
    """As in the settings. A budget given by command may outrank it: see `SiteRevisions.budget`."""
    reject_fpr: float | None
    shadow: bool
    defer_on_error: bool
    traps: tuple[str, ...]
    starter: bool
    shadow_until: str
    """The first day of filtering, as 2030-01-31; or empty."""
    sanctions: Mapping[str, str]
    """`junk` or `reject`, for each signal that the fixed policy acts on."""
    exempt: tuple[str, ...]
    aliases: tuple[str, ...]
    domain_budgets: Mapping[str, float]
    domain_shadows: Mapping[str, bool]
    score_outgoing: bool
    report_addresses: tuple[str, ...]
    checks: CheckOptions
    recipient_delimiter: str
    quote_text: bool
    """Whether the reasons for junking a message may keep phrases of its text, and not only of its subject."""
    related_domains: Mapping[str, Sequence[str]]
    """For each domain with settings of its own, the others that have the same owner."""
    bulk_folder: str
    forward_spam: bool
    filter_local: bool
    pause_accounts: bool
    hourly_limits: Mapping[str, int]
    """By login, by @ and a domain, and under "" for all others. 0 is no limit."""
    account_senders: Mapping[str, Sequence[str]]
    contact: str
    results_name: str
    """The authserv-id of the Authentication-Results that we write. Empty if we write none."""
    local_domains: tuple[str, ...]

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        def with_tuples(table: Mapping[str, Any]) -> dict[str, Any]:
            return {name: tuple(each) if isinstance(each, list) else each for name, each in table.items()}

        fields = with_tuples(values)
        fields |= {name: with_tuples(values[name]) for name in ("related_domains", "account_senders")}
        fields["checks"] = CheckOptions(**with_tuples(values["checks"]))
        return cls(**fields)

    def extractor(self, feature_version: int) -> Extractor:
        return Extractor(feature_version, self.authserv_id, self.scan_bytes)

    @property
    def alias_table(self) -> Aliases:
        """As the files are now."""
        return read_aliases(
            self.aliases, self.recipient_delimiter, self.checks.own_domains, self.local_domains
        )

    def guarded(self, *domains: str) -> tuple[str, ...]:
        """The own domains whose imitation counts against mail to these. For an unknown domain, all."""
        own = self.checks.own_domains
        related = [other for each in domains for other in self.related_domains.get(each, ())]
        parents = [each.split(".", levels)[-1] for each in domains for levels in range(each.count("."))]
        found = tuple(each for each in dict.fromkeys([*parents, *related]) if each in own)
        return found if found or not self.related_domains.keys().isdisjoint(domains) else own

    def in_shadow(self, domain: str = "") -> bool:
        on_trial = bool(self.shadow_until) and time.strftime("%Y-%m-%d") < self.shadow_until
        return self.domain_shadows.get(domain, self.shadow or on_trial)

    def pauses(self, domain: str) -> bool:
        """Whether the accounts of a domain are stopped, and not only flagged."""
        return self.pause_accounts and not self.in_shadow(domain)

    @property
    def verifies_senders(self) -> bool:
        return bool(self.authserv_id or self.checks.resolver)
