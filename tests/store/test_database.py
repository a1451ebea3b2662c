import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect, text

from hamguard_store import StoreError
from hamguard_store.database import SCHEMA_VERSION, Store
from hamguard_store.migrations import configuration
from hamguard_store.queries.learning import retrains
from hamguard_store.queries.people import rules
from hamguard_store.queries.site import state
from hamguard_store.records import NewRule
from hamguard_store.tables import metadata

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)


def test_the_migrations_build_exactly_the_declared_tables(store):
    def declared(name, kind, parents):
        # The search index is written in each database's own terms.
        return "search" not in (name or "")

    with store.reading() as db:
        assert (
            compare_metadata(MigrationContext.configure(db, opts={"include_name": declared}), metadata) == []
        )
    assert ScriptDirectory.from_config(configuration()).get_current_head() == SCHEMA_VERSION


def test_processes_that_start_together_all_find_one_schema(store_url, store):
    script = f"from hamguard_store.database import Store; Store({store_url!r}).migrate()"
    starters = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(3)]
    assert [starter.wait() for starter in starters] == [0, 0, 0]
    with store.reading() as db:
        assert state.read(db).label_revision == 0


def test_a_new_file_that_another_process_is_setting_up_is_waited_for(tmp_path, monkeypatch):
    path = tmp_path / "new.db"
    with closing(sqlite3.connect(path)) as other, closing(Store(f"sqlite:///{path}")) as store:
        other.execute("BEGIN IMMEDIATE")
        monkeypatch.setattr("time.sleep", lambda _: other.rollback())
        with store.reading() as db:
            assert db.scalar(text("PRAGMA journal_mode")) == "wal"


@pytest.mark.parametrize("url", ["sqlite://", "sqlite://hamguard.db", "sqlite:///:memory:"])
def test_a_store_that_would_be_kept_in_memory_is_refused(url):
    with pytest.raises(StoreError, match="sqlite:///PATH"):
        Store(url)


def test_kill_9_during_a_migration_leaves_nothing_half_done(store_url, store):
    script = f"""
import os, sqlalchemy
from hamguard_store.database import Store
store = Store({store_url!r})
@sqlalchemy.event.listens_for(store.engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if "CREATE TABLE labels" in statement:
        os.kill(os.getpid(), 9)
store.migrate()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert inspect(store.engine).get_table_names() == []
    with store.reading() as db:
        assert state.read(db).live_model is None


def test_a_store_from_a_newer_release_is_refused(store_url, store):
    with store.writing() as db:
        db.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    newer = Store(store_url)
    with pytest.raises(StoreError, match="newer hamguard"):
        newer.migrate()
    newer.close()


def test_a_writer_gives_up_on_a_lock_that_is_never_released(store_url, store, monkeypatch):
    with store.writing() as frozen:
        state.lock(frozen)
        monkeypatch.setattr("hamguard_store.database.WAIT_SECONDS", 1)
        with (
            closing(Store(store_url)) as other,
            pytest.raises(StoreError, match="lock"),
            other.writing() as db,
        ):
            state.lock(db)


def test_a_failed_transaction_writes_nothing(store):
    with pytest.raises(StoreError), store.writing() as db:
        state.advance(db, "label_revision")
        db.execute(text("SELECT nothing FROM nowhere"))
    with store.reading() as db:
        assert state.read(db).label_revision == 0


def test_concurrent_writers_never_share_a_revision(store):
    def advance(_):
        with store.writing() as db:
            return state.advance(db, "label_revision")

    store.migrate()
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(advance, range(60))) == list(range(1, 61))


def test_times_keep_their_instant_and_any_text_can_be_stored(store):
    in_tokyo = NOW.astimezone(timezone(timedelta(hours=9)))
    with store.writing() as db:
        rule = rules.add(db, NewRule("block", "nul\0 lone\udc80 '; DROP TABLE rules; --", "", {}), in_tokyo)
    assert rule.created_at == NOW
    assert rule.sender == "nul? lone? '; DROP TABLE rules; --"


def test_a_lease_has_one_holder_until_it_runs_out(store):
    later, latest = NOW + timedelta(seconds=30), NOW + timedelta(seconds=60)
    with store.writing() as db:
        assert retrains.take_lease(db, "job", "a", NOW, later)
        assert not retrains.take_lease(db, "job", "b", NOW, later)
        assert retrains.take_lease(db, "job", "b", later, latest)
        assert not retrains.renew_lease(db, "job", "a", latest)
        retrains.release_lease(db, "job", "a")
        assert retrains.is_leased(db, "job", later, 3600)


@pytest.mark.parametrize("url", ["mysql://somewhere/mail", "nonsense"])
def test_an_unusable_url_is_named_as_such(url):
    with pytest.raises(StoreError, match="sqlite:///PATH"):
        Store(url)


def test_errors_do_not_show_the_password(postgresql_url):
    store = Store(postgresql_url.replace("hamguard@", "hamguard:sesame@") + "_absent")
    with pytest.raises(StoreError, match="does not exist") as raised:
        store.migrate()
    assert "sesame" not in str(raised.value)
