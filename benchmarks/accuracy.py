"""Accuracy on the SpamAssassin corpus, beside the targets: `python -m benchmarks.accuracy [ROW...]`."""

import argparse
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from operator import attrgetter
from statistics import mean

from demo.corpus import CorpusError, fetch
from hamguard_learner.mail.mailboxes import Index, read_index
from hamguard_milter.config import Policy, Settings
from hamguard_milter.evaluation.measures import Measures, measure
from hamguard_milter.evaluation.plan import Feedback, Plan
from hamguard_milter.evaluation.run import run
from hamguard_milter.evaluation.sandbox import open_sandbox
from hamguard_milter.figures.rates import percent

BUDGET = 0.005


@dataclass(frozen=True)
class Corpus:
    shuffled: Index
    by_date: Index
    train: int = 4046
    judge_from: int = 3001


@dataclass(frozen=True)
class Column:
    heading: str
    read: Callable[[Measures], float]
    word: Callable[[float], str] = percent


AUC_ERROR = Column("1-AUC", attrgetter("auc_error"))
MISSED_AT = Column("Missed at 0.5% FP", lambda measures: measures.missed_at[BUDGET])
JUNKED = Column("Ham junked", attrgetter("false_positives.count"), "{:.3g}".format)
MISSED = Column("Spam missed", attrgetter("missed.rate"))
COLUMNS = AUC_ERROR, MISSED_AT, JUNKED, MISSED, Column("Bound", attrgetter("bound"))


@dataclass(frozen=True)
class Trial:
    title: str
    targets: dict[Column, float] = field(default_factory=dict)
    """The most that any one seed may give."""
    replay: bool = False
    feedback: Feedback = field(default_factory=Feedback)
    max_fpr: float = BUDGET
    labels: int | None = None
    """Train on this many, drawn at random from the training part."""
    seeds: int = 1


TRIALS = {
    "shuffled": Trial("Shuffled", {AUC_ERROR: 0.00032, MISSED_AT: 0.01, JUNKED: 11, MISSED: 0.025}),
    "noise": Trial(
        "3% of labels flipped", {JUNKED: 11, MISSED: 0.05}, feedback=Feedback(noise=0.03), seeds=5
    ),
    "replay": Trial("Replay by date", {AUC_ERROR: 0.00047, JUNKED: 12, MISSED: 0.06}, replay=True),
    "default-budget": Trial("Shuffled, default budget", max_fpr=Policy().max_fpr),
    "default-budget-replay": Trial("Replay, default budget", replay=True, max_fpr=Policy().max_fpr),
    "corrections": Trial("Replay, corrections only", replay=True, feedback=Feedback(corrections_only=True)),
    **{f"labels-{n}": Trial(f"{n:,} labels", labels=n, seeds=3) for n in (50, 200, 1000)},
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(TRIALS)}; all by default")
    names = parser.parse_args().rows or list(TRIALS)
    if unknown := [name for name in names if name not in TRIALS]:
        parser.error(f"there is no row {unknown[0]!r}; choose from {', '.join(TRIALS)}")
    folder = fetch()
    corpus = Corpus(read_index(folder / "shuffled.index"), read_index(folder / "by-date.index"))
    headings = ["Test", "Budget", *(column.heading for column in COLUMNS)]
    print(f"| {' | '.join(headings)} |\n|{' --- |' * len(headings)}")
    for trial in map(TRIALS.__getitem__, names):
        print(table_row(trial, [measured(trial, corpus, seed) for seed in range(trial.seeds)]), flush=True)


def measured(trial: Trial, corpus: Corpus, seed: int) -> Measures:
    index, train = (corpus.by_date, None) if trial.replay else (corpus.shuffled, trial.labels or corpus.train)
    if trial.labels:
        drawn = draw(index.lines[: corpus.train], trial.labels, random.Random(seed))
        index = replace(index, lines=drawn + index.lines[corpus.train :])
    plan = Plan.of(
        [label for label, _ in index.lines],
        replace(trial.feedback, seed=seed),
        replay=trial.replay,
        train=train,
        judge_from=corpus.judge_from if trial.replay else None,
    )
    # Built without validation, which would read HAMGUARD_* variables and so depart from the defaults.
    with open_sandbox(Settings.model_construct(), trial.max_fpr) as sandbox:
        return measure(run(sandbox, index, plan))


def draw(lines: list[tuple[str, str]], count: int, chance: random.Random) -> list[tuple[str, str]]:
    """With each class in its usual share: 50 drawn freely may hold too few spam to train on."""
    ham, spam = ([line for line in lines if line[0] == label] for label in ("ham", "spam"))
    spam_count = round(count * len(spam) / len(lines))
    return chance.sample(chance.sample(ham, count - spam_count) + chance.sample(spam, spam_count), count)


def table_row(trial: Trial, results: list[Measures]) -> str:
    cells = [trial.title + (f", {len(results)} seeds" if len(results) > 1 else ""), percent(trial.max_fpr)]
    for column in COLUMNS:
        values = [column.read(measures) for measures in results]
        notes = [f"worst {column.word(max(values))}"] if len(values) > 1 else []
        if (target := trial.targets.get(column)) is not None:
            notes.append(f"target {column.word(target)}: {'met' if max(values) <= target else '**missed**'}")
        cells.append(column.word(mean(values)) + (f" ({'; '.join(notes)})" if notes else ""))
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    try:
        main()
    except CorpusError as error:
        sys.exit(str(error))
