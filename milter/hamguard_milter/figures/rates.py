"""An observed rate, and how figures are written."""

from dataclasses import dataclass

from hamguard_learner.model.interval import interval
from hamguard_learner.model.threshold.calibration import NO_FAIR_HAM
from hamguard_milter.retrain.observed import Observed
from hamguard_milter.retrain.sampling import Estimate


@dataclass(frozen=True)
class Rate:
    """An observed rate and its 95% interval."""

    count: int
    of: int
    rate: float
    low: float
    high: float
    estimated: bool = False
    """The counts are worked out from the audit sample."""

    def __str__(self) -> str:
        span = f"{percent(self.low)} to {percent(self.high)}"
        counts = f"{'about ' if self.estimated else ''}{self.count:,} of {self.of:,}"
        return f"{percent(self.rate)}, {counts} (95% interval {span})"


def rate(count: int, of: int, clump: float = 1) -> Rate | None:
    """The interval is Clopper and Pearson's, with `clump` of them as one observation."""
    return Rate(count, of, count / of, *interval(count / clump, of / clump)) if of else None


def false_positives(observed: Observed) -> Rate | None:
    junked = observed.junked.estimate("ham")
    return junked and _share(junked, Estimate(*[observed.delivered_ham] * 3), observed.junked.clump("ham"))


def fewest_false_positives(observed: Observed) -> Rate | None:
    """Counting only the junked mail that somebody called good. It needs no audit."""
    junked, delivered = observed.junked, observed.delivered
    good = junked.known("ham")
    return rate(good, good + delivered.total - delivered.known("spam"), junked.clump("ham"))


def caught(observed: Observed) -> Rate | None:
    junked, delivered = observed.junked.estimate("spam"), observed.delivered.estimate("spam")
    return junked and delivered and _share(junked, delivered)


def missed(observed: Observed) -> Rate | None:
    junked, delivered = observed.junked.estimate("spam"), observed.delivered.estimate("spam")
    return junked and delivered and _share(delivered, junked)


def conclusion(junked: Rate, max_fpr: float) -> str:
    """Whether a budget held."""
    if junked.low > max_fpr:
        return "The budget was broken."
    if junked.rate > max_fpr:
        return "False positives were above the budget, by no more than chance explains."
    return "False positives were within the budget."


def bound_in_words(bound: float, ham: int, not_shown: str = "") -> str:
    if bound >= 1:
        return f"not shown: {not_shown or NO_FAIR_HAM}"
    return f"{percent(bound)}, with 95% confidence, from {ham:,} ham"


def percent(value: float) -> str:
    return f"{value * 100:.3g}%"


def some(names: list[str], named: int = 3) -> str:
    more = f" and {len(names) - named:,} more" if len(names) > named else ""
    return ", ".join(names[:named]) + more


def _share(part: Estimate, rest: Estimate, clump: float = 1) -> Rate | None:
    """The interval is what such counts leave to chance, or what the audit leaves open if that is more."""
    counted = rate(round(part.point), round(part.point) + round(rest.point), clump)
    if counted is None or (part.low == part.high and rest.low == rest.high):
        return counted
    low = part.low and part.low / (part.low + rest.high)
    high = part.high and part.high / (part.high + rest.low)
    share = part.point / (part.point + rest.point)
    return Rate(
        counted.count, counted.of, share, min(low, counted.low), max(high, counted.high), estimated=True
    )
