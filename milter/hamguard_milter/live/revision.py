"""What a live folder was made from. It is fresh when its revision equals that of the store and settings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from hamguard_milter.live.options import Options
from hamguard_store.records import SiteRevisions

Stamp = Mapping[str, Any]
"""A revision as JSON. Servers of earlier releases read it during an upgrade, so its keys stay."""


@dataclass(frozen=True, slots=True)
class Revision:
    epoch: str
    """The numbers below only rise within one epoch. A restore begins another."""
    model: int | None
    labels: int
    max_fpr: float
    reject_fpr: float | None
    rules: int
    contacts: int
    starter: bool

    @classmethod
    def of(cls, site: SiteRevisions, options: Options) -> Self:
        return cls(
            site.epoch,
            site.live_model,
            site.label_revision,
            site.budget(options.max_fpr),
            options.reject_fpr,
            site.rule_revision,
            site.contact_revision,
            options.starter,
        )

    @classmethod
    def from_stamps(cls, scoring: Stamp, senders: Stamp) -> Self | None:
        """From the two files, which are written apart. None if they are of different epochs."""
        (max_fpr, reject_fpr), (epoch, rules) = scoring["budgets"], senders["rules"]
        if epoch != scoring["epoch"]:
            return None
        model, labels, starter = scoring["model"], scoring["labels"], scoring.get("starter", False)
        return cls(epoch, model, labels, max_fpr, reject_fpr, rules, senders["contacts"], starter)

    @property
    def scoring(self) -> Stamp:
        """What the scoring file depends on."""
        budgets = [self.max_fpr, self.reject_fpr]
        return {
            "epoch": self.epoch,
            "model": self.model,
            "labels": self.labels,
            "budgets": budgets,
            "starter": self.starter,
        }

    @property
    def senders(self) -> Stamp:
        """What the senders file depends on."""
        return {"rules": [self.epoch, self.rules], "contacts": self.contacts}

    def includes(self, other: Self) -> bool:
        """Whether this is `other`, or that with later labels, rules and contacts."""
        return self == replace(
            other,
            labels=max(self.labels, other.labels),
            rules=max(self.rules, other.rules),
            contacts=max(self.contacts, other.contacts),
        )
