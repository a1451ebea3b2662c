"""What a retrain reads: the labels, in the feature version that suits them, and recent traffic."""

from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import Connection

from hamguard_learner.features.encoder import Encoder
from hamguard_learner.features.extractor import Extractor
from hamguard_learner.features.meaning import Meaning
from hamguard_learner.features.origin import Origin
from hamguard_learner.features.sender import Sender
from hamguard_learner.features.signals import Signal, Signals
from hamguard_learner.features.versions import FEATURE_VERSION
from hamguard_learner.labels import LABELS, Label
from hamguard_learner.model.example import Example
from hamguard_learner.training.traffic import Delivered
from hamguard_learner.training.validation import Progress
from hamguard_milter.checks.imported import as_arrived, stated_signals
from hamguard_milter.live.examples import example_of, features_of, from_stored, to_stored
from hamguard_store.database import Store
from hamguard_store.queries.learning import samples
from hamguard_store.queries.log import verdicts
from hamguard_store.records import Sample

BATCH = 200
"""Samples updated in one transaction, so that reports and the verdict log never wait long."""
TRAFFIC = 1000
ENOUGH_LABELS = 2000
"""Half of a class is enough, and so are this many labels: about the ham that the default budget needs."""


def choose_feature_version(db: Connection, oldest: int) -> int:
    """The newest version, from `oldest` on, that enough labels of each class have or can be given.

    A label whose text has expired keeps the features that it has. If that were true of nearly all ham, each
    new feature would be seen in spam alone, and the model would junk everything.
    """
    groups = samples.label_groups(db)

    def is_enough(label: Label, version: int) -> bool:
        own = [group for group in groups if group.label == label]
        own = [group for group in own if group.fair] or own
        ready = sum(group.count for group in own if group.has_text or group.feature_version == version)
        return ready >= min(sum(group.count for group in own) / 2, ENOUGH_LABELS)

    newest_first = range(FEATURE_VERSION, oldest, -1)
    return next((v for v in newest_first if all(is_enough(label, v) for label in LABELS)), oldest)


def update_features(store: Store, extractor: Extractor) -> None:
    """After an upgrade, compute the features of the stored messages again."""
    # First, as new features bring the own signals along, and the label would then seem to lack nothing.
    _complete_signals(store, extractor)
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


def _complete_signals(store: Store, extractor: Extractor) -> None:
    """Give labels from an earlier release the signals that every message now gives by itself."""
    with store.reading() as db:
        keys = samples.lacking_signals(db, extractor.features(b"").signals)
    for start in range(0, len(keys), BATCH):
        with store.reading() as db:
            found = {
                key: _signals_in(message, sample, extractor)
                for key, sample in samples.by_ids(db, keys[start : start + BATCH]).items()
                if (message := samples.message(db, key)) is not None
            }
        with store.writing() as db:
            for key, sample in samples.by_ids(db, found).items():
                (own, stated), stored = found[key], samples.signals(db, key)
                signals = {**own, **({} if Signal.AUTHENTICATED in stored else stated), **stored}
                verified = bool(signals.get(Signal.AUTHENTICATED, sample.authenticated))
                samples.set_signals(db, key, signals, verified)


def _signals_in(message: bytes, sample: Sample, extractor: Extractor) -> tuple[Signals, Signals]:
    """Its own, and the verifier's if it was imported. Delivered mail has had its checks."""
    parsed = extractor.parse(message)
    own = extractor.features_of(parsed, Origin(sample.client_address, sample.helo)).signals
    if len(message) >= samples.MESSAGE_BYTES:
        own = {**own, Signal.UNREADABLE: 0.0}  # Its last attachment is damaged because we cut it.
    trusted = [] if sample.verdict_id else [extractor.authserv_id]
    return own, stated_signals(as_arrived(message, parsed, trusted))


def encode(
    store: Store, extractor: Extractor, encoder: Encoder, progress: Progress, keys: list[int]
) -> dict[int, Meaning]:
    """The meanings of those of the samples that have their text. They are stored for the next retrain."""
    meanings: dict[int, Meaning] = {}
    for start in range(0, len(keys), BATCH):
        progress(f"Reading the meaning of hard mail ({start:,} of {len(keys):,})", 0)
        with store.reading() as db:
            texts = ((key, samples.message(db, key)) for key in keys[start : start + BATCH])
            openings = {key: extractor.features(text).opening for key, text in texts if text}
        meanings |= {key: encoder.read(opening) for key, opening in openings.items()}
        with store.writing() as db:
            for key in openings:
                samples.set_meaning(db, key, meanings[key].to_bytes())
    return meanings


def read_examples(
    db: Connection,
    until: int,
    feature_version: int,
    live_model: int | None = None,
    encoder: str | None = None,
) -> Iterator[tuple[int, Example]]:
    """Every label up to a revision, each with its own revision. Only this encoder's meanings are kept."""
    for sample, stored in samples.revised(db, 0, until):
        if stored and stored.meaning and Meaning.from_bytes(stored.meaning).encoder != encoder:
            stored = replace(stored, meaning=None)
        if stored and (example := example_of(sample, from_stored(stored), feature_version, live_model)):
            yield sample.revision, example


def recent_traffic(db: Connection) -> list[Delivered]:
    """The latest mail that has no label."""
    return [
        Delivered(
            replace(from_stored(stored), sender=Sender.of(verdict.sender, verdict.authenticated)),
            verdict.digest,
            verdict.spam,
        )
        for verdict, stored in verdicts.latest(db, TRAFFIC)
        if verdict.label is None
    ]
