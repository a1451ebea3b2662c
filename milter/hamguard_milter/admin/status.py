"""Is it working? The budget, what the data supports, what has been observed, and what to do about it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from hamguard_learner.features.versions import FEATURE_VERSION
from hamguard_learner.labels import Label
from hamguard_learner.model.budget import ham_needed
from hamguard_learner.model.calibration import Calibration
from hamguard_milter.admin.meaning import EncoderUse, encoder_use
from hamguard_milter.feedback.spool import Spool
from hamguard_milter.feedback.sync.staleness import stale_sources
from hamguard_milter.figures.rates import Rate, percent, rate
from hamguard_milter.live.snapshot import Snapshot, feature_version
from hamguard_milter.retrain.schedule import next_retrain
from hamguard_milter.retrain.versions import RETRAIN_LEASE, is_from_later_release
from hamguard_milter.site import Site
from hamguard_store.queries import labels, model_versions, outcomes, retrains, samples, state
from hamguard_store.records import LoggedRetrain, StoredModel

OBSERVED_DAYS = 30


@dataclass(frozen=True)
class RetrainRun:
    started_at: datetime
    finished_at: datetime | None
    running: bool
    cause: str
    step: str
    progress: float
    model: int | None
    error: str | None


@dataclass(frozen=True)
class Concern:
    code: str
    message: str


@dataclass(frozen=True)
class Status:
    model: int | None
    """The model that is being served."""
    winner: str | None
    starter_weight: float
    """1 while the starter judges alone, falling to 0 as the site's labels grow."""
    encoder: EncoderUse
    labels: dict[str, int]
    max_fpr: float
    calibration: Calibration | None
    false_positives: Rate | None
    caught: Rate | None
    shadow: bool
    last_retrain: RetrainRun | None
    next_retrain: datetime | None
    retrain_requested: bool
    review: dict[str, int]
    held: dict[str, int]
    """Reporters over their cap, and on how many messages their labels are held."""
    warnings: tuple[Concern, ...] = ()


def read_status(site: Site) -> Status:
    live = site.publish()
    use = encoder_use(site.encoder, site.settings.model.encoder, live)
    with site.store.reading() as db:
        current, last = state.read(db), retrains.latest(db)
        version, promoted = (model_versions.by_id(db, each) for each in (live.model_id, live.promoted))
        since = site.store.now() - timedelta(OBSERVED_DAYS)
        observed = outcomes.totals(db, since)
        # Mail that was judged under a looser budget cannot have broken this one.
        under_budget = (
            outcomes.totals(db, max(since, current.tightened_at)) if current.tightened_at else observed
        )
        status = Status(
            model=live.model_id,
            winner=version.report["winner"] if version else None,
            starter_weight=live.scorer.starter_weight if live.scorer else 0.0,
            encoder=use,
            labels=samples.label_counts(db),
            max_fpr=current.budget(site.options.max_fpr),
            calibration=(live.layer.calibration if use.in_use else live.layer.bare) if live.layer else None,
            false_positives=_junked(observed, "ham"),
            caught=_junked(observed, "spam"),
            shadow=site.settings.policy.shadow,
            last_retrain=_run(last, retrains.is_leased(db, RETRAIN_LEASE, site.store.now()))
            if last
            else None,
            next_retrain=next_retrain(site.settings.retrain, last),
            retrain_requested=current.retrain_request is not None,
            review=samples.queue_lengths(db),
            held=labels.held_counts(db),
        )
    concerns = (
        *_version_concerns(live, promoted),
        *_model_concerns(status, live, site.options.reject_fpr),
        *([Concern("encoder", use.note)] if use.needs_attention else []),
        *_feedback_concerns(status, _junked(under_budget, "ham")),
    )
    stale = (Concern("stale_sync", sentence) for sentence in stale_sources(site.store, site.settings.sync))
    return replace(status, warnings=(*concerns, *spool_concerns(site.spool), *stale))


def _junked(totals: dict[tuple[Label, bool], int], label: Label) -> Rate | None:
    junked = totals.get((label, True), 0)
    return rate(junked, junked + totals.get((label, False), 0))


def _run(row: LoggedRetrain, leased: bool) -> RetrainRun:
    unfinished = row.finished_at is None
    error = "Its process died." if unfinished and not leased else row.error
    return RetrainRun(
        row.started_at,
        row.finished_at,
        unfinished and leased,
        row.cause,
        row.step,
        row.progress,
        row.model,
        error,
    )


def _version_concerns(live: Snapshot, promoted: StoredModel | None) -> Iterator[Concern]:
    if is_from_later_release(promoted):
        yield Concern("newer_model", f"Model {live.promoted} needs a newer hamguard. Upgrade this node.")
    elif live.promoted != live.model_id:
        yield Concern(
            "corrupt_model", f"Model {live.promoted} cannot be loaded and was refused. Run hamguard retrain."
        )
    elif feature_version(live) != FEATURE_VERSION:
        yield Concern(
            "older_features",
            f"Model {live.model_id} filters with the features of an earlier release. "
            "A retrain moves to the new ones, or says why it cannot yet.",
        )


def _model_concerns(status: Status, live: Snapshot, reject_fpr: float | None) -> Iterator[Concern]:
    if status.last_retrain and status.last_retrain.error:
        yield Concern("retrain_failed", f"The last retrain failed: {status.last_retrain.error}")
    if live.layer is None or (calibration := status.calibration) is None:
        meanwhile = (
            "The starter is judging, with no bound on its mistakes." if live.starter else "All mail passes."
        )
        yield Concern("untrained", f"{meanwhile} {live.lacking}")
        return
    if live.drifting:
        yield Concern("drift", "Errors have risen since this model was trained. It needs a retrain.")
    elif status.last_retrain and status.last_retrain.cause == "drift":
        yield Concern("drift", "Rising errors started a retrain. Label the audit sample to check on it.")
    if calibration.bound > status.max_fpr:
        yield Concern(
            "too_few_ham",
            f"{calibration.ham:,} ham held out support a bound of {percent(calibration.bound)}; "
            f"the budget of {percent(status.max_fpr)} needs {ham_needed(status.max_fpr):,} held out. "
            "Import more good mail.",
        )
    if reject_fpr and live.layer.reject_threshold is None:
        needed = ham_needed(reject_fpr)
        yield Concern("not_rejecting", f"Nothing is rejected until {needed:,} ham support policy.reject_fpr.")


def spool_concerns(spool: Spool) -> Iterator[Concern]:
    folder = spool.folder
    try:
        stuck = spool.backlog()
    except OSError as error:
        yield Concern("spool_unreadable", f"Cannot read {folder}: {error.strerror}. Check feedback.spool.")
        return
    if stuck.overdue:
        yield Concern(
            "spool_overdue", f"Reports waiting in {folder}: {stuck.overdue:,}. Is hamguard serve running?"
        )
    if stuck.set_aside:
        yield Concern(
            "spool_set_aside",
            f"Reports set aside as {folder}/*.bad: {stuck.set_aside:,}. The log says why; then remove them.",
        )


def _feedback_concerns(status: Status, observed: Rate | None) -> Iterator[Concern]:
    if observed and observed.low > status.max_fpr:
        yield Concern(
            "budget_broken",
            f"The budget is broken: {observed.count:,} of {observed.of:,} good messages were junked. "
            "Check their labels with hamguard review, then retrain.",
        )
    for reporter, count in status.held.items():
        yield Concern(
            "reporter_held",
            f"{reporter!a} is over the cap, and {count:,} of their labels are held. "
            "Use hamguard review --trust, or hamguard forget.",
        )
