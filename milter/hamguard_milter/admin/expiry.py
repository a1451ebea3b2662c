"""Deleting what has outlived its retention setting, unless it only seems to have by a wrong clock."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError
from hamguard_milter import config
from hamguard_milter.protocols.partial import expire_marks
from hamguard_milter.site import Site
from hamguard_store.database import Store
from hamguard_store.queries.deleting import retention
from hamguard_store.queries.log import withheld
from hamguard_store.queries.people import accounts
from hamguard_store.queries.site import schedules

log = logging.getLogger(__name__)

_SCHEDULE = "expiry"
_LEAP = timedelta(days=2)
"""A server expires old data every hour. After a longer gap, it was stopped or its clock has jumped."""
_MASS_SHARE, _MASS_COUNT = 0.1, 10


def expire_site(site: Site, *, force: bool = False) -> None:
    """This node's files go first, whatever the clock or the store does. A lost mark costs a duplicate."""
    site.home.remove_other_live_folders()
    expire_marks(site.home.partial)
    expire(site.store, site.settings.store, force=force)


def expire(store: Store, settings: config.Store, *, force: bool = False) -> None:
    now = store.now()
    with store.writing() as db:
        doubt = "" if force else mass_deletion(db, settings, now)
        schedules.note_run(db, _SCHEDULE, _last_sure(db, now) if doubt else now)
    if doubt:
        raise HamguardError(doubt)
    verdicts, messages, labels = (
        now - timedelta(days) for days in (settings.verdict_days, settings.message_days, settings.label_days)
    )
    counts = (
        _in_batches(store, lambda db: retention.expire_verdicts(db, verdicts)),
        _in_batches(store, lambda db: retention.expire_messages(db, messages)),
        _in_batches(store, lambda db: retention.expire_samples(db, labels, verdicts)),
    )
    if any(counts):
        log.info("Expired %d verdicts, the text of %d samples, and %d whole samples", *counts)
    with store.writing() as db:
        retention.expire_contacts(db, now)
        retention.expire_digests(db, verdicts, now)
        accounts.expire(db, verdicts)
        withheld.expire(db, verdicts)
        retention.expire_models(db, settings.keep_models)


def mass_deletion(db: Connection, settings: config.Store, now: datetime) -> str:
    """Why nothing is being deleted, if nothing is. Lowering a retention setting is no reason."""
    if now - (last := _last_sure(db, now)) <= _LEAP:
        return ""
    labels, texts = (now - timedelta(days) for days in (settings.label_days, settings.message_days))
    expiring, labelled = retention.labels_at_risk(db, labels, texts, last + _LEAP)
    if expiring < max(_MASS_COUNT, _MASS_SHARE * labelled):
        return ""
    return (
        f"Nothing is being expired: the date has moved from {last.astimezone():%Y-%m-%d} to "
        f"{now.astimezone():%Y-%m-%d}, and {expiring:,} of {labelled:,} labels or their text would go at "
        "once. Correct the clock; or, if it is right, run hamguard expire --force."
    )


def _last_sure(db: Connection, now: datetime) -> datetime:
    """When old data was last expired. If it never was, any leap is in the longest lull in labels."""
    return schedules.last_run(db, _SCHEDULE) or retention.longest_lull(db, now)


def _in_batches(store: Store, delete: Callable[[Connection], int]) -> int:
    total = 0
    while True:
        with store.writing() as db:
            total += (deleted := delete(db))
        if deleted < retention.BATCH:
            return total
