"""hamguard beside bogofilter, rspamd and SpamAssassin, on the same mail in the same run.

It needs root, to move into a network namespace that has only loopback, and Debian's packages bogofilter,
rspamd, redis-server, spamassassin, spamd, iproute2 and time. SpamAssassin takes a quarter of an hour.
"""

import argparse
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import filters
from benchmarks.filters import BOGOFILTER, MILTER, NO_ENCODER, RELAY, RSPAMD, SCORE, SPAMD, Mail, Result
from benchmarks.measuring import (
    BUDGET,
    MB,
    Figure,
    chosen,
    corpus,
    encoder_folder,
    print_figures,
    print_table,
    rounded,
)
from hamguard_learner.model.ranking import auc_error, missed_at

FILTERS = {
    "spamassassin": (filters.spamassassin, ["sa-learn", "spamd"]),
    "rspamd": (filters.rspamd, ["rspamd", "redis-server"]),
    "bogofilter": (filters.bogofilter, ["bogofilter"]),
    "hamguard": (filters.hamguard, []),
    "no-encoder": (partial(filters.hamguard, encoder=False), []),
}
PAIRS = (
    (MILTER, RSPAMD),
    (MILTER + NO_ENCODER, RSPAMD),
    (SPAMD + NO_ENCODER, RSPAMD),
    (RELAY + NO_ENCODER, RSPAMD),
    (SCORE + NO_ENCODER, BOGOFILTER),
)
HEADINGS = "Filter", "1-AUC", "Missed at 0.5% FP", "Ham junked, spam missed", "CPU", "Median, p99", "Memory"
FEWEST = 100


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("filters", nargs="*", metavar="FILTER", help=f"{', '.join(FILTERS)}; all by default")
    parser.add_argument("--train", type=int, metavar="N", help="train on the first N messages only")
    parser.add_argument("--test", type=int, metavar="N", help="measure on the first N messages only")
    options = parser.parse_args()
    names = chosen(parser, "filter", options.filters, FILTERS)
    if any(count is not None and count < FEWEST for count in (options.train, options.test)):
        parser.error(f"--train and --test take {FEWEST} or more")
    programs = ["unshare", "ip", "time", *(program for name in names for program in FILTERS[name][1])]
    if missing := [program for program in programs if not shutil.which(program)]:
        parser.error(f"not installed, or not on PATH: {', '.join(missing)}")

    training, test = corpus("train.index")[: options.train], corpus("test.index")[: options.test]
    encoder_folder()
    leave_the_network()
    results: dict[str, Result] = {}
    print(f"Trained on {len(training):,} messages and measured on {len(test):,} others.\n")
    measured = (results.setdefault(result.name, result) for result in measure(names, training, test))
    print_table(HEADINGS, (row(result, test) for result in measured))
    print()
    print_figures(ratios(results))


def leave_the_network() -> None:
    """rspamd and SpamAssassin contact outside hosts by default, so settings alone are not relied on."""
    if os.geteuid() != 0:
        sys.exit("Run this as root: it needs a network namespace of its own.")
    ours, callers = (Path(f"/proc/{pid}/ns/net").readlink() for pid in ("self", os.getppid()))
    if ours == callers:
        os.execvp("unshare", ["unshare", "--net", *sys.orig_argv])
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("The network namespace has more than loopback, so nothing was started.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def measure(names: Sequence[str], training: Mail, test: Mail) -> Iterator[Result]:
    for name in names:
        with TemporaryDirectory(prefix=f"hamguard-peers-{name}-") as folder:
            yield from FILTERS[name][0](Path(folder), training, test)


def row(result: Result, test: Mail) -> list[str]:
    spam = np.array([each.label == "spam" for each in test])
    scores, junked = map(np.array, zip(*result.judged, strict=True))
    latencies = np.percentile(result.latencies, [50, 99]) if result.latencies else []
    return [
        result.name,
        f"{auc_error(scores, spam):.3%}",
        f"{missed_at(scores, spam, BUDGET):.1%}",
        f"{np.sum(junked & ~spam)}, {np.sum(spam & ~junked)}",
        f"{rounded(1000 * result.cpu_seconds)} ms",
        ", ".join(f"{rounded(1000 * seconds)} ms" for seconds in latencies),
        f"{result.memory_bytes / MB:.0f} MB",
    ]


def ratios(results: Mapping[str, Result]) -> Iterator[Figure]:
    for ours, theirs in PAIRS:
        if ours in results and theirs in results:
            ratio = results[ours].cpu_seconds / results[theirs].cpu_seconds
            yield Figure(f"CPU of {ours}, against {theirs}", ratio, "times")


if __name__ == "__main__":
    main()
