"""The features whose weight changes most between the two stages."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hamguard_learner.features.extractor import Extractor
from hamguard_learner.mail.mailboxes import Index
from hamguard_learner.model.example import Example
from hamguard_learner.model.stages import TwoStage
from hamguard_learner.model.trained import Model
from hamguard_learner.training.candidates import CANDIDATES
from hamguard_learner.training.prequential import fit_rows
from hamguard_learner.training.screening import with_screening
from hamguard_learner.training.timeline import arrange
from hamguard_milter.evaluation.sandbox import Sandbox

SHOWN = 10
_ON_WORDS = {each.name for each in CANDIDATES if each.theta and not each.cascade}
_NAMING_MESSAGES = 3
"""Features are hashes and may collide, so each takes the name that most of a few messages give it."""


@dataclass(frozen=True)
class Shift:
    feature: str
    first: float
    second: float


@dataclass(frozen=True)
class StageChanges:
    candidate: str
    served: bool
    """False if the winner has no second stage on words, and this one was fitted only to be looked at."""
    towards_spam: list[Shift]
    towards_ham: list[Shift]


def stage_changes(
    sandbox: Sandbox, model: Model, report: dict[str, Any], index: Index
) -> StageChanges | None:
    """For a model and its retrain's report. None if the mail gives no second stage."""
    name, served = report["winner"], isinstance(model.classifier, TwoStage)
    if not served:
        rows = [row for row in report["candidates"] if row["name"] in _ON_WORDS]
        if not rows:
            return None
        name = min(rows, key=lambda row: (row["missed"], row["auc_error"]))["name"]
        model = _refitted(model, name, sandbox.examples())
    if not isinstance(classifier := model.classifier, TwoStage):
        return None
    first, second = classifier.first.weights, classifier.second.weights
    shifts = second - first
    # Features that the second stage never saw have weight 0 there, and are left out.
    seen = np.flatnonzero(second)
    # The 4-grams of one phrase all shift by the same amount, so one feature is shown for each amount.
    sizes, places = np.unique(shifts[seen], return_index=True)
    rising, falling = seen[places[sizes > 0]][::-1][:SHOWN].tolist(), seen[places[sizes < 0]][:SHOWN].tolist()
    names = _names({*rising, *falling}, index, sandbox.pipeline.extractor)

    def shown(features: list[int]) -> list[Shift]:
        return [Shift(names[f], float(first[f]), float(second[f])) for f in features if f in names]

    return StageChanges(name, served, shown(rising), shown(falling))


def _refitted(model: Model, name: str, examples: Sequence[Example]) -> Model:
    candidate = next(candidate for candidate in CANDIDATES if candidate.name == name)
    timeline = with_screening(arrange(examples))
    classifier, _ = fit_rows(candidate, timeline, np.arange(len(timeline)), np.full(len(timeline), np.nan))
    return replace(model, classifier=classifier)


def _names(features: set[int], index: Index, extractor: Extractor) -> dict[int, str]:
    votes = {feature: Counter[str]() for feature in features}
    for entry in index:
        wanted = [feature for feature, names in votes.items() if names.total() < _NAMING_MESSAGES]
        if not wanted:
            break
        if entry.raw is None:
            continue
        present = np.intersect1d(extractor.features(entry.raw).indices, wanted)
        if len(present):
            named = extractor.names(entry.raw)
            for feature in present.tolist():
                votes[feature][named[feature]] += 1
    return {feature: names.most_common(1)[0][0] for feature, names in votes.items() if names}
