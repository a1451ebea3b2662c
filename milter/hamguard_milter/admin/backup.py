"""Backing a site up, restoring it, and moving it to another database."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError
from hamguard_milter.home import Home
from hamguard_store import backups, copying
from hamguard_store.database import Store
from hamguard_store.queries.learning import samples
from hamguard_store.queries.site import state


@dataclass(frozen=True)
class Moved:
    target: str
    """The URL without its password."""
    rows: dict[str, int]
    complete: bool
    """False if the old database was written to meanwhile."""


def back_up(store: Store, path: Path, home: Home) -> dict[str, int]:
    """Returns the rows in each table."""
    path = path.resolve()
    try:
        if path.is_dir():
            raise HamguardError(f"{path} is a folder. Name the file to write.")
        if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or backups.is_backup(path))):
            raise HamguardError(f"{path} exists and is not a backup, so it was not replaced.")
        if path.parent == home.path.resolve() and path.name.startswith(home.database.name + "-"):
            raise HamguardError(f"SQLite uses names such as {path.name} beside its database. Choose another.")
        return backups.write(store, path)
    except OSError as error:
        raise HamguardError(f"Cannot write {path}: {error.strerror}.") from None


def restore(store: Store, path: Path, home: Home, *, force: bool = False) -> dict[str, int]:
    """Replace all that the store holds, or nothing. The caller publishes the result."""
    if not path.is_file():
        raise HamguardError(f"No such file: {path}")
    with (
        backups.read(path, home.path) as backup,
        copying.snapshot(backup) as source,
        copying.exclusive(store) as target,
    ):
        _protect_labels(target, "This site", force)
        return copying.replace_contents(source, target)


def move(store: Store, url: str, *, force: bool = False) -> Moved:
    """Copy the store into another database. The old one is left as it is."""
    with closing(Store(url)) as destination, copying.snapshot(store) as source:
        began = state.read(source)
        with destination.reading() as target:
            if state.read(target).epoch == began.epoch:
                raise HamguardError(f"This site is in {destination} already.")
        with copying.exclusive(destination) as target:
            _protect_labels(target, str(destination), force)
            rows = copying.replace_contents(source, target)
    with copying.snapshot(store) as source:
        return Moved(
            str(destination), rows, (state.read(source), copying.row_counts(source)) == (began, rows)
        )


def _protect_labels(db: Connection, name: str, force: bool) -> None:
    if not force and (count := sum(samples.label_counts(db).values())):
        raise HamguardError(f"{name} has {count:,} labels, which would be lost. Add --force to replace them.")
