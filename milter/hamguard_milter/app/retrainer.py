"""Retraining in a process of its own, so that its memory is given back and mail does not wait for it."""

import logging
import os
import signal
import subprocess
import sys
import time

from hamguard_learner.errors import HamguardError
from hamguard_milter.app.process import end_with, start_logging
from hamguard_milter.home import Home
from hamguard_milter.service.schedule import Due, retrain_due
from hamguard_milter.service.site import Site
from hamguard_store import StoreError

log = logging.getLogger("hamguard_milter.app.retrainer")

QUIET_SECONDS = 3
PATIENCE_SECONDS = 600
"""A retrain waits for a pause in a burst of labels, such as an import, but no longer than this."""
RETRY_SECONDS = 30


class Retrainer:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._process: subprocess.Popen[bytes] | None = None
        self._due: Due | None = None
        self._due_since = self._quiet_since = self._started = 0.0

    def start_if_due(self, drifting: bool) -> None:
        if self._process and self._process.poll() is None:
            return
        now, due = time.monotonic(), retrain_due(self._site, drifting)
        if self._due is None:
            self._due_since = now
        if due != self._due:
            self._due, self._quiet_since, self._started = due, now, 0.0
        calm = now - self._quiet_since >= QUIET_SECONDS or now - self._due_since >= PATIENCE_SECONDS
        if due and (due.urgent or calm) and (not self._started or now - self._started >= RETRY_SECONDS):
            self._due_since = self._started = now
            command = [sys.executable, "-P", "-m", __name__, due.cause, str(due.last_run), str(os.getpid())]
            self._process = subprocess.Popen(
                command, env={**os.environ, "HAMGUARD_HOME": str(self._site.home.path)}
            )

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()


def _main(cause: str, last_run: str, parent: str) -> None:
    os.nice(10)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("The retrain was stopped with the server."))
    start_logging()
    end_with(int(parent))
    from hamguard_milter.service.retrain import retrain_unless_done  # Keeps scikit-learn out of the keeper.

    try:
        version = retrain_unless_done(Site.open(Home.from_environment()), cause, int(last_run))
    except (HamguardError, StoreError) as error:
        log.error("The retrain (%s) failed: %s", cause, error)
        sys.exit(1)
    if version:
        log.info(
            "Model %d (%s) %s. %s",
            version.id,
            cause,
            "is live" if version.live else "was not promoted",
            version.reason,
        )


if __name__ == "__main__":
    _main(*sys.argv[1:])
