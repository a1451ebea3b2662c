"""The backup file: an SQLite database, with a checksum in the header field that is left to applications."""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import URL

from hamguard_store import StoreError
from hamguard_store.copying import replace_contents, snapshot
from hamguard_store.database import SCHEMA_VERSION, Store

# https://www.sqlite.org/fileformat.html#the_database_header
_MAGIC = b"SQLite format 3\0"
_HEADER_BYTES = 100
_USER_VERSION = slice(60, 64)
_APPLICATION_ID = slice(68, 72)
_BACKUP = b"hamb"


def is_backup(path: Path) -> bool:
    return _header(path)[_APPLICATION_ID] == _BACKUP


def write(store: Store, path: Path) -> dict[str, int]:
    """Only its owner can read the file, and it gets its name only once it is whole and on disk."""
    with TemporaryDirectory(prefix=".hamguard-backup-", dir=path.parent) as folder:
        draft = Path(folder, "backup.db")
        draft.touch(0o600)
        with snapshot(store) as source, _opened(draft) as copy, copy.writing() as target:
            counts = replace_contents(source, target)
        try:
            _seal(draft)
        except sqlite3.Error as error:
            raise StoreError(f"Cannot write {path}: {error}") from None
        _flush(draft)
        draft.replace(path)
    _flush(path.parent)
    return counts


@contextmanager
def read(path: Path, scratch: Path) -> Iterator[Store]:
    """Check a backup, or a site's own SQLite database, and open a copy of it at today's schema."""
    header = _header(path)
    if not header.startswith(_MAGIC):
        raise StoreError(f"{path} is not a hamguard backup. If it is compressed, unpack it first.")
    if is_backup(path) and int.from_bytes(header[_USER_VERSION]) != _checksum(path):
        raise StoreError(f"{path} is damaged or cut short: its checksum does not match.")
    with TemporaryDirectory(prefix=".hamguard-restore-", dir=scratch) as folder:
        draft = Path(folder, "backup.db")
        try:
            _copy_checked(path, draft)
        except sqlite3.Error as error:
            raise StoreError(f"Cannot read {path}: {error}.") from None
        with _opened(draft) as store:
            store.migrate()
            yield store


def _seal(draft: Path) -> None:
    with closing(sqlite3.connect(draft)) as db:
        db.execute("PRAGMA journal_mode = DELETE")  # One file, which can be read from a read-only disk.
        db.execute(f"PRAGMA application_id = {int.from_bytes(_BACKUP)}")
    checksum = _checksum(draft)
    with draft.open("r+b") as file:
        file.seek(_USER_VERSION.start)
        file.write(checksum.to_bytes(4))


def _copy_checked(path: Path, draft: Path) -> None:
    original = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
    with closing(original), closing(sqlite3.connect(draft)) as db:
        original.backup(db)
        if (finding := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise StoreError(f"{path} is damaged: {' '.join(finding.split())}")
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        if not {"alembic_version", "site", "samples"} <= tables:
            raise StoreError(f"{path} is not a hamguard backup.")
        if db.execute("SELECT 1 FROM alembic_version WHERE version_num > ?", [SCHEMA_VERSION]).fetchone():
            raise StoreError(f"{path} was written by a newer hamguard. Upgrade this one first.")


@contextmanager
def _opened(path: Path) -> Iterator[Store]:
    with closing(Store(URL.create("sqlite", database=str(path)), durable=False)) as store:
        yield store


def _header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES)


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        file.seek(_HEADER_BYTES)
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
