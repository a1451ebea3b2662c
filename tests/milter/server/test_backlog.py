"""A bad verdict costs no other, an outage loses none, and the writer says which is going on."""

import json
import logging
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest
from sqlalchemy import select, text

from hamguard_milter.envelope import Envelope
from hamguard_milter.filter.counters import Counters, Trouble
from hamguard_milter.filter.pipeline import Classified
from hamguard_milter.filter.verdict import Action, Reason, Verdict, new_id
from hamguard_milter.filter.verdict_log import LogEntry
from hamguard_milter.server import backlog, gateway
from hamguard_milter.server.backlog import Backlog
from hamguard_milter.server.gateway import Gateway
from hamguard_store import tables
from hamguard_store.database import SCHEMA_VERSION
from tests.mail import make_message
from tests.peers import PATIENCE, wait_until
from tests.store.test_bad_rows import refuse


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    for name in "FLUSH_SECONDS", "RETRY_SECONDS", "REHEARSAL_SECONDS":
        monkeypatch.setattr(backlog, name, 0.02)


@pytest.fixture
def counters():
    return Counters(2)


@contextmanager
def writing(site, counters):
    """Gives a function that logs a verdict for a recipient, in the second of two workers."""

    def add(recipient, **changes):
        verdict = replace(Verdict(new_id(), Action.DELIVER, Reason.MODEL), **changes)
        return log.add(
            LogEntry(site.store.now(), Envelope(recipients=(recipient,)), Classified(verdict), None)
        )

    with closing(Backlog(site.store, lambda: 0, counters.meter(1))) as log:
        yield add


def recipients(site):
    with site.store.reading() as db:
        return db.scalars(select(tables.copies.c.recipient).order_by(tables.copies.c.seq)).all()


def execute(site, statement):
    with site.store.engine.begin() as db:
        db.execute(text(statement))


def test_a_row_that_cannot_be_stored_costs_only_itself(open_either, counters):
    site = open_either()
    refuse(site.store, "copies", "new.recipient = 'bad'")
    with writing(site, counters) as add:
        results = [add("a"), add("bad"), add("b"), add("broken", score=None), add("c"), add("bad")]
        assert [each.result(PATIENCE) for each in results] == [True, False] * 3
    assert recipients(site) == ["a", "b", "c"]
    assert (counters.troubles(), counters.total("refused")) == ([Trouble.VERDICT_REFUSED], 3)


@pytest.mark.parametrize("fault", ["refuses every row", "newer schema", "lost table"])
def test_an_outage_is_noticed_with_no_mail_loses_nothing_and_ends_by_itself(open_either, counters, fault):
    site = open_either()
    site.store.migrate()
    with writing(site, counters) as add:
        if fault == "refuses every row":
            refuse(site.store, "copies", "1 = 1")
            cure = "DROP TRIGGER no" + " ON copies" * bool(site.settings.store.url)
        elif fault == "newer schema":
            execute(site, "UPDATE alembic_version SET version_num = '9999'")
            cure = f"UPDATE alembic_version SET version_num = '{SCHEMA_VERSION}'"
        else:
            execute(site, "ALTER TABLE copies RENAME TO gone")
            cure = "ALTER TABLE gone RENAME TO copies"
        wait_until(lambda: counters.troubles() == [Trouble.NOT_STORING])
        assert not any(add(name).result(PATIENCE) for name in "abc")
        attempts = []
        with pytest.MonkeyPatch.context() as patch:
            write = backlog.write
            patch.setattr(backlog, "write", lambda *arguments: (attempts.append(1), write(*arguments)))
            wait_until(lambda: len(attempts) > 1)
        assert counters.total("waiting") == 3
        execute(site, cure)
        wait_until(lambda: not counters.troubles())
    assert recipients(site) == ["a", "b", "c"]


def test_a_write_that_hangs_and_a_full_backlog_are_troubles_until_the_store_catches_up(
    site, counters, monkeypatch
):
    monkeypatch.setattr(backlog, "STUCK_SECONDS", 0.05)
    monkeypatch.setattr(backlog, "BACKLOG", 2)
    site.store.migrate()
    with closing(sqlite3.connect(site.home.database)) as intruder:
        intruder.execute("BEGIN EXCLUSIVE")
        with writing(site, counters) as add:
            assert [add(name).done() for name in "abc"] == [False, False, True]
            wait_until(lambda: counters.troubles() == [Trouble.NOT_STORING, Trouble.BACKLOG_FULL])
            intruder.rollback()
            wait_until(lambda: not counters.troubles())
    assert (recipients(site), counters.total("overflowed")) == (["a", "b"], 1)


async def test_the_log_says_stored_only_of_a_verdict_that_is(site, caplog, monkeypatch):
    monkeypatch.setattr(gateway, "LINE_SECONDS", PATIENCE)
    caplog.set_level(logging.INFO, "hamguard.mail")
    site.publish()
    refuse(site.store, "copies", "new.recipient = 'bad'")
    with closing(Gateway(lambda: site)) as service:
        for recipient in "bad", "good":
            await service.check(make_message("ham", 1), Envelope(recipients=(recipient,)))
    lines = [json.loads(each) for each in caplog.messages if each.startswith("{")]
    assert [(line["to"], line["stored"]) for line in lines] == [(["bad"], False), (["good"], True)]
