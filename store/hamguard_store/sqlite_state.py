"""How far an SQLite store has come, for a process that cannot afford to import SQLAlchemy."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

_REVISIONS = "SELECT epoch, live_model, label_revision, max_fpr, rule_revision, contact_revision FROM site"


def has_moved_on(path: Path, revisions: tuple[object, ...]) -> bool:
    """Whether the site's row is known to differ. `revisions` is in the order of the query above."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", 0, uri=True)) as db:
        return bool(db.execute(_REVISIONS).fetchone() != revisions)
    return not path.exists()
