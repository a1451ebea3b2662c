"""What a retrain produces and a server loads."""

import math
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hamguard_learner.features.versions import FEATURE_VERSION
from hamguard_learner.model.archive import FORMAT_VERSION, Arrays, Buffer, CorruptArchive, pack, unpack
from hamguard_learner.model.cascade.exemplars import Exemplars
from hamguard_learner.model.cascade.history import History
from hamguard_learner.model.cascade.stages import Cascade
from hamguard_learner.model.caution import Caution
from hamguard_learner.model.classifier import Classifier
from hamguard_learner.model.stages import Linear, RiskArea, TwoStage
from hamguard_learner.model.starter import Blend, Starter
from hamguard_learner.model.threshold.calibration import Calibration, calibrate
from hamguard_learner.model.threshold.held_out import HELD_OUT, HeldOut

_SHAPES = {
    shape.__name__: shape
    for shape in (Linear, TwoStage, RiskArea, Cascade, Exemplars, History, Blend, Starter, Caution)
}
_FIRST_HELD_OUT = np.dtype(HELD_OUT.descr[:5])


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
    history: History = field(default_factory=History)
    blend: Blend = field(default_factory=Blend)
    caution: Caution = field(default_factory=Caution)
    first_format: bool = False
    """The first release made it, and it keeps that release's threshold."""
    max_fpr: float = 0.002
    """The budget when it was trained. Drift is measured at that budget's threshold."""
    hidden: float = 1.0
    """The most good mail, as a share, that may have been junked and never labelled in the weeks before."""

    def calibrate(
        self,
        rows: HeldOut,
        max_fpr: float,
        starter_weight: float = 0,
        *,
        bare: bool = False,
        at_least: float = -math.inf,
    ) -> Calibration:
        """`rows` are its own held-out scores, with any that have come since."""
        return calibrate(
            rows,
            max_fpr,
            starter_weight,
            hidden=self.hidden,
            bare=bare,
            first_format=self.first_format,
            at_least=at_least,
        )

    def to_bytes(self) -> bytes:
        arrays: Arrays = {"frequencies": self.frequencies, "held_out": self.held_out.view(np.uint8)}
        parts = {
            name: _describe(getattr(self, name), name, arrays)
            for name in ("classifier", "history", "blend", "caution", "first_format", "max_fpr", "hidden")
        }
        meta = {"kind": "model", "features": self.feature_version, "typical": self.typical_scores}
        return pack(meta | {"parts": parts}, arrays, FORMAT_VERSION)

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
        if "parts" not in meta:
            meta, arrays = _from_first_format(meta, arrays)
        return cls(
            frequencies=arrays["frequencies"],
            held_out=arrays["held_out"].view(HELD_OUT),
            typical_scores=tuple(meta["typical"]),
            feature_version=meta["features"],
            **{name: _restore(part, arrays) for name, part in meta["parts"].items()},
        )


def _from_first_format(meta: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Its only part is the classifier, and its held-out scores owe nothing to an encoder or a starter."""
    old = arrays["held_out"].view(_FIRST_HELD_OUT)
    rows = np.zeros(len(old), HELD_OUT)
    rows[list(_FIRST_HELD_OUT.names or ())] = old
    rows["bare"] = old["score"]
    return meta | {"parts": {"classifier": meta["classifier"], "first_format": True}}, arrays | {
        "held_out": rows
    }


def _describe(part: Any, path: str, arrays: Arrays) -> Any:
    """A part or one of its fields as JSON. An array is put in `arrays` and replaced by its name."""
    if isinstance(part, np.ndarray):
        arrays[path] = part
        return path
    if is_dataclass(part):
        values = {f.name: _describe(getattr(part, f.name), f"{path}.{f.name}", arrays) for f in fields(part)}
        return [type(part).__name__, values]
    return part


def _restore(description: Any, arrays: Arrays) -> Any:
    match description:
        case str(path) if path in arrays:
            return arrays[path]
        case [str(shape), values]:
            return _SHAPES[shape](**{name: _restore(value, arrays) for name, value in values.items()})
    return description
