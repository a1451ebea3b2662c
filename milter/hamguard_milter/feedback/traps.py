"""Mail to spam traps waits on disk to be labelled, so that the sender never waits for the store."""

import json
import logging
import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from hamguard_learner.features.origin import Origin
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import Recorder, Report
from hamguard_milter.feedback.spool import ABANDONED_SECONDS, TURN_SECONDS, is_outage

log = logging.getLogger(__name__)

SETTLING_SECONDS = 0.5
"""By then its verdict is in the log, and it is learned with the signals that it had at delivery."""


@dataclass(frozen=True)
class Trapped:
    folder: Path

    def add(self, verdict_id: str, message: bytes, origin: Origin) -> None:
        """A file is a line of JSON about the client, and then the message."""
        self.folder.mkdir(0o700, exist_ok=True)
        draft = self.folder / f"{verdict_id}.draft"
        try:
            with draft.open("xb") as file:
                file.writelines((json.dumps(asdict(origin)).encode(), b"\n", message))
                file.flush()
                os.fsync(file.fileno())
            draft.rename(draft.with_suffix(".spam"))
        finally:
            draft.unlink(missing_ok=True)

    def collect(self, recorder: Recorder, after_seconds: float = SETTLING_SECONDS) -> None:
        """A file goes only when its label is on disk. Two processes may take the same one, to no harm."""
        turn_ends = time.monotonic() + TURN_SECONDS
        for path in sorted(self.folder.glob("*")):
            with suppress(FileNotFoundError):
                age = abs(time.time() - path.stat().st_mtime)
                if path.suffix == ".spam" and age >= after_seconds:
                    _take(recorder, path)
                elif age > ABANDONED_SECONDS:
                    path.unlink()
            if time.monotonic() > turn_ends:
                return


def _take(recorder: Recorder, path: Path) -> None:
    try:
        client, _, message = path.read_bytes().partition(b"\n")
    except PermissionError as error:  # A command that root ran has left it.
        log.warning("Could not read the trapped message %s: %s", path.stem, error.strerror)
        path.unlink()
        return
    try:
        recorder.record([Report(message, "spam", "trap", Channel.TRAP, origin=Origin(**json.loads(client)))])
    except Exception as error:
        if is_outage(error):
            raise
        log.warning("Could not learn the trapped message %s: %s", path.stem, error)
    path.unlink()
