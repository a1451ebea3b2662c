"""The live folder: all that classifying needs, in files that are replaced whole.

Workers map the files, so they share one copy of the arrays, go on scoring while the database is down, and
swap models between two messages. `publisher.py` decides when they are written. During an upgrade, two
releases use the same folder, so each must be able to read what the other writes.
"""

import fcntl
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from hamguard_learner.errors import HamguardError
from hamguard_learner.model.archive import pack, unpack
from hamguard_learner.model.memory import Memory
from hamguard_learner.model.scorer import Layer
from hamguard_learner.model.starter import shipped
from hamguard_learner.model.trained import Model
from hamguard_milter.live.options import Options
from hamguard_milter.live.revision import Revision, Stamp
from hamguard_milter.live.senders import Senders
from hamguard_milter.live.snapshot import Snapshot
from hamguard_milter.live.watched import Watched, file_version, map_file

_SNAPSHOT_FIELDS = "model_id", "model_file", "lacking", "drifting"


class LiveFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._scoring = Watched(path / "scoring", self._load_scoring)
        self._senders = Watched(path / "senders", _load_senders)
        self._model: tuple[object, Model] | None = None

    def current(self) -> Snapshot | None:
        """None until something sound has been published on this machine."""
        scoring = self._read_scoring()
        return scoring[1] if scoring else None

    def senders(self) -> Senders:
        contents = self._senders.get()
        return contents[1] if contents else Senders()

    def revision(self) -> Revision | None:
        """What the files were made from. None if one of them is missing or damaged."""
        scoring, senders = self._read_scoring(), self._senders.get()
        if scoring and senders and self._scoring.sound and self._senders.sound:
            return None if self._model_changed(scoring[1]) else Revision.from_stamps(scoring[0], senders[0])
        return None

    def options(self, fingerprint: str) -> Options | None:
        """The options last written, if they came from the settings that have this fingerprint."""
        with suppress(OSError, HamguardError, TypeError):  # TypeError: another release has other options.
            meta, _ = unpack((self.path / "options").read_bytes())
            if meta["fingerprint"] == fingerprint:
                options = Options(**meta["options"])
                return replace(options, traps=tuple(options.traps))
        return None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Writers take turns, and each reads the store in its turn, so the files never go back in time."""
        self.path.mkdir(exist_ok=True)
        folder = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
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
            pack(meta | {"stamp": revision.scoring}, {"layer": layer} | snapshot.labelled.to_arrays()),
        )
        # The model before this one stays, for a reader that has just opened the file that names it.
        others = [path for path in self.path.glob("model-*") if path.name != snapshot.model_file]
        for path in sorted(others, key=lambda path: path.stat().st_mtime)[:-1]:
            path.unlink()

    def write_senders(self, senders: Senders, revision: Revision) -> None:
        meta = {"rules": [[*key, kind] for key, kind in senders.rules.items()], "stamp": revision.senders}
        self._replace("senders", pack(meta, {"contacts": senders.contacts}))

    def write_options(self, options: Options, fingerprint: str) -> None:
        self._replace("options", pack({"options": asdict(options), "fingerprint": fingerprint}, {}))

    def _read_scoring(self) -> tuple[Stamp, Snapshot] | None:
        scoring = self._scoring.get()
        if scoring and self._model_changed(scoring[1]) and file_version(self.path / scoring[1].model_file):
            self._scoring.forget()
            return self._scoring.get()
        return scoring

    def _read_model(self, name: str) -> Model:
        identity = self._identify(name)
        if self._model is None or self._model[0] != identity:
            self._model = identity, Model.from_bytes(map_file(self.path / name))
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
        draft.write_bytes(data)
        draft.replace(self.path / name)

    def _load_scoring(self, data: mmap.mmap) -> tuple[Stamp, Snapshot]:
        meta, arrays = unpack(data)
        snapshot = Snapshot(
            promoted=meta["stamp"]["model"], **{name: meta[name] for name in _SNAPSHOT_FIELDS}
        )
        if meta["stamp"].get("starter"):
            snapshot = replace(snapshot, starter=shipped(), labelled=Memory.from_arrays(arrays))
        if snapshot.model_id is not None:
            layer = Layer.from_bytes(arrays["layer"].data)
            snapshot = replace(snapshot, model=self._read_model(snapshot.model_file), layer=layer)
        return meta["stamp"], snapshot


def _load_senders(data: mmap.mmap) -> tuple[Stamp, Senders]:
    meta, arrays = unpack(data)
    rules = {(sender, recipient): kind for sender, recipient, kind in meta["rules"]}
    return meta["stamp"], Senders(rules, arrays["contacts"])
