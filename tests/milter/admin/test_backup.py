import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import select, text

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.backup import back_up, move, restore
from hamguard_milter.admin.messages.search import find_verdicts
from hamguard_milter.admin.tokens import create_token, find_token
from hamguard_milter.envelope import Envelope
from hamguard_milter.feedback.record import Report
from hamguard_milter.server.pipe import judge_once
from hamguard_store import StoreError, copying, migrations
from hamguard_store.queries.site import state
from hamguard_store.tables import metadata
from tests.mail import make_message
from tests.mailboxes import Maildir, label_of
from tests.milter.acts import sample, sync
from tests.peers import wait_until

HAM, SPAM = make_message("ham", 900), make_message("spam", 900)


def published_epoch(site):
    site.publish()
    return site.live.revision().epoch


def contents(site):
    with site.store.reading() as db:
        return {
            table.name: db.execute(
                select(*(column for column in table.c if column.name != "epoch")).order_by(*table.primary_key)
            ).all()
            for table in metadata.sorted_tables
        }


@pytest.fixture
def either(open_site, store_url):
    """An empty site on each database."""
    return open_site(store={"url": store_url})


@pytest.fixture
def file(tmp_path):
    return tmp_path / "site 100%?.backup"


def test_a_restore_brings_back_every_row_the_model_search_and_tokens(trained, site, either, file, tmp_path):
    move(site.store, either.settings.store.url)
    Maildir(tmp_path / "alice").add(SPAM, "Junk")
    sync(either, [tmp_path / "alice"])
    token = create_token(either.store, "ops", "admin")
    verdict = judge_once(either, HAM, Envelope("smtp", recipients=("before@example.com",)))
    before, epoch = contents(either), published_epoch(either)
    back_up(either.store, file, either.home)
    judge_once(either, SPAM, Envelope("smtp", recipients=("after@example.com",)))
    either.recorder.record([Report(HAM, "spam")])

    restore(either.store, file, either.home, force=True)
    assert contents(either) == before
    assert published_epoch(either) != epoch
    assert judge_once(either, HAM, Envelope("smtp")).score == verdict.score
    assert [row.id for row in find_verdicts(either.store, "before@example.com").verdicts] == [verdict.id]
    assert not find_verdicts(either.store, "after@example.com").verdicts
    assert find_token(either.store, token).name == "ops"


def test_a_backup_is_one_private_file(either, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    for _ in range(2):
        back_up(either.store, folder / "nightly", either.home)
    restore(either.store, folder / "nightly", either.home)
    assert [(path.name, path.stat().st_mode & 0o777) for path in folder.iterdir()] == [("nightly", 0o600)]


def test_what_is_written_during_a_backup_is_left_out_whole(either, file, monkeypatch):
    either.recorder.record([Report(HAM, "ham")])
    before, last_number = contents(either), copying._last_number

    def write_between_tables(db, table):
        either.recorder.record([Report(HAM + table.name.encode(), "ham")])
        return last_number(db, table)

    with monkeypatch.context() as patch:
        patch.setattr(copying, "_last_number", write_between_tables)
        back_up(either.store, file, either.home)
    restore(either.store, file, either.home, force=True)
    assert contents(either) == before


def test_a_failure_halfway_leaves_the_site_and_the_last_backup_as_they_were(either, file, monkeypatch):
    def fail(db):
        raise StoreError("disk full")

    back_up(either.store, file, either.home)
    either.recorder.record([Report(HAM, "ham")])
    before = contents(either), file.read_bytes()
    monkeypatch.setattr(copying, "row_counts", fail)
    with pytest.raises(StoreError):
        restore(either.store, file, either.home, force=True)
    with pytest.raises(StoreError):
        back_up(either.store, file, either.home)
    assert (contents(either), file.read_bytes()) == before


def test_writers_wait_for_a_restore_and_do_not_fail(either, file):
    def write():
        for n in range(40):
            verdict = judge_once(either, make_message("ham", n), Envelope("smtp"))
            yield either.recorder.record([Report(make_message("ham", n), "ham")]), verdict

    either.recorder.record([Report(SPAM, "spam")])
    back_up(either.store, file, either.home)
    with ThreadPoolExecutor() as threads:
        writing = threads.submit(list, write())
        for _ in range(3):
            restore(either.store, file, either.home, force=True)
    assert (len(writing.result()), label_of(either, SPAM)) == (40, "spam")


def test_labels_are_replaced_only_by_force(either, open_site, file):
    back_up(either.store, file, either.home)
    either.recorder.record([Report(HAM, "ham")])
    with pytest.raises(HamguardError, match="--force"):
        restore(either.store, file, either.home)
    with pytest.raises(HamguardError, match="--force"):
        move(open_site().store, either.settings.store.url)
    assert label_of(either, HAM) == "ham"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "not a hamguard backup"),
        (lambda data: HAM, "not a hamguard backup"),
        (lambda data: data[: len(data) // 2], "damaged or cut short"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "damaged or cut short"),
        (lambda data: data[:68] + bytes(4) + data[72:5000], "Cannot read"),
    ],
)
def test_a_damaged_file_is_refused(site, file, spoil, cause):
    site.recorder.record([Report(HAM, "ham")])
    back_up(site.store, file, site.home)
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(StoreError, match=cause):
        restore(site.store, file, site.home, force=True)
    assert label_of(site, HAM) == "ham"


@pytest.mark.parametrize(
    ("change", "cause"),
    [("UPDATE alembic_version SET version_num = '9999'", "newer"), ("DROP TABLE site", "not a hamguard")],
)
def test_a_newer_or_foreign_database_is_refused(trained_home, site, file, change, cause):
    shutil.copy(trained_home / "hamguard.db", file)
    with closing(sqlite3.connect(file)) as db, db:
        db.execute(change)
    with pytest.raises(StoreError, match=cause):
        restore(site.store, file, site.home)


def test_an_older_schema_is_migrated_in_a_copy(trained_home, site, file, monkeypatch):
    shutil.copy(trained_home / "hamguard.db", file)
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '0000'")
        db.execute("ALTER TABLE samples RENAME subject TO title")

    def upgrade(db):
        Operations(MigrationContext.configure(db)).alter_column("samples", "title", new_column_name="subject")

    site.store.migrate()
    monkeypatch.setattr(migrations, "upgrade", upgrade)
    before = file.read_bytes()
    restore(site.store, file, site.home)
    assert sample(site, make_message("ham", 0)).subject
    assert file.read_bytes() == before


def test_a_backup_replaces_nothing_but_a_backup(site, tmp_path):
    site.recorder.record([Report(HAM, "ham")])
    (tmp_path / "notes").write_text("mine")
    for path in tmp_path / "notes", site.home.database, site.home.path / "hamguard.db-journal", tmp_path:
        with pytest.raises(HamguardError):
            back_up(site.store, path, site.home)
    assert ((tmp_path / "notes").read_text(), label_of(site, HAM)) == ("mine", "ham")


def test_a_moved_site_is_the_same_and_never_uses_an_id_twice(trained, site, either):
    site.recorder.record([Report(HAM, "ham")])
    expired = sample(site, HAM).id
    with site.store.writing() as db:
        db.execute(text("DELETE FROM samples WHERE id = :id"), {"id": expired})
    assert move(site.store, either.settings.store.url).complete
    assert contents(either) == contents(site)
    either.recorder.record([Report(SPAM, "spam")])
    assert sample(either, SPAM).id > expired


def test_a_site_cannot_be_moved_onto_itself(either):
    with pytest.raises(HamguardError, match="already"):
        move(either.store, either.settings.store.url, force=True)


def test_a_move_notices_that_the_old_store_was_written_to(site, tmp_path, monkeypatch):
    replace_contents = copying.replace_contents

    def copy_then_write(source, target):
        site.recorder.record([Report(HAM, "ham")])
        return replace_contents(source, target)

    monkeypatch.setattr(copying, "replace_contents", copy_then_write)
    assert not move(site.store, f"sqlite:///{tmp_path}/new.db").complete


def test_the_move_command_says_what_to_set(trained, installation, postgresql_url):
    printed = installation.run("move", postgresql_url).stdout
    (installation.path / "hamguard.toml").write_text(printed[printed.index("[store]") :])
    (installation.path / "hamguard.db").unlink()
    assert installation.json("status")["model"] == 1


def test_a_running_server_follows_a_restore(trained, site, either, installation, file):
    def model_once_published():
        """A server may listen before that, on the live folder that `trained` left from the other store."""
        with either.store.reading() as db:
            epoch = state.read(db).epoch
        wait_until(lambda: (seen := either.live.revision()) and seen.epoch == epoch)
        return either.live.current().model_id

    back_up(site.store, file, site.home)
    installation.configure(store={"url": either.settings.store.url}, retrain={"automatic": False})
    with installation.serving("spamd") as server:
        assert model_once_published() is None
        restore(either.store, file, either.home)
        assert model_once_published() == 1
        assert "300 labels" in installation.run("backup", file).stdout
        assert "Model 1 is live" in installation.run("restore", file, "--force").stdout
        assert "ERROR" not in server.log
