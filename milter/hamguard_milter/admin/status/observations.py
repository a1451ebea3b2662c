"""What has been observed of some mail, and whether that breaks its budget."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from hamguard_milter.admin.status.concern import Concern
from hamguard_milter.figures.rates import false_positives, fewest_false_positives
from hamguard_milter.retrain.observed import Observed


@dataclass(frozen=True)
class Ruled:
    """Mail that the fixed policy, a rule, failed checks or a user's choice junked. No budget covers it."""

    junked: int
    rescued: int

    @classmethod
    def of(cls, observed: Observed) -> Self:
        return cls(observed.ruled.total, observed.ruled.known("ham"))

    def __str__(self) -> str:
        return f"{self.junked:,}, of which {self.rescued:,} labelled good"


def broken_budget(observed: Observed, max_fpr: float, domain: str = "") -> Iterator[Concern]:
    junked = false_positives(observed) or fewest_false_positives(observed)
    if junked and junked.low > max_fpr:
        count = "about " if junked.estimated else "at least " if observed.junked.unlabelled else ""
        yield Concern(
            "domain_budget_broken" if domain else "budget_broken",
            f"The budget{domain and f' of {domain}'} is broken: {count}{junked.count:,} of {junked.of:,} "
            "good messages were junked. Check their labels with hamguard review, then retrain.",
            voids_bound="" if domain else "more good mail was junked than the budget allows",
        )
