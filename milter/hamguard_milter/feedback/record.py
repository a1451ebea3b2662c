"""The one way a label gets into the store, whichever channel it came through."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError, NotFound
from hamguard_learner.labels import JUNK_SCORE, Label
from hamguard_learner.mail import Mail, Origin, read_mail
from hamguard_milter.feedback import contacts
from hamguard_milter.feedback.consensus import ADMINISTRATORS, FAIR, UNCAPPED, Channel, consensus
from hamguard_milter.feedback.intake import sample_of_message, sample_of_verdict
from hamguard_milter.live.folder import Live
from hamguard_milter.site import Site
from hamguard_store.queries import labels, samples, state
from hamguard_store.records import LabelEvent, Sample

ADMINISTRATOR = "admin"
CAP_PERIOD = timedelta(days=7)
REPORTER_LENGTH = 320


@dataclass(frozen=True)
class Report:
    about: bytes | str | int
    """The message itself, the id of a verdict, or the number of a sample."""
    label: Label | None
    """None withdraws this reporter's label."""
    reporter: str = ADMINISTRATOR
    channel: Channel = Channel.IMPORT
    arrived_at: datetime | None = None
    """When the message arrived, if that is known better than its headers say."""


class Outcome(StrEnum):
    NEW = "new"
    CHANGED = "changed"
    REPEATED = "repeated"
    OUTVOTED = "outvoted"
    """Stored, but other people's labels decide."""
    HELD = "held"
    """Stored, but not counted: the reporter is over the cap."""


def record(site: Site, reports: Sequence[Report], live: Live | None = None) -> list[Outcome]:
    """Store reports in one transaction: when this returns, they are on disk."""
    live = live or site.live.current()
    read = [
        _read(site, report.about, live) if isinstance(report.about, bytes) else None for report in reports
    ]
    with site.store.writing() as db:
        trained = state.lock(db).live_model is not None
        return [
            _label(site, db, _sample(db, report, seen, site.now()), report, trained)
            for report, seen in zip(reports, read, strict=True)
        ]


def settle(db: Connection, keys: Iterable[int], now: datetime) -> None:
    """Bring samples' labels into line with their events."""
    for key in sorted(keys):
        if sample := samples.by_id(db, key):
            _settle(db, sample, labels.of_sample(db, key), now)


def reporter_name(name: str) -> str:
    return name.strip().lower()[:REPORTER_LENGTH]


def _read(site: Site, message: bytes, live: Live | None) -> tuple[Mail, bool | None]:
    """The message, and whether it is judged spam before its label is known."""
    if not message.strip():
        raise HamguardError("The reported message is empty.")
    mail = read_mail(
        message, Origin(authserv_id=site.settings.policy.authserv_id), site.settings.limits.scan_bytes
    )
    if live is None or live.scorer is None:
        return mail, None
    return mail, live.scorer.judge(mail.features, mail.digest).score >= JUNK_SCORE


def _sample(db: Connection, report: Report, seen: tuple[Mail, bool | None] | None, now: datetime) -> Sample:
    match report.about:
        case bytes(message) if seen:
            return sample_of_message(db, message, *seen, report.arrived_at, now)
        case str(verdict_id):
            return sample_of_verdict(db, verdict_id, now)
        case int(key) if (sample := samples.by_id(db, key)) and sample.digest:
            return sample
    raise NotFound(f"There is no sample {report.about!a}.")


def _label(site: Site, db: Connection, sample: Sample, report: Report, trained: bool) -> Outcome:
    now, reporter, channel = site.now(), reporter_name(report.reporter), report.channel
    events = labels.of_sample(db, sample.id)
    if _is_repeat(report, [event for event in events if event.reporter == reporter], sample):
        return Outcome.REPEATED
    event = labels.add(
        db,
        sample.id,
        now,
        reporter,
        channel,
        report.label,
        # While nothing is junked, what people report cannot depend on a verdict.
        fair=not trained or _is_fair(report, sample),
        reported=trained,
        correction=channel not in UNCAPPED and _contradicts(report.label, sample),
    )
    events.append(event)
    if channel not in UNCAPPED and _hold_if_over_cap(site, db, reporter):
        return Outcome.HELD
    contacts.follow_report(db, sample, reporter, report.label, now)
    label = _settle(db, sample, events, now)
    if label != sample.label:
        return Outcome.CHANGED if sample.label else Outcome.NEW
    return Outcome.REPEATED if report.label in (label, None) else Outcome.OUTVOTED


def _is_fair(report: Report, sample: Sample) -> bool:
    if report.channel is Channel.SYNC:
        # Few people read what we junk, so the spam that a sync labels is mostly what we missed.
        return report.label == "ham"
    return report.channel in FAIR or (report.channel is Channel.REVIEW and sample.audit)


def _is_repeat(report: Report, earlier: Sequence[LabelEvent], sample: Sample) -> bool:
    if not earlier:
        return report.label is None
    overturned = report.channel in ADMINISTRATORS and report.label != sample.label
    return (earlier[-1].label, earlier[-1].channel) == (report.label, report.channel) and not overturned


def _contradicts(label: Label | None, sample: Sample) -> bool:
    believed_spam = sample.label == "spam" if sample.label else sample.judged_spam
    return label is not None and believed_spam is not None and believed_spam != (label == "spam")


def _hold_if_over_cap(site: Site, db: Connection, reporter: str) -> bool:
    """A flood is not trusted in part: all the reporter's recent labels wait for an administrator."""
    since = site.now() - CAP_PERIOD
    if labels.corrections(db, reporter, since) <= site.settings.feedback.reporter_cap:
        return False
    settle(db, labels.hold(db, reporter, since), site.now())
    return True


def _settle(db: Connection, sample: Sample, events: Sequence[LabelEvent], now: datetime) -> Label | None:
    agreed = consensus(events)
    values = asdict(agreed)
    if any(getattr(sample, name) != value for name, value in values.items()):
        labelled_at = sample.labelled_at if agreed.label == sample.label else now
        samples.relabel(db, sample.id, labelled_at=labelled_at, **values)
    return agreed.label
