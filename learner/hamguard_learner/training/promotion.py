"""Whether a candidate may replace the live model."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from hamguard_learner.arrays import Flags, Floats, Rows
from hamguard_learner.model.example import MIN_LABELS
from hamguard_learner.model.interval import interval
from hamguard_learner.model.ranking import auc_error
from hamguard_learner.model.threshold.calibration import Calibration
from hamguard_learner.model.threshold.held_out import HeldOut, window
from hamguard_learner.model.trained import Model
from hamguard_learner.training.candidates import Candidate
from hamguard_learner.training.prequential import fit_rows, prequential_scores, score_apart
from hamguard_learner.training.selection import low_fpr_loss, resampled_gains
from hamguard_learner.training.timeline import Timeline

_MAX_COMPARED = 10_000
_LOW_FPR = 0.01
"""The models are compared around this rate, as one day's labels are too few to show a lower one."""
_PROBE_SHARE = 5
"""One in this many older labels is held out to check the new ones."""
_MAX_SHIFT = 0.4
"""The share of older mail that may change sides, as long as the ranking of ham and spam holds."""
_FADING = 0.1
"""The share of older spam that may come to look like ham, as it does when a new kind takes over."""
_TOLERANCE = 0.02
"""An error rate this much higher is still no worse: two fits to nearly the same mail differ by as much."""


@dataclass(frozen=True, slots=True, eq=False)
class Challenger:
    candidate: Candidate
    calibration: Calibration
    held_out: HeldOut
    timeline: Timeline
    scores: Floats
    """For each row, a score from before its label was learned, or NaN."""
    feature_version: int


def decide(challenger: Challenger, live: Model | None, fresh: Collection[int]) -> tuple[bool, str]:
    timeline = challenger.timeline
    is_fresh = np.isin([example.key for example in timeline.examples], list(fresh))
    if live and is_fresh.any() and (harm := _harm_to_older_mail(challenger, np.flatnonzero(~is_fresh))):
        return False, f"The new labels contradict the older ones: {harm}."
    if not _beats_chance(window(challenger.held_out, challenger.calibration.max_fpr)):
        return (
            False,
            "It is no better than chance on held-out mail; add labels, and check that they are not mixed up.",
        )
    if live is None:
        return True, "No other model was live to compare it with."
    # A near copy of older mail is not new to the live model.
    unseen = np.flatnonzero(~np.isin(timeline.groups, timeline.groups[~is_fresh]))[-_MAX_COMPARED:]
    if live.feature_version != challenger.feature_version:
        obstacle = "The live model has the features of an earlier release"
    elif timeline.has_both(unseen):
        return _compare_on_fresh_mail(challenger, live, unseen)
    else:
        needed = f"{MIN_LABELS} ham and {MIN_LABELS} spam"
        obstacle = f"Too little new mail to compare the models on ({needed} are needed)"
    max_fpr = challenger.calibration.max_fpr
    new, old = _validation_error(challenger.held_out, max_fpr), _validation_error(live.held_out, max_fpr)
    # These errors are on different mail, so only a gross gap means anything.
    if new <= 2 * old + 0.05:
        return True, f"{obstacle}. It has the newer labels, and its validation shows no gross fault."
    gap = f"1-AUC {new:.3%} against the live model's {old:.3%}"
    return False, f"{obstacle}, and its validation result is far worse: {gap}."


def _beats_chance(rows: HeldOut) -> bool:
    """A one-sided Mann-Whitney test at about 1%."""
    spam = int(rows["spam"].sum())
    ham = len(rows) - spam
    if not (ham and spam):
        return False
    spread = ((ham + spam + 1) / (12 * ham * spam)) ** 0.5
    return bool(auc_error(rows["score"], rows["spam"]) < 0.5 - 2.33 * spread)


def _harm_to_older_mail(challenger: Challenger, older: Rows) -> str | None:
    """Hold out the latest of the older mail, and score it with and without the new labels learned.

    A flood of wrong labels would win a comparison on new mail, most of which has the same wrong labels.
    """
    timeline = challenger.timeline
    if not timeline.has_both(older, 2 * MIN_LABELS):
        return None
    fewest = int(np.bincount(timeline.spam[older]).min())
    parts = max(min(_PROBE_SHARE, fewest // MIN_LABELS), len(older) // _MAX_COMPARED)
    probe = timeline.folds(older, parts)[-1]
    if not timeline.has_both(probe, 1):
        return None
    after = score_apart(challenger.candidate, timeline, probe, challenger.scores)[0]
    spam, threshold = timeline.spam[probe], challenger.calibration.threshold
    if (
        _error_floor(after[~spam] > min(threshold, 0)) <= _TOLERANCE
        and _error_floor(after[spam] < 0) <= _FADING
    ):
        return None
    before = score_apart(challenger.candidate, timeline, probe, challenger.scores, among=older)[0]
    # Honest labels of one class shift all scores somewhat, but they keep the ranking.
    room = _TOLERANCE if auc_error(after, spam) > 2 * auc_error(before, spam) + 0.01 else _MAX_SHIFT
    for mistake, was, now, limit in [
        ("ham would be junked", before[~spam] > threshold, after[~spam] > threshold, _TOLERANCE),
        ("ham would look like spam", before[~spam] > 0, after[~spam] > 0, room),
        ("spam would look like ham", before[spam] < 0, after[spam] < 0, max(room, _FADING)),
    ]:
        if _error_floor(now) > was.mean() + limit:
            return f"{now.sum()} of {len(now)} older {mistake}, against {was.sum()} without them"
    return None


def _error_floor(mistaken: Flags) -> float:
    """The lowest error rate that these outcomes leave plausible."""
    return interval(int(mistaken.sum()), len(mistaken))[0]


def _compare_on_fresh_mail(challenger: Challenger, live: Model, fresh: Rows) -> tuple[bool, str]:
    """Both score the newer half. The challenger trains on the rest, which the live model learns online."""
    timeline = challenger.timeline
    rows = timeline.folds(fresh, 2)[-1]
    if not timeline.has_both(rows):
        rows = fresh
    rest = np.delete(np.arange(len(timeline)), rows)
    fitted = fit_rows(challenger.candidate, timeline, rest, challenger.scores)
    new = prequential_scores(fitted, timeline, rows)[0]
    sequence = np.concatenate([np.setdiff1d(fresh, rows), rows])
    old = prequential_scores((live.cascade, live.frequencies), timeline, sequence)[0, -len(rows) :]
    spam = timeline.spam[rows]
    worse = bool(np.quantile(resampled_gains(old, new, spam, _LOW_FPR), 0.975) < -_TOLERANCE)
    new_loss, old_loss = (low_fpr_loss(scores, spam, _LOW_FPR) for scores in (new, old))
    return not worse, (
        f"It is {'worse' if worse else 'no worse'} than the live model on {len(rows):,} messages that "
        f"neither had learned: at low false-positive rates it misses {new_loss:.1%} of the "
        f"spam against {old_loss:.1%}."
    )


def _validation_error(rows: HeldOut, max_fpr: float) -> float:
    rows = window(rows, max_fpr)
    return auc_error(rows["score"], rows["spam"])
