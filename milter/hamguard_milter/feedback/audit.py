"""Drawing mail at random for an administrator to label, which shows the errors that nobody reports."""

import random
from bisect import bisect_right
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection

from hamguard_learner.labels import JUNK_SCORE
from hamguard_milter.feedback.intake import sample_of_verdict
from hamguard_store.queries.learning import samples
from hamguard_store.queries.site import state

_SCORES = JUNK_SCORE, 7.5, 10, 12.5
_ODDS = 1, 64, 32, 16, 4
"""Below, between and above those scores. Good mail that is junked mostly scores just over the threshold."""
_USUAL_ODDS = 3
"""Their mean where a third of the mail is spam."""


class Drawn(NamedTuple):
    message: bytes
    """What is to be kept of it."""
    odds: float
    """How many times likelier it was to be drawn than mail that was delivered."""


def draw(message: bytes, score: float, rate: float, chance: random.Random) -> Drawn | None:
    """About `rate` of all mail is drawn, and all of it if that is 1."""

    def probability(odds: int) -> float:
        return float(1 - (1 - rate) ** (odds / _USUAL_ODDS))

    own = probability(_ODDS[bisect_right(_SCORES, score)])
    return Drawn(message[: samples.MESSAGE_BYTES], own / probability(1)) if chance.random() < own else None


def enqueue(db: Connection, verdict_id: str, drawn: Drawn, now: datetime, per_day: int) -> None:
    """Store a drawn message for review, unless the day's limit has been reached."""
    state.lock(db)
    if samples.audits_since(db, now - timedelta(days=1)) < per_day:
        sample = sample_of_verdict(db, verdict_id, now, drawn.message)
        samples.change(db, sample.id, audit=True, audit_odds=drawn.odds)
