"""What has been observed of some mail, and whether that breaks its budget."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Self

from sqlalchemy import Connection

from hamguard_milter.admin.status.concern import Concern
from hamguard_milter.figures.rates import Rate, false_positives, fewest_false_positives, percent
from hamguard_milter.retrain.observed import TICK, Observed, observe
from hamguard_store.queries.log import outcomes
from hamguard_store.queries.site.budgets import BudgetHistory
from hamguard_store.records import BudgetPeriod, Scope, Tally

_DOMAINS_NAMED = 10
_NEAR_TIMES, _NEAR_POINTS = 5, 0.02
"""Labels that leave room for so many times the budget, or for so much more, say nothing of it."""


@dataclass(frozen=True)
class Ruled:
    """Mail that the fixed policy, a rule, failed checks or a user's choice junked. No budget covers it."""

    junked: int
    rescued: int

    @classmethod
    def of(cls, observed: Observed) -> Self:
        return cls(observed.ruled.total, observed.ruled.rescued)

    def __str__(self) -> str:
        return f"{self.junked:,}, of which {self.rescued:,} rescued"


class BudgetOutcome(StrEnum):
    """From the worst to the best. The values are part of the API."""

    BROKEN = "broken"
    ABOVE = "above"
    """By no more than chance explains."""
    UNKNOWN = "unknown"
    WITHIN = "within"
    HELD = "held"
    """With 95% confidence."""

    @classmethod
    def of(cls, observed: Observed, max_fpr: float | None) -> "BudgetOutcome":
        known, least = false_positives(observed), _at_least(observed)
        if max_fpr is None or least is None:
            return cls.UNKNOWN
        if least.rate > max_fpr:
            return cls.BROKEN if least.low > max_fpr else cls.ABOVE
        if known is None or known.high > min(_NEAR_TIMES * max_fpr, max_fpr + _NEAR_POINTS):
            return cls.UNKNOWN
        return cls.HELD if known.high <= max_fpr else cls.WITHIN

    def in_words(self, max_fpr: float) -> str:
        budget = f"budget of {percent(max_fpr)}"
        return {
            self.BROKEN: f"The {budget} is broken",
            self.ABOVE: f"Above the {budget}, though it may be chance",
            self.UNKNOWN: f"Filtering with a {budget}",
            self.WITHIN: f"Within the {budget} so far",
            self.HELD: f"The {budget} holds",
        }[self]


@dataclass(frozen=True)
class Stretch:
    """The mail that was judged under one budget, from when that first came into force to when it last was."""

    start: datetime
    end: datetime
    max_fpr: float | None
    observed: Observed


def stretches(db: Connection, periods: Sequence[BudgetPeriod], scope: Scope) -> list[Stretch]:
    """A budget that was changed and put back goes on where it left off."""
    alike = defaultdict(list)
    for period in periods:
        end = period.end if period is periods[-1] else period.end - TICK
        alike[period.max_fpr].append((period, observe(db, period.start, end, scope)))
    return [
        Stretch(own[0][0].start, own[-1][0].end, budget, Observed.together(each for _, each in own))
        for budget, own in alike.items()
    ]


@dataclass(frozen=True)
class Record:
    """Of some mail, against the budget that it has now."""

    max_fpr: float
    stretches: Sequence[Stretch]

    @property
    def observed(self) -> Observed:
        return Observed.together(each.observed for each in self.stretches)

    @property
    def outcome(self) -> BudgetOutcome:
        return BudgetOutcome.of(self._held_to_it, self.max_fpr)

    @property
    def tightened_at(self) -> datetime | None:
        return max((each.end for each in self._looser), default=None)

    def broken(self, domain: str = "") -> Iterator[Concern]:
        if self.outcome is BudgetOutcome.BROKEN and (junked := _at_least(self._held_to_it)):
            count = (
                "about " if junked.estimated else "at least " if self._held_to_it.junked.unlabelled else ""
            )
            advice = "The site's administrator should check" if domain else "Check"
            yield Concern(
                "domain_budget_broken" if domain else "budget_broken",
                f"The budget{domain and f' of {domain}'} is broken: {count}{junked.count:,} of {junked.of:,} "
                f"good messages were judged spam. {advice} their labels with hamguard review, then retrain.",
                voids_bound="" if domain else "more good mail was judged spam than the budget allows",
            )

    def exceeded_before(self) -> Iterator[Concern]:
        """Tightening a budget that did not hold does not make the bound true again."""
        for each in self._looser:
            if each.max_fpr and BudgetOutcome.of(each.observed, each.max_fpr) is BudgetOutcome.BROKEN:
                yield Concern(
                    "earlier_budget_exceeded",
                    f"Until {each.end.astimezone():%-d %B}, more good mail was judged spam than the budget "
                    f"of {percent(each.max_fpr)} allowed, so the labels may not be like the mail.",
                    voids_bound="more good mail was judged spam than an earlier budget allowed",
                )
                return

    @property
    def _looser(self) -> list[Stretch]:
        """Mail that was judged under a looser budget cannot have broken this one."""
        return [each for each in self.stretches if (each.max_fpr or 1) > self.max_fpr]

    @property
    def _held_to_it(self) -> Observed:
        return Observed.together(each.observed for each in self.stretches if each not in self._looser)


def broken_domains(
    db: Connection, budgets: Mapping[str, float], history: BudgetHistory, since: datetime, now: datetime
) -> list[Concern]:
    labelled = outcomes.labelled_by_domain(db, since, now + TICK) if budgets else {}
    broken = []
    for domain, max_fpr in budgets.items():
        # Counting a domain's mail is slow, and no budget is broken unless some good mail was judged spam.
        if not any((each.tally, each.label) == (Tally.SPAM, "ham") for each in labelled.get(domain, ())):
            continue
        if len(periods := history.periods(domain, since, now, max_fpr)) > 1:
            own = stretches(db, periods, Scope(domain))
        else:
            volume = outcomes.volume(db, since, now + TICK, Scope(domain))
            own = [Stretch(*periods[0], Observed.of(volume, labelled[domain]))]
        broken += [(domain, concern) for concern in Record(max_fpr, own).broken(domain)]
    concerns = [concern for _, concern in broken[:_DOMAINS_NAMED]]
    if others := [domain for domain, _ in broken[_DOMAINS_NAMED:]]:
        concerns.append(Concern("domain_budget_broken", f"So are the budgets of {', '.join(others)}."))
    return concerns


def _at_least(observed: Observed) -> Rate | None:
    return false_positives(observed) or fewest_false_positives(observed)
