"""Rows of an earlier schema come through each migration whole, on both databases."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from alembic import command
from sqlalchemy import MetaData, event, func, insert, select, text

from hamguard_store import StoreError, tables
from hamguard_store.database import schema_version
from hamguard_store.migrations import configuration
from hamguard_store.queries.deleting import retention
from hamguard_store.queries.learning import labels, samples
from hamguard_store.queries.log import search, terms, verdicts
from hamguard_store.queries.people import mailings
from hamguard_store.queries.site import budgets

AT = datetime.fromisoformat("2026-03-01T12:00")
ODD = (
    "o'neil@example.com",
    '"a b"@example.com',
    "back\\nslash@example.com",
    "jörg@bücher.example",
    "%_,;",
    "bob",
)
LISTS = [
    [],
    [f"user{n}@example.com" for n in range(1000)],
    *(random.Random(n).sample(ODD, n % len(ODD) + 1) for n in range(20)),
]


def blank(table):
    """A value for each column that needs one."""
    blanks = {str: "", int: 0, float: 0.0, bool: False, datetime: AT, bytes: b"features"}
    return {column.name: blanks[column.type.python_type] for column in table.c if not column.nullable}


@pytest.fixture
def first_schema(store):
    """At schema 0001, with a verdict and a labelled sample for each of LISTS."""
    (term,) = terms.of_query("word")
    with store.engine.begin() as db:
        command.upgrade(configuration(db), "0001")
        old = MetaData()
        old.reflect(db, only=["verdicts", "verdict_features", "samples", "sample_contents", "labels"])
        for n, recipients in enumerate(LISTS, 1):
            mail = {"digest": f"d{n}", "recipients": "\n".join(recipients)}
            for name, values in {
                "verdicts": mail
                | {"seq": n, "id": f"v{n}", "action": "junk", "reason": "model", "terms": term},
                "verdict_features": {"seq": n},
                "samples": mail | {"id": n, "label": "ham"},
                "sample_contents": {"id": n},
                "labels": {"id": n, "sample": n, "label": "ham"},
            }.items():
                db.execute(insert(old.tables[name]), blank(old.tables[name]) | values)
    return store


def count(db, table):
    return db.scalar(select(func.count()).select_from(table))


def test_each_line_of_recipients_becomes_a_row_in_its_order(first_schema):
    with first_schema.reading() as db:
        for n, recipients in enumerate(LISTS, 1):
            copies = [(each.recipient, each.place, each.label) for each in verdicts.by_id(db, f"v{n}").copies]
            assert copies == [(each, "junk", "ham") for each in recipients or [""]]
            assert samples.recipients(db, n) == recipients


def test_features_labels_and_the_search_index_survive(first_schema):
    with first_schema.writing() as db:
        kept = tables.verdict_features, tables.sample_contents, tables.labels
        assert [count(db, table) for table in kept] == [len(LISTS)] * 3
        assert len(list(search.find(db, terms.of_query("word")))) == len(LISTS)
        retention.expire_verdicts(db, datetime.now().astimezone())
        assert list(search.find(db, terms.of_query("word"))) == []
        assert count(db, tables.copies) == 0


def test_a_migration_that_fails_at_its_last_step_leaves_the_first_schema_whole(first_schema):
    def fail(connection, cursor, statement, *_):
        if "samples DROP COLUMN" in statement:
            raise StoreError("The disk is full.")

    event.listen(first_schema.engine, "after_cursor_execute", fail)
    with pytest.raises(StoreError, match="full"):
        first_schema.migrate()
    with first_schema.engine.begin() as db:
        assert schema_version(db) == "0001"
    event.remove(first_schema.engine, "after_cursor_execute", fail)
    with first_schema.reading() as db:
        assert verdicts.by_id(db, "v2").recipients == LISTS[1]


def test_only_the_synced_mail_that_was_unreadable_is_read_again(first_schema):
    with first_schema.engine.begin() as db:
        old = MetaData()
        old.reflect(db, only=["mailboxes", "mailbox_copies"])
        mailboxes, copies = old.tables["mailboxes"], old.tables["mailbox_copies"]
        db.execute(insert(mailboxes), blank(mailboxes) | {"id": 1})
        for place, unreadable in ("plain", False), ("compressed", True):
            db.execute(
                insert(copies), blank(copies) | {"mailbox": 1, "place": place, "unreadable": unreadable}
            )
    with first_schema.reading() as db:
        assert db.scalars(select(copies.c.place)).all() == ["plain"]


def test_answers_to_the_audit_and_a_tightened_budget_keep_their_meaning(first_schema):
    with first_schema.engine.begin() as db:
        command.upgrade(configuration(db), "0003")
        db.execute(text("UPDATE labels SET channel = 'review'"))
        db.execute(text("UPDATE samples SET audit = id <= 2, confirmed = id != 2"))
        db.execute(text("UPDATE site SET max_fpr = 0.001, tightened_at = :at"), {"at": AT.isoformat(" ")})
    tightened = AT.replace(tzinfo=UTC)
    with first_schema.reading() as db:
        assert [samples.by_id(db, n).answered_in for n in (1, 2, 3)] == ["audit", None, None]
        assert [labels.of_sample(db, n)[0].channel for n in (1, 3)] == ["audit", "review"]
        assert samples.queue_ids(db, "audit") == [2]
        periods = budgets.BudgetHistory(db).periods(
            "", tightened - timedelta(1), tightened + timedelta(1), 0.001
        )
        assert [(each.end, each.max_fpr) for each in periods] == [
            (tightened, None),
            (tightened + timedelta(1), 0.001),
        ]
        assert len(mailings.link_key(db)) == 32
