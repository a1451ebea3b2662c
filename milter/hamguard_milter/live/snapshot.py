"""The model and the online layer at one moment. A message is classified with one snapshot throughout."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from hamguard_learner.features.versions import FEATURE_VERSION
from hamguard_learner.model.memory import Memory
from hamguard_learner.model.scorer import Layer, Scorer, StarterScorer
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
    scorer: Scorer | StarterScorer | None = field(init=False, default=None)
    domain_scorers: Mapping[float, Scorer] = field(init=False, default_factory=dict)
    """By budget. The starter has no budget, so there are none until there is a model."""

    def __post_init__(self) -> None:
        if self.model is not None and self.layer is not None:
            scorer = partial(Scorer, self.model, self.layer, use_starter=self.starter is not None)
            others = {budget: scorer(budget=budget) for budget in self.layer.other_budgets}
            object.__setattr__(self, "scorer", scorer())
            object.__setattr__(self, "domain_scorers", others)
        elif self.starter is not None:
            object.__setattr__(self, "scorer", StarterScorer(self.starter, self.labelled))


def feature_version(snapshot: Snapshot | None) -> int:
    """The features to read mail into: those of the model in use, which may predate this release."""
    return snapshot.model.feature_version if snapshot and snapshot.model else FEATURE_VERSION
