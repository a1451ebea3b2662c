"""Accuracy on the SpamAssassin corpus: `python -m benchmarks.accuracy [ROW...]`."""

import argparse
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from operator import attrgetter
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from benchmarks.disguises import in_lookalikes, padded
from benchmarks.measuring import chosen, encoder_folder
from demo.corpus import CorpusError, fetch
from hamguard_learner.mail.mailboxes import Index, read_index
from hamguard_learner.reading.parse import parse
from hamguard_milter.config import Model, Policy, Settings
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
    encoder: Path | None = None


@dataclass(frozen=True)
class Column:
    heading: str
    read: Callable[[Measures], float]
    word: Callable[[float], str] = percent


COLUMNS = (
    Column("1-AUC", attrgetter("auc_error")),
    Column("Missed at 0.5% FP", lambda measures: measures.missed_at[BUDGET]),
    Column("Ham junked", attrgetter("false_positives.count"), "{:.3g}".format),
    Column("Spam missed", attrgetter("missed.rate")),
    Column("Bound", attrgetter("bound")),
)


@dataclass(frozen=True)
class Trial:
    title: str
    replay: bool = False
    feedback: Feedback = field(default_factory=Feedback)
    max_fpr: float = BUDGET
    labels: int | None = None
    """Train on this many, drawn at random from the training part."""
    seeds: int = 1
    encoder: bool = True
    starter: bool = False
    """It has seen the training part, so only the shuffled test part is fair to it."""
    disguise: Callable[[bytes, str], bytes] | None = None
    """What is done to each test spam, given some good text."""


def _pad(message: bytes, text: str) -> bytes:
    return padded(message, text[:2200], text[2200:])


TRIALS = {
    "shuffled": Trial("Shuffled"),
    "starter": Trial("Shuffled, starter on", starter=True),
    "no-encoder": Trial("Shuffled, no encoder", encoder=False),
    "padded": Trial("Shuffled, spam padded", disguise=_pad),
    "starter-padded": Trial("Shuffled, starter on, spam padded", starter=True, disguise=_pad),
    "look-alikes": Trial("Shuffled, spam in look-alikes", disguise=lambda message, _: in_lookalikes(message)),
    "noise": Trial("3% of labels flipped", feedback=Feedback(noise=0.03), seeds=5),
    "replay": Trial("Replay by date", replay=True),
    "default-budget": Trial("Shuffled, default budget", max_fpr=Policy().max_fpr),
    "default-budget-replay": Trial("Replay, default budget", replay=True, max_fpr=Policy().max_fpr),
    "corrections": Trial("Replay, corrections only", replay=True, feedback=Feedback(corrections_only=True)),
    "labels-50": Trial("50 labels", labels=50, seeds=10),
    "labels-200": Trial("200 labels", labels=200, seeds=10),
    "labels-1000": Trial("1,000 labels", labels=1000, seeds=3),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(TRIALS)}; all by default")
    names = chosen(parser, "row", parser.parse_args().rows, TRIALS)
    folder = fetch()
    corpus = Corpus(
        read_index(folder / "shuffled.index"), read_index(folder / "by-date.index"), encoder=encoder_folder()
    )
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
    settings = Settings.model_construct(model=Model(starter=trial.starter))
    encoder = corpus.encoder if trial.encoder else None
    with open_sandbox(settings, trial.max_fpr, encoder) as sandbox, TemporaryDirectory() as folder:
        if trial.disguise:
            index = disguised(index, plan.train, trial.disguise, Path(folder))
        return measure(run(sandbox, index, plan))


def disguised(index: Index, train: int, disguise: Callable[[bytes, str], bytes], folder: Path) -> Index:
    """The good text comes from the test part's own ham, which is just the kind that the model trusts."""
    lines, test = index.lines[:train], replace(index, lines=index.lines[train:])
    good = " ".join(text.short for each in test if each.label == "ham" for text in parse(each.raw).body.texts)
    chance = random.Random(0)
    for number, (line, entry) in enumerate(zip(test.lines, test, strict=True)):
        if entry.label == "spam":
            start = chance.randrange(len(good) - 3700)
            (folder / str(number)).write_bytes(disguise(entry.raw, good[start : start + 3700]))
            line = "spam", str(folder / str(number))
        lines.append(line)
    return replace(index, lines=lines)


def draw(lines: list[tuple[str, str]], count: int, chance: random.Random) -> list[tuple[str, str]]:
    """With each class in its usual share: 50 drawn freely may hold too few spam to train on."""
    ham, spam = ([line for line in lines if line[0] == label] for label in ("ham", "spam"))
    spam_count = round(count * len(spam) / len(lines))
    return chance.sample(chance.sample(ham, count - spam_count) + chance.sample(spam, spam_count), count)


def table_row(trial: Trial, results: list[Measures]) -> str:
    cells = [trial.title + (f", {len(results)} seeds" if len(results) > 1 else ""), percent(trial.max_fpr)]
    for column in COLUMNS:
        values = [column.read(measures) for measures in results]
        worst = f" (worst {column.word(max(values))})" if len(values) > 1 else ""
        cells.append(column.word(mean(values)) + worst)
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    try:
        main()
    except CorpusError as error:
        sys.exit(str(error))
