"""The model and the online layer at one moment. A message is classified with one snapshot throughout."""

from dataclasses import dataclass, field
from functools import cached_property

from hamguard_learner.features.versions import FEATURE_VERSION
from hamguard_learner.model.layer import Layer
from hamguard_learner.model.memory import Memory
from hamguard_learner.model.scorer import Scorer
from hamguard_learner.model.starter import Starter
from hamguard_learner.model.trained import Model


@dataclass(frozen=True)
class Snapshot:
    model_id: int | None = None
    model: Model | None = None
    layer: Layer | None = None
    model_file: str = ""
    drifting: bool = False
    lacking: str = ""
    """Why there is no model, if there is none."""
    promoted: int | None = None
    """The model that the store calls live. It differs from `model_id` if it could not be loaded."""
    starter: Starter | None = None
    """None if the settings switch it off."""
    labelled: Memory = field(default_factory=Memory)
    """While the starter judges alone, the labels so far."""
    budgets: tuple[float, ...] = ()
    """While the starter judges alone, the site's budget and then the domains' own."""
    _scorers: dict[float, Scorer] = field(init=False, default_factory=dict, repr=False, compare=False)

    @cached_property
    def scorer(self) -> Scorer | None:
        """At the site's budget."""
        if self.model and self.layer:
            return Scorer(self.model, self.layer)
        return self._by_starter(self.budgets[0]) if self.starter else None

    def scorer_at(self, budget: float) -> Scorer | None:
        """At a domain's own budget, or else the site's. There may be many, so each is made when needed."""
        if budget not in self._scorers:
            if self.model and self.layer and budget in self.layer.other_budgets:
                self._scorers[budget] = Scorer(self.model, self.layer, budget)
            elif not self.model and self.starter and budget in self.budgets:
                self._scorers[budget] = self._by_starter(budget)
        return self._scorers.get(budget, self.scorer)

    def _by_starter(self, budget: float) -> Scorer:
        assert self.starter
        return Scorer(self.starter.model, Layer.unlearned(self.starter.model, self.labelled, budget))


def feature_version(snapshot: Snapshot | None) -> int:
    """The features to read mail into: those of the model in use, which may predate this release."""
    return snapshot.model.feature_version if snapshot and snapshot.model else FEATURE_VERSION
