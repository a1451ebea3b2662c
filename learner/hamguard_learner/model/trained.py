"""What a retrain produces and a server loads."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hamguard_learner.features.versions import FEATURE_VERSION
from hamguard_learner.model.archive import Arrays, Buffer, CorruptArchive, pack, unpack
from hamguard_learner.model.calibration import HELD_OUT, HeldOut
from hamguard_learner.model.stages import Classifier, Linear, RiskArea, TwoStage

_SHAPES = {shape.__name__: shape for shape in (Linear, TwoStage, RiskArea)}


@dataclass(frozen=True, slots=True, eq=False)
class Model:
    classifier: Classifier
    frequencies: NDArray[np.uint16]
    """How many ham and how many spam in training had each feature, which steers online learning."""
    held_out: HeldOut
    """Scores given before their labels were learned. A threshold for any budget follows from them."""
    typical_scores: tuple[float, float]
    """The median held-out score of ham and of spam, which anchor the scale that people see."""
    feature_version: int = FEATURE_VERSION
    """The features that it was trained on, and so must be given."""

    def to_bytes(self) -> bytes:
        arrays: Arrays = {"frequencies": self.frequencies, "held_out": self.held_out.view(np.uint8)}
        classifier = _describe(self.classifier, "classifier", arrays)
        meta = {"kind": "model", "features": self.feature_version, "typical": self.typical_scores}
        return pack(meta | {"classifier": classifier}, arrays)

    @classmethod
    def from_bytes(cls, buffer: Buffer) -> Self:
        """A model whose arrays are views of the buffer."""
        meta, arrays = unpack(buffer)
        if meta.get("kind") != "model":
            raise CorruptArchive("the archive does not hold a model")
        if meta["features"] > FEATURE_VERSION:
            raise CorruptArchive(
                f"the model has feature version {meta['features']} and this hamguard has "
                f"{FEATURE_VERSION}; upgrade it"
            )
        classifier, held_out = _restore(meta["classifier"], arrays), arrays["held_out"].view(HELD_OUT)
        return cls(classifier, arrays["frequencies"], held_out, tuple(meta["typical"]), meta["features"])


def _describe(part: Any, path: str, arrays: Arrays) -> Any:
    """A classifier or one of its fields as JSON. An array is put in `arrays` and replaced by its name."""
    if isinstance(part, np.ndarray):
        arrays[path] = part
        return path
    if isinstance(part, Classifier):
        values = {f.name: _describe(getattr(part, f.name), f"{path}.{f.name}", arrays) for f in fields(part)}
        return [type(part).__name__, values]
    return part


def _restore(description: Any, arrays: Arrays) -> Any:
    match description:
        case str(path):
            return arrays[path]
        case [shape, values]:
            return _SHAPES[shape](**{name: _restore(value, arrays) for name, value in values.items()})
    return description
