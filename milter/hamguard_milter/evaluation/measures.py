"""The figures of a run."""

from collections.abc import Sequence
from dataclasses import dataclass

from hamguard_learner.labels import Label
from hamguard_learner.model.ranking import auc_error, missed_at
from hamguard_milter.evaluation.run import Run, Scored
from hamguard_milter.figures.rates import Rate, conclusion, percent, rate

COMPARED_AT = 0.005, 0.01
"""False-positive rates that are reported whatever the budget, so that runs can be compared."""


@dataclass(frozen=True)
class Measures:
    max_fpr: float
    bound: float
    auc_error: float
    missed_at: dict[float, float]
    """By false-positive rate, the share of spam that the best threshold would miss."""
    false_positives: Rate
    missed: Rate
    """Like `false_positives`, by the filter's own verdicts."""
    untrained: int
    """Judged messages that were delivered because there was no model yet."""
    unreadable: int
    not_shown: str = ""
    """Why there is no bound, if there is none."""

    @property
    def conclusion(self) -> str:
        return conclusion(self.false_positives, self.max_fpr)


def measure(run: Run) -> Measures:
    judged, budget = run.judged, run.calibration.max_fpr
    scores, spam = scores_and_truth(judged)
    false_positives, missed = errors(judged, "ham"), errors(judged, "spam")
    assert false_positives and missed, "a run has judged both classes"
    return Measures(
        max_fpr=budget,
        bound=run.calibration.bound,
        auc_error=auc_error(scores, spam),
        missed_at={fpr: missed_at(scores, spam, fpr) for fpr in sorted({budget, *COMPARED_AT})},
        false_positives=false_positives,
        missed=missed,
        untrained=sum(message.verdict.model is None for message in judged),
        unreadable=run.unreadable,
        not_shown=run.calibration.not_shown,
    )


def scores_and_truth(messages: Sequence[Scored]) -> tuple[list[float], list[bool]]:
    return [m.verdict.score for m in messages], [m.truth == "spam" for m in messages]


def errors(messages: Sequence[Scored], truth: Label) -> Rate | None:
    wrong = [message.wrong for message in messages if message.truth == truth]
    return rate(sum(wrong), len(wrong))


def in_words(measures: Measures) -> list[tuple[str, str]]:
    """Each figure's name and value."""
    bound = f"{percent(measures.bound)}, with 95% confidence"
    rows = [
        ("Budget", f"{percent(measures.max_fpr)} of good mail"),
        ("False-positive bound", bound if measures.bound < 1 else f"not shown: {measures.not_shown}"),
        ("False positives", str(measures.false_positives)),
        ("Missed spam", str(measures.missed)),
        ("1-AUC", percent(measures.auc_error)),
    ]
    for fpr, missed in measures.missed_at.items():
        note = " (the budget)" if fpr == measures.max_fpr else ""
        rows.append((f"Missed at {percent(fpr)} FP{note}", percent(missed)))
    if measures.untrained:
        rows.append(("Came before the first model", f"{measures.untrained:,}"))
    if measures.unreadable:
        rows.append(("Skipped as unreadable", f"{measures.unreadable:,}"))
    return rows
