"""Opening the model of any release. Earlier formats are converted here, and nothing else knows them."""

from typing import Any

import numpy as np

from hamguard_learner.features.signals import Signal
from hamguard_learner.model.archive import Arrays, Buffer, unpack
from hamguard_learner.model.cascade import Cascade
from hamguard_learner.model.evidence import ALONE, EVIDENCE, MEANING, PASSAGE, STARTING_WEIGHTS, VOTE
from hamguard_learner.model.exemplars import Exemplars
from hamguard_learner.model.history import History
from hamguard_learner.model.threshold.held_out import HELD_OUT, HeldOut
from hamguard_learner.model.trained import Model, tolerable
from hamguard_learner.model.words import Linear, RiskArea

_HELD_OUT_1 = np.dtype(HELD_OUT.descr[:5])
_HELD_OUT_2 = np.dtype(
    [*HELD_OUT.descr[:6], ("starter", "<f8"), *HELD_OUT.descr[6:8], ("spared", "?"), ("hideable", "?")]
)
# How format 2 added the starter's score to a young site's, and the threshold that the sum started from.
_STARTER_GAIN, _STARTER_THRESHOLD = 2.0, 2.5
_CHECKS = (
    *(Signal.IP_LISTED, Signal.DOMAIN_LISTED, Signal.WEAK_LISTING, Signal.SPAM_SIGNATURE),
    *(Signal.DMARC_FAIL, Signal.DMARC_QUARANTINE, Signal.SPF_FAIL, Signal.DKIM_FAIL),
    *(Signal.SIMILAR_DOMAIN, Signal.UNVERIFIED_OWN, Signal.NO_REVERSE_DNS),
)


def open_model(buffer: Buffer) -> Model:
    meta, arrays = unpack(buffer)
    # Formats 1 and 2 have a classifier where later ones have a cascade.
    if meta.get("kind") != "model" or "classifier" not in meta.get("parts", meta):
        return Model.from_archive(meta, arrays)
    parts = _plain(["Model", meta.get("parts") or {"classifier": meta["classifier"]}], arrays)
    blend, max_fpr = parts.get("blend", {}), parts.get("max_fpr", 0.002)
    weight = blend.get("weight", 0.0)
    rows = _held_out(arrays["held_out"].view(_HELD_OUT_2 if "parts" in meta else _HELD_OUT_1), weight)
    ham, spam = np.add(meta["typical"], weight * np.array(blend.get("typical", (0, 0)))).tolist()
    return Model(
        _cascade(parts["classifier"], blend.get("starter"), _STARTER_GAIN * weight),
        arrays["frequencies"],
        rows,
        np.full(len(rows) if weight else 0, _STARTER_THRESHOLD * weight),
        (ham, spam),
        meta["features"],
        History(**parts.get("history", {})),
        weight > 0,
        max_fpr,
        tolerable(parts.get("hidden"), max_fpr),
        converted=True,
    )


def _plain(description: Any, arrays: Arrays) -> Any:
    """Each part as a dictionary of its fields."""
    match description:
        case str(path) if path in arrays:
            return arrays[path]
        case [str(), dict(values)]:
            return {name: _plain(value, arrays) for name, value in values.items()}
    return description


def _held_out(old: HeldOut, starter_weight: float) -> HeldOut:
    rows, had = np.zeros(len(old), HELD_OUT), old.dtype.names or ()
    for name in {*had} & {*(HELD_OUT.names or ())}:
        rows[name] = old[name]
    added = starter_weight * old["starter"] if "starter" in had else 0
    rows["score"], rows["bare"] = old["score"] + added, old["bare" if "bare" in had else "score"] + added
    return rows


def _cascade(old: dict[str, Any], starter: dict[str, Any] | None, share: float) -> Cascade:
    """Evidence that the threshold has never seen in good mail counts only in a message's favour."""
    # Of two stages on words, the second decided all mail near the threshold.
    linear = old.get("second") or old.get("svm") or old.get("first") or old
    weights, bias = linear["weights"], linear["bias"]
    counted = {ALONE, "free_colleague", *_CHECKS, *(starter["signals"] if starter and share else ())}
    if starter and share:
        weights, bias = weights + share * starter["words"]["weights"], bias + share * starter["words"]["bias"]
    first = Linear(weights, bias)
    if "svm" in old:
        first = RiskArea(weights, bias, **{name: part for name, part in old.items() if name != "svm"})
    evidence = {name: each if each < 0 or name in counted else 0.0 for name, each in STARTING_WEIGHTS.items()}
    if "usual" not in old:
        return Cascade(first, weights=evidence | {PASSAGE: min(share, 1.0)})
    learned = tuple(name for name in old["weights"] if name in old["usual"] and name in EVIDENCE)
    for name in (*learned, MEANING, VOTE, PASSAGE):  # A weight could change sides then.
        evidence[name] = old["weights"][name] if old["weights"][name] * STARTING_WEIGHTS[name] > 0 else 0.0
    exemplars = Exemplars(**old["exemplars"])
    return Cascade(first, old["gate"], evidence, learned, old["encoder"], exemplars, old["coefficients"])
