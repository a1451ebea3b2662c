"""A retrain from start to end: lease, labels, training, and promotion."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError
from hamguard_learner.features.encoder import Encoder
from hamguard_learner.features.meaning import Meaning
from hamguard_learner.features.versions import FEATURE_VERSION
from hamguard_learner.model.example import Example
from hamguard_learner.model.starter import shipped
from hamguard_learner.model.trained import Model
from hamguard_learner.training.train import Training, train
from hamguard_learner.training.validation import Progress
from hamguard_milter.config import Retrain
from hamguard_milter.live.encoder import InstalledEncoder
from hamguard_milter.live.options import Options
from hamguard_milter.live.publisher import load_model
from hamguard_milter.retrain.labels import (
    choose_feature_version,
    encode,
    read_examples,
    recent_traffic,
    update_features,
)
from hamguard_milter.retrain.lease import Lease
from hamguard_milter.retrain.observed import hidden_share
from hamguard_milter.retrain.versions import RETRAIN_LEASE, ModelVersion, find_version, is_from_later_release
from hamguard_store import StoreError
from hamguard_store.database import Store
from hamguard_store.queries.learning import model_versions, retrains, samples
from hamguard_store.queries.site import state
from hamguard_store.records import SiteState


def retrain(
    store: Store,
    settings: Retrain,
    options: Options,
    encoder: InstalledEncoder,
    cause: str,
    progress: Progress = lambda step, done: None,
) -> ModelVersion:
    """Train on every label, after any retrain under way. The caller publishes the result."""
    lease = Lease(store, RETRAIN_LEASE, settings.lease_seconds)
    while not lease.take():
        progress("waiting for another retrain", 0)
        time.sleep(0.5)
    with lease:
        return _run(store, settings, options, encoder, lease, cause, progress)


def retrain_unless_done(
    store: Store, settings: Retrain, options: Options, encoder: InstalledEncoder, cause: str, last_run: int
) -> ModelVersion | None:
    """For the schedule, which fires on every node: give way if another has started since `last_run`."""
    lease = Lease(store, RETRAIN_LEASE, settings.lease_seconds)
    if not lease.take():
        return None
    with lease:
        with store.reading() as db:
            latest = retrains.latest(db)
        if latest and latest.id != last_run:
            return None
        return _run(store, settings, options, encoder, lease, cause, lambda step, done: None)


def _run(
    store: Store,
    settings: Retrain,
    options: Options,
    encoder: InstalledEncoder,
    lease: Lease,
    cause: str,
    progress: Progress,
) -> ModelVersion:
    with store.writing() as db:
        began = state.lock(db)
        if is_from_later_release(model_versions.by_id(db, began.live_model)):
            raise HamguardError(
                f"Model {began.live_model} was made by a newer hamguard. Upgrade this one first."
            )
        state.change(db, retrain_request=None)
        run = retrains.start(db, store.now(), cause, began.label_revision)

    def note(step: str, done: float) -> None:
        progress(step, done)
        _note(store, run, step=step, progress=done)

    try:
        note("reading labels", 0)
        store.ensure_room(0)
        training = _train(store, settings, options, encoder.get(), began, note)
        data = training.model.to_bytes()
        store.ensure_room(len(data))
        with store.writing() as db:
            lease.confirm(db)
            model_id = _save(db, began, training, data, store.now())
            retrains.change(db, run, finished_at=store.now(), step="done", progress=1, model=model_id)
    except (Exception, KeyboardInterrupt) as error:
        # Not SystemExit: a run that stops with its server stays open, so that a keeper takes it over.
        explained = isinstance(error, HamguardError | StoreError)
        _note(
            store, run, finished_at=store.now(), error=str(error) if explained else f"Stopped by {error!r}."
        )
        raise
    return find_version(store, model_id)


def _note(store: Store, run: int, **values: Any) -> None:
    with suppress(StoreError), store.writing() as db:
        retrains.change(db, run, **values)


def _train(
    store: Store,
    settings: Retrain,
    options: Options,
    encoder: Encoder | None,
    began: SiteState,
    progress: Progress,
) -> Training:
    with store.reading() as db:
        live, trained_until = _live_model(db, began.live_model)
        oldest = live.feature_version if live else 1
        version = oldest if oldest == FEATURE_VERSION else choose_feature_version(db, oldest)
    update_features(store, options.extractor(version))
    encoder_id = encoder.id if encoder else None
    examples: list[Example] = []
    fresh: set[int] = set()
    with store.reading() as db:
        for revision, example in read_examples(
            db, began.label_revision, version, began.live_model, encoder_id
        ):
            examples.append(example)
            if revision > trained_until:
                fresh.add(example.key)
        hidden, traffic = hidden_share(db), recent_traffic(db)

    def read_meanings(keys: list[int]) -> dict[int, Meaning]:
        return encode(store, options.extractor(version), encoder, progress, keys) if encoder else {}

    budget, jobs = began.budget(options.max_fpr), -1 if settings.dask else settings.jobs
    with _cluster(settings.dask):
        return train(
            examples,
            budget,
            feature_version=version,
            starter=shipped() if options.starter else None,
            read_meanings=read_meanings,
            live=live,
            fresh=fresh,
            hidden=hidden,
            traffic=traffic,
            jobs=jobs,
            progress=progress,
        )


def _live_model(db: Connection, model_id: int | None) -> tuple[Model | None, int]:
    """The model to beat and the last revision it saw. None if it cannot be loaded."""
    if version := model_versions.by_id(db, model_id):
        with suppress(HamguardError):
            return load_model(db, version), version.label_revision
    return None, 0


@contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    """Send joblib's work to a Dask cluster, if there is one."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
        from joblib import parallel_config

        client = Client(address, timeout=15)
    except ImportError:
        raise HamguardError("retrain.dask needs the extra: pip install '.[dask]'") from None
    except (OSError, ValueError) as error:
        raise HamguardError(f"Cannot reach the Dask scheduler at {address}: {error}") from None
    with client, parallel_config(backend="dask"):
        yield


def _save(db: Connection, began: SiteState, training: Training, data: bytes, now: datetime) -> int:
    current = state.lock(db)
    if current.epoch != began.epoch:
        raise HamguardError("The store was restored during this retrain. Run it again.")
    promote, reason = training.promote, training.reason
    if current.live_model != began.live_model:
        promote, reason = False, "An administrator chose another model while this one was being trained."
    if training.model.feature_version != FEATURE_VERSION:
        reason += (
            " It keeps an earlier release's features, as too few labels have their text; import recent mail."
        )
    model_id = model_versions.add(
        db,
        data,
        created_at=now,
        feature_version=training.model.feature_version,
        label_revision=began.label_revision,
        reason=reason,
        report=training.report,
    )
    samples.mark_suspects(db, training.suspects)
    if promote:
        model_versions.promote(db, model_id, now)
    return model_id
