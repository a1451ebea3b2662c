"""Bringing this machine's live folder up to date with the store."""

import errno
import logging
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError
from hamguard_learner.model.archive import unpack
from hamguard_learner.model.example import MIN_LABELS
from hamguard_learner.model.memory import Memory
from hamguard_learner.model.starter import shipped
from hamguard_learner.model.threshold.calibration import Calibration
from hamguard_learner.model.trained import Model
from hamguard_learner.stored import open_model
from hamguard_milter.live.examples import reports_to_remember
from hamguard_milter.live.folder import LiveFolder
from hamguard_milter.live.options import Options
from hamguard_milter.live.revision import Revision, Stamp
from hamguard_milter.live.senders import Senders
from hamguard_milter.live.snapshot import Snapshot
from hamguard_milter.rules.index import RuleIndex
from hamguard_store.database import Store
from hamguard_store.queries.learning import model_versions, samples
from hamguard_store.queries.people import rules, senders
from hamguard_store.queries.site import state
from hamguard_store.records import StoredModel

if TYPE_CHECKING:
    from hamguard_milter.live.learning import Learning

log = logging.getLogger(__name__)

KEEPER_SECONDS = 3
REPLAY_STEP = 200


class Publisher:
    """`fingerprint` is that of the settings behind `options`. With one, the options are published too."""

    def __init__(self, store: Store, folder: LiveFolder, options: Options, fingerprint: str = "") -> None:
        self._store, self._folder, self._options = store, folder, options
        self._unpublished_fingerprint = fingerprint
        self._learning: Learning | None = None
        self._loaded: tuple[str, int | None] | None = None
        self._learned: Stamp | None = None
        self._replay: tuple[Learning, Future[Learning]] | None = None
        """A provisional learning, and the exact one that is being made to replace it."""

    @property
    def drifting(self) -> bool:
        return self._learning is not None and self._learning.learner.drifting

    def publish(self) -> Snapshot:
        """For a command: write what is out of date. If nothing is, no model is loaded to learn with."""
        try:
            self._write(always_learn=False)
        except OSError as error:
            if error.errno != errno.ENOSPC or self._folder.current() is None:
                raise
            log.warning("The disk is nearly full. Until there is room, changes do not reach the verdicts.")
        return self._read_back()

    def refresh(self) -> None:
        """For the keeper, which learns each label even if a command has published it, to watch for drift."""
        if self._replay and self._replay[1].done():
            (provisional, exact), self._replay = self._replay, None
            if provisional is self._learning:
                self._learning, self._learned = exact.result(), None
        self._write(always_learn=True)
        if self._learning and self._learning.provisional and not self._replay:
            pool = ThreadPoolExecutor(1, "replay")
            self._replay = self._learning, pool.submit(self._learn_afresh, self._learning)
            pool.shutdown(wait=False)

    def wait_for_keeper(self) -> Snapshot:
        """Until all that the store holds now is published. If the keeper is late, what there is will do."""
        with self._store.reading() as db:
            wanted = self.revision(db)
        deadline = time.monotonic() + KEEPER_SECONDS
        while time.monotonic() < deadline:
            if (published := self._folder.revision()) and published.includes(wanted):
                break
            time.sleep(0.02)
        return self._read_back()

    def revision(self, db: Connection) -> Revision:
        return Revision.of(state.read(db), self._options)

    def snapshot(self, db: Connection, revision: Revision, *, hasty: bool = False) -> Snapshot:
        """The live model with every label since it was trained. Nothing is written."""
        starter = shipped() if revision.starter else None
        if (learning := self._caught_up(db, revision, hasty=hasty)) is None:
            labels = reports_to_remember(db, revision.labels, every_label=True) if starter else {}
            return Snapshot(
                lacking=_lacking(samples.label_counts(db)),
                promoted=revision.model,
                starter=starter,
                labelled=Memory().extended(list(filter(None, labels.values()))),
                budgets=(revision.max_fpr, *revision.domain_budgets),
            )
        return Snapshot(
            model_id=learning.version.id,
            model=learning.model,
            layer=learning.learner.layer(revision.max_fpr, revision.reject_fpr, revision.domain_budgets),
            model_file=_file_name(learning.version),
            drifting=self.drifting,
            promoted=revision.model,
            starter=starter,
        )

    def calibrations(self, budgets: Iterable[float]) -> dict[float, tuple[Calibration, Calibration]]:
        """What would be served under each budget, with the encoder and without. Empty if no model is live."""
        with self._store.reading() as db:
            learning = self._caught_up(db, self.revision(db))
        return {budget: learning.learner.calibrations(budget) for budget in budgets} if learning else {}

    def _caught_up(self, db: Connection, revision: Revision, *, hasty: bool = False) -> "Learning | None":
        if self._loaded != (revision.epoch, revision.model):
            self._learning = self._load(db, revision.model)
            self._loaded = revision.epoch, revision.model
        if self._learning:
            self._learning.catch_up(db, revision.labels, hasty=hasty)
        return self._learning

    def _learn_afresh(self, like: "Learning") -> "Learning":
        """Given up once another model is live, whose own replay it would only slow."""
        with self._store.reading() as db:
            learning = type(like)(db, like.version, like.model, self._options)
            latest = state.read(db).label_revision
            for revision in [*range(like.version.label_revision, latest, REPLAY_STEP), latest]:
                if self._learning is like:
                    learning.catch_up(db, revision)
        return learning

    def _write(self, *, always_learn: bool) -> None:
        folder = self._folder
        with folder.locked(), self._store.reading() as db:
            wanted, published = self.revision(db), folder.revision()
            if published is None or published.of_rules != wanted.of_rules:
                folder.write_rules(RuleIndex.of(rules.all_rules(db)), wanted)
            if published is None or published.of_contacts != wanted.of_contacts:
                folder.write_contacts(self._contacts(db, wanted, published), wanted)
            stale = published is None or published.of_scoring != wanted.of_scoring
            if stale or (always_learn and self._learned != wanted.of_scoring):
                folder.write_scoring(self.snapshot(db, wanted, hasty=always_learn), wanted)
                self._learned = wanted.of_scoring
            if (fingerprint := self._unpublished_fingerprint) and folder.options(
                fingerprint
            ) != self._options:
                folder.write_options(self._options, fingerprint)
            self._unpublished_fingerprint = ""

    def _read_back(self) -> Snapshot:
        if snapshot := self._folder.current():
            return snapshot
        raise HamguardError(f"Cannot read back what was written to {self._folder.path}.")

    def _contacts(self, db: Connection, wanted: Revision, published: Revision | None) -> NDArray[np.int64]:
        """Only the new ones are read, unless some have been removed."""
        known, after = Senders().contacts, 0
        if published and (published.epoch, published.removals) == (wanted.epoch, wanted.removals):
            known, after = self._folder.senders().contacts, published.contacts
        added = np.array(senders.contact_keys(db, after), np.int64)
        return np.sort(np.concatenate([known, added]), kind="stable")

    def _load(self, db: Connection, model_id: int | None) -> "Learning | None":
        """The live model or, if that cannot be loaded, the latest before it that can."""
        tried = set()
        while model_id not in tried and (version := model_versions.by_id(db, model_id)):
            from hamguard_milter.live.learning import Learning  # river takes seconds to import.

            try:
                return Learning(db, version, self._model(db, version), self._options)
            except HamguardError as error:
                log.error("Refused model %s: %s", version.id, error)
            tried.add(model_id)
            model_id = version.replaced
        return None

    def _model(self, db: Connection, version: StoredModel) -> Model:
        try:
            # Read and not mapped, because a damaged file is written again from this copy.
            return Model.from_archive(*unpack((self._folder.path / _file_name(version)).read_bytes()))
        except (OSError, HamguardError):
            return load_model(db, version)


def load_model(db: Connection, version: StoredModel) -> Model:
    data = model_versions.data(db, version.id)
    if model_versions.checksum(data) != version.checksum:
        raise HamguardError(f"Model {version.id} is corrupt: its checksum does not match.")
    return open_model(data)


def _lacking(counts: dict[str, int]) -> str:
    """What is still needed for a first model."""
    needed = [f"{MIN_LABELS - n} more {label}" for label, n in counts.items() if n < MIN_LABELS]
    if needed:
        return f"No model yet: it needs {' and '.join(needed)} (hamguard sync, or hamguard learn)."
    return "No model yet: run hamguard retrain."


def _file_name(version: StoredModel) -> str:
    return f"model-{version.id}-{version.checksum[:16]}"
