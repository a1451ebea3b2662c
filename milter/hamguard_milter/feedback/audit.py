"""Drawing mail at random for an administrator to label, which shows the errors that nobody reports."""

import random
from datetime import datetime, timedelta

from sqlalchemy import Connection

from hamguard_milter.feedback.intake import sample_of_verdict
from hamguard_store.queries import samples, state


def draw(message: bytes, rate: float, chance: random.Random) -> bytes | None:
    """What is to be kept of the message if it is drawn. Its verdict has no say."""
    return message[: samples.MESSAGE_BYTES] if chance.random() < rate else None


def enqueue(db: Connection, verdict_id: str, message: bytes, now: datetime, per_day: int) -> None:
    """Store a drawn message for review, unless the day's limit has been reached."""
    state.lock(db)
    if samples.audits_since(db, now - timedelta(days=1)) < per_day:
        samples.change(db, sample_of_verdict(db, verdict_id, now, message).id, audit=True)
