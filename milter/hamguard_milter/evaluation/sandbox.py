"""A site in a temporary folder and on its own clock, where one thread does all that a server does."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import URL

from hamguard_learner.features.signals import CONTENT_OFFENCES, SENDER_OFFENCES
from hamguard_learner.mail.mailboxes import Entry
from hamguard_learner.model.example import Example
from hamguard_learner.model.starter import shipped
from hamguard_milter import config
from hamguard_milter.admin.budget import check_budget
from hamguard_milter.admin.expiry import expire
from hamguard_milter.envelope import Envelope
from hamguard_milter.feedback.importing import ImportCounts, import_labels
from hamguard_milter.feedback.record import ADMINISTRATOR, Report
from hamguard_milter.filter import verdict_log
from hamguard_milter.filter.pipeline import Classified, Pipeline
from hamguard_milter.home import Home
from hamguard_milter.live.encoder import InstalledEncoder
from hamguard_milter.live.folder import LiveFolder
from hamguard_milter.live.senders import Senders
from hamguard_milter.live.snapshot import Snapshot
from hamguard_milter.retrain.job import retrain
from hamguard_milter.retrain.labels import read_examples
from hamguard_milter.retrain.schedule import retrain_due
from hamguard_milter.retrain.versions import ModelVersion
from hamguard_milter.site import Site
from hamguard_store.database import Store
from hamguard_store.queries.learning import samples
from hamguard_store.queries.site import state

START = datetime(2024, 1, 1, tzinfo=UTC)
GAP = timedelta(minutes=1)
"""The time between messages. Their own dates may be absent, forged or years apart."""

_ENVELOPE = Envelope("evaluate")


@dataclass(frozen=True)
class Retrain:
    after: int
    """How many messages of the index had gone by."""
    cause: str
    version: ModelVersion


class Sandbox:
    def __init__(self, folder: Path, settings: config.Settings, encoder: InstalledEncoder) -> None:
        home = Home(folder)
        url = URL.create("sqlite", database=str(home.database))
        self.store = Store(url, durable=False, clock=lambda: START + self.elapsed * GAP)
        self.site = site = Site(home, settings, self.store, LiveFolder(home.live))
        self._settings, self._options, self._encoder = settings, site.options, encoder
        self._recorder = replace(site.recorder, encoder=encoder)
        self.elapsed = 0
        """How many messages of the index have gone by. This is the clock."""
        budgets = site.options.max_fpr, *site.options.domain_budgets.values()
        self.live = Snapshot(starter=shipped() if settings.model.starter else None, budgets=budgets)
        self.retrains: list[Retrain] = []
        self._publisher = site.new_publisher()

    @property
    def pipeline(self) -> Pipeline:
        return Pipeline(self.live, Senders(), self._options, self._encoder, gives_grounds=False)

    def learn(self, entries: Iterable[Entry], seen: Callable[[Entry], None]) -> None:
        import_labels(
            self._recorder, entries, ImportCounts(), reporter=ADMINISTRATOR, in_order=True, seen=seen
        )

    def classify(self, message: bytes) -> Classified:
        return self.pipeline.classify_now(message, _ENVELOPE)

    def log(self, message: bytes, classified: Classified, chance: random.Random) -> bool:
        """Log a verdict, and say whether its message now waits in the audit sample."""
        feedback = self._settings.feedback
        entry = verdict_log.LogEntry.of(
            self.store.now(), message, _ENVELOPE, classified, feedback.audit_rate, chance
        )
        verdict_log.write(self.store, [entry], feedback.audit_per_day)
        if entry.audited is None or classified.mail is None:
            return False
        with self.store.reading() as db:
            sample = samples.by_digest(db, classified.mail.digest)
        return bool(sample and sample.audit)

    def report(self, reports: Sequence[Report]) -> None:
        self._recorder.record(reports, self.live)
        self.publish()

    def due(self) -> str | None:
        """The cause of the retrain that the schedule would start now."""
        due = retrain_due(self.store, self._settings, self._publisher.drifting)
        return due.cause if due else None

    def retrain(self, cause: str) -> None:
        version = retrain(self.store, self._settings.retrain, self._options, self._encoder, cause)
        self.retrains.append(Retrain(self.elapsed, cause, version))
        expire(self.store, self._settings.store)
        self.publish()

    def examples(self) -> list[Example]:
        with self.store.reading() as db:
            revised = read_examples(db, state.read(db).label_revision, self.pipeline.extractor.version)
            return [example for _, example in revised]

    def publish(self) -> None:
        with self.store.reading() as db:
            self.live = self._publisher.snapshot(db, self._publisher.revision(db))


@contextmanager
def open_sandbox(
    settings: config.Settings, max_fpr: float | None = None, encoder: Path | None = None
) -> Iterator[Sandbox]:
    """With those of a site's settings that bear on accuracy, and none that names a database or a cluster.

    `encoder` is the folder of an installed encoder.
    """
    policy = config.Policy(
        max_fpr=settings.policy.max_fpr if max_fpr is None else check_budget(max_fpr),
        authserv_id=settings.policy.authserv_id,
    )
    # The model is measured, so the fixed policy is off. Nothing is looked up: DNS has changed since.
    policy = policy.model_copy(update=dict.fromkeys((*CONTENT_OFFENCES, *SENDER_OFFENCES), "off"))
    local = {"store": config.Store(), "checks": config.Checks(), "domains": {}}
    schedule = settings.retrain.model_copy(update={"automatic": True, "dask": None})
    own = settings.model_copy(update={"policy": policy, "retrain": schedule, **local})
    with TemporaryDirectory(prefix="hamguard-evaluate-") as folder:
        sandbox = Sandbox(Path(folder), own, InstalledEncoder(encoder or Home(Path(folder)).encoder))
        with closing(sandbox.store):
            yield sandbox
