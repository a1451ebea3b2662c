"""The messages that wait for an administrator's label."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from hamguard_learner.errors import NotFound
from hamguard_learner.labels import Label
from hamguard_milter.feedback.consensus import Channel
from hamguard_store.database import Store
from hamguard_store.queries.learning import labels, samples
from hamguard_store.records import Queue

QUEUES: tuple[Queue, ...] = "suspect", "disputed", "audit"


@dataclass(frozen=True)
class Waiting:
    queue: Queue | Literal["held"]
    sample: int
    arrived_at: datetime
    sender: str
    subject: str
    label: Label | None
    """Withheld in the audit queue, like the verdict, so that it cannot sway the answer."""
    suspicion: float | None


@dataclass(frozen=True)
class Place:
    """In a queue. Samples are named and not counted, since mail arrives and others answer meanwhile."""

    sample: int | None
    number: int
    length: int
    previous: int | None
    following: int | None


def place_in(store: Store, queue: Queue, sample: int | None) -> Place:
    """That of a sample, or the first if that sample is not waiting."""
    with store.reading() as db:
        keys = samples.queue_ids(db, queue)
    at = keys.index(sample) if sample in keys else 0
    previous, this, following = [None, *keys, None, None][at : at + 3]
    return Place(this, at + 1, len(keys), previous, following)


def waiting(store: Store, queue: Queue, limit: int) -> list[Waiting]:
    with store.reading() as db:
        rows = samples.queue(db, queue, limit)
    return [
        Waiting(
            queue,
            row.id,
            row.arrived_at,
            row.sender,
            row.subject,
            *((None, None) if queue == "audit" else (row.label, row.suspicion)),
        )
        for row in rows
    ]


def channel_for(store: Store, about: int | str) -> Channel:
    """Whoever names a message by its verdict has seen that verdict, and so cannot answer the audit."""
    with store.reading() as db:
        sample = samples.by_id(db, about) if isinstance(about, int) else None
    return Channel.AUDIT if sample and sample.audit else Channel.REVIEW


def held(store: Store, limit: int) -> list[Waiting]:
    """The newest labels that are not counted until their reporter is trusted."""
    with store.reading() as db:
        events = labels.latest_held(db, limit)
        found = samples.by_ids(db, [event.sample for event in events])
    return [
        Waiting("held", row.id, row.arrived_at, row.sender, row.subject, event.label, None)
        for event in events
        if (row := found.get(event.sample))
    ]


def stored_message(store: Store, key: int) -> bytes:
    with store.reading() as db:
        message = samples.message(db, key) if samples.by_id(db, key) else None
    if message is None:
        raise NotFound(f"No message is stored for sample {key}.")
    return message
