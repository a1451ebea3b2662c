"""Bring this machine's live folder up to date with the store."""

import logging
import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError
from hamguard_learner.model.example import MIN_LABELS
from hamguard_learner.model.trained import Model
from hamguard_milter.live.folder import Live
from hamguard_milter.live.senders import Senders
from hamguard_milter.site import Site
from hamguard_store.queries import model_versions, samples, senders, state
from hamguard_store.records import SiteState, StoredModel

if TYPE_CHECKING:
    from hamguard_milter.live.learning import Learning

log = logging.getLogger(__name__)

KEEPER_SECONDS = 3


def publish(site: Site) -> Live:
    """For a command that has changed the store, or needs to see it as servers do."""
    if site.has_keeper:
        _wait_for_keeper(site)
    else:
        Publisher(site).refresh(only_if_stale=True)
    live = site.live.current()
    if live is None:
        raise HamguardError(f"Cannot read back what was written to {site.live.path}.")
    return live


def load_model(db: Connection, version: StoredModel) -> Model:
    data = model_versions.data(db, version.id)
    if model_versions.checksum(data) != version.checksum:
        raise HamguardError(f"Model {version.id} is corrupt: its checksum does not match.")
    return Model.from_bytes(data)


def lacking(counts: dict[str, int]) -> str:
    """What stands between these label counts and a first model."""
    needed = [f"{MIN_LABELS - n} more {label}" for label, n in counts.items() if n < MIN_LABELS]
    if needed:
        return f"No model yet: it needs {' and '.join(needed)} (hamguard learn)."
    return "No model yet: run hamguard retrain."


class Publisher:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.learning: Learning | None = None
        self._loaded: tuple[str, int | None] | None = None
        self._published: dict[str, Any] | None = None

    @property
    def drifting(self) -> bool:
        return self.learning is not None and self.learning.learner.drifting

    def refresh(self, *, only_if_stale: bool = False) -> None:
        """Write what is out of date. A publisher that stays also learns what others have published."""
        folder = self.site.live
        with folder.locked(), self.site.store.reading() as db:
            current = state.read(db)
            scoring_stamp, senders_stamp = folder.stamps()
            self._refresh_senders(db, current, senders_stamp)
            stamp = self._stamp(current)
            expected = scoring_stamp if only_if_stale else self._published
            if stamp != expected or not _scores_alike(stamp, scoring_stamp):
                folder.write_scoring(self.live(db, current))
                self._published = stamp

    def live(self, db: Connection, current: SiteState) -> Live:
        if self._loaded != (current.epoch, current.live_model):
            self.learning = self._load(db, current.live_model)
            self._loaded = current.epoch, current.live_model
        if self.learning is None:
            return Live(lacking=lacking(samples.label_counts(db)), stamp=self._stamp(current))
        self.learning.catch_up(db, current.label_revision)
        layer = self.learning.learner.layer(self.site.budget(current), self.site.settings.policy.reject_fpr)
        version = self.learning.version
        return Live(
            version.id,
            self.learning.model,
            layer,
            "",
            self._stamp(current),
            _file_name(version),
            self.drifting,
        )

    def _load(self, db: Connection, model_id: int | None) -> "Learning | None":
        """The live model or, if that is corrupt, the latest before it that is sound."""
        tried = set()
        while model_id not in tried and (version := model_versions.by_id(db, model_id)):
            from hamguard_milter.live.learning import Learning  # river takes seconds to import.

            try:
                return Learning(db, version, self._model(db, version))
            except HamguardError as error:
                log.error("Refused model %s: %s", version.id, error)
            tried.add(model_id)
            model_id = version.replaced
        return None

    def _model(self, db: Connection, version: StoredModel) -> Model:
        try:
            # A copy of its own, since this is what the file is restored from if that is damaged.
            return Model.from_bytes((self.site.live.path / _file_name(version)).read_bytes())
        except (OSError, HamguardError):
            return load_model(db, version)

    def _stamp(self, current: SiteState) -> dict[str, Any]:
        return {
            "epoch": current.epoch,
            "model": current.live_model,
            "labels": current.label_revision,
            "max_fpr": current.max_fpr,
            "budgets": [self.site.budget(current), self.site.settings.policy.reject_fpr],
            "options": {**asdict(self.site.options), "traps": list(self.site.options.traps)},
            "settings": self.site.fingerprint,
        }

    def _refresh_senders(self, db: Connection, current: SiteState, written: Any) -> None:
        stamp = {"rules": [current.epoch, current.rule_revision], "contacts": current.contact_revision}
        if written == stamp:
            return
        known, after = Senders().contacts, 0
        if written and written["rules"] == stamp["rules"]:
            known, after = self.site.live.senders().contacts, written["contacts"]
        added = np.array(senders.contact_keys(db, after), np.int64)
        rules = {(rule.sender, rule.recipient): rule.kind for rule in senders.all_rules(db)}
        contacts = np.sort(np.concatenate([known, added]), kind="stable")
        self.site.live.write_senders(Senders(rules, contacts), stamp)


def _scores_alike(stamp: Mapping[str, Any], written: Mapping[str, Any] | None) -> bool:
    """A command that lacks the server's variables may have published another store or budget."""
    return written is not None and all(
        stamp[key] == written[key] for key in ("epoch", "model", "labels", "budgets")
    )


def _wait_for_keeper(site: Site) -> None:
    """Until all that the store holds now is published. If the keeper is late, what there is will do."""
    with site.store.reading() as db:
        current = state.read(db)
    deadline = time.monotonic() + KEEPER_SECONDS
    while time.monotonic() < deadline:
        scoring, known = site.live.stamps()
        if (
            scoring
            and known
            and (scoring["model"], scoring["budgets"][0]) == (current.live_model, site.budget(current))
            and scoring["labels"] >= current.label_revision
            and known["rules"][1] >= current.rule_revision
        ):
            return
        time.sleep(0.02)


def _file_name(version: StoredModel) -> str:
    return f"model-{version.id}-{version.checksum[:16]}"
