"""The part of the served filter that changes between retrains."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Self

from hamguard_learner.model.archive import Arrays, Buffer, pack, unpack
from hamguard_learner.model.cascade import AS_TRAINED, Refinements
from hamguard_learner.model.exemplars import Exemplars
from hamguard_learner.model.history import History
from hamguard_learner.model.memory import Memory
from hamguard_learner.model.threshold.calibration import Calibration
from hamguard_learner.model.trained import Model


@dataclass(frozen=True, slots=True, eq=False)
class Layer:
    memory: Memory
    calibration: Calibration
    bare: Calibration
    """For mail whose meaning has no part in its score."""
    other_budgets: Mapping[float, tuple[Calibration, Calibration]] = field(default_factory=dict)
    """`calibration` and `bare` under each budget that a domain has of its own."""
    reject_threshold: float | None = None
    refinements: Refinements = AS_TRAINED
    history: History = field(default_factory=History)

    @classmethod
    def unlearned(cls, model: Model, memory: Memory, max_fpr: float) -> Self:
        return cls(memory, *model.calibrations(max_fpr))

    def calibrations(self, budget: float | None = None) -> tuple[Calibration, Calibration]:
        return self.other_budgets.get(budget or 0, (self.calibration, self.bare))

    def to_bytes(self) -> bytes:
        meta = {
            "calibration": asdict(self.calibration),
            "bare": asdict(self.bare),
            "others": [[budget, *map(asdict, pair)] for budget, pair in self.other_budgets.items()],
            "reject": self.reject_threshold,
            "refinements": self.refinements.weights,
        }
        arrays, words = self.memory.to_arrays(), self.refinements.words
        for prefix, part in ("exemplars.", self.refinements.exemplars), ("history.", self.history):
            arrays |= {prefix + name: array for name, array in asdict(part).items()}
        return pack(meta, arrays | ({} if words is None else {"weights": words}))

    @classmethod
    def from_bytes(cls, buffer: Buffer) -> Self:
        meta, arrays = unpack(buffer)

        def under(prefix: str) -> Arrays:
            return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}

        return cls(
            Memory.from_arrays(arrays),
            Calibration(**meta["calibration"]),
            Calibration(**meta["bare"]),
            {budget: (Calibration(**full), Calibration(**bare)) for budget, full, bare in meta["others"]},
            meta["reject"],
            Refinements(arrays.get("weights"), meta["refinements"], Exemplars(**under("exemplars."))),
            History(**under("history.")),
        )
