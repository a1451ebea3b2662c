"""Databases that are copied for each test, since a migration takes longer than most tests do."""

import secrets
import shutil
import sqlite3
from contextlib import ExitStack, closing

import pytest

from hamguard_milter.home import Home
from hamguard_store import copying
from hamguard_store.database import Store

KINDS = "sqlite", "postgresql"


@pytest.fixture(scope="session")
def write_sqlite(tmp_path_factory):
    """Writes an empty store at a path."""
    original = tmp_path_factory.mktemp("migrated") / "store.db"
    with closing(Store(f"sqlite:///{original}")) as store:
        store.migrate()

    def write(path):
        shutil.copy(original, path)
        # A live folder tells one store from another by this.
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("UPDATE site SET epoch = ?", [secrets.token_hex(8)])

    return write


@pytest.fixture(scope="session")
def migrated_postgresql(postgresql):
    with postgresql.database() as url:
        with closing(Store(url)) as store:
            store.migrate()
        yield url


@pytest.fixture(scope="session")
def trained_postgresql(postgresql, trained_home, tmp_path_factory):
    original = shutil.copy(Home(trained_home).database, tmp_path_factory.mktemp("original"))
    with postgresql.database() as url:
        with (
            closing(Store(f"sqlite:///{original}")) as sqlite,
            closing(Store(url)) as store,
            copying.snapshot(sqlite) as source,
            copying.exclusive(store) as target,
        ):
            copying.replace_contents(source, target)
        yield url


@pytest.fixture
def copy_postgresql(request, postgresql):
    """Gives the URL of a copy of the database in the named fixture."""
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(postgresql.database(copy_of=request.getfixturevalue(name)))


@pytest.fixture(params=KINDS)
def store_url(request, tmp_path, write_sqlite):
    """An empty store of each kind."""
    if request.param == "postgresql":
        return request.getfixturevalue("copy_postgresql")("migrated_postgresql")
    write_sqlite(tmp_path / "store.db")
    return f"sqlite:///{tmp_path}/store.db"
