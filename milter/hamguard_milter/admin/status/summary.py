"""The budget, what the data supports, what has been observed, and what to do about it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from hamguard_learner.errors import HamguardError
from hamguard_learner.features.versions import FEATURE_VERSION
from hamguard_learner.model.budget import ham_needed
from hamguard_learner.model.threshold.calibration import HIDDEN_HAM, Calibration
from hamguard_milter.admin.accounts import flagged_accounts
from hamguard_milter.admin.expiry import mass_deletion
from hamguard_milter.admin.status import assumptions
from hamguard_milter.admin.status.concern import Concern, in_view_of
from hamguard_milter.admin.status.meaning import EncoderUse, encoder_use
from hamguard_milter.admin.status.observations import BudgetOutcome, Record, Ruled, broken_domains, stretches
from hamguard_milter.admin.status.troubles import trouble_concerns
from hamguard_milter.config import load_settings
from hamguard_milter.config.running import NEED_A_RESTART, Running, find_running
from hamguard_milter.feedback.reporters import held_in_words
from hamguard_milter.feedback.spool import Spool
from hamguard_milter.feedback.sync.staleness import stale_sources
from hamguard_milter.figures.rates import Rate, caught, false_positives, percent
from hamguard_milter.home import Home
from hamguard_milter.live.snapshot import Snapshot, feature_version
from hamguard_milter.retrain.observed import OBSERVED_DAYS
from hamguard_milter.retrain.schedule import is_taken_over, next_retrain
from hamguard_milter.retrain.versions import RETRAIN_LEASE, is_from_later_release
from hamguard_milter.site import Site
from hamguard_store.queries.learning import labels, model_versions, retrains, samples
from hamguard_store.queries.site import state
from hamguard_store.queries.site.budgets import BudgetHistory
from hamguard_store.records import LoggedRetrain, Scope, StoredModel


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
class Status:
    model: int | None
    """The model that is being served."""
    winner: str | None
    starter_weight: float
    """1 if the starter judges, or the model started from it. Otherwise 0."""
    encoder: EncoderUse
    labels: dict[str, int]
    max_fpr: float
    max_fpr_setting: float
    """`policy.max_fpr`, which a budget that was set in the console or the API outranks."""
    budget_outcome: BudgetOutcome
    tightened_at: datetime | None
    """When a looser budget was last in force. The outcome leaves out the mail that was judged under it."""
    calibration: Calibration | None
    false_positives: Rate | None
    caught: Rate | None
    rescued: int
    """Copies that were junked by the model, and then released or taken out by their user."""
    found_good: int
    """Copies that the model judged spam and somebody labelled good. It is known when the rates are not."""
    ruled: Ruled
    serving: bool
    """A server runs on this state folder."""
    shadow: bool
    shadow_until: date | None
    """The day on which filtering begins by itself."""
    domains: list[str]
    """Those that have settings of their own. The rates leave out any that has its own budget."""
    last_retrain: RetrainRun | None
    next_retrain: datetime | None
    retrain_requested: bool
    review: dict[str, int]
    held: dict[str, int]
    """By reporter, on how many messages their labels are held."""
    warnings: tuple[Concern, ...] = ()


def read_status(site: Site) -> Status:
    live, running, policy = site.publish(), find_running(site.home), site.settings.policy
    use = encoder_use(site.encoder, site.settings.model.encoder, live)
    with site.store.reading() as db:
        current, last = state.read(db), retrains.latest(db)
        version, promoted = (model_versions.by_id(db, each) for each in (live.model_id, live.promoted))
        now = site.store.now()
        since = now - timedelta(OBSERVED_DAYS)
        scope = Scope(without=tuple(site.options.domain_budgets))
        max_fpr, budgets = current.budget(site.options.max_fpr), BudgetHistory(db)
        record = Record(max_fpr, stretches(db, budgets.periods("", since, now, max_fpr), scope))
        observed = record.observed
        leased = retrains.is_leased(db, RETRAIN_LEASE, now, site.settings.retrain.lease_seconds)
        resuming = running is not None and not leased and is_taken_over(last)
        status = Status(
            model=live.model_id,
            winner=version.report["winner"] if version else None,
            starter_weight=float(bool(live.scorer and live.scorer.model.has_starter)),
            encoder=use,
            labels=samples.label_counts(db),
            max_fpr=max_fpr,
            max_fpr_setting=site.options.max_fpr,
            budget_outcome=record.outcome,
            tightened_at=record.tightened_at,
            calibration=(live.layer.calibration if use.in_use else live.layer.bare) if live.layer else None,
            false_positives=false_positives(observed),
            caught=caught(observed),
            rescued=observed.junked.rescued,
            found_good=observed.junked.known("ham"),
            ruled=Ruled.of(observed),
            serving=running is not None,
            shadow=site.options.in_shadow(),
            shadow_until=policy.shadow_until if site.options.in_shadow() and not policy.shadow else None,
            domains=sorted(site.settings.domains),
            last_retrain=_run(last, leased, resuming) if last else None,
            next_retrain=next_retrain(site.settings.retrain, last, now),
            retrain_requested=current.retrain_request is not None or resuming,
            review=samples.queue_lengths(db),
            held=labels.held_counts(db),
        )
        about_labels: list[Concern] = []
        if live.model and version:
            about_labels += assumptions.mixed_up(version.report, status.calibration)
            about_labels += assumptions.few_recipients(db)
            about_labels += assumptions.unfamiliar_mail(db, version.id, live.model)
            about_labels += assumptions.leaking_feature(
                db, version.report, site.options.extractor(feature_version(live))
            )
        about_mail = [Concern("outgoing_spam", each.in_words) for each in flagged_accounts(site, db)]
        about_mail += broken_domains(db, site.options.domain_budgets, budgets, since, now)
        not_expiring = mass_deletion(db, site.settings.store, now)
        newest = model_versions.by_id(db, last.model) if last else None
    concerns = (
        *trouble_concerns(site.home),
        *(_settings_concerns(running, site.home) if running else ()),
        *([Concern("not_expiring", not_expiring)] if not_expiring else []),
        *about_mail,
        *_version_concerns(live, promoted),
        *_approval_concerns(newest),
        *_model_concerns(status, live, site.options.reject_fpr),
        *([Concern("encoder", use.note)] if use.needs_attention else []),
        *record.broken(),
        *record.exceeded_before(),
        *(Concern("reporter_held", held_in_words(*each)) for each in status.held.items()),
        *about_labels,
    )
    status = replace(status, calibration=status.calibration and in_view_of(concerns, status.calibration))
    stale = (Concern("stale_sync", sentence) for sentence in stale_sources(site.store, site.settings.sync))
    gravest_first = sorted(concerns, key=lambda concern: not concern.voids_bound)
    return replace(status, warnings=(*gravest_first, *spool_concerns(site.spool), *stale))


def _run(row: LoggedRetrain, leased: bool, resuming: bool) -> RetrainRun:
    unfinished = row.finished_at is None
    error = "Its process died." if unfinished and not (leased or resuming) else row.error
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
    if live.model and live.model.converted:
        yield Concern(
            "older_model",
            f"Model {live.model_id} was trained by an earlier release, and does not weigh all the evidence "
            "until the next retrain.",
            voids_bound="the model was trained by an earlier release",
        )


def _approval_concerns(newest: StoredModel | None) -> Iterator[Concern]:
    if newest and newest.report.get("awaits_approval") and not newest.promoted_at:
        advice = f"Label more good mail, or approve it with hamguard models promote {newest.id}."
        yield Concern("awaits_approval", f"Model {newest.id} is not live. {newest.reason} {advice}")


def _model_concerns(status: Status, live: Snapshot, reject_fpr: float | None) -> Iterator[Concern]:
    if status.last_retrain and status.last_retrain.error and not status.retrain_requested:
        yield Concern("retrain_failed", f"The last retrain failed: {status.last_retrain.error}")
    if live.layer is None or (calibration := status.calibration) is None:
        meanwhile = (
            "The starter is judging, with no bound on its mistakes." if live.starter else "All mail passes."
        )
        yield Concern("untrained", f"{meanwhile} {live.lacking}")
        return
    if live.drifting:
        yield Concern(
            "drift",
            "Errors have risen since this model was trained. It needs a retrain.",
            "errors have risen since training",
        )
    elif status.last_retrain and status.last_retrain.cause == "drift":
        yield Concern("drift", "Rising errors started a retrain. Label the audit sample to check on it.")
    if calibration.bound > status.max_fpr:
        yield _why_no_bound(calibration)
    if reject_fpr and live.layer.reject_threshold is None:
        needed = ham_needed(reject_fpr, errors=0)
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


def _why_no_bound(calibration: Calibration) -> Concern:
    """For a bound that is above the budget. It is not quoted, as another concern may withdraw it."""
    budget = percent(calibration.max_fpr)
    if calibration.not_shown == HIDDEN_HAM:
        return Concern(
            "hidden_ham", f"No bound is shown, as {HIDDEN_HAM}. Until then the threshold is cautious."
        )
    if calibration.discounted:
        return Concern(
            "suspect_labels",
            f"{calibration.discounted:,} messages that are labelled ham look like spam. The threshold "
            f"takes them for wrong labels, but the bound counts them. Run hamguard review.",
        )
    needed, draws = ham_needed(calibration.max_fpr), calibration.mailings or calibration.ham
    if draws >= needed and not calibration.not_shown:
        return Concern(
            "reports_junk_ham",
            f"Spam reports have junked near copies that were good, so the bound is above {budget}. "
            "Find who reported them with the console's search.",
        )
    mailings = f", which are {draws:,} without their near copies" if draws < calibration.ham else ""
    return Concern(
        "too_few_ham",
        f"The threshold rests on {calibration.ham:,} good messages{mailings}. It takes {needed:,} to show "
        f"with 95% confidence that the budget of {budget} holds. Corrections do not count, "
        "nor do the labels that chose the model, which are up to a fifth. Sync or import more good mail.",
    )


def _settings_concerns(running: Running, home: Home) -> Iterator[Concern]:
    try:
        load_settings(home)
        changed = running.unapplied(home)
    except HamguardError as error:
        yield Concern(
            "settings_changed", f"The server runs with its earlier settings. {' '.join(str(error).split())}"
        )
        return
    if changed:
        cure = (
            "Restart it."
            if set(changed) & set(NEED_A_RESTART)
            else "Reload it: systemctl reload hamguard, or SIGHUP."
        )
        yield Concern(
            "settings_changed", f"The server has not taken up the change to {', '.join(changed)}. {cure}"
        )
