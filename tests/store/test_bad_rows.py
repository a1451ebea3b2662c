"""No text keeps a report out of the store, and one that is refused all the same holds up no other."""

import random
from contextlib import closing

import pytest
from sqlalchemy import select, text

from hamguard_learner.features.origin import Origin
from hamguard_milter.feedback.record import Recorder
from hamguard_store import RowRefused, StoreError, tables
from hamguard_store.columns import NAME_BYTES
from hamguard_store.database import Store
from hamguard_store.queries.log import copies, verdicts
from hamguard_store.queries.site import state
from tests.mail import make_message
from tests.milter.acts import BOB, deliver, label_counts, report
from tests.milter.feedback.test_spool import collect_all, leave, left


def noise(length, first=0x61, last=0x7A):
    """Text that does not compress."""
    chance = random.Random(length)
    return "".join(chr(chance.randint(first, last)) for _ in range(length))


def refuse(store, table, condition):
    """From now on, the store refuses new rows that meet the condition."""
    with store.writing() as db:
        if db.dialect.name == "sqlite":
            body = "BEGIN SELECT RAISE(ABORT, 'no'); END"
        else:
            db.execute(
                text("CREATE FUNCTION no() RETURNS trigger AS $$BEGIN RAISE 'no'; END$$ LANGUAGE plpgsql")
            )
            body = "EXECUTE FUNCTION no()"
        db.execute(text(f"CREATE TRIGGER no BEFORE INSERT ON {table} FOR EACH ROW WHEN ({condition}) {body}"))


def test_any_envelope_is_logged_audited_and_reported(open_either):
    site = open_either(feedback={"audit_rate": 1})
    odd = noise(3000), noise(100_000), noise(900, 0x4E00, 0x9FFF), noise(700, 0x20000, 0x2A000), "a\0\udc80"
    for number, name in enumerate(odd):
        address = f"{name}@example.com"
        envelope = {"sender": address, "recipients": (address,), "helo": name, "queue_id": name}
        incoming = deliver(site, make_message("spam", number), client_address=name, **envelope)
        outgoing = deliver(site, make_message("ham", number), login=name, **envelope)
        report(site, incoming.id, "spam", address)
        with site.store.reading() as db:
            for verdict in incoming, outgoing:
                (recipient,) = verdicts.by_id(db, verdict.id).recipients
                assert recipient.endswith("@example.com")
                assert len(recipient.encode()) <= NAME_BYTES
            assert copies.is_recipient(db, address)
    assert label_counts(site)["spam"] == len(odd)


def test_the_longest_honest_address_is_whole_and_cut_ones_stay_apart(site):
    honest = "\U00020000" * 64 + "@" + "a" * 255
    long = [f"{noise(2000)}{middle}{noise(2000)}@example.com" for middle in "ab"]
    verdict = deliver(site, make_message("ham", 1), recipients=(honest, *long))
    with site.store.reading() as db:
        stored = verdicts.by_id(db, verdict.id).recipients
        assert (stored[0], len(set(stored))) == (honest, 3)
        assert copies.is_recipient(db, stored[1])


def test_a_report_that_the_store_refuses_is_set_aside_and_the_next_is_learned(open_either):
    site = open_either()
    refuse(site.store, "labels", "new.reporter = 'eve'")
    leave(site, "a.report", b"spam eve\n" + make_message("spam", 1))
    leave(site, "b.report", b"spam bob\n" + make_message("spam", 2))
    collect_all(site)
    assert (left(site), label_counts(site)["spam"]) == (["a.bad"], 1)


def test_a_folder_in_the_way_of_a_bad_report_holds_up_no_other(site):
    leave(site, "a.report", b"nonsense")
    (site.spool.folder / "a.bad").mkdir()
    leave(site, "b.report", f"spam {BOB}\n".encode() + make_message("spam", 2))
    collect_all(site)
    assert label_counts(site)["spam"] == 1


def test_trapped_mail_that_the_store_refuses_holds_up_no_other(open_either):
    site = open_either()
    refuse(site.store, "samples", "new.helo = 'bad'")
    for number, helo in enumerate(("bad", noise(9000), "good")):
        site.trapped.add(str(number), make_message("spam", number), Origin("192.0.2.1", helo))
    while any(site.trapped.folder.iterdir()):
        site.trapped.collect(site.recorder, after_seconds=0)
    assert label_counts(site)["spam"] == 2


def test_trapped_mail_that_meets_a_fault_of_ours_holds_up_no_other(site, monkeypatch):
    monkeypatch.setattr(Recorder, "record", lambda *_: 1 / 0)
    site.trapped.add("1", make_message("spam", 1), Origin())
    site.trapped.collect(site.recorder, after_seconds=0)
    assert not any(site.trapped.folder.iterdir())


def test_a_value_too_long_for_an_index_is_a_refusal_and_no_outage(postgresql_url):
    with closing(Store(postgresql_url)) as store, pytest.raises(RowRefused), store.writing() as db:
        db.execute(tables.schedules.insert(), {"name": noise(9000), "ran_at": store.now()})


def test_a_running_node_stops_writing_once_another_has_migrated(store):
    with store.writing() as db:
        db.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(StoreError, match="newer hamguard"), store.writing() as db:
        state.lock(db)
    with store.reading() as db:
        assert db.scalar(select(tables.site.c.id))
