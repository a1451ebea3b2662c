"""The model and the online layer at one moment. A message is classified with one snapshot throughout."""

from dataclasses import dataclass, field

from hamguard_learner.features.versions import FEATURE_VERSION
from hamguard_learner.model.scorer import Layer, Scorer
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
    scorer: Scorer | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        if self.model is not None and self.layer is not None:
            object.__setattr__(self, "scorer", Scorer(self.model, self.layer))


def feature_version(snapshot: Snapshot | None) -> int:
    """The features to read mail into: those of the model in use, which may predate this release."""
    return snapshot.model.feature_version if snapshot and snapshot.model else FEATURE_VERSION
