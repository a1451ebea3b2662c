"""Holding back a batch of labels that the filter contradicts, as when a folder of spam is imported as ham.

The few hundred wrong labels of such a slip would be learned at once, and would set the threshold.
"""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import Connection

from hamguard_learner.labels import Label
from hamguard_learner.model.judgement import Judgement
from hamguard_learner.model.scorer import STARTER
from hamguard_milter.feedback.consensus import Channel
from hamguard_store.queries.learning import labels
from hamguard_store.records import LabelEvent

_CHANNELS = Channel.IMPORT, Channel.MAILBOX
_LOOK_BACK, _PERIOD = 400, timedelta(hours=1)
_FEWEST = 30
_SHARE_FOR_MODEL, _SHARE_FOR_STARTER = 0.25, 0.5
"""Of a batch that is contradicted. The starter is wrong far more often than a site's model."""
_PLAIN_HAM = 0.0


def disagrees(label: Label | None, judgement: Judgement) -> bool:
    """Missed spam is a good thing to import, so only a site's model can contradict that, and firmly."""
    if label == "ham":
        return judgement.spam
    return label == "spam" and judgement.stage != STARTER and judgement.score < _PLAIN_HAM


def hold_implausible(db: Connection, events: Sequence[LabelEvent], trained: bool) -> set[int]:
    """`events` have just been added. Returns the samples on which labels are now held."""
    share, held = _SHARE_FOR_MODEL if trained else _SHARE_FOR_STARTER, set()
    batches: dict[object, list[LabelEvent]] = {}
    for event in events:
        if event.channel in _CHANNELS:
            batches.setdefault((event.reporter, event.channel, event.label), []).append(event)
    for batch in batches.values():
        if any(event.correction for event in batch):
            recent = labels.latest_like(db, batch[-1], batch[-1].at - _PERIOD, len(batch) + _LOOK_BACK)
            if run := _contradicted_run(recent, share):
                held |= labels.hold_these(db, [event.id for event in (*run, *_edges(run, batch))])
    return held


def _contradicted_run(events: Sequence[LabelEvent], share: float) -> Sequence[LabelEvent]:
    """The stretch in which contradicted labels most exceed that share, if it has enough of them.

    One import may hold several folders, and a folder may be spread over several transactions.
    """
    best, start, excess = (0.0, 0, 0), 0, 0.0
    for position, event in enumerate(events):
        if excess <= 0:
            start, excess = position, 0.0
        excess += event.correction - share
        best = max(best, (excess, start, position + 1))
    run = events[best[1] : best[2]]
    return run if sum(event.correction for event in run) >= _FEWEST else ()


def _edges(run: Sequence[LabelEvent], batch: Sequence[LabelEvent]) -> list[LabelEvent]:
    """The labels next to a run may be from the same folder, on mail that the filter happened to miss."""
    before = [event for event in batch if event.id < run[0].id]
    return before[-_FEWEST:] + [event for event in batch if event.id > run[-1].id][:_FEWEST]
