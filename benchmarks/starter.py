"""How much mail the starter junks, of sources that it never saw: python -m benchmarks.starter DATA_DIR.

DATA_DIR holds the indexes that docs/starter.md makes.
"""

import argparse
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from benchmarks.measuring import print_table
from demo.corpus import CorpusError, fetch
from hamguard_learner.errors import HamguardError
from hamguard_learner.mail.mailboxes import Entry, read_index
from hamguard_learner.model.starter import Starter, shipped
from hamguard_milter.config import Settings
from hamguard_milter.envelope import Envelope
from hamguard_milter.filter.pipeline import Pipeline
from hamguard_milter.live.senders import Senders
from hamguard_milter.live.snapshot import Snapshot
from hamguard_milter.site import options_of
from starter.build import build

LISTS = ("nvdimm", "driverdev", "linaro", "kasan", "openwrt", "blinux", "nouveau", "samba")
TEMPLATES = ("postmark", "mailgun", "mailpace")
LEFT_OUT = (
    ("driverdev", "blinux", "bounces", "templates"),
    ("nvdimm", "kasan", "nouveau"),
    ("linaro", "openwrt", "samba"),
    ("corpus",),
)
"""One starter is built without each group."""
NEVER_TRAINED = ("phishing", "heldout/notices", "heldout/office")
OPTIONS = options_of(Settings.model_construct())


def junks(starter: Starter, raw: bytes) -> bool:
    pipeline = Pipeline(Snapshot(starter=starter), Senders(), OPTIONS)
    return pipeline.classify_now(raw, Envelope()).verdict.label == "spam"


def sources(data: Path) -> dict[str, list[Path]]:
    """In the order in which the shipped starter reads them."""
    found = {"written": [data / "written/written.index"], "corpus": [fetch() / "train.index"]}
    found |= {name: [data / f"{name}.index"] for name in (*LISTS, "bounces")}
    return found | {"templates": [data / f"{name}.index" for name in TEMPLATES]}


def untuned(index: Path) -> Iterator[Entry]:
    """Every fourth message, from the first, was used for tuning."""
    return (entry for position, entry in enumerate(read_index(index)) if position % 4)


def shares(starter: Starter, entries: Iterable[Entry]) -> list[str]:
    total: Counter[str] = Counter()
    junked: Counter[str] = Counter()
    for entry in entries:
        if entry.raw is None:
            raise HamguardError(f"Cannot read {entry.name}: {entry.problem}")
        total[entry.label] += 1
        junked[entry.label] += junks(starter, entry.raw)
    return [
        f"{junked[label] / total[label]:.{digits}%} ({junked[label]:,} of {total[label]:,})"
        if total[label]
        else ""
        for label, digits in (("ham", 2), ("spam", 1))
    ]


def rows(data: Path) -> Iterator[list[str]]:
    indexes = sources(data)
    for group in LEFT_OUT:
        starter = build([path for name, paths in indexes.items() if name not in group for path in paths])
        for name in group:
            yield [name, *shares(starter, chain.from_iterable(map(read_index, indexes[name])))]
    for name in NEVER_TRAINED:
        yield [name, *shares(shipped(), untuned(data / f"{name}.index"))]


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the starter on sources that it never saw.")
    parser.add_argument("data", type=Path, metavar="DATA_DIR")
    try:
        print_table(["Source", "Ham junked", "Spam junked"], rows(parser.parse_args().data))
    except (CorpusError, HamguardError) as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
