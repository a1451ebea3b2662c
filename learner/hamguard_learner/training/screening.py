"""Finding the hard mail among the labels, and having its meaning read."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from hamguard_learner.arrays import Rows
from hamguard_learner.features.meaning import Meaning
from hamguard_learner.model.cascade.stages import CEILING
from hamguard_learner.model.example import MIN_LABELS, Example
from hamguard_learner.training.folds import FOLDS
from hamguard_learner.training.learners import TrainingSet, fit_linear
from hamguard_learner.training.second_stage import MIN_HARD_HAM, suspicion
from hamguard_learner.training.timeline import Timeline

ReadMeanings = Callable[[list[int]], Mapping[int, Meaning]]
"""From the keys of examples to the meanings of those whose text is kept."""

_RECENT = 20_000
"""How many labels of each class may be encoded. The threshold rests on the newest."""
_HARD_SHARE = 0.25
"""Of the ham. It is above every theta, because models of other folds find slightly different mail hard."""
_FEWEST_SPAM = 500


def with_screening(timeline: Timeline, stop: int | None = None) -> Timeline:
    """Ready for cascades to be fitted to its rows before `stop`. Later rows have no say."""
    rows = np.arange(len(timeline) if stop is None else stop)
    data, folds = TrainingSet.of(timeline), timeline.splits(rows, FOLDS)
    if timeline.ordered:
        # Where mail changes, the recent is enough, and a large site saves two fits in three.
        recent = np.concatenate([rows[timeline.spam[rows] == spam][-_RECENT:] for spam in (False, True)])
        folds = [(train, test) for train, test in folds if np.isin(test, recent).any()]
    screening = np.full(len(timeline), np.nan)
    for train, test in folds:
        first = fit_linear("ridge", data.take(train))
        screening[test] = [suspicion(first, example.features) for example in timeline.take(test)]
    return replace(timeline, screening=screening)


def with_meanings(timeline: Timeline, read_meanings: ReadMeanings) -> Timeline:
    """Only hard mail is encoded, which takes a third of the time that all of it would."""
    ham, spam = _hardest_first(timeline, spam=False), _hardest_first(timeline, spam=True)
    doubtful_spam = np.count_nonzero(timeline.screening[spam] < CEILING)
    hard = timeline.take(ham[: max(int(_HARD_SHARE * len(ham)), 2 * MIN_HARD_HAM)])
    hard += timeline.take(spam[: max(doubtful_spam, _FEWEST_SPAM)])
    meanings = {each.key: each.features.meaning for each in timeline.examples if each.features.meaning}
    meanings |= read_meanings([each.key for each in hard if each.key not in meanings])
    # The hardest ham sets the threshold. If its text is gone, no threshold could be found for the meaning.
    deciding = timeline.take(ham[timeline.screening[ham] < CEILING][: max(MIN_LABELS, len(ham) // 50)])
    if sum(each.key in meanings for each in deciding) < 0.75 * len(deciding):
        meanings = {}
    return replace(timeline, examples=[_meaning(each, meanings.get(each.key)) for each in timeline.examples])


def _hardest_first(timeline: Timeline, *, spam: bool) -> Rows:
    rows = np.flatnonzero(timeline.spam == spam)[-_RECENT:]
    return rows[np.argsort(timeline.screening[rows] * (1 if spam else -1), kind="stable")]


def _meaning(example: Example, meaning: Meaning | None) -> Example:
    features = example.features
    return (
        example
        if meaning is features.meaning
        else replace(example, features=replace(features, meaning=meaning))
    )
