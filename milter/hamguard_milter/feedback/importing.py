"""Recording the labels of many messages: what `hamguard learn` does."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta

from hamguard_learner.mail.mailboxes import Entry
from hamguard_milter.feedback.record import Outcome, Recorder, Report

BATCH_MESSAGES = 200
BATCH_BYTES = 32 << 20


@dataclass
class ImportCounts:
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    unreadable: int = 0


def import_labels(
    recorder: Recorder,
    entries: Iterable[Entry],
    counts: ImportCounts,
    *,
    reporter: str,
    in_order: bool,
    seen: Callable[[Entry], None],
) -> None:
    """`in_order` says that the entries come as the mail arrived, as in an index. Otherwise dates decide."""
    live, began = recorder.baseline(), recorder.store.now()

    def reports() -> Iterator[Report]:
        for position, entry in enumerate(entries):
            seen(entry)
            if entry.raw is None:
                counts.unreadable += 1
                continue
            arrived_at = began + timedelta(microseconds=position) if in_order else None
            yield Report(entry.raw, entry.label, reporter, arrived_at=arrived_at)

    for batch in batched(reports()):
        counts.outcomes.update(recorder.record(batch, live))


def batched(reports: Iterable[Report]) -> Iterator[list[Report]]:
    """Group reports so that neither a transaction nor memory grows large."""
    batch: list[Report] = []
    held = 0
    for report in reports:
        batch.append(report)
        held += len(report.about) if isinstance(report.about, bytes) else 0
        if len(batch) >= BATCH_MESSAGES or held >= BATCH_BYTES:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch
