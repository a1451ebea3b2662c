"""Learning between retrains: the live model plus every label given since it was trained.

The result depends only on what is in the store. That is why it survives a restart, is the same on every
node, and can undo a label: by starting again without it. Only a provisional result, which the keeper soon
replaces, can differ.
"""

from sqlalchemy import Connection

from hamguard_learner.model.online import OnlineLearner
from hamguard_learner.model.trained import Model
from hamguard_milter.live.examples import example_of, features_of, reports_to_remember
from hamguard_milter.live.options import Options
from hamguard_store.queries.learning import samples
from hamguard_store.records import StoredModel

QUICK_REPLAY = 1000
"""This many labels are learned again in about a quarter of a second."""


class Learning:
    _revision: int
    _seen: set[int]

    def __init__(self, db: Connection, version: StoredModel, model: Model, options: Options) -> None:
        self.version = version
        self.model = model
        self._extractor = options.extractor(model.feature_version)
        self._start(db)

    def catch_up(self, db: Connection, revision: int, *, hasty: bool = False) -> None:
        """If `hasty`, a changed label is learned on top of the old one when starting again would be slow."""
        for sample, stored in samples.revised(db, self._revision, revision):
            features = stored and features_of(db, sample, stored, self._extractor)
            example = (
                example_of(sample, features, self._extractor.version, self.version.id) if features else None
            )
            if sample.id in self._seen:
                if not (hasty and example and self._revision - self.version.label_revision > QUICK_REPLAY):
                    self._start(db)
                    return self.catch_up(db, revision)
                self.provisional = True
            self._seen.add(sample.id)
            if example:
                self.learner.learn(example)
            else:
                self.learner.discard(sample.id)
            self._revision = sample.revision
        return None

    def _start(self, db: Connection) -> None:
        self.learner = OnlineLearner(self.model)
        self.provisional = False
        """It still has what it learned from a label that has since been changed."""
        self._revision = self.version.label_revision
        reports = reports_to_remember(db, self._revision)
        self._seen = set(reports)
        for report in filter(None, reports.values()):
            self.learner.remember(report)
