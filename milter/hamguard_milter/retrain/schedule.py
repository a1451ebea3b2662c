"""When a retrain is due. Worked out from the store, so a restart or a second node changes nothing."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection

from hamguard_learner.features.versions import FEATURE_VERSION
from hamguard_learner.model.archive import FORMAT_VERSION
from hamguard_learner.model.example import MIN_LABELS
from hamguard_milter.config import Retrain, Settings
from hamguard_milter.config.cron import next_time
from hamguard_milter.retrain.versions import RETRAIN_LEASE, is_from_later_release
from hamguard_store.database import Store
from hamguard_store.queries.learning import model_versions, retrains, samples
from hamguard_store.queries.site import state
from hamguard_store.records import LoggedRetrain, SiteState, StoredModel

DRIFT_LABELS = 50
"""New labels that an early retrain waits for: with fewer it would find the same model."""


@dataclass(frozen=True)
class Due:
    cause: str
    last_run: int
    label_revision: int
    urgent: bool = False
    """Somebody is waiting for it, so it should not wait for a burst of labels to end."""


def next_retrain(settings: Retrain, last: LoggedRetrain | None, now: datetime) -> datetime | None:
    """When the clock will next start one, given the last run."""
    if last is None or not settings.automatic:
        return None
    if (started := last.started_at) > now + retrains.CLOCK_ERROR:
        return now
    if settings.cron is None:
        return started + timedelta(hours=settings.every_hours)
    return next_time(settings.cron, started)


def retrain_due(store: Store, site: Settings, drifting: bool) -> Due | None:
    settings, starter = site.retrain, site.model.starter
    with store.reading() as db:
        if retrains.is_leased(db, RETRAIN_LEASE, store.now(), settings.lease_seconds):
            return None
        current, last = state.read(db), retrains.latest(db)
        if is_from_later_release(live := model_versions.by_id(db, current.live_model)):
            return None  # Retraining is left to the nodes that have been upgraded.
        cause = current.retrain_request or ("takeover" if is_taken_over(last) else None)
        urgent = cause is not None
        if cause is None and settings.automatic:
            newest = model_versions.newest(db) if live else None
            cause = _upgrade(db, newest) or _starter_switched(newest, last, starter)
            cause = cause or _new_labels(db, settings, current, last, drifting, store.now())
    return Due(cause, last.id if last else 0, current.label_revision, urgent) if cause else None


def is_taken_over(last: LoggedRetrain | None) -> bool:
    """Whether a keeper starts it again, once nobody holds its lease."""
    # Only once: a retrain that is killed for its size would otherwise be started for ever.
    return last is not None and last.finished_at is None and last.cause != "takeover"


def _upgrade(db: Connection, newest: StoredModel | None) -> str | None:
    """Once for each feature version and format, and not again if its model is refused or rolled back."""
    causes = []
    if newest and not model_versions.any_with_features(db, FEATURE_VERSION):
        causes.append(f"feature version {FEATURE_VERSION}")
    if newest and newest.report.get("format", 0) < FORMAT_VERSION:
        causes.append(f"model format {FORMAT_VERSION}")
    return next((cause for cause in causes if not retrains.any_with_cause(db, cause)), None)


def _starter_switched(newest: StoredModel | None, last: LoggedRetrain | None, on: bool) -> str | None:
    """The starter is part of a model's weights, so only a retrain takes it in or out."""
    cause = f"starter {'on' if on else 'off'}"
    switched = newest is not None and newest.report.get("starter", on) != on
    return cause if switched and not (last and last.cause == cause) else None


def _new_labels(
    db: Connection,
    settings: Retrain,
    current: SiteState,
    last: LoggedRetrain | None,
    drifting: bool,
    now: datetime,
) -> str | None:
    seen = last.label_revision if last else 0
    new = current.label_revision - seen
    failed = last is not None and last.model is None
    if new <= 0 and not failed:
        return None
    # A young site's model is outgrown long before `after_labels` more have come.
    if last is None or new >= min(settings.after_labels, max(MIN_LABELS, seen // 2)):
        cause = "new labels"
    elif drifting and new >= DRIFT_LABELS:
        cause = "drift"
    elif (fires := next_retrain(settings, last, now)) and fires <= now:
        cause = "schedule"
    else:
        return None
    return cause if min(samples.label_counts(db).values()) >= MIN_LABELS else None
