"""The scheduled sync, in a process of its own, so that a slow mailbox never holds up the keeper."""

import logging
import os
import signal
import subprocess
import sys

from hamguard_learner.errors import HamguardError
from hamguard_milter.app.process import end_with, start_logging
from hamguard_milter.home import Home
from hamguard_milter.service.site import Site
from hamguard_store import StoreError

log = logging.getLogger("hamguard_milter.app.syncer")


class Syncer:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._process: subprocess.Popen[bytes] | None = None

    def start_if_idle(self) -> None:
        if self._site.settings.sync.sources and not (self._process and self._process.poll() is None):
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(os.getpid())],
                env={**os.environ, "HAMGUARD_HOME": str(self._site.home.path)},
            )

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()


def _main(parent: str) -> None:
    os.nice(10)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # So that the lease is given back.
    start_logging()
    end_with(int(parent))
    from hamguard_milter.service.sync.sources import sync

    try:
        site = Site.open(Home.from_environment())
        results = sync(site, site.settings.sync.sources)
    except (HamguardError, StoreError, OSError) as error:
        log.error("The sync failed: %s", error)
        sys.exit(1)
    for synced in results:
        if synced.ham or synced.spam:
            log.info("Synced %a: %d ham, %d spam", synced.account, synced.ham, synced.spam)
        if synced.problems:
            log.error("Could not sync all of %a: %a", synced.account, synced.problems[0])


if __name__ == "__main__":
    _main(*sys.argv[1:])
