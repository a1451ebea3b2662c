"""The live folder: all that classifying needs, in files that are replaced whole.

Workers map the files, so they share one copy of the arrays, go on scoring while the database is down, and
swap models between two messages. `publish` writes them.
"""

import fcntl
import logging
import mmap
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from hamguard_learner.errors import HamguardError
from hamguard_learner.model.archive import pack, unpack
from hamguard_learner.model.scorer import Layer, Scorer
from hamguard_learner.model.trained import Model
from hamguard_milter.live.senders import Senders

log = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    """The settings that bear on a verdict."""

    scan_bytes: int
    message_bytes: int
    authserv_id: str
    shadow: bool
    defer_on_error: bool
    traps: tuple[str, ...]


@dataclass(frozen=True)
class Live:
    """One consistent view, which a message is classified with from start to end."""

    model_id: int | None = None
    model: Model | None = None
    layer: Layer | None = None
    lacking: str = ""
    """Why there is no model, if there is none."""
    stamp: Mapping[str, Any] = field(default_factory=dict)
    """The state of the store and the settings that this was made from."""
    model_file: str = ""
    drifting: bool = False
    scorer: Scorer | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        if self.model is not None and self.layer is not None:
            object.__setattr__(self, "scorer", Scorer(self.model, self.layer))


class Watched(Generic[T]):
    """A file's latest sound contents. A missing or unsound replacement leaves the last ones in use."""

    def __init__(self, path: Path, load: Callable[[mmap.mmap], T]) -> None:
        self.path = path
        self.sound = False
        self._load = load
        self._version: tuple[int, ...] | None = ()
        self._contents: T | None = None
        self._inode: int | None = None
        self._turn = threading.Lock()

    def get(self) -> T | None:
        with self._turn:  # Or a thread that loaded an older file could finish last, and stay.
            return self._latest()

    def forget(self) -> None:
        """For when what is mapped was changed in place. Reading past a cut would kill the process."""
        self._version, self._contents = (), None

    def _latest(self) -> T | None:
        version = file_version(self.path)
        if version != self._version:
            if version and version[0] == self._inode:
                self.forget()
            try:
                self._contents, self.sound = self._load(_map(self.path)), True
                self._inode = version[0] if version else None
            except (OSError, ValueError, HamguardError) as error:
                self.sound = False
                if version is not None:
                    log.warning("Refused %s: %s", self.path, error)
            self._version = version
        return self._contents


class LiveFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._scoring = Watched(path / "scoring", self._load_scoring)
        self._senders = Watched(path / "senders", _load_senders)
        self._model: tuple[object, Model] | None = None

    def current(self) -> Live | None:
        """None until something sound has been published on this machine."""
        live = self._scoring.get()
        if (
            live
            and live.model_file
            and file_version(self.path / live.model_file)
            and self._model_changed(live)
        ):
            self._scoring.forget()
            return self._scoring.get()
        return live

    def senders(self) -> Senders:
        contents = self._senders.get()
        return contents[1] if contents else Senders()

    def stamps(self) -> tuple[Mapping[str, Any] | None, Mapping[str, Any] | None]:
        """What the scoring and senders files were made from; None for one that needs writing again."""
        live, senders = self.current(), self._senders.get()
        scoring = live.stamp if live and self._scoring.sound and not self._model_changed(live) else None
        return scoring, senders[0] if senders and self._senders.sound else None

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

    def read_model(self, name: str) -> Model:
        identity = self._identify(name)
        if self._model is None or self._model[0] != identity:
            self._model = identity, Model.from_bytes(_map(self.path / name))
        return self._model[1]

    def write_scoring(self, live: Live) -> None:
        if live.model is not None:
            try:
                self.read_model(live.model_file)
            except (OSError, ValueError, HamguardError):
                self._replace(live.model_file, live.model.to_bytes())
        meta: dict[str, Any] = {
            "model_id": live.model_id,
            "model_file": live.model_file,
            "lacking": live.lacking,
        }
        meta |= {"drifting": live.drifting, "stamp": live.stamp}
        layer = np.frombuffer(live.layer.to_bytes() if live.layer else b"", np.uint8)
        self._replace("scoring", pack(meta, {"layer": layer}))
        # The model before this one stays, for a reader that has just opened the file that names it.
        others = [path for path in self.path.glob("model-*") if path.name != live.model_file]
        for path in sorted(others, key=lambda path: path.stat().st_mtime)[:-1]:
            path.unlink()

    def write_senders(self, senders: Senders, stamp: Mapping[str, Any]) -> None:
        rules = [[*key, kind] for key, kind in senders.rules.items()]
        self._replace("senders", pack({"rules": rules, "stamp": stamp}, {"contacts": senders.contacts}))

    def _model_changed(self, live: Live) -> bool:
        return bool(live.model_file and self._model and self._model[0] != self._identify(live.model_file))

    def _identify(self, name: str) -> object:
        return name, file_version(self.path / name)

    def _replace(self, name: str, data: bytes) -> None:
        draft = self.path / "draft"
        draft.unlink(missing_ok=True)  # One that root left behind could not be written to.
        draft.write_bytes(data)
        draft.replace(self.path / name)

    def _load_scoring(self, data: mmap.mmap) -> Live:
        meta, arrays = unpack(data)
        if meta["model_id"] is None:
            return Live(**meta)
        layer = Layer.from_bytes(arrays["layer"].data)
        return Live(model=self.read_model(meta["model_file"]), layer=layer, **meta)


def _load_senders(data: mmap.mmap) -> tuple[Mapping[str, Any], Senders]:
    meta, arrays = unpack(data)
    rules = {(sender, recipient): kind for sender, recipient, kind in meta["rules"]}
    return meta["stamp"], Senders(rules, arrays["contacts"])


def file_version(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _map(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
