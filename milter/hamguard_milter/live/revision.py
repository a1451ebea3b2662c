"""What a live folder was made from. It is fresh when its revision equals that of the store and settings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from hamguard_milter.live.options import Options
from hamguard_store.records import SiteRevisions

Stamp = Mapping[str, Any]
"""The fields of a revision that one file depends on, as JSON."""


@dataclass(frozen=True, slots=True)
class Revision:
    epoch: str
    """The numbers below only rise within one epoch. A restore begins another."""
    model: int | None
    labels: int
    max_fpr: float
    reject_fpr: float | None
    domain_budgets: tuple[float, ...]
    rules: int
    contacts: int
    removals: int
    """How often contacts have been removed."""
    starter: bool

    @classmethod
    def of(cls, site: SiteRevisions, options: Options) -> Self:
        return cls(
            site.epoch,
            site.live_model,
            site.label_revision,
            site.budget(options.max_fpr),
            options.reject_fpr,
            tuple(sorted(set(options.domain_budgets.values()))),
            site.rule_revision,
            site.contact_revision,
            site.contact_removals,
            options.starter,
        )

    @classmethod
    def from_stamps(cls, scoring: Stamp, rules: Stamp, contacts: Stamp) -> Self | None:
        """From the three files, which are written apart. None if they are of different epochs."""
        if not scoring["epoch"] == rules["epoch"] == contacts["epoch"]:
            return None
        fields = {**scoring, **rules, **contacts}
        fields["domain_budgets"] = tuple(fields["domain_budgets"])
        return cls(**fields)

    @property
    def of_scoring(self) -> Stamp:
        return self._stamp("model", "labels", "max_fpr", "reject_fpr", "domain_budgets", "starter")

    @property
    def of_rules(self) -> Stamp:
        return self._stamp("rules")

    @property
    def of_contacts(self) -> Stamp:
        return self._stamp("contacts", "removals")

    def _stamp(self, *names: str) -> Stamp:
        return {name: getattr(self, name) for name in ("epoch", *names)}

    def includes(self, other: Self) -> bool:
        """Whether this is `other`, or that with later labels, rules and contacts."""
        counters = "labels", "rules", "contacts", "removals"
        return self == replace(
            other, **{name: max(getattr(self, name), getattr(other, name)) for name in counters}
        )
