"""Copying a whole site between databases of either kind. Backup, restore and move are all this."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, LargeBinary, Table, delete, func, insert, select, text

from hamguard_store import StoreError
from hamguard_store.database import Store
from hamguard_store.queries.site import state
from hamguard_store.tables import leases, metadata, sessions, site, verdicts

ROWS = 2000
LARGE_ROWS = 50

# Leases belong to the processes that are running now, and a session that has ended must not come back.
_TABLES = [table for table in metadata.sorted_tables if table not in (leases, sessions)]
# In the order in which writers take them, so that none deadlocks with a restore.
_LOCK_ORDER = dict.fromkeys([verdicts, site, *_TABLES])


@contextmanager
def snapshot(store: Store) -> Iterator[Connection]:
    """Every query sees the same moment, and no writer waits."""
    with store.reading() as db:
        if db.dialect.name == "postgresql":
            db.execute(text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"))
        yield db


@contextmanager
def exclusive(store: Store) -> Iterator[Connection]:
    """Other writers wait. Readers see the old contents until this ends."""
    with store.writing() as db:
        if db.dialect.name == "postgresql":
            db.execute(text(f"LOCK TABLE {', '.join(t.name for t in _LOCK_ORDER)} IN EXCLUSIVE MODE"))
        yield db


def row_counts(db: Connection) -> dict[str, int]:
    return {table.name: db.execute(select(func.count()).select_from(table)).scalar_one() for table in _TABLES}


def replace_contents(source: Connection, target: Connection) -> dict[str, int]:
    """Returns the number of rows in each table, which is checked to be the same on both sides."""
    for table in reversed(_TABLES):
        target.execute(delete(table))
    for table in _TABLES:
        rows = LARGE_ROWS if any(isinstance(column.type, LargeBinary) for column in table.c) else ROWS
        query = select(table).order_by(*table.primary_key).execution_options(yield_per=rows)
        with source.execute(query) as result:
            for batch in result.mappings().partitions():
                target.execute(insert(table), [dict(row) for row in batch])
        if last := max(_last_number(source, table), _last_number(target, table)):
            _continue_numbering(target, table, last)
    state.change(target, epoch=secrets.token_hex(8))
    wanted, copied = row_counts(source), row_counts(target)
    if differing := [name for name in wanted if wanted[name] != copied[name]]:
        raise StoreError(f"The copy's row counts differ in {', '.join(differing)}, so it was undone.")
    return copied


def _last_number(db: Connection, table: Table) -> int:
    """The highest id ever given out, which may be that of a row since deleted."""
    if (column := table.autoincrement_column) is None:
        return 0
    if db.dialect.name == "sqlite":
        query = text("SELECT seq FROM sqlite_sequence WHERE name = :table")
    else:
        query = text("SELECT pg_sequence_last_value(pg_get_serial_sequence(:table, :column))")
    given = db.scalar(query, {"table": table.name, "column": column.name})
    return int(max(given or 0, db.scalar(select(func.max(column))) or 0))


def _continue_numbering(db: Connection, table: Table, last: int) -> None:
    # Only ever upwards, because a rollback does not undo setval.
    values = {"table": table.name, "column": next(iter(table.primary_key)).name, "last": last}
    if db.dialect.name == "postgresql":
        db.execute(text("SELECT setval(pg_get_serial_sequence(:table, :column), :last)"), values)
    elif table.dialect_options["sqlite"]["autoincrement"]:
        db.execute(text("DELETE FROM sqlite_sequence WHERE name = :table"), values)
        db.execute(text("INSERT INTO sqlite_sequence (name, seq) VALUES (:table, :last)"), values)
