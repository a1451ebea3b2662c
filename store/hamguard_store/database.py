"""Connections and transactions. The queries are plain functions that take a connection."""

import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, inspect, make_url, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import (
    ArgumentError,
    DataError,
    DBAPIError,
    IntegrityError,
    SQLAlchemyError,
    StatementError,
)

from hamguard_store import RowRefused, StoreError, StoreLocked
from hamguard_store.tables import metadata

SCHEMA_VERSION = "0006"
WAIT_SECONDS = 15
READ_WAIT_SECONDS = 3
"""No writer or restore makes a reader wait. A migration does, or a command such as VACUUM FULL."""
_OLDEST_SQLITE = 3, 35
"""For RETURNING and DROP COLUMN."""
_SPARE_BYTES = 16 << 20
_MIGRATION_LOCK = int.from_bytes(b"hamguard")
_VERSION = text("SELECT version_num FROM alembic_version")
_MISSING_RIGHTS = text(
    "SELECT verb || ' on ' || name FROM unnest(CAST(:tables AS text[])) AS name,"
    " unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS verb WHERE NOT has_table_privilege(name, verb)"
)
_REFUSING_STATES = "54", "P0"
"""Classes of SQLSTATE: a value is past a limit, such as that of an index; a trigger objects."""
_LOCK_NOT_AVAILABLE = "55P03"


def _now() -> datetime:
    return datetime.now(UTC)


class Store:
    """A database that is reached, and migrated if need be, at first use."""

    def __init__(
        self,
        url: str | URL,
        *,
        durable: bool = True,
        clock: Callable[[], datetime] = _now,
        wait_seconds: int | None = None,
    ) -> None:
        self.now = clock
        """The clock that dates its rows. An evaluation runs on one of its own."""
        self._wait_seconds = wait_seconds or WAIT_SECONDS
        try:
            self.engine = _engine(make_url(url), durable, self._wait_seconds)
        except ImportError:
            raise StoreError("PostgreSQL needs the extra: pip install '.[postgresql]'") from None
        except (ArgumentError, ValueError):
            raise StoreError("The store's URL must be sqlite:///PATH or postgresql://...") from None
        self._migrated = False

    def __str__(self) -> str:
        return self.engine.url.set(query={}).render_as_string(hide_password=True)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        self.migrate()
        with self._transaction(write=False) as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        self.migrate()
        with self._transaction(write=True) as db:
            self._refuse_newer(db.scalar(_VERSION))  # Another node may have migrated it since we started.
            yield db

    def migrate(self) -> None:
        """Bring the schema up to date in one transaction, so that a crash leaves the old one whole."""
        if self._migrated:
            return
        with self._transaction(write=False) as db:
            version = schema_version(db)
        if version != SCHEMA_VERSION:
            self._refuse_newer(version)
            from hamguard_store.migrations import upgrade  # Alembic takes half a second to import.

            with self._transaction(write=True) as db:
                if db.dialect.name == "postgresql":
                    db.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
                upgrade(db)
        self._migrated = True

    def ensure_room(self, size: int) -> None:
        """Before a large write. SQLite's log would keep what a failed one took, and mail needs it more."""
        if self.engine.dialect.name == "sqlite":
            free = shutil.disk_usage(Path(self.engine.url.database or "").parent).free
            if free < (needed := 2 * size + _SPARE_BYTES):
                raise StoreError(
                    f"The disk of {self} has {free >> 20} MB free, and this needs {needed >> 20}."
                )

    def empty_log(self) -> bool:
        """SQLite's log keeps deleted rows until it is written over. False if a reader is in the way."""
        if self.engine.dialect.name != "sqlite":
            return True
        with self.engine.connect() as db:
            return not db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()

    def close(self) -> None:
        self.engine.dispose()

    def _refuse_newer(self, version: str | None) -> None:
        if version is not None and version > SCHEMA_VERSION:
            raise StoreError(f"{self} was written by a newer hamguard (schema {version}); upgrade.")

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Connection]:
        try:
            with self.engine.begin() as db, _discarded_on_fault(db):
                if db.dialect.name == "sqlite":
                    # A reader that later turns writer fails at once if the database is busy.
                    db.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                else:
                    # Without a limit, one frozen session would keep every other waiting for ever.
                    seconds = self._wait_seconds if write else READ_WAIT_SECONDS
                    db.exec_driver_sql(f"SET LOCAL lock_timeout = '{seconds}s'")
                yield db
        except SQLAlchemyError as error:
            cause = " ".join(str(error.orig if isinstance(error, StatementError) else error).split())
            if _sqlstate(error) == _LOCK_NOT_AVAILABLE:
                cause = "it is locked by another session. pg_locks shows which."
            if _is_lock(error):
                raise StoreLocked(f"Cannot use {self}: {cause}") from error
            if _is_refusal(error):
                raise RowRefused(f"{self} refused a row: {cause[:300]}") from error
            raise StoreError(f"Cannot use {self}: {cause}") from error


@contextmanager
def _discarded_on_fault(db: Connection) -> Iterator[None]:
    """A connection that was opened read-only, or to a standby, would stay so after the cause has gone."""
    try:
        yield
    except DBAPIError as error:
        if not _is_refusal(error):
            db.invalidate()
        raise


def _is_refusal(error: SQLAlchemyError) -> bool:
    """Any error that is not known to be about a value counts as an outage, which loses nothing."""
    if not isinstance(error, DBAPIError):
        return isinstance(error, StatementError)  # A column's type could not convert the value.
    return isinstance(error, DataError | IntegrityError) or _sqlstate(error).startswith(_REFUSING_STATES)


def _is_lock(error: SQLAlchemyError) -> bool:
    code = getattr(getattr(error, "orig", None), "sqlite_errorcode", None)
    return code == sqlite3.SQLITE_BUSY or _sqlstate(error) == _LOCK_NOT_AVAILABLE


def _sqlstate(error: SQLAlchemyError) -> str:
    return getattr(getattr(error, "orig", None), "sqlstate", None) or ""


def schema_version(db: Connection) -> str | None:
    if not inspect(db).has_table("alembic_version"):
        return None
    version: str | None = db.scalar(_VERSION)
    return version


def damage(db: Connection) -> str:
    """The first fault in an SQLite file, if any. A PostgreSQL server looks after its own."""
    finding = db.scalar(text("PRAGMA quick_check(1)")) if db.dialect.name == "sqlite" else "ok"
    return "" if finding == "ok" else " ".join(finding.split())


def missing_rights(db: Connection) -> list[str]:
    """What PostgreSQL denies this role, such as `INSERT on contacts`. SQLite has no rights to deny."""
    if db.dialect.name == "sqlite":
        return []
    return list(db.scalars(_MISSING_RIGHTS, {"tables": sorted(metadata.tables)}))


def upsert(db: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT with this database's ON CONFLICT clauses."""
    return sqlite.insert(table) if db.dialect.name == "sqlite" else postgresql.insert(table)


def _engine(url: URL, durable: bool, wait_seconds: int) -> Engine:
    if url.get_backend_name() in ("postgresql", "postgres"):
        return create_engine(
            url.set(drivername="postgresql+psycopg"),
            pool_pre_ping=True,
            connect_args={
                "connect_timeout": 5,
                "tcp_user_timeout": wait_seconds * 1000,
                "client_encoding": "utf8",  # An SQL_ASCII database would otherwise give bytes for text.
                "prepare_threshold": None,  # Behind PgBouncer, each transaction may get another session.
            },
        )
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise ValueError(url.drivername)
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise StoreError(
            f"hamguard needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}."
        )
    engine = create_engine(url, connect_args={"timeout": wait_seconds, "isolation_level": None})

    @event.listens_for(engine, "connect")
    def set_pragmas(connection: sqlite3.Connection, _: Any) -> None:
        _use_wal(connection, wait_seconds)
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")

    return engine


def _use_wal(connection: sqlite3.Connection, wait_seconds: int) -> None:
    """SQLite ignores its timeout here, and fails at once if another process is setting up the same file."""
    deadline = time.monotonic() + wait_seconds
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(0.01)
