"""How the running service behaves: `python -m benchmarks.service [PART...]`. Run it on a quiet machine."""

import argparse
import base64
import multiprocessing
import random
import shutil
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import generated
from benchmarks.measuring import (
    MB,
    SETTLE_SECONDS,
    Figure,
    Finished,
    Labelled,
    chosen,
    corpus,
    cpu_seconds,
    install,
    peak_bytes,
    print_figures,
    proportional_bytes,
    seconds_of,
    send,
    site_of,
    train,
    workers_of,
)
from hamguard_learner.model.memory import CAPACITY as REMEMBERED_REPORTS
from hamguard_milter.retrain.versions import list_versions, promote, request_retrain
from tests import files
from tests.learner import messages
from tests.learner.mail import hostile
from tests.letters import letter, zipped
from tests.peers import NextHop, as_sent, spamd_send, wait_until
from tests.server import COMMAND, Installation, Server

WAYS_IN = "milter", "spamd", "smtp"
PAUSE_SECONDS = 0.005
IDLE_SECONDS = 15
WARM_UP = 10_000
LONG_RUN = 200_000
TRIES = 5
CLIENTS = 8
FLOOD = 20

HUGE = 63 * MB
HOSTILE: dict[str, Callable[[], bytes]] = {
    "A 60 MB attachment": lambda: with_attachment(60 * MB),
    "10,000 parts": lambda: messages.multipart([b"\npart %d" % n for n in range(10_000)]),
    "2,000 levels of parts": lambda: hostile.nested(b"The innermost text", 2000),
    "63 MB of header": lambda: b"X-Junk: %b\n" % (b"a" * 54) * (HUGE // 64) + messages.message("Text"),
    "63 MB of delimiter lines": lambda: messages.multipart([b"\n--" * (HUGE // 4)]),
    "63 MB of dots": lambda: messages.message(b".\n" * (HUGE // 4)),
    "63 MB of links": lambda: messages.message(hostile.numbered(b"http://#.example\n", HUGE * 5 // 6)),
    "63 MB of unclosed tags": lambda: messages.page(hostile.numbered(b"<b id=#><p>x\n", HUGE * 3 // 4)),
    "Ten zips that never end": lambda: letter(files={f"{n}.zip": files.slow_zip() for n in range(10)}),
    "4,000 PDFs": lambda: letter(files={f"{n}.pdf": files.pdf(f"Page {n}") for n in range(4000)}),
    "An archive of 250 MB of zeros": lambda: letter(
        files={"a.zip": zipped({"a.tar": files.tarred({"a": bytes(250 * MB)})})}
    ),
}


@dataclass(frozen=True)
class Bench:
    """A trained installation for one part to use up, and mail that it has not seen."""

    installation: Installation
    test: Sequence[Labelled]
    messages: Sequence[bytes]


def start_up(bench: Bench) -> Iterator[Figure]:
    command = [*COMMAND, "score", bench.test[0].path]
    runs = [Finished.run(command, env=bench.installation.environment) for _ in range(21)]
    yield Figure("`hamguard score` on one message", statistics.median(run.seconds for run in runs), "s")


def memory(bench: Bench) -> Iterator[Figure]:
    """Mostly by spamd, the quickest way in. Growth is counted once the caches have warmed up."""

    def deliver(turn: tuple[str, bytes]) -> None:
        send(server, *turn)
        hop.received.clear()

    def resident_after(count: int) -> int:
        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(deliver, islice(turns, count)))
        time.sleep(SETTLE_SECONDS)
        return int(worker.memory_info().rss)

    turns = zip(cycle(["milter", "smtp", *["spamd"] * 9]), cycle(bench.messages))
    with NextHop() as hop, bench.installation.serving(*WAYS_IN, options=["--relay", hop.url]) as server:
        (worker,) = workers_of(server)
        warm, halfway, last = map(resident_after, (WARM_UP, LONG_RUN // 2, LONG_RUN // 2))
        yield Figure("A worker's memory, RSS", last / MB, "MB")
        yield Figure("A worker's memory, PSS", proportional_bytes([worker]) / MB, "MB")
        yield Figure(f"Growth over the first {LONG_RUN // 2:,} messages", (halfway - warm) / MB, "MB")
        yield Figure(f"Growth over the next {LONG_RUN // 2:,}", (last - halfway) / MB, "MB")


def workers(bench: Bench) -> Iterator[Figure]:
    """The clients share the cores with the server."""
    messages = list(bench.messages) * 5
    for count in 1, 2:
        with bench.installation.serving("spamd", options=["--workers", count]) as server:
            send(server, "spamd", messages[0])
            before, started = [cpu_seconds([each]) for each in workers_of(server)], time.perf_counter()
            with ThreadPoolExecutor(CLIENTS) as clients:
                list(clients.map(lambda message: send(server, "spamd", message), messages))
            seconds = time.perf_counter() - started
            used = np.array([cpu_seconds([each]) for each in workers_of(server)]) - before
            name = f"`--workers {count}`"
            yield Figure(f"{name}, messages a second", len(messages) / seconds, "")
            yield Figure(f"{name}, cores used by workers", used.sum() / seconds, "")
            yield Figure(f"{name}, PSS of all processes", proportional_bytes(server.processes()) / MB, "MB")


def retraining(bench: Bench) -> Iterator[Figure]:
    site = site_of(bench.installation)
    with bench.installation.serving("milter") as server:
        keeper = min(server.processes()[1:], key=lambda process: process.create_time())
        latencies(server, bench.messages, lasting(2))
        idle = np.percentile(latencies(server, bench.messages, lasting(IDLE_SECONDS)), 99)
        request_retrain(site.store)
        (retrainer,) = wait_until(keeper.children)
        busy = np.percentile(latencies(server, bench.messages, retrainer.is_running), 99)
    if len(list_versions(site.store)) != 2:
        raise SystemExit(f"The retrain made no model. {server.log}")
    yield Figure("p99 latency, idle", 1000 * idle, "ms")
    yield Figure("p99 latency, while retraining", 1000 * busy, "ms")
    yield Figure("p99 while retraining against idle", busy / idle, "times")


def feedback(bench: Bench) -> Iterator[Figure]:
    installation, site = bench.installation, site_of(bench.installation)
    spam = [each.sent() for each in bench.test if each.label == "spam"]
    installation.run("retrain")
    yield from reactions(installation, spam[::3], "")
    # The most that is remembered, and as many labels since the retrain as would start the next.
    reports = generated.generate(bench.test, REMEMBERED_REPORTS + site.settings.retrain.after_labels)
    generated.store(site, islice(reports, REMEMBERED_REPORTS), reported=True)
    yield from reactions(installation, spam[1::3], f", with {REMEMBERED_REPORTS:,} labels since the model")
    for _ in range(2):
        installation.run("retrain")
    generated.store(site, reports, reported=True)
    yield from reactions(installation, spam[2::3], f", with {REMEMBERED_REPORTS:,} reports remembered")


def hostile_input(bench: Bench) -> Iterator[Figure]:
    """The worst of the three ways in. Another process sends it, while this one sends ordinary mail."""

    def trial(way_in: str, message: bytes) -> tuple[float, float]:
        sender = multiprocessing.get_context("fork").Process(target=send, args=(server, way_in, message))
        started = time.perf_counter()
        sender.start()
        waits = latencies(server, bench.messages, sender.is_alive)
        if sender.exitcode or '"reason": "unscored"' in server.log:
            raise SystemExit(f"The message got no verdict. {server.log[-2000:]}")
        return time.perf_counter() - started, max(waits)

    with bench.installation.serving(*WAYS_IN, options=["--relay", "maildir:"]) as server:
        idle = [max(latencies(server, bench.messages, lasting(3))) for _ in range(2)]
        yield Figure("Ordinary mail alone, longest", 1000 * idle[-1], "ms")
        for name, build in HOSTILE.items():
            message = as_sent(build())
            seconds, wait = np.max([trial(way_in, message) for way_in in WAYS_IN], axis=0)
            yield Figure(f"{name}, answered in", seconds, "s")
            yield Figure(f"{name}, longest for other mail", 1000 * wait, "ms")
        slow, honest = (
            as_sent(letter(files={"a.zip": each})) for each in (files.slow_zip(), zipped({"a": "a"}))
        )
        with ThreadPoolExecutor(FLOOD) as senders:
            flood = [senders.submit(send, server, "milter", slow) for _ in range(FLOOD)]
            waits = latencies(server, [honest], lambda: not all(each.done() for each in flood))
        yield Figure(f"{FLOOD} slow zips at once, longest for another zip", 1000 * max(waits), "ms")
        yield Figure("The worker's peak RSS on those", peak_bytes(workers_of(server)[0]) / MB, "MB")


def reactions(installation: Installation, spam: Sequence[bytes], condition: str) -> Iterator[Figure]:
    """From the start of the request until a message is seen to get the new verdict or the new model."""

    def headers(message: bytes) -> bytes:
        return spamd_send(server.spamd, "HEADERS", message).body

    def report(message: bytes, label: str) -> None:
        spamd_send(server.spamd, "TELL", message, {"Message-class": label, "Set": "local"})
        wait_until(lambda: (b"X-Spam-Flag" in headers(message)) == (label == "spam"))

    def swap(model: int) -> None:
        promote(site.store, model)
        wait_until(lambda: b"model=%d;" % model in headers(spam[0]))

    site = site_of(installation)
    newest, previous = (version.id for version in list_versions(site.store)[:2])
    promote(site.store, newest)
    with installation.serving("spamd") as server:
        junked = list(islice((message for message in spam if b"X-Spam-Flag" in headers(message)), TRIES))
        times = {
            "Report to changed verdict": [seconds_of(report, message, "ham") for message in junked],
            "Changed label to changed verdict": [seconds_of(report, message, "spam") for message in junked],
            "Promotion to swap": [
                seconds_of(swap, model) for model in islice(cycle([previous, newest]), TRIES)
            ],
        }
    for name, seconds in times.items():
        yield Figure(f"{name}{condition}, slowest of {TRIES}", max(seconds), "s")


def latencies(server: Server, messages: Sequence[bytes], going_on: Callable[[], bool]) -> list[float]:
    taken: list[float] = []
    while going_on():
        taken.append(seconds_of(send, server, "milter", messages[len(taken) % len(messages)]))
        time.sleep(PAUSE_SECONDS)
    return taken


def lasting(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() < end


def with_attachment(size: int) -> bytes:
    """`size` is of the attachment as it is sent, in base64."""
    encoded = base64.encodebytes(random.Random(0).randbytes(size * 57 // 78))
    header = b"Content-Type: application/pdf\nContent-Transfer-Encoding: base64\n\n"
    return messages.multipart([b"\nThe report is attached.", header + encoded])


PARTS = {
    "start-up": start_up,
    "retraining": retraining,
    "workers": workers,
    "feedback": feedback,
    "hostile": hostile_input,
    "memory": memory,
}


def figures(names: Sequence[str]) -> Iterator[Figure]:
    test = corpus("test.index")
    messages = [each.sent() for each in test]
    with TemporaryDirectory(prefix="hamguard-service-") as folder:
        trained = train(Path(folder, "trained"), corpus("train.index"))
        for name in names:
            copy = install(shutil.copytree(trained.path, Path(folder, name)))
            yield from PARTS[name](Bench(copy, test, messages))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.service", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; all by default")
    names = list(dict.fromkeys(chosen(parser, "part", parser.parse_args().parts, PARTS)))
    print_figures(figures(names))


if __name__ == "__main__":
    main()
