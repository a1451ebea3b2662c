"""Scoring mail as it would have been served: by a model of older mail, and before its label is known."""

import heapq
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hamguard_learner.arrays import Floats, Rows
from hamguard_learner.model.adapting import Adapting
from hamguard_learner.model.classifier import Classifier
from hamguard_learner.model.stages import Decision
from hamguard_learner.model.threshold.noise import wrong_label_probabilities
from hamguard_learner.training.candidates import Candidate, decisions, fit
from hamguard_learner.training.folds import FOLDS
from hamguard_learner.training.learners import TrainingSet
from hamguard_learner.training.second_stage import Screened
from hamguard_learner.training.timeline import Timeline


class Scored(NamedTuple):
    raw: Floats
    bare: Floats
    """As on a node that lacks the encoder."""

    @classmethod
    def of(cls, decided: list[Decision]) -> Self:
        return cls(np.array([each.raw for each in decided]), np.array([each.bare for each in decided]))


def fit_rows(
    candidate: Candidate, timeline: Timeline, rows: Rows, scores: Floats
) -> tuple[Classifier, NDArray[np.uint16]]:
    """A classifier and its feature frequencies, doubting the labels that held-out scores contradict.

    Only these rows' scores are looked at, so the mail that it will be tested on has no say.
    """
    data = replace(
        TrainingSet.of(timeline).take(rows), weights=1 - _unconfirmed_doubts(timeline, rows, scores)
    )
    frequencies = np.minimum(np.ceil(data.counts), np.iinfo(np.uint16).max)
    classifier = fit(candidate, data, Screened.of(timeline).take(rows), timeline.splits(rows, FOLDS))
    return classifier, frequencies.astype(np.uint16)


def score_apart(
    candidate: Candidate, timeline: Timeline, rows: Rows, scores: Floats, among: Rows | None = None
) -> Scored:
    """These rows under a classifier trained on the rest, of all rows or of `among`."""
    others = np.setdiff1d(np.arange(len(timeline)) if among is None else among, rows)
    classifier, _ = fit_rows(candidate, timeline, others, scores)
    return Scored.of(
        decisions(classifier, TrainingSet.of(timeline).take(rows), Screened.of(timeline).take(rows))
    )


def prequential_scores(
    classifier: Classifier, frequencies: NDArray[np.uint16], timeline: Timeline, rows: Rows
) -> Scored:
    """Each row in turn, while the online layer learns each label as it arrives."""
    adapting = Adapting(classifier, frequencies)
    waiting: list[tuple[int, int]] = []
    decided = []
    for row in rows.tolist():
        while waiting and waiting[0][0] <= row:
            example = timeline.examples[heapq.heappop(waiting)[1]]
            adapting.learn(example, adapting.decide(example.features))
        decided.append(adapting.decide(timeline.examples[row].features))
        heapq.heappush(waiting, (int(timeline.known[row]), row))
    return Scored.of(decided)


def doubts(timeline: Timeline, rows: Rows, scores: Floats, *, proven: bool = True) -> Floats:
    """For each row, the probability that its label is wrong. `scores` is NaN where a row has none.

    Corrections are left out: they contradict the model by their nature.
    """
    examples = timeline.take(rows)
    judged = np.isfinite(scores[rows]) & np.array([example.fair for example in examples])
    known, spam = scores[rows][judged], timeline.spam[rows][judged]
    wrong = np.zeros(len(rows))
    wrong[judged] = wrong_label_probabilities(known, spam, proven=proven)
    wrong[judged] += wrong_label_probabilities(-known, ~spam, proven=proven)
    return np.where([example.confirmed for example in examples], 0, wrong)


def _unconfirmed_doubts(timeline: Timeline, rows: Rows, scores: Floats) -> Floats:
    """As `doubts`, but 0 where most near copies have the same label.

    A whole mailing that the model got wrong is not noise. It is what the next model must learn.
    """
    groups, spam = timeline.groups[rows], timeline.spam[rows]
    copies, spam_copies = np.bincount(groups)[groups], np.bincount(groups, spam)[groups]
    agreeing = np.where(spam, spam_copies, copies - spam_copies)
    return np.where((agreeing > 1) & (2 * agreeing > copies), 0, doubts(timeline, rows, scores))
