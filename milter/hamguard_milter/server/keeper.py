"""The keeper: one process on each node that learns from reports, publishes, and runs the schedule."""

import logging
import signal
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.accounts import tell_of_new
from hamguard_milter.admin.budget import note_budgets
from hamguard_milter.admin.expiry import expire_site
from hamguard_milter.admin.mailings.schedule import Post
from hamguard_milter.live.publisher import Publisher
from hamguard_milter.server.following import Derived
from hamguard_milter.server.retrainer import Retrainer
from hamguard_milter.server.syncer import Syncer
from hamguard_milter.site import Site
from hamguard_store import StoreError, StoreLocked

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2


class Chore:
    """A job that is done again and again. The same failure is logged once, not each time."""

    def __init__(self, name: str, job: Callable[[], object]) -> None:
        self.name = name
        self._job = job
        self._failure = ""

    def run(self) -> Exception | None:
        """Returns what it failed with, if it did."""
        try:
            self._job()
        except Exception as error:
            if repr(error) != self._failure:
                explained = isinstance(error, HamguardError | StoreError | OSError)
                log.error("Could not %s: %s", self.name, error, exc_info=not explained)
            self._failure = repr(error)
            return error
        if self._failure:
            log.info("Able to %s again", self.name)
        self._failure = ""
        return None

    def repeat(self, seconds: float, stop: threading.Event) -> threading.Thread:
        """In a thread of its own, from now on. The wait is not by the calendar's clock, which can jump."""

        def loop() -> None:
            self.run()
            while not stop.wait(seconds):
                self.run()

        thread = threading.Thread(target=loop, name=self.name, daemon=True)
        thread.start()
        return thread


def run_keeper(site: Callable[[], Site], ready: Callable[[], object]) -> None:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    store, home = site().store, site().home
    publisher = Derived(site, lambda now: Publisher(store, now.live, now.options, now.fingerprint))
    retrainer, syncer = Retrainer(store, home), Syncer(home)
    post, noting_once = Post(), Derived(site, lambda now: cache(partial(note_budgets, store, now.options)))
    publishing = Chore("publish the live model", lambda: publisher().refresh())
    # Another process may be migrating the store. That is no outage, for which mail might pass unscored.
    while isinstance(publishing.run(), StoreLocked) and not site().live.current():
        if stop.wait(POLL_SECONDS):
            break
    ready()

    chores: list[tuple[float, str, Callable[[], object]]] = [
        (1, "start a retrain", lambda: retrainer.start_if_due(site().settings, publisher().drifting)),
        (1, "start a sync", lambda: syncer.start_if_due(site().settings.sync)),
        (1, "note the budgets", lambda: noting_once()()),
        (POLL_SECONDS, "learn trapped mail", lambda: site().trapped.collect(site().recorder)),
        (5, "tell of paused accounts", lambda: tell_of_new(replace(site(), has_keeper=True))),
        (20, "send digests and reports", lambda: post.send_due(replace(site(), has_keeper=True))),
        (3600, "expire old data", lambda: expire_site(site())),
    ]
    threads = [Chore(name, job).repeat(seconds, stop) for seconds, name, job in chores]
    collecting = Chore("take reports from the spool", lambda: site().spool.collect(site().recorder))
    while not stop.wait(POLL_SECONDS):
        collecting.run()
        publishing.run()
    for thread in threads:
        thread.join()
    retrainer.stop()
    syncer.stop()
