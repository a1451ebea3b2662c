"""An observed rate, and how a rate is written."""

from dataclasses import dataclass

from hamguard_learner.model.budget import interval


@dataclass(frozen=True)
class Rate:
    """An observed rate and its 95% interval."""

    count: int
    of: int
    rate: float
    low: float
    high: float

    def __str__(self) -> str:
        span = f"{percent(self.low)} to {percent(self.high)}"
        return f"{percent(self.rate)}, {self.count:,} of {self.of:,} (95% interval {span})"


def rate(count: int, of: int) -> Rate | None:
    return Rate(count, of, count / of, *interval(count, of)) if of else None


def percent(value: float) -> str:
    return f"{value * 100:.3g}%"
