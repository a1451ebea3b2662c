"""Schedules, which mean what they do to Debian's cron, in local time."""

import re
from datetime import UTC, datetime

from cronsim import CronSim, CronSimError
from tzlocal import get_localzone

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * sun",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_ADVICE = {
    "Bad day-of-month": "write days from 1 to 31 that these months have, or L for the last",
    "Bad day-of-week": "write 0 to 7 or sun to sat, and split a range that passes Sunday, as in fri-sun,mon",
}


def check_cron(expression: str) -> str:
    try:
        next(CronSim(_five_fields(expression), datetime.now(UTC)))
    except CronSimError as error:
        advice = _ADVICE.get(str(error), "see crontab(5)")
        raise ValueError(f"{str(error).lower()} in {expression!r}: {advice}") from None
    except StopIteration:
        raise ValueError(f"{expression!r} names a day that never comes") from None
    return expression


def next_time(expression: str, after: datetime) -> datetime:
    """In UTC, as local times do not compare reliably in the hour that the clocks repeat."""
    times = CronSim(_five_fields(expression), after.astimezone(get_localzone()))
    # In the second pass through that hour, cronsim starts with the times of the first.
    return next(fires for each in times if (fires := each.astimezone(UTC)) > after)


def _five_fields(expression: str) -> str:
    text = _NICKNAMES.get(text := expression.strip().lower(), text)
    if len(text.split()) != 5:
        raise ValueError('write five fields, such as "30 3 * * mon-fri", or a name such as @daily')
    # To cronsim, sun is always 0, so sat-sun would run backwards.
    return re.sub(r"(?<!sun)-sun\b", "-7", text)
