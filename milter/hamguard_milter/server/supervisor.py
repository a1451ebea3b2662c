"""`hamguard serve`: bind the sockets, start the other processes, and replace any that dies."""

import gc
import importlib
import logging
import math
import multiprocessing
import os
import signal
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from hamguard_milter.admin.libraries import LIBRARIES, missing_libraries
from hamguard_milter.admin.status.troubles import Bulletin
from hamguard_milter.config import Address, Settings
from hamguard_milter.filter.counters import Counters
from hamguard_milter.home import Home
from hamguard_milter.live.folder import LiveFolder
from hamguard_milter.protocols.listening import listen, listeners
from hamguard_milter.server.following import Following
from hamguard_milter.server.process import end_with, start_logging
from hamguard_milter.server.reloading import Reloading
from hamguard_milter.server.worker import run_worker

log = logging.getLogger(__name__)

START_SECONDS = 60
"""For the keeper to load its libraries."""
CATCH_UP_SECONDS = 10
"""How long mail then waits for it to bring the live folder up to date.
With no folder, mail waits until the keeper has built one or failed, as a migration can take minutes."""
LAST_WRITES_SECONDS = 60
"""After the drain, for a worker to store its last verdicts and reports."""
RESTART_SECONDS = 1

# Forked, so that workers share the imported code. This process starts no thread and opens no database.
_processes = multiprocessing.get_context("fork")


@dataclass
class Child:
    name: str
    job: Callable[[], None]
    process: BaseProcess | None = None
    started: float = 0.0

    def start(self) -> None:
        self.process = _processes.Process(target=self._run, args=(os.getpid(),), name=self.name)
        self.started = time.monotonic()
        self.process.start()

    def _run(self, supervisor: int) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process; the supervisor acts.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        end_with(supervisor)
        self.job()


def serve(home: Home, configure: Callable[[Settings], Settings]) -> None:
    """Run until SIGTERM or SIGINT, then let the messages under way finish. `configure` adds the options."""
    received: list[int] = []
    signal.signal(signal.SIGHUP, lambda number, _: received.append(number))
    start_logging()
    reloading = Reloading(home, configure)
    site = reloading.start()
    for name in missing_libraries():
        log.warning("%s Run hamguard doctor.", LIBRARIES[name].without)
    addresses = listeners(site().settings)
    sockets = {name: listen(Address.parse(address)) for name, address in addresses.items()}

    stopping: list[int] = []
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda number, _: stopping.append(number))
    gc.freeze()  # The collector would otherwise write to, and so copy, every shared page.
    gc.set_threshold(700)  # Python's usual pace again, as garbage here may hold whole messages.
    counters, bulletin = Counters(site().settings.listen.workers), Bulletin(home)
    loaded, published = _processes.Semaphore(0), _processes.Semaphore(0)
    children = [Child("keeper", partial(_keep, site, sockets, loaded.release, published.release))]
    try:
        reloading.announce()
        bulletin.post([])
        children[0].start()
        # No message should pass unscored only because it came before the first model was published.
        can_score = LiveFolder(home.live).current() is not None
        # The store's time starts once the keeper has its libraries, which is slow on a busy machine.
        catching_up = CATCH_UP_SECONDS if can_score else math.inf
        for step, seconds in (loaded, START_SECONDS), (published, catching_up):
            deadline = time.monotonic() + seconds
            while not (step.acquire(timeout=0.2) or stopping or time.monotonic() > deadline):
                _replace_dead(children)
        for child in _servers(site, sockets, counters):
            children.append(child)
            child.start()
        log.info("Listening: %s", ", ".join(f"{name} on {address}" for name, address in addresses.items()))
        while not stopping:
            wait([child.process.sentinel for child in children if child.process], 0.2)
            bulletin.post(counters.troubles())
            if received:
                received.clear()
                reloading.reload()
            if not stopping:
                _replace_dead(children)
    finally:
        for listener in sockets.values():
            listener.close()
        patience = site().settings.limits.drain_seconds + LAST_WRITES_SECONDS
        _stop([child.process for child in children if child.process], patience)
        bulletin.withdraw()
        reloading.end()


def _servers(site: Following, sockets: dict[str, socket.socket], counters: Counters) -> list[Child]:
    workers = range(site().settings.listen.workers if sockets.keys() - {"http"} else 0)
    children = [Child(f"worker {n + 1}", partial(_work, site, sockets, counters, n)) for n in workers]
    if "http" in sockets:
        children.append(Child("console", partial(_console, site, sockets, counters)))
    return children


def _work(site: Following, sockets: dict[str, socket.socket], counters: Counters, number: int) -> None:
    if console := sockets.pop("http", None):
        console.close()
    run_worker(site, sockets, counters, number)


def _console(site: Following, sockets: dict[str, socket.socket], counters: Counters) -> None:
    from hamguard_milter.server.console import run_console  # Keeps FastAPI out of the workers.

    console = sockets.pop("http")
    for listener in sockets.values():
        listener.close()
    run_console(site, console, counters)


def _keep(
    site: Following, sockets: dict[str, socket.socket], loaded: Callable[[], None], ready: Callable[[], None]
) -> None:
    from hamguard_milter.server.keeper import run_keeper

    for listener in sockets.values():
        listener.close()
    importlib.import_module("hamguard_milter.live.learning")  # So that no report waits for river to load.
    loaded()
    run_keeper(site, ready)


def _replace_dead(children: list[Child]) -> None:
    for child in children:
        if child.process and not child.process.is_alive():
            log.error("The %s ended with status %s; starting another", child.name, child.process.exitcode)
            child.process.close()
            child.process = None
        if child.process is None and time.monotonic() - child.started >= RESTART_SECONDS:
            child.start()


def _stop(processes: list[BaseProcess], patience: float) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + patience
    for process in processes:
        process.join(max(deadline - time.monotonic(), 0))
        process.kill()
