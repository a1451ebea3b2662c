"""The `hamguard` command in a fresh process that has the large libraries already.

Importing them is most of a short command's time. None of hamguard is loaded beforehand.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

LIBRARIES = (
    "alembic.command",
    "pydantic_settings",
    "rich.progress",
    "sklearn.linear_model",
    "sklearn.model_selection",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
    "typer",
)

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__, *LIBRARIES])


def run_forked(arguments, environment, input):
    with TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        files[0].write_bytes(input)
        process = _processes.Process(target=_main, args=(arguments, environment, files))
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, *map(Path.read_bytes, files[1:]))


def _main(arguments, environment, files):
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    for number, path in enumerate(files):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
    sys.stdin = os.fdopen(0)
    sys.stdout.reconfigure(encoding=environment.get("PYTHONIOENCODING"))
    sys.argv[1:] = arguments
    runpy.run_module("hamguard_milter", run_name="__main__")
