"""Stored samples as the learner's examples."""

from typing import Any

from sqlalchemy import Row

from hamguard_learner.features.vector import FEATURE_VERSION, Features
from hamguard_learner.model.example import Example


def example_of(sample: Row[Any], model_id: int | None = None) -> Example | None:
    """None if the sample has no label, or no features of this version."""
    if sample.label is None or sample.feature_version != FEATURE_VERSION:
        return None
    delivered = sample.verdict_id is not None
    return Example(
        key=sample.id,
        digest=sample.digest,
        features=Features.from_bytes(sample.features),
        spam=sample.label == "spam",
        time=sample.arrived_at.timestamp(),
        delay=(sample.labelled_at - sample.arrived_at).total_seconds() if delivered else 0.0,
        fair=sample.fair,
        confirmed=sample.confirmed,
        reported=sample.reported,
        served_score=sample.raw_score if sample.model == model_id else None,
    )
