"""Between the store's records and the learner's features and examples."""

from dataclasses import replace

from sqlalchemy import Connection

from hamguard_learner.features.extractor import Extractor
from hamguard_learner.features.origin import Origin
from hamguard_learner.features.vector import Features
from hamguard_learner.model.example import Example
from hamguard_store.queries import samples
from hamguard_store.records import Sample, StoredFeatures


def to_stored(features: Features) -> StoredFeatures:
    return StoredFeatures(features.version, features.to_bytes(), features.signals)


def from_stored(stored: StoredFeatures) -> Features:
    return Features.from_bytes(stored.features, stored.feature_version, stored.signals)


def features_of(db: Connection, sample: Sample, stored: StoredFeatures, extractor: Extractor) -> Features:
    """A sample's features in the extractor's version; or as they were stored, if its text is not kept."""
    if stored.feature_version == extractor.version or not (message := samples.message(db, sample.id)):
        return from_stored(stored)
    features = extractor.features(message, Origin(sample.client_address, sample.helo))
    return replace(features, signals=stored.signals)


def example_of(
    sample: Sample, features: Features, feature_version: int, model_id: int | None = None
) -> Example | None:
    """None if the sample has no label. The version and the id are those of the model that is to learn."""
    if sample.label is None or sample.digest is None:
        return None
    known_at = sample.labelled_at if sample.verdict_id and sample.labelled_at else sample.arrived_at
    return Example(
        key=sample.id,
        digest=sample.digest,
        features=features,
        spam=sample.label == "spam",
        time=sample.arrived_at.timestamp(),
        delay=(known_at - sample.arrived_at).total_seconds(),
        # Only scores on the features that mail is served with may set the threshold.
        fair=sample.fair and features.version == feature_version,
        confirmed=sample.confirmed,
        reported=sample.reported,
        served_score=sample.raw_score if sample.model == model_id else None,
    )
