"""What the speed benchmarks share: the mail, the meters, and the table that they print. Linux only."""

import argparse
import os
import re
import subprocess
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple, Self

import psutil

from demo.corpus import CorpusError, fetch
from hamguard_learner.errors import HamguardError
from hamguard_learner.features.encoder import MANIFEST
from hamguard_milter.admin.encoder import install as install_encoder
from hamguard_milter.config import DEFAULT_ENCODER
from hamguard_milter.home import Home
from hamguard_milter.site import Site
from tests.peers import as_sent, milter_send, smtp_send, spamd_send
from tests.server import Installation, Server

MB = 1 << 20
BUDGET = 0.005
SETTLE_SECONDS = 0.6
"""Long enough for a server to write what it holds back, so that this work is counted too."""


class Labelled(NamedTuple):
    label: str
    path: Path

    def sent(self) -> bytes:
        return as_sent(self.path.read_bytes())


def chosen(parser: argparse.ArgumentParser, kind: str, names: list[str], known: Collection[str]) -> list[str]:
    """The names on the command line, or all that are known. An unknown one ends the program."""
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no {kind} {unknown[0]!r}; choose from {', '.join(known)}")
    return names or list(known)


def corpus(index: str) -> list[Labelled]:
    try:
        return listed(fetch() / index)
    except CorpusError as error:
        raise SystemExit(str(error)) from None


def listed(index: Path) -> list[Labelled]:
    return [
        Labelled(label, index.parent / path) for label, path in map(str.split, index.read_text().splitlines())
    ]


@cache
def encoder_folder() -> Path:
    """The default encoder, fetched once and kept beside the corpus."""
    folder = fetch().with_name("encoder")
    if not (folder / MANIFEST).exists():
        try:
            install_encoder(DEFAULT_ENCODER, folder)
        except HamguardError as error:
            raise SystemExit(str(error)) from None
    return folder


def index_file(path: Path, mail: Iterable[Labelled]) -> Path:
    path.write_text("".join(f"{each.label} {each.path}\n" for each in mail))
    return path


def install(folder: Path) -> Installation:
    """With default settings, except that a retrain starts only when asked for."""
    installation = Installation(folder, retrain={"automatic": False})
    for name in "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED":  # As an installed copy would run.
        installation.environment.pop(name, None)
    return installation


def train(
    folder: Path, mail: Iterable[Labelled], *, encoder: bool = True, starter: bool = False
) -> Installation:
    """The starter has seen the benchmarks' mail, so it is on only where accuracy is not measured."""
    installation = install(folder)
    installation.environment["HAMGUARD_MODEL__STARTER"] = str(starter)
    if encoder:
        installation.run("encoder", "fetch", "--from", encoder_folder())
    installation.run("learn", "--index", index_file(folder / "train.index", mail))
    installation.run("retrain", "--max-fpr", BUDGET)
    return installation


def site_of(installation: Installation) -> Site:
    return Site.open(Home(installation.path))


def send(server: Server, way_in: str, message: bytes) -> object:
    """One message on a connection of its own."""
    if way_in == "spamd":
        return spamd_send(server.spamd, "CHECK", message)
    return {"smtp": smtp_send, "milter": milter_send}[way_in](getattr(server, way_in), message)


@dataclass(frozen=True)
class Finished:
    """A command that has run to its end."""

    output: str
    seconds: float
    cpu_seconds: float
    peak_bytes: int

    @classmethod
    def run(cls, command: Sequence[object], input: str = "", env: dict[str, str] | None = None) -> Self:
        # Through GNU time, because a process that we forked would count our own memory as its peak.
        with NamedTemporaryFile("r") as peak:
            timed = ["time", "--quiet", "--format=%M", f"--output={peak.name}", *map(str, command)]
            before, started = os.times(), time.perf_counter()
            done = subprocess.run(timed, input=input, env=env, text=True, capture_output=True)
            seconds, after = time.perf_counter() - started, os.times()
            if done.returncode > 2 or (done.returncode and done.stderr):  # bogofilter's 1 and 2 are verdicts.
                raise SystemExit(f"{command[0]} ended with status {done.returncode}. {done.stderr}")
            return cls(done.stdout, seconds, sum(after[2:4]) - sum(before[2:4]), int(peak.read()) << 10)


def seconds_of(action: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def with_descendants(*pids: int) -> list[psutil.Process]:
    parents = list(map(psutil.Process, pids))
    return [each for parent in parents for each in (parent, *parent.children(recursive=True))]


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    """User and system time, with that of the children that have ended."""
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def proportional_bytes(processes: Iterable[psutil.Process]) -> int:
    """PSS: resident memory, where a page that several processes share is divided among them."""
    return sum(process.memory_full_info().pss for process in processes)


def peak_bytes(process: psutil.Process) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) << 10


def workers_of(server: Server) -> list[psutil.Process]:
    """The supervisor starts the keeper first."""
    return sorted(server.processes()[0].children(), key=lambda each: (each.create_time(), each.pid))[1:]


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str

    def cells(self) -> list[str]:
        return [self.name, f"{rounded(self.value)} {self.unit}".strip()]


def rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """As Markdown, and each row as soon as it is known."""
    print(f"| {' | '.join(headings)} |\n|{' --- |' * len(headings)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def print_figures(figures: Iterable[Figure]) -> None:
    print_table(["Measure", "Result"], map(Figure.cells, figures))
