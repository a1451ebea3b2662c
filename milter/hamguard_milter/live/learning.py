"""Learning between retrains: the live model plus every label given since it was trained.

The result depends only on what is in the store. That is why it survives a restart, is the same on every
node, and can undo a label: by starting again without it.
"""

from sqlalchemy import Connection

from hamguard_learner.model.online import OnlineLearner
from hamguard_learner.model.trained import Model
from hamguard_milter.live.examples import example_of, features_of, reports_to_remember
from hamguard_milter.live.options import Options
from hamguard_store.queries import samples
from hamguard_store.records import StoredModel


class Learning:
    _revision: int

    def __init__(self, db: Connection, version: StoredModel, model: Model, options: Options) -> None:
        self.version = version
        self.model = model
        self._extractor = options.extractor(model.feature_version)
        self._use_starter = options.starter
        self._start(db)

    def catch_up(self, db: Connection, revision: int) -> None:
        for sample, stored in samples.revised(db, self._revision, revision):
            if sample.id in self._seen:
                self._start(db)
                return self.catch_up(db, revision)
            self._seen.add(sample.id)
            features = stored and features_of(db, sample, stored, self._extractor)
            if features and (
                example := example_of(sample, features, self._extractor.version, self.version.id)
            ):
                self.learner.learn(example)
            else:
                self.learner.discard(sample.id)
            self._revision = sample.revision
        return None

    def _start(self, db: Connection) -> None:
        self.learner = OnlineLearner(self.model, use_starter=self._use_starter)
        self._revision = self.version.label_revision
        reports = reports_to_remember(db, self._revision)
        self._seen = set(reports)
        for report in filter(None, reports.values()):
            self.learner.remember(report)
