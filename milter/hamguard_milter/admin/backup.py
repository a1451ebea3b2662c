"""Backing a site up, restoring it, and moving it to another database."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError
from hamguard_milter.site import Site
from hamguard_store import backups, copying
from hamguard_store.database import Store
from hamguard_store.queries import samples, state


@dataclass(frozen=True)
class Moved:
    target: str
    """The URL without its password."""
    rows: dict[str, int]
    complete: bool
    """False if the old database was written to meanwhile."""


def back_up(site: Site, path: Path) -> dict[str, int]:
    """Returns the rows in each table."""
    path = path.resolve()
    try:
        if path.is_dir():
            raise HamguardError(f"{path} is a folder. Name the file to write.")
        if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or backups.is_backup(path))):
            raise HamguardError(f"{path} exists and is not a backup, so it was not replaced.")
        if path.parent == site.home.path.resolve() and path.name.startswith(site.home.database.name + "-"):
            raise HamguardError(f"SQLite uses names such as {path.name} beside its database. Choose another.")
        return backups.write(site.store, path)
    except OSError as error:
        raise HamguardError(f"Cannot write {path}: {error.strerror}.") from None


def restore(site: Site, path: Path, *, force: bool = False) -> dict[str, int]:
    """Replace all that the store holds, or nothing. The caller publishes the result."""
    if not path.is_file():
        raise HamguardError(f"No such file: {path}")
    with (
        backups.read(path, site.home.path) as backup,
        copying.snapshot(backup) as source,
        copying.exclusive(site.store) as target,
    ):
        _protect_labels(target, "This site", force)
        return copying.replace_contents(source, target)


def move(site: Site, url: str, *, force: bool = False) -> Moved:
    """Copy the store into another database. The old one is left as it is."""
    with closing(Store(url)) as store, copying.snapshot(site.store) as source:
        began = state.read(source)
        with store.reading() as target:
            if state.read(target).epoch == began.epoch:
                raise HamguardError(f"This site is in {store} already.")
        with copying.exclusive(store) as target:
            _protect_labels(target, str(store), force)
            rows = copying.replace_contents(source, target)
    with copying.snapshot(site.store) as source:
        return Moved(str(store), rows, (state.read(source), copying.row_counts(source)) == (began, rows))


def _protect_labels(db: Connection, name: str, force: bool) -> None:
    if not force and (count := sum(samples.label_counts(db).values())):
        raise HamguardError(f"{name} has {count:,} labels, which would be lost. Add --force to replace them.")
