"""Running a computation in a forked process, which shares our memory but not our GIL."""

import gc
import os
import pickle
import signal
import traceback
from collections.abc import Callable
from typing import NoReturn, TypeVar, cast

T = TypeVar("T")

PATIENCE_SECONDS = 60


def forked(compute: Callable[[], T]) -> T:
    """Wait for the result. `compute` may use no file, and no lock: its holder would not be forked."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe:
        try:
            if (child := os.fork()) == 0:
                _answer(compute, writing)
        finally:
            os.close(writing)
        answer = pipe.read()
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        raise ChildProcessError(f"It ended with status {status}. {answer.decode(errors='replace')}")
    return cast(T, pickle.loads(answer))


def _answer(compute: Callable[[], object], writing: int) -> NoReturn:
    status = 1
    try:
        gc.disable()  # No finaliser may touch the parent's database connections.
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(PATIENCE_SECONDS)
        # A client sees its connection close only when every process has closed it.
        os.closerange(3, writing)
        os.closerange(writing + 1, max(map(int, os.listdir("/dev/fd"))) + 1)  # noqa: PTH208
        with os.fdopen(writing, "wb") as pipe:
            try:
                pipe.write(pickle.dumps(compute()))
                status = 0
            except Exception:
                pipe.write(traceback.format_exc().encode(errors="replace"))
    finally:
        os._exit(status)
