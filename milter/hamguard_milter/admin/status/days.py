"""Volume and observed rates, day by day."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from hamguard_milter.figures.rates import Rate, false_positives, missed
from hamguard_milter.retrain.observed import OBSERVED_DAYS, TICK, Observed, observe
from hamguard_store.database import Store
from hamguard_store.records import WHOLE_SITE, Scope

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


def read_days(store: Store, scope: Scope = WHOLE_SITE) -> list[Day]:
    """The last OBSERVED_DAYS days, oldest first."""
    today = datetime.combine(store.now().astimezone(UTC), time(), UTC)
    starts = [today - timedelta(ago) for ago in reversed(range(OBSERVED_DAYS + WINDOW_DAYS - 1))]
    with store.reading() as db:
        observed = [observe(db, start, start + timedelta(1) - TICK, scope) for start in starts]

    def day(last: int) -> Day:
        own, week = observed[last], Observed.together(observed[last - WINDOW_DAYS + 1 : last + 1])
        spam = own.junked.total + own.ruled.total
        return Day(starts[last].date(), own.judged, spam, false_positives(week), missed(week))

    return [day(last) for last in range(WINDOW_DAYS - 1, len(starts))]
