"""Recent mail, with the peers beside it: `python -m benchmarks.recent DATA_DIR [PART...]`.

DATA_DIR holds the indexes that docs/starter.md makes. It needs what `benchmarks.peers` needs.
"""

import argparse
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.filters import Judged, Mail
from benchmarks.measuring import BUDGET, chosen, encoder_folder, index_file, listed, print_table
from benchmarks.peers import leave_the_network, measure
from benchmarks.starter import LEFT_OUT, junks, sources
from hamguard_learner.mail.mailboxes import read_index
from hamguard_learner.model.ranking import auc_error
from hamguard_learner.model.starter import shipped
from hamguard_milter.config import Model, Settings
from hamguard_milter.evaluation.sandbox import open_sandbox
from starter.build import build

LISTS = "nvdimm", "driverdev", "linaro", "kasan"
"""Those with enough spam of their own."""
SAMPLE = 400
"""SpamAssassin takes a quarter of a second a message, so each kind of mail is sampled evenly."""
PEERS = "spamassassin", "rspamd", "bogofilter"


def main() -> None:
    parts = {"day-one": day_one, "frozen": frozen}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recent", description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA_DIR")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)}; both by default")
    options = parser.parse_args()
    names = chosen(parser, "part", options.parts, parts)
    encoder_folder()
    leave_the_network()
    for name in names:
        parts[name](options.data)
        print()


def day_one(data: Path) -> None:
    """No filter has labels. Each list is judged by a starter that was built without it."""
    posts = [each for name in LISTS for each in listed(data / f"{name}.index")]
    kinds = {
        "Phishing caught": evenly(untuned(data / "phishing.index")),
        "List spam caught": evenly([each for each in posts if each.label == "spam"]),
        "List mail junked": evenly([each for each in posts if each.label == "ham"]),
        "Notices and office mail junked": [
            each for name in ("notices", "office") for each in untuned(data / "heldout" / f"{name}.index")
        ],
    }
    mail = [each for kind in kinds.values() for each in kind]

    def row(name: str, junked: Sequence[bool]) -> list[str]:
        verdicts = iter(junked)
        return [name, *(f"{sum(islice(verdicts, len(kind))) / len(kind):.1%}" for kind in kinds.values())]

    def by_starters(groups: Sequence[Sequence[str]]) -> list[bool]:
        judge = {}
        for group in filter(set(LISTS).intersection, groups):
            starter = build(
                [path for name, paths in sources(data).items() if name not in group for path in paths]
            )
            judge |= dict.fromkeys(group, starter)
        return [junks(judge.get(each.path.parent.name, shipped()), each.sent()) for each in mail]

    def rows() -> Iterator[list[str]]:
        yield row("hamguard", by_starters(LEFT_OUT))
        yield row("hamguard, built without any of the four lists", by_starters([LISTS]))
        for result in measure(PEERS[:2], [], mail):
            yield row(result.name, [junked for _, junked in result.judged])

    print_table(["No labels", *(f"{name}, of {len(kind)}" for name, kind in kinds.items())], rows())


def frozen(data: Path) -> None:
    """Each filter trains on the first half of a list, and judges the second without learning."""

    def rows() -> Iterator[list[str]]:
        for name in LISTS:
            mail = listed(data / f"{name}.index")
            training, test = mail[: len(mail) // 2], mail[len(mail) // 2 :]
            results = [*ours(training, test), *(each.judged for each in measure(PEERS[1:], training, test))]
            spam = np.array([each.label == "spam" for each in test])
            yield [
                f"{name}: {np.sum(~spam):,} ham, {spam.sum():,} spam",
                *(cell(each, spam) for each in results),
            ]

    print_table(["1-AUC; ham junked, spam missed", "hamguard", "Its stage 1 alone", *PEERS[1:]], rows())


def ours(training: Mail, test: Mail) -> tuple[list[Judged], list[Judged]]:
    """The verdicts served; and the scores of the same model's first stage, which has no threshold."""
    settings = Settings.model_construct(model=Model(starter=False))
    with open_sandbox(settings, BUDGET, encoder_folder()) as sandbox, TemporaryDirectory() as folder:
        sandbox.learn(read_index(index_file(Path(folder) / "index", training)), lambda entry: None)
        sandbox.retrain("command")
        served = [sandbox.classify(each.sent()) for each in test]
        classifier = sandbox.live.model.classifier
    first = getattr(classifier, "first", classifier)
    return (
        [(each.verdict.score, each.verdict.label == "spam") for each in served],
        [(first.decide(each.features.indices).raw, None) for each in served],
    )


def cell(judged: list[Judged], spam: np.ndarray) -> str:
    scores, junked = map(np.array, zip(*judged, strict=True))
    mistakes = "" if junked[0] is None else f"; {np.sum(junked & ~spam)}, {np.sum(spam & ~junked)}"
    return f"{auc_error(scores, spam):.4%}{mistakes}"


def untuned(index: Path) -> Mail:
    return [each for position, each in enumerate(listed(index)) if position % 4]


def evenly(mail: Mail) -> Mail:
    return [mail[round(at)] for at in np.linspace(0, len(mail) - 1, min(SAMPLE, len(mail)))]


if __name__ == "__main__":
    main()
