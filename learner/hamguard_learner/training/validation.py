"""Spending the labels: older ones choose the candidate, and newer ones calibrate the winner alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hamguard_learner.noise import Floats
from hamguard_learner.training.candidates import CANDIDATES, FOLDS, PLAIN, Candidate
from hamguard_learner.training.chaining import doubts, fit_rows, serve
from hamguard_learner.training.learners import Sample
from hamguard_learner.training.selection import Trial, choose, cross_validate
from hamguard_learner.training.timeline import Rows, Timeline

Progress = Callable[[str, float], None]

SELECTION_SHARE = 0.25
MAX_SELECTION = 4000
MAX_CALIBRATION = 40_000
BLOCKS = 4
_MIN_TO_CHOOSE = 20
"""How many of each class the selection needs. With fewer, a choice would be luck."""


@dataclass(frozen=True, slots=True, eq=False)
class Validation:
    winner: Candidate
    scores: Floats
    """For each row, the winner's score from before its label was learned, or NaN."""
    calibrating: Rows
    """The rows whose scores had no part in the choice."""
    trials: list[Trial]
    trial_spam: NDArray[np.bool_]
    """The labels of the mail that the trials scored."""
    description: str


def validate(timeline: Timeline, jobs: int, progress: Progress) -> Validation:
    size = len(timeline)
    start = _calibration_start(timeline)
    older = _selection_rows(timeline, start)
    if not (timeline.has_both(older, _MIN_TO_CHOOSE) and timeline.has_both(np.arange(start, size))):
        return _without_choosing(timeline, jobs, progress)

    trials, trusted = _try_candidates(timeline, older, jobs, progress)
    winner = choose(trials, timeline.spam[older], trusted)
    scores = np.full(size, np.nan)
    scores[older] = winner.scores
    blocks = timeline.blocks(
        start, size, max(1, round(BLOCKS * (size - start) / size / (1 - SELECTION_SHARE)))
    )
    for number, rows in enumerate(blocks):
        progress("Calibrating", 0.3 + 0.4 * number / len(blocks))
        scores[rows] = serve(
            *fit_rows(winner.candidate, timeline, np.arange(rows[0]), scores), timeline, rows
        )
    description = (
        f"Chosen by {FOLDS}-fold cross-validation on {len(older):,} older labels, then calibrated forward in "
        f"time{'' if timeline.mixed else ' (ham and spam each in its own order)'} on the newest "
        f"{size - start:,}, each scored before it was learned."
    )
    trials = [replace(trial, scores=trial.scores[trusted]) for trial in trials]
    return Validation(
        winner.candidate, scores, np.arange(start, size), trials, timeline.spam[older][trusted], description
    )


def _calibration_start(timeline: Timeline) -> int:
    """The split is counted in fair ham, because that is what the budget runs short of."""
    ham = ~timeline.spam
    fair_ham = ham & np.array([example.fair for example in timeline.examples])
    rows = np.flatnonzero(fair_ham if fair_ham.sum() >= _MIN_TO_CHOOSE / SELECTION_SHARE else ham)
    return timeline.cut(rows[max(int(SELECTION_SHARE * len(rows)), len(rows) - MAX_CALIBRATION)])


def _without_choosing(timeline: Timeline, jobs: int, progress: Progress) -> Validation:
    """With the winner fixed beforehand, every label can calibrate it."""
    rows = _selection_rows(timeline, len(timeline))
    trials, _ = _try_candidates(timeline, rows, jobs, progress)
    scores = np.full(len(timeline), np.nan)
    scores[rows] = next(trial.scores for trial in trials if trial.candidate == PLAIN)
    description = (
        f"Too few labels to choose a candidate, so plain logistic regression was calibrated by {FOLDS}-fold "
        f"cross-validation on {len(rows):,}."
    )
    return Validation(PLAIN, scores, rows, trials, timeline.spam[rows], description)


def _selection_rows(timeline: Timeline, stop: int) -> Rows:
    """The newest rows of each class before `stop`."""
    classes = [np.flatnonzero(timeline.spam[:stop] == spam)[-MAX_SELECTION // 2 :] for spam in (False, True)]
    return np.sort(np.concatenate(classes))


def _try_candidates(
    timeline: Timeline, rows: Rows, jobs: int, progress: Progress
) -> tuple[list[Trial], NDArray[np.bool_]]:
    """The trials, and which labels to judge them on: wrong ones would hide every difference."""
    folds = [np.searchsorted(rows, fold) for fold in timeline.folds(rows, FOLDS)]
    trials: list[Trial] = []
    progress("Trying candidates", 0)
    for family in cross_validate(Sample.of(timeline).take(rows), folds, jobs):
        trials += family
        progress("Trying candidates", 0.3 * len(trials) / len(CANDIDATES))
    consensus = np.full(len(timeline), np.nan)
    consensus[rows] = np.median([trial.scores for trial in trials if not trial.candidate.theta], axis=0)
    trials.sort(key=lambda trial: CANDIDATES.index(trial.candidate))
    return trials, doubts(timeline, rows, consensus) < 0.5
