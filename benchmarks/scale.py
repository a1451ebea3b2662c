"""The time and memory of `hamguard retrain` on generated labels: `python -m benchmarks.scale [SIZE...]`.

The default sizes need 4 GB under TMPDIR.
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import generated
from benchmarks.measuring import (
    BUDGET,
    MB,
    Figure,
    Finished,
    Labelled,
    corpus,
    install,
    print_figures,
    site_of,
)
from tests.server import COMMAND

SMALL, LARGE, PAPER = 6000, 60_000, 765_000


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, metavar="SIZE", default=[SMALL, LARGE, PAPER])
    sizes = parser.parse_args().sizes
    if min(sizes) < 100:
        parser.error("a size is 100 messages or more")
    print_figures(figures(corpus("by-date.index"), sizes))


def figures(by_date: Sequence[Labelled], sizes: Sequence[int]) -> Iterator[Figure]:
    runs: dict[int, Finished] = {}
    for size in sizes:
        run = runs[size] = retrain(by_date, size)
        name = f"{size:,} generated messages"
        yield Figure(f"{name}, time", run.seconds, "s")
        yield Figure(f"{name}, CPU", run.cpu_seconds, "s")
        yield Figure(f"{name}, peak memory", run.peak_bytes / MB, "MB")
    yield from growth(runs)


def growth(runs: Mapping[int, Finished]) -> Iterator[Figure]:
    if SMALL in runs and LARGE in runs:
        ratio = runs[LARGE].cpu_seconds / runs[SMALL].cpu_seconds
        yield Figure(f"CPU at {LARGE:,} against {SMALL:,}", ratio, "times")


def retrain(by_date: Sequence[Labelled], size: int) -> Finished:
    with TemporaryDirectory(prefix="hamguard-scale-") as folder:
        installation = install(Path(folder))
        site = site_of(installation)
        generated.store(site, generated.generate(by_date, size))
        site.store.close()
        return Finished.run([*COMMAND, "retrain", "--max-fpr", BUDGET], env=installation.environment)


if __name__ == "__main__":
    main()
