"""Learning between retrains: the live model plus every label given since it was trained.

The result depends only on what is in the store. That is why it survives a restart, is the same on every
node, and can undo a label: by starting again without it.
"""

from typing import Any

from sqlalchemy import Connection, Row

from hamguard_learner.features.vector import FEATURE_VERSION, SKETCH_BYTES, Features
from hamguard_learner.model.example import Example
from hamguard_learner.model.memory import CAPACITY as REMEMBERED_REPORTS
from hamguard_learner.model.online import OnlineLearner
from hamguard_learner.model.trained import Model
from hamguard_milter.live.examples import example_of
from hamguard_store.queries import samples


class Learning:
    _revision: int

    def __init__(self, db: Connection, version: Row[Any], model: Model) -> None:
        self.version = version
        self.model = model
        self._start(db)

    def catch_up(self, db: Connection, revision: int) -> None:
        for sample in samples.revised(db, self._revision, revision):
            if sample.id in self._seen:
                self._start(db)
                return self.catch_up(db, revision)
            self._seen.add(sample.id)
            if example := example_of(sample, self.version.id):
                self.learner.learn(example)
            else:
                self.learner.discard(sample.id)
            self._revision = sample.revision
        return None

    def _start(self, db: Connection) -> None:
        self.learner = OnlineLearner(self.model)
        self._revision = self.version.label_revision
        self._seen: set[int] = set()
        reports = samples.latest_reports(db, self._revision, REMEMBERED_REPORTS, SKETCH_BYTES)
        for key, digest, label, feature_version, sketch in reports:
            self._seen.add(key)
            if label and feature_version == FEATURE_VERSION:
                self.learner.remember(
                    Example(key, digest, Features.sketch_only(sketch), label == "spam", time=0)
                )
