"""The live folder: all that classifying needs, in files that are replaced whole.

Workers map the files, so they share one copy of the arrays, go on scoring while the database is down, and
swap models between two messages. `publisher.py` decides when they are written.
"""

import errno
import fcntl
import mmap
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hamguard_learner.errors import HamguardError
from hamguard_learner.model.archive import pack, unpack
from hamguard_learner.model.layer import Layer
from hamguard_learner.model.memory import Memory
from hamguard_learner.model.starter import shipped
from hamguard_learner.model.trained import Model
from hamguard_milter.live.options import Options
from hamguard_milter.live.revision import Revision, Stamp
from hamguard_milter.live.senders import Senders
from hamguard_milter.live.snapshot import Snapshot
from hamguard_milter.live.watched import Watched, file_version, map_file
from hamguard_milter.rules.index import RuleIndex

WAIT_SECONDS = 120
"""For another writer, which may be replaying many labels or be stuck on a silent store."""
_SPARE_BYTES = 4 << 20
_SNAPSHOT_FIELDS = "model_id", "model_file", "lacking", "drifting", "promoted"


class LiveFolder:
    def __init__(self, path: Path, wait_seconds: float = WAIT_SECONDS) -> None:
        self.path, self._wait_seconds = path, wait_seconds
        self._scoring = Watched(path / "scoring", self._load_scoring)
        self._rules = Watched(path / "rules", _load_rules)
        self._contacts = Watched(path / "contacts", _load_contacts)
        self._model: tuple[object, Model] | None = None

    def current(self) -> Snapshot | None:
        """None until this machine has a sound copy of the model, the rules and the contacts."""
        scoring = self._read_scoring()
        return scoring[1] if scoring and self._rules.get() and self._contacts.get() else None

    def senders(self) -> Senders:
        rules, contacts = self._rules.get(), self._contacts.get()
        return Senders(rules[1], contacts[1]) if rules and contacts else Senders()

    def revision(self) -> Revision | None:
        """What the files were made from. None if one of them is missing or damaged."""
        scoring, rules, contacts = self._read_scoring(), self._rules.get(), self._contacts.get()
        sound = self._scoring.sound and self._rules.sound and self._contacts.sound
        if scoring and rules and contacts and sound and not self._model_changed(scoring[1]):
            return Revision.from_stamps(scoring[0], rules[0], contacts[0])
        return None

    def options(self, fingerprint: str) -> Options | None:
        """The options last written, if they came from the settings that have this fingerprint."""
        with suppress(OSError, HamguardError):
            meta, _ = unpack((self.path / "options").read_bytes())
            if meta["fingerprint"] == fingerprint:
                return Options.from_json(meta["options"])
        return None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Writers take turns, and each reads the store in its turn, so the files never go back in time."""
        self.path.mkdir(parents=True, exist_ok=True)
        folder = os.open(self.path, os.O_RDONLY)
        try:
            self._lock(folder)
            yield
        finally:
            os.close(folder)

    def write_scoring(self, snapshot: Snapshot, revision: Revision) -> None:
        if snapshot.model is not None:
            try:
                self._read_model(snapshot.model_file)
            except (OSError, ValueError, HamguardError):
                self._replace(snapshot.model_file, snapshot.model.to_bytes())
        meta = {name: getattr(snapshot, name) for name in _SNAPSHOT_FIELDS}
        layer = np.frombuffer(snapshot.layer.to_bytes() if snapshot.layer else b"", np.uint8)
        self._replace(
            "scoring",
            pack(meta | {"stamp": revision.of_scoring}, {"layer": layer} | snapshot.labelled.to_arrays()),
        )
        # The model before this one stays, for a reader that has just opened the file that names it.
        others = [path for path in self.path.glob("model-*") if path.name != snapshot.model_file]
        for path in sorted(others, key=lambda path: path.stat().st_mtime)[:-1]:
            path.unlink()

    def write_rules(self, rules: RuleIndex, revision: Revision) -> None:
        self._replace("rules", pack({"index": rules.meta, "stamp": revision.of_rules}, rules.arrays))

    def write_contacts(self, keys: NDArray[np.int64], revision: Revision) -> None:
        self._replace("contacts", pack({"stamp": revision.of_contacts}, {"contacts": keys}))

    def write_options(self, options: Options, fingerprint: str) -> None:
        self._replace("options", pack({"options": asdict(options), "fingerprint": fingerprint}, {}))

    def _lock(self, folder: int) -> None:
        deadline = time.monotonic() + self._wait_seconds
        while True:
            with suppress(BlockingIOError):
                return fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if time.monotonic() > deadline:
                raise TimeoutError(f"Another process has not let go of {self.path}. Is the store silent?")
            time.sleep(0.005)

    def _read_scoring(self) -> tuple[Stamp, Snapshot] | None:
        scoring = self._scoring.get()
        if scoring and self._model_changed(scoring[1]) and file_version(self.path / scoring[1].model_file):
            self._scoring.forget()
            return self._scoring.get()
        return scoring

    def _read_model(self, name: str) -> Model:
        identity = self._identify(name)
        if self._model is None or self._model[0] != identity:
            self._model = identity, Model.from_archive(*unpack(map_file(self.path / name)))
        return self._model[1]

    def _model_changed(self, snapshot: Snapshot) -> bool:
        """Whether the model's file is no longer the one that was mapped."""
        name = snapshot.model_file
        return bool(name and self._model and self._model[0] != self._identify(name))

    def _identify(self, name: str) -> object:
        return name, file_version(self.path / name)

    def _replace(self, name: str, data: bytes) -> None:
        draft = self.path / "draft"
        draft.unlink(missing_ok=True)  # One that root left behind could not be written to.
        # The disk may be the one that mail is delivered to, and mail needs the room more.
        if shutil.disk_usage(self.path).free < len(data) + min(len(data), _SPARE_BYTES):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.path / name))
        try:
            draft.write_bytes(data)
            draft.replace(self.path / name)
        finally:
            draft.unlink(missing_ok=True)

    def _load_scoring(self, data: mmap.mmap) -> tuple[Stamp, Snapshot]:
        meta, arrays = unpack(data)
        stamp, has_model = meta["stamp"], meta["model_id"] is not None
        return stamp, Snapshot(
            model=self._read_model(meta["model_file"]) if has_model else None,
            layer=Layer.from_bytes(arrays["layer"].data) if has_model else None,
            starter=shipped() if stamp["starter"] else None,
            labelled=Memory.from_arrays(arrays),
            budgets=(stamp["max_fpr"], *stamp["domain_budgets"]),
            **{name: meta[name] for name in _SNAPSHOT_FIELDS},
        )


def _load_rules(data: mmap.mmap) -> tuple[Stamp, RuleIndex]:
    meta, arrays = unpack(data)
    return meta["stamp"], RuleIndex(**meta["index"], arrays=arrays)


def _load_contacts(data: mmap.mmap) -> tuple[Stamp, NDArray[np.int64]]:
    meta, arrays = unpack(data)
    return meta["stamp"], arrays["contacts"]
