"""The one way a label gets into the store, whichever channel it came through."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError, NotFound
from hamguard_learner.features.origin import Origin
from hamguard_learner.features.vector import Features
from hamguard_learner.labels import Label
from hamguard_learner.mail.mime import without_files
from hamguard_milter.checks.findings import Arrival
from hamguard_milter.envelope import domain_of
from hamguard_milter.feedback import batches, history, opinions
from hamguard_milter.feedback.consensus import (
    ADMINISTRATORS,
    ASKED,
    FAIR,
    UNCAPPED,
    USERS,
    Channel,
    answers,
    consensus,
    reach,
)
from hamguard_milter.feedback.intake import Submitted, sample_of_message, sample_of_verdict
from hamguard_milter.feedback.reading import Reader
from hamguard_milter.feedback.scopes import scope_of, within
from hamguard_milter.live.encoder import InstalledEncoder
from hamguard_milter.live.folder import LiveFolder
from hamguard_milter.live.options import Options
from hamguard_milter.live.publisher import Publisher
from hamguard_milter.live.snapshot import Snapshot, feature_version
from hamguard_store.database import Store
from hamguard_store.queries.learning import labels, samples
from hamguard_store.queries.log import copies, verdicts
from hamguard_store.queries.site import state
from hamguard_store.records import LabelEvent, LoggedVerdict, Sample

ADMINISTRATOR = "admin"
CAP_PERIOD = timedelta(days=7)
REPORTER_LENGTH = 320
_SYNCED = Channel.SYNC, Channel.MAILBOX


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
    scope: str | None = None
    """Whose copies it is about. With None, a user speaks for their own, and anybody else for all."""
    origin: Origin = field(default_factory=Origin)
    """The client that sent the message, if that is known and its verdict may not be in the log."""
    if_waiting: bool = False
    """For an answer from a queue: it is refused if somebody has answered meanwhile."""


class AlreadyAnswered(HamguardError):
    pass


class Outcome(StrEnum):
    NEW = "new"
    CHANGED = "changed"
    REPEATED = "repeated"
    OUTVOTED = "outvoted"
    """Stored, but other people's labels decide."""
    HELD = "held"
    """Stored, but not counted: the reporter is over the cap, or the label is part of an implausible batch."""


@dataclass(frozen=True)
class Recorder:
    store: Store
    folder: LiveFolder
    options: Options
    reporter_cap: int
    encoder: InstalledEncoder
    earlier_verifier: str = ""
    """The authserv-id of a server that received the site's mail before. It is trusted for one import."""

    def record(self, reports: Sequence[Report], live: Snapshot | None = None) -> list[Outcome]:
        """Store reports in one transaction: when this returns, they are on disk.

        `live` judges the messages that were never delivered. It is the live folder's unless given.
        """
        read = self._read(reports, live or self.folder.current())
        with self.store.writing() as db:
            trained, now = state.lock(db).live_model is not None, self.store.now
            recorded = [
                _label(
                    db,
                    _sample(db, about, report, now()),
                    report,
                    disagrees,
                    trained,
                    self.reporter_cap,
                    now(),
                )
                for report, (about, disagrees) in zip(reports, read, strict=True)
            ]
            held = batches.hold_implausible(db, [event for event, _ in recorded if event], trained)
            settle(db, held, now())
        return [Outcome.HELD if event and event.sample in held else outcome for event, outcome in recorded]

    def baseline(self) -> Snapshot:
        """The filter as it is now. An import judges all its mail by this, which makes a fair test."""
        return Publisher(self.store, self.folder, self.options).publish()

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self.store, self.options.checks, (self.options.authserv_id, self.earlier_verifier))

    def _read(
        self, reports: Sequence[Report], live: Snapshot | None
    ) -> list[tuple[Submitted | str | int, bool]]:
        """What each is about, and whether the filter firmly disagrees. This is slow, so it comes first."""
        messages = [(each.about, each.origin) for each in reports if isinstance(each.about, bytes)]
        read = iter(self._reader.read(messages, self.options.extractor(feature_version(live))))
        return [
            _judge(each, *next(read), live, self.options, self.encoder)
            if isinstance(each.about, bytes)
            else (each.about, False)
            for each in reports
        ]


def settle(db: Connection, keys: Iterable[int], now: datetime) -> None:
    """Bring the labels of samples, and of their copies, into line with their events."""
    for key in sorted(keys):
        if sample := samples.by_id(db, key):
            _settle(db, sample, verdicts.of_message(db, sample.digest or ""), labels.of_sample(db, key), now)


def reporter_name(name: str) -> str:
    return name.strip().lower()[:REPORTER_LENGTH]


def _judge(
    report: Report,
    arrival: Arrival,
    features: Features,
    live: Snapshot | None,
    options: Options,
    encoder: InstalledEncoder,
) -> tuple[Submitted, bool]:
    message, mail = arrival.message, arrival.mail
    judgement = None
    if live and live.scorer:
        judgement = live.scorer.judge(features, mail.digest)
        if judgement.doubtful and (meaning := encoder.read(features.opening)):
            features = replace(features, meaning=meaning)
            judgement = live.scorer.judge(features, mail.digest)
    by_model = judgement if live and live.model else None
    hideable = mail.filtered or (
        report.channel is Channel.SYNC and by_model is not None and not options.in_shadow()
    )
    if report.channel in _SYNCED:
        # Nobody chose to show us this mail. Its features keep what the files said.
        message = without_files(message)
    submitted = Submitted(message, mail, features, by_model, report.arrived_at, hideable, report.origin)
    return submitted, judgement is not None and batches.disagrees(report.label, judgement)


def _sample(db: Connection, about: Submitted | str | int, report: Report, now: datetime) -> Sample:
    match about:
        case Submitted():
            # Headers are no part of the digest, so only an administrator's copy may add to a stored one.
            return sample_of_message(db, about, now, may_verify=report.channel is Channel.IMPORT)
        case str(verdict_id):
            return sample_of_verdict(db, verdict_id, now)
        case int(key) if (sample := samples.by_id(db, key)) and sample.digest:
            return sample
    raise NotFound(f"There is no sample {about!a}.")


def _label(
    db: Connection, sample: Sample, report: Report, disagrees: bool, trained: bool, cap: int, now: datetime
) -> tuple[LabelEvent | None, Outcome]:
    reporter, channel = reporter_name(report.reporter), report.channel
    events = labels.of_sample(db, sample.id)
    waiting = channel is Channel.AUDIT and not sample.answered_in
    if report.if_waiting and not waiting and (given := answers(events, channel)):
        raise AlreadyAnswered(f"{given[-1].reporter} had already marked that message as {given[-1].label}.")
    own = [event for event in events if event.reporter == reporter]
    logged = verdicts.of_message(db, sample.digest or "")
    scope, user = _spoken_for(report, reporter, logged)
    if _is_repeat(report, scope, own, sample) or (
        channel in _SYNCED and _echoes_a_recall(db, report, scope, logged)
    ):
        return None, Outcome.HELD if own and own[-1].held else Outcome.REPEATED
    if channel is Channel.IMPORT and any(event.held for event in own):
        labels.remove_held(db, reporter, sample.id)
        events = labels.of_sample(db, sample.id)
    answers_audit = channel in ASKED and sample.is_uniform
    event = labels.add(
        db,
        sample.id,
        now,
        reporter,
        channel,
        report.label,
        scope=scope,
        # If neither a model nor the starter judged the message, reporting it cannot depend on a verdict.
        fair=(not trained and sample.judged_spam is None) or answers_audit or _is_fair(report),
        reported=trained,
        correction=disagrees if channel in UNCAPPED else _contradicts(report.label, sample),
    )
    events.append(event)
    # The cap guards the shared model, and has no bearing on what a user wants of their own mail.
    opinions.follow(db, sample, event, _junked_for(db, sample, event, user, logged), own=bool(user))
    if channel not in UNCAPPED and _hold_if_over_cap(db, reporter, cap, now):
        return event, Outcome.HELD
    label = _settle(db, sample, logged, events, now)
    if label != sample.label:
        return event, Outcome.CHANGED if sample.label else Outcome.NEW
    return event, Outcome.REPEATED if report.label in (label, None) else Outcome.OUTVOTED


def _spoken_for(report: Report, reporter: str, logged: Sequence[LoggedVerdict]) -> tuple[str, str]:
    """The label's scope, and the user if it is one's own."""
    is_login = report.channel in {*USERS, Channel.MAILBOX} - {Channel.API} and reporter != report.channel
    if report.scope is not None or not ("@" in reporter or is_login):
        return report.scope or "", ""
    user = scope_of(reporter)
    every = [copy for verdict in logged for copy in verdict.copies if copy.mailbox]
    # If it went to one address alone, that is an alias which we do not know, or their login's address.
    possible = {
        each.mailbox
        for each in within(every, user) or every
        if domain_of(user) in ("", domain_of(each.mailbox))
    }
    scope = possible.pop() if len(possible) == 1 else user
    return scope, user if "@" in user else scope


def _junked_for(
    db: Connection, sample: Sample, event: LabelEvent, user: str, logged: Sequence[LoggedVerdict]
) -> dict[str, bool]:
    """The users whose opinion of the sender a label is, and whether each had the message judged spam."""
    own = [copy for verdict in logged for copy in within(verdict.copies, event.scope) if copy.mailbox]
    if user:
        return {user: any(each.spam for each in own) if own else bool(sample.judged_spam)}
    if not logged and event.label == "ham" and sample.judged_spam and not event.scope:
        return dict.fromkeys(samples.recipients(db, sample.id), True)
    junked = {each.mailbox for each in own if each.spam}
    # An alias may lead into another customer's domain.
    users = (
        each.mailbox
        for each in own
        if event.channel != Channel.DOMAIN or domain_of(each.mailbox) == each.domain
    )
    return {each: each in junked for each in users}


def _echoes_a_recall(db: Connection, report: Report, scope: str, logged: Sequence[LoggedVerdict]) -> bool:
    """A sync sees where mail is, and not that hamguard put it there."""
    moves = copies.moves_of(db, logged[0]) if logged and report.label else {}
    own = (
        moves.get((verdict.seq, copy.position))
        for verdict in logged
        for copy in within(verdict.copies, scope)
    )
    return any(each[-1].deed == ("recall" if report.label == "spam" else "restore") for each in own if each)


def _is_fair(report: Report) -> bool:
    # Few people read Junk, so the spam that a sync labels is mostly spam that we missed: not fair.
    return report.label == "ham" if report.channel is Channel.SYNC else report.channel in FAIR


def _is_repeat(report: Report, scope: str, earlier: Sequence[LabelEvent], sample: Sample) -> bool:
    if not earlier:
        return report.label is None
    overturned = report.channel in ADMINISTRATORS and report.label != sample.label and not earlier[-1].held
    same = (earlier[-1].label, earlier[-1].channel) == (report.label, report.channel)
    # A user's scope can change when the log expires, or catches up.
    return same and not overturned and (report.scope is None or earlier[-1].scope == scope)


def _contradicts(label: Label | None, sample: Sample) -> bool:
    believed_spam = sample.label == "spam" if sample.label else sample.judged_spam
    return label is not None and believed_spam is not None and believed_spam != (label == "spam")


def _hold_if_over_cap(db: Connection, reporter: str, cap: int, now: datetime) -> bool:
    """Past the cap, all of a reporter's recent labels wait for an administrator, the earlier ones too."""
    since = now - CAP_PERIOD
    if labels.corrections(db, reporter, since, UNCAPPED) <= cap:
        return False
    settle(db, labels.hold(db, reporter, since), now)
    return True


def _settle(
    db: Connection,
    sample: Sample,
    logged: Sequence[LoggedVerdict],
    events: Sequence[LabelEvent],
    now: datetime,
) -> Label | None:
    summed = history.sum_up(db, logged, sample, events)
    agreed = consensus(events, junked := bool(sample.judged_spam))
    if agreed.answered_in is Channel.DIGEST and any(each.tally and not each.answered_in for each in summed):
        agreed = replace(agreed, answered_in=None)  # The audit still has to answer for the others' junk.
    values = asdict(agreed) | {"reach": reach(events, junked)}
    if any(getattr(sample, name) != value for name, value in values.items()):
        labelled_at = sample.labelled_at if agreed.label == sample.label else now
        # A review only hides the suspicion, so that undoing it puts the message back in its queue.
        suspicion = sample.suspicion if agreed.confirmed or sample.confirmed else None
        samples.relabel(db, sample.id, labelled_at=labelled_at, suspicion=suspicion, **values)
    return agreed.label
