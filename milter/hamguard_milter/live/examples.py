"""Stored samples as the learner's examples."""

from hamguard_learner.features.vector import FEATURE_VERSION, Features
from hamguard_learner.model.example import Example
from hamguard_store.records import Sample, StoredFeatures


def example_of(sample: Sample, stored: StoredFeatures | None, model_id: int | None = None) -> Example | None:
    """None if the sample has no label, or no features of this version."""
    if not (sample.label and sample.digest and stored) or stored.feature_version != FEATURE_VERSION:
        return None
    known_at = sample.labelled_at if sample.verdict_id and sample.labelled_at else sample.arrived_at
    return Example(
        key=sample.id,
        digest=sample.digest,
        features=Features.from_bytes(stored.features),
        spam=sample.label == "spam",
        time=sample.arrived_at.timestamp(),
        delay=(known_at - sample.arrived_at).total_seconds(),
        fair=sample.fair,
        confirmed=sample.confirmed,
        reported=sample.reported,
        served_score=sample.raw_score if sample.model == model_id else None,
    )
