"""The labels that a retrain learns from, in this release's features wherever their text is still kept."""

from collections.abc import Iterator

from sqlalchemy import Connection

from hamguard_learner.features.extractor import Extractor
from hamguard_learner.model.example import Example
from hamguard_milter.live.examples import example_of, features_of, from_stored, to_stored
from hamguard_store.database import Store
from hamguard_store.queries import samples

BATCH = 200
"""Samples updated in one transaction, so that reports and the verdict log never wait long."""


def update_features(store: Store, extractor: Extractor) -> None:
    """After an upgrade, compute the features of the stored messages again."""
    after = 0
    while True:
        with store.reading() as db:
            outdated = samples.outdated(db, extractor.version, after, BATCH)
            updated = {sample.id: features_of(db, sample, stored, extractor) for sample, stored in outdated}
        if not updated:
            return
        with store.writing() as db:
            for key, features in updated.items():
                samples.replace_features(db, key, to_stored(features))
        after = max(updated)


def read_examples(db: Connection, until: int, live_model: int | None = None) -> Iterator[tuple[int, Example]]:
    """Every label up to a revision, each with its own revision."""
    for sample, stored in samples.revised(db, 0, until):
        if stored and (example := example_of(sample, from_stored(stored), live_model)):
            yield sample.revision, example
