"""Running the host's programs, and the files of `deploy/` that are installed on it."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hamguard_learner.errors import HamguardError

SECONDS = 120

Command = Sequence[str | Path]


def run(*command: str | Path) -> str:
    """Its output."""
    program = shutil.which(command[0], path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin")
    if program is None:
        raise HamguardError(f"{command[0]} is not installed.")
    try:
        done = subprocess.run([program, *command[1:]], capture_output=True, errors="replace", timeout=SECONDS)
    except subprocess.TimeoutExpired:
        raise HamguardError(f"{as_typed(command)} did not end in {SECONDS} seconds.") from None
    if done.returncode:
        raise HamguardError(f"{as_typed(command)} failed. {done.stderr.strip()[-500:]}")
    return done.stdout


def as_typed(command: Command) -> str:
    return shlex.join(map(str, command))


def removing(*paths: Path) -> list[Command]:
    """Those of the files that exist."""
    there = [each for each in dict.fromkeys(paths) if os.path.lexists(each)]
    return [("rm", "-f", *there)] if there else []


def shipped(name: str, changes: Mapping[str, str]) -> str:
    """The text of a file in `deploy/`, with some of it replaced."""
    packages = Path(__file__).parents[3]
    checkout = packages.parent / "deploy"
    text = ((checkout if packages.name == "milter" else packages / "hamguard_deploy") / name).read_text()
    for old, new in changes.items():
        text = text.replace(old, new)
    return text


@dataclass(frozen=True)
class Staging:
    """A folder where files wait to be installed, so that what is printed is what would be run."""

    folder: Path

    def install(self, text: str, target: Path, mode: str = "644") -> list[Command]:
        """Nothing if the target exists: it may have been edited."""
        if target.exists():
            return []
        (self.folder / target.name).write_text(text)
        return [("install", "-D", "-m", mode, self.folder / target.name, target)]

    def renew(self, text: str, target: Path, needed: str, mode: str = "644") -> list[Command]:
        """If the target lacks some text that is needed now. The old file stays beside it, with a ~."""
        if not target.exists() or needed in target.read_text(errors="replace"):
            return []
        (self.folder / target.name).write_text(text)
        return [("install", "-b", "-m", mode, self.folder / target.name, target)]
