"""Retraining: choose a candidate, calibrate it on later mail, fit it on everything, judge it."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hamguard_learner.errors import HamguardError
from hamguard_learner.features.versions import FEATURE_VERSION
from hamguard_learner.model.cascade.history import History
from hamguard_learner.model.caution import Caution
from hamguard_learner.model.classifier import encoder_of
from hamguard_learner.model.example import MIN_LABELS, Example
from hamguard_learner.model.memory import Mailings
from hamguard_learner.model.ranking import auc_error, missed_at, roc
from hamguard_learner.model.starter import Blend, Starter
from hamguard_learner.model.threshold.calibration import is_censored
from hamguard_learner.model.threshold.held_out import HeldOut, Scores, held_out, latest, window
from hamguard_learner.model.trained import Model
from hamguard_learner.training import promotion
from hamguard_learner.training.leaks import find_leak
from hamguard_learner.training.prequential import doubts, fit_rows
from hamguard_learner.training.screening import ReadMeanings, with_meanings, with_screening
from hamguard_learner.training.timeline import Timeline, arrange
from hamguard_learner.training.traffic import Traffic, surprise
from hamguard_learner.training.validation import Progress, Validation, validate

_LIKELY = 0.5


@dataclass(frozen=True, slots=True)
class Training:
    model: Model
    report: dict[str, Any]
    """What validation showed, as JSON."""
    suspects: dict[int, float]
    """The key of each label that is likely to be wrong, with the probability."""
    promote: bool
    reason: str


def train(
    examples: Sequence[Example],
    max_fpr: float,
    *,
    feature_version: int = FEATURE_VERSION,
    starter: Starter | None = None,
    read_meanings: ReadMeanings = lambda keys: {},
    live: Model | None = None,
    fresh: Collection[int] = (),
    hidden: float = 1.0,
    traffic: Traffic = (),
    jobs: int = 1,
    progress: Progress = lambda step, share: None,
) -> Training:
    """Train a model, and say whether it should replace `live`, which did not train on the `fresh` keys.

    `progress` is told each step and the share of the work that is done. The result depends neither on the
    order of the examples nor on `jobs`. Their meanings must all be from one encoder.
    `hidden` is as in `calibrate`.
    """
    _require_labels(examples)
    progress("Finding the hard mail", 0)
    timeline = with_meanings(with_screening(arrange(examples)), read_meanings)
    validation = validate(timeline, max_fpr, jobs, progress, censored=is_censored(hidden, max_fpr))
    winner, scores, everything = validation.winner, validation.scores, np.arange(len(timeline))

    progress("Training on all labels", 0.7)
    blend = Blend.of(starter, feature_version, examples)
    ham, spam = (float(np.median(scores[np.isfinite(scores) & (timeline.spam == s)])) for s in (False, True))
    history = History.of((example.sources, example.spam) for example in examples)
    classifier, frequencies = fit_rows(winner, timeline, everything, scores)
    rows = _held_out(timeline, validation, blend)
    caution = _caution(timeline, rows, blend, frequencies[0], max_fpr)
    model = Model(
        classifier,
        frequencies,
        rows,
        (ham, spam),
        feature_version,
        history,
        blend,
        caution,
        max_fpr=max_fpr,
        hidden=hidden,
    )

    progress("Comparing with the live model", 0.85)
    challenger = promotion.Challenger(
        winner, model.calibrate(rows, max_fpr), rows, timeline, scores, feature_version
    )
    promote, reason = promotion.decide(challenger, live, fresh)
    if unexpected := promote and surprise(model, live, starter, examples, traffic):
        promote, reason = False, f"It waits for approval. {unexpected}"
    recent = window(rows, max_fpr)
    leak = find_leak(timeline)
    report = {
        "candidates": _candidates(validation, max_fpr),
        "winner": winner.name,
        "ham": int(np.sum(~timeline.spam)),
        "spam": int(np.sum(timeline.spam)),
        "validation": validation.description,
        "calibration": asdict(model.calibrate(rows, max_fpr, blend.weight)),
        "awaits_approval": bool(unexpected),
        "leak": leak and asdict(leak),
        "encoder": encoder_of(classifier),
        "starter_weight": blend.weight,
        "roc": roc(recent["score"] + blend.weight * recent["starter"], recent["spam"]),
    }
    progress("Done", 1.0)
    return Training(model, report, _suspects(timeline, validation), promote, reason)


def _require_labels(examples: Sequence[Example]) -> None:
    spam = sum(example.spam for example in examples)
    ham = len(examples) - spam
    if min(ham, spam) < MIN_LABELS:
        raise HamguardError(
            f"training needs at least {MIN_LABELS} ham and {MIN_LABELS} spam, and has {ham} ham and "
            f"{spam} spam; add more with `hamguard learn`"
        )


def _held_out(timeline: Timeline, validation: Validation, blend: Blend) -> HeldOut:
    mailings = Mailings()

    def scores(row: int) -> Scores:
        example = timeline.examples[row]
        opinion, mailing = blend.opinion(example.features), 0 if example.spam else mailings.add(example)
        return Scores(validation.scores[row], validation.bare[row], opinion, mailing, example.overruled)

    return latest(held_out((timeline.examples[row], scores(row)) for row in validation.calibrating.tolist()))


def _caution(
    timeline: Timeline, rows: HeldOut, blend: Blend, ham_counts: NDArray[np.uint16], max_fpr: float
) -> Caution:
    """Also marks the held-out spam that it would have spared, knowing only the spam before."""
    if blend.starter is None:
        return Caution()
    spam, recent = [example for example in timeline.examples if example.spam], window(rows, max_fpr)
    caution = Caution.of(spam, (recent["score"] + recent["starter"])[recent["spam"]])
    position = {example.key: at for at, example in enumerate(spam)}
    for row in np.flatnonzero(rows["spam"]).tolist():
        at = position[rows["key"][row]]
        earlier = replace(caution, sketches=caution.sketches[: at - len(spam)])
        rows["spared"][row] = earlier.spares(spam[at].features, rows["score"][row], blend, ham_counts)
    return caution


def _suspects(timeline: Timeline, validation: Validation) -> dict[int, float]:
    """The older rows were scored by much weaker models, so they are listed only if a test shows noise."""
    suspects: dict[int, float] = {}
    older = np.setdiff1d(np.arange(len(timeline)), validation.calibrating)
    for rows, proven in [(older, True), (validation.calibrating, False)]:
        if len(rows):
            wrong = doubts(timeline, rows, validation.scores, proven=proven).tolist()
            suspects |= {e.key: p for e, p in zip(timeline.take(rows), wrong, strict=True) if p > _LIKELY}
    return suspects


def _candidates(validation: Validation, max_fpr: float) -> list[dict[str, Any]]:
    return [
        {
            "name": trial.candidate.name,
            "learner": trial.candidate.learner,
            "stages": 2 if trial.candidate.theta else 1,
            "theta": trial.candidate.theta,
            "utility": trial.candidate.utility,
            "missed": missed_at(trial.scores, validation.trial_spam, max_fpr),
            "auc_error": auc_error(trial.scores, validation.trial_spam),
        }
        for trial in validation.trials
    ]
