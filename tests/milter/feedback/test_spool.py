import itertools
import os
import socket
import time

import pytest
from sqlalchemy import select

from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.feedback import spool
from hamguard_store import StoreError, tables
from hamguard_store.queries.learning import samples
from tests.mail import make_message

MESSAGE = make_message("spam", 1)
_ticks = itertools.count()


def leave(site, name, content, age=0):
    """Write a file that is younger than all those before it."""
    folder = site.spool.folder
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(content)
    written = time.time() - age + next(_ticks) / 100
    os.utime(folder / name, (written, written))


def collect_all(site):
    while any(site.spool.folder.glob("*.report")):
        site.spool.collect(site.recorder)


def left(site):
    return sorted(path.name for path in site.spool.folder.iterdir())


def events(site):
    with site.store.reading() as db:
        rows = db.execute(select(tables.labels).order_by(tables.labels.c.id))
        return [(row.label, row.reporter, row.channel) for row in rows]


def warnings(site):
    return {concern.code for concern in read_status(site).warnings if concern.code.startswith("spool")}


def test_a_report_becomes_a_label_and_its_file_goes(site):
    leave(site, "a.report", b"spam Bob@example.com\n" + MESSAGE)
    site.spool.collect(site.recorder)
    assert events(site) == [("spam", "bob@example.com", "move")]
    assert left(site) == []


def test_reports_are_taken_in_the_order_written_so_the_latest_wins(site):
    for name, label in ("b", b"spam"), ("c", b"ham"), ("d", b"spam"), ("a", b"ham"):
        leave(site, f"{name}.report", label + b" bob\n" + MESSAGE)
    collect_all(site)
    assert [label for label, _, _ in events(site)] == ["spam", "ham", "spam", "ham"]
    with site.store.reading() as db:
        assert samples.label_counts(db) == {"ham": 1, "spam": 0}


def test_reports_wait_while_the_store_is_down(site, monkeypatch):
    def refuse(*_):
        raise StoreError("database is locked")

    leave(site, "a.report", b"spam bob\n" + MESSAGE)
    with monkeypatch.context() as patch:
        patch.setattr(site.store, "writing", refuse)
        with pytest.raises(StoreError):
            site.spool.collect(site.recorder)
    assert left(site) == ["a.report"]
    site.spool.collect(site.recorder)
    assert len(events(site)) == 1


def test_a_report_taken_again_after_a_crash_is_one_label(site):
    for _ in range(2):
        leave(site, "a.report", b"spam bob\n" + MESSAGE)
        site.spool.collect(site.recorder)
    assert len(events(site)) == 1


def test_a_backlog_is_taken_in_turns(site, monkeypatch):
    monkeypatch.setattr(spool, "TURN_SECONDS", 0)
    for n in range(3):
        leave(site, f"{n}.report", b"spam bob\n" + make_message("spam", n))
    site.spool.collect(site.recorder)
    assert left(site) == ["1.report", "2.report"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "first line"),
        (MESSAGE, "first line"),
        (b"spam \n" + MESSAGE, "first line"),
        (b"spam b\0b\n" + MESSAGE, "first line"),
        (b"spam " + b"b" * 5000 + b"\n" + MESSAGE, "first line"),
        (b"spam bob\n\r\n", "empty"),
        (b"spam bob\n" + MESSAGE * 10, "larger than limits.message_bytes"),
    ],
    ids=["nothing", "no label", "no user", "NUL", "long user", "no message", "too large"],
)
def test_a_bad_report_is_set_aside_and_named_and_the_next_is_taken(open_site, caplog, content, reason):
    site = open_site(limits={"message_bytes": 2 * len(MESSAGE)})
    leave(site, "a.report", content)
    leave(site, "b.report", b"ham bob\n" + MESSAGE)
    collect_all(site)
    assert left(site) == ["a.bad"]
    assert "a.bad" in caplog.text
    assert reason in caplog.text
    assert events(site) == [("ham", "bob", "move")]
    assert warnings(site) == {"spool_set_aside"}


def test_links_and_special_files_are_not_read(site, tmp_path, monkeypatch):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.write_bytes(b"spam bob\n" + MESSAGE)
    site.home.spool.mkdir()
    monkeypatch.chdir(site.home.spool)
    (site.home.spool / "link.report").symlink_to(elsewhere)
    (site.home.spool / "folder.report").mkdir()
    os.mkfifo("pipe.report")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket.report")
    collect_all(site)
    assert left(site) == ["folder.bad", "link.bad", "pipe.bad", "socket.bad"]
    assert events(site) == []
    assert elsewhere.exists()


def test_a_draft_is_left_to_the_hook_until_it_is_clearly_abandoned(site):
    leave(site, "new.draft", b"spam bob\n" + MESSAGE)
    leave(site, "old.draft", b"spam bob\n" + MESSAGE, age=2 * spool.ABANDONED_SECONDS)
    site.spool.collect(site.recorder)
    assert left(site) == ["new.draft", "old.bad"]
    assert events(site) == []


def test_status_warns_of_reports_that_nobody_takes(site):
    leave(site, "a.report", b"spam bob\n" + MESSAGE)
    assert warnings(site) == set()
    leave(site, "b.report", b"spam bob\n" + MESSAGE, age=10 * spool.OVERDUE_SECONDS)
    assert warnings(site) == {"spool_overdue"}


def test_a_missing_spool_is_a_mistake_only_if_the_settings_name_it(open_site, tmp_path):
    unnamed = open_site()
    unnamed.spool.collect(unnamed.recorder)
    assert warnings(open_site()) == set()
    assert warnings(open_site(feedback={"spool": tmp_path / "typo"})) == {"spool_unreadable"}
