"""A long job that the keeper runs in a process of its own, at low priority and one at a time."""

import os
import signal
import subprocess
import sys

from hamguard_milter.home import Home
from hamguard_milter.server.process import end_with, start_logging


class BackgroundJob:
    """Runs a module as a program. Its first argument is the keeper's process id, for `begin_job`."""

    def __init__(self, home: Home, module: str) -> None:
        self._home = home
        self._module = module
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self, *arguments: str) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", self._module, str(os.getpid()), *arguments],
            env={**os.environ, "HAMGUARD_HOME": str(self._home.path)},
        )

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()


def begin_job(keeper: str, when_stopped: str | None = None) -> None:
    os.nice(10)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(when_stopped))  # So that a lease is given back.
    start_logging()
    end_with(int(keeper))
