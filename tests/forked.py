"""The `hamguard` command in a fresh process that has most of its modules already.

Importing them is most of the time of a short command, or of a server's start.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

PRELOADED = (
    "hamguard_milter.cli.commands",
    "hamguard_milter.server.supervisor",
    "hamguard_milter.server.keeper",
    "hamguard_milter.server.console",
    "hamguard_milter.live.learning",
    "hamguard_milter.retrain.job",
    "hamguard_store.migrations",
    "rich.progress",
)

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__, *PRELOADED])


class Forked:
    """As much of `subprocess.Popen` as the tests use. `files` are the paths of the three standard streams."""

    def __init__(self, arguments, environment, files):
        self.args = arguments
        self._process = _processes.Process(target=_main, args=(arguments, environment, files))
        self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


def run_forked(arguments, environment, input):
    with TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        files[0].write_bytes(input)
        process = Forked(arguments, environment, files)
        try:
            status = process.wait()
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, status, *map(Path.read_bytes, files[1:]))


def start_forked(arguments, environment, log):
    log.write_bytes(b"")
    return Forked(arguments, environment, [os.devnull, os.devnull, log])


def _main(arguments, environment, files):
    # A module that is loaded already has switched off onnxruntime's telemetry, and will not do so again.
    switched_off = {"ORT_DISABLE_TELEMETRY": os.environ["ORT_DISABLE_TELEMETRY"]}
    path, loaded_from = (each.get("PYTHONPATH", "") for each in (environment, os.environ))
    os.environ.clear()
    os.environ.update(environment | switched_off)
    if path != loaded_from:
        # It may lead to another release.
        sys.path[:0] = filter(None, path.split(os.pathsep))
        for name in [name for name in sys.modules if name.startswith("hamguard_")]:
            del sys.modules[name]
    for number, file in enumerate(files):
        os.dup2(os.open(file, os.O_RDWR | os.O_CREAT), number)
    sys.stdin = os.fdopen(0)
    sys.stdout.reconfigure(encoding=environment.get("PYTHONIOENCODING"))
    sys.argv[1:] = arguments
    runpy.run_module("hamguard_milter", run_name="__main__")
