"""Reading an SQLite store's revisions without SQLAlchemy, which is too slow to import for one message."""

import sqlite3
from contextlib import closing, suppress
from dataclasses import fields
from pathlib import Path

from hamguard_store.records import SiteRevisions

_QUERY = f"SELECT {', '.join(field.name for field in fields(SiteRevisions))} FROM site"


def read_revisions(path: Path) -> SiteRevisions | None:
    """None if the store cannot be read at once."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", 0, uri=True)) as db:
        if row := db.execute(_QUERY).fetchone():
            return SiteRevisions(*row)
    return None
