"""Volume and observed rates, day by day."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from hamguard_learner.labels import Label
from hamguard_milter.admin.status import OBSERVED_DAYS
from hamguard_milter.figures.rates import Rate, rate
from hamguard_store.database import Store
from hamguard_store.queries import outcomes

WINDOW_DAYS = 7
"""A day's rates are those of the week that ends with it: one day has too few labels to say much."""


@dataclass(frozen=True)
class Day:
    date: date
    """In UTC."""
    messages: int
    spam: int
    false_positives: Rate | None
    missed: Rate | None


def read_days(store: Store) -> list[Day]:
    """The last OBSERVED_DAYS days, oldest first."""
    today = datetime.combine(store.now().astimezone(UTC), time(), UTC)
    starts = [today - timedelta(ago) for ago in reversed(range(OBSERVED_DAYS))]
    with store.reading() as db:
        volumes = [outcomes.volume(db, start, start + timedelta(1)) for start in starts]
        counts = outcomes.daily(db, starts[0] - timedelta(WINDOW_DAYS))

    def errors(last: date, label: Label) -> Rate | None:
        week = [last - timedelta(ago) for ago in range(WINDOW_DAYS)]
        passed, junked = (sum(counts.get((day, label, spam), 0) for day in week) for spam in (False, True))
        return rate(junked if label == "ham" else passed, passed + junked)

    return [
        Day(start.date(), *volume, errors(start.date(), "ham"), errors(start.date(), "spam"))
        for start, volume in zip(starts, volumes, strict=True)
    ]
