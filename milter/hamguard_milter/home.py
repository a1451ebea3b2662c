"""The state folder and the names of what is in it."""

import hashlib
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from hamguard_milter import __version__

_IN_LIVE = re.compile(r"\d+\.\d+\.\d+\S*|scoring|rules|contacts|senders|options|draft|model-\d+-\w+")
"""A release's folder, or a file from before each had one."""


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def from_environment(cls) -> Self:
        """The folder that HAMGUARD_HOME names, created on first use."""
        path = Path(os.environ.get("HAMGUARD_HOME") or "~/.hamguard").expanduser().absolute()
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        home = cls(path)
        if os.geteuid() == 0 and (folder := path.stat()).st_uid != 0:
            home._create_for(folder.st_uid, folder.st_gid)
        return home

    def write_private(self, path: Path, content: bytes) -> None:
        """In one step, and for the folder's owner alone, even if root runs this."""
        owner, draft = self.path.stat(), path.with_suffix(".draft")
        draft.unlink(missing_ok=True)
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
            if os.geteuid() == 0:
                os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
        draft.rename(path)

    def _create_for(self, user: int, group: int) -> None:
        """For a command run as root, which would otherwise create files that the service cannot write."""
        for path in self.database, self.live.parent, self.live, self.trapped:
            with suppress(OSError):
                if path == self.database:
                    path.touch(exist_ok=False)
                else:
                    path.mkdir()
                os.lchown(path, user, group)

    def remove_other_live_folders(self) -> None:
        """Only names that hamguard gives, as `live` may be a link to a folder that holds more."""
        for path in self.live.parent.glob("*"):
            if path != self.live and _IN_LIVE.fullmatch(path.name):
                with suppress(OSError):
                    if path.is_dir():
                        shutil.rmtree(path)
                    else:
                        path.unlink()

    def settings_fingerprint(self) -> str:
        """Changes whenever the settings may have, and is far cheaper than reading them."""
        written = self.settings.read_bytes() if self.settings.exists() else b""
        names = sorted(name for name in os.environ if name.upper().startswith("HAMGUARD_") and "__" in name)
        return hashlib.sha256(
            written + ascii([(name, os.environ[name]) for name in names]).encode()
        ).hexdigest()

    @property
    def settings(self) -> Path:
        return self.path / "hamguard.toml"

    @property
    def database(self) -> Path:
        return self.path / "hamguard.db"

    @property
    def live(self) -> Path:
        """This machine's copy of all that scoring needs. It is rebuilt from the store if removed.

        Each release has its own, so none ever reads what another wrote.
        """
        return self.path / "live" / __version__

    @property
    def encoder(self) -> Path:
        return self.path / "encoder"

    @property
    def keys(self) -> Path:
        """Private DKIM keys. They are not in the store, and so in no backup."""
        return self.path / "dkim"

    @property
    def mail(self) -> Path:
        return self.path / "mail"

    @property
    def partial(self) -> Path:
        """Who took a message that was then deferred for the sake of others."""
        return self.path / "partial"

    @property
    def postfix(self) -> Path:
        """A link to the folder of the Postfix that `setup` was told of, if that is not the usual one."""
        return self.path / "postfix"

    @property
    def delimiter_was_set(self) -> Path:
        """It exists if `setup` gave Postfix its recipient_delimiter, which no other sign would show."""
        return self.path / "setup-set-delimiter"

    @property
    def running(self) -> Path:
        """The settings that each server is running with."""
        return self.path / "running"

    @property
    def trapped(self) -> Path:
        """Mail to spam traps, until it is labelled."""
        return self.path / "trapped"

    @property
    def spool(self) -> Path:
        return self.path / "spool"
