"""Between the store's records and the learner's features and examples."""

from dataclasses import replace

from sqlalchemy import Connection

from hamguard_learner.features.extractor import Extractor
from hamguard_learner.features.meaning import Meaning
from hamguard_learner.features.origin import Origin
from hamguard_learner.features.sender import Sender
from hamguard_learner.features.vector import SKETCH_BYTES, Features
from hamguard_learner.model.example import Example
from hamguard_learner.model.history import sources_of
from hamguard_learner.model.memory import CAPACITY
from hamguard_store.queries.learning import samples
from hamguard_store.records import ReportedSample, Sample, StoredFeatures


def to_stored(features: Features) -> StoredFeatures:
    meaning = features.meaning.to_bytes() if features.meaning else None
    return StoredFeatures(features.version, features.to_bytes(), features.signals, meaning)


def from_stored(stored: StoredFeatures) -> Features:
    return Features.from_bytes(stored.features, stored.feature_version, stored.signals, _meaning(stored))


def features_of(db: Connection, sample: Sample, stored: StoredFeatures, extractor: Extractor) -> Features:
    """A sample's features in the extractor's version; or as they were stored, if its text is not kept."""
    if stored.feature_version == extractor.version or not (message := samples.message(db, sample.id)):
        return from_stored(stored)
    features = extractor.features(message, Origin(sample.client_address, sample.helo))
    return replace(features, signals={**features.signals, **stored.signals}, meaning=_meaning(stored))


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
        features=replace(features, sender=Sender.of(sample.sender, sample.authenticated)),
        spam=sample.label == "spam",
        time=sample.arrived_at.timestamp(),
        delay=(known_at - sample.arrived_at).total_seconds(),
        # Only scores on the features that mail is served with may set the threshold.
        fair=sample.fair and features.version == feature_version,
        hideable=sample.hideable and not (sample.answered_in and sample.is_uniform),
        confirmed=sample.confirmed,
        reported=sample.reported,
        served_score=sample.raw_score if sample.verdict_id and sample.model == model_id else None,
        overruled=sample.overruled,
        first_score=sample.raw_score,
        sources=sources_of(sample.sender, sample.authenticated, sample.client_address),
        reach=sample.reach,
    )


def reports_to_remember(
    db: Connection, until: int, *, every_label: bool = False
) -> dict[int, Example | None]:
    """The latest by sample, with only enough to recognise them. None for one that was withdrawn."""
    latest = samples.latest_reports(db, until, CAPACITY, SKETCH_BYTES, every_label=every_label)
    return {report.id: _recognisable(report) for report in latest}


def _recognisable(report: ReportedSample) -> Example | None:
    if not (report.label and report.digest and report.head):
        return None
    features = Features.sketch_only(report.head, Sender.of(report.sender, report.authenticated))
    return Example(
        report.id,
        report.digest,
        features,
        report.label == "spam",
        0,
        first_score=report.raw_score,
        reach=report.reach,
    )


def _meaning(stored: StoredFeatures) -> Meaning | None:
    return Meaning.from_bytes(stored.meaning) if stored.meaning else None
