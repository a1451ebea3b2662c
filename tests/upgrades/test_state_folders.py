"""A state folder as an earlier release left it opens whole, and filters from the first message."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest

from hamguard_milter.admin.messages.search import find_verdict, find_verdicts, was_recipient
from hamguard_milter.admin.sender_rules import list_rules
from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.admin.tokens import find_token
from hamguard_milter.config import Settings
from hamguard_milter.envelope import Envelope
from hamguard_milter.feedback.reporters import forget
from hamguard_milter.feedback.review import stored_message, waiting
from hamguard_milter.live.senders import correspondent_key
from hamguard_milter.retrain.schedule import retrain_due
from hamguard_milter.server.pipe import judge_once
from hamguard_store import StoreLocked, database
from hamguard_store.database import SCHEMA_VERSION
from tests.mail import make_message
from tests.milter.acts import retrain
from tests.peers import wait_until
from tests.server import Server, free_address
from tests.upgrades.folders import LABELS, SCHEMAS, OldFolder, served
from tests.upgrades.make_fixture import ANN, BOB, FAR

BLOCKED = b"From: someone@blocked.example\r\nSubject: Hello\r\n\r\nHello.\r\n"


@pytest.fixture(params=SCHEMAS)
def old(request, tmp_path):
    return OldFolder(request.param, tmp_path)


def test_this_schema_has_a_fixture():
    assert SCHEMA_VERSION in SCHEMAS


def test_labels_rules_tokens_verdicts_and_contacts_are_all_there(old, site):
    status, store = read_status(site), site.store
    assert (status.model, status.labels, status.max_fpr) == (1, LABELS, 0.05)
    assert [(rule.kind, rule.sender, rule.recipient) for rule in list_rules(store)] == [
        ("block", "blocked.example", ""),
        ("allow", "shop.example", ANN),
    ]
    assert find_token(store, old.known["token"]).role == "admin"
    assert [row.recipients for row in find_verdicts(store, "").verdicts] == [[FAR], [BOB], [BOB, ANN], [BOB]]
    assert [row.spam for row in find_verdicts(store, "Q102").verdicts] == [True]
    verdict, stored = find_verdict(store, old.known["verdict"])
    assert (verdict.spam, verdict.label, [event.channel for event in stored.reports]) == (
        False,
        "spam",
        ["review"],
    )
    assert was_recipient(store, ANN, verdict.id)
    (audited,) = waiting(store, "audit", 10)
    assert stored_message(store, audited.sample) == make_message("ham", 100)
    assert site.pipeline().senders.knows(correspondent_key(BOB, FAR))


def test_a_retrain_learns_every_label_with_or_without_its_text(old, site):
    version = retrain(site)
    assert version.live
    assert {label: version.report[label] for label in LABELS} == LABELS


def test_a_users_mail_from_before_the_upgrade_can_be_erased(old, site):
    assert forget(site.store, ANN, erase_mail=True).verdicts == 1
    assert find_verdicts(site.store, ANN).verdicts == []
    assert [each.recipients for each in find_verdicts(site.store, old.known["verdict"]).verdicts] == [[BOB]]
    assert read_status(site).labels == {"ham": 60, "spam": 61}


def test_the_old_model_filters_from_the_first_message_and_the_old_live_folder_goes(old, site):
    with old.serving("milter") as server:
        assert served(server, make_message("spam", 900)) == (True, "1", "model")
        assert served(server, make_message("ham", 900)) == (False, "1", "model")
        assert served(server, make_message("ham", 101))[:2] == (True, "1")  # It was reported.
        assert served(server, BLOCKED) == (True, "1", "blocked")
        wait_until(lambda: list((old.path / "live").iterdir()) == [site.live.path])
    assert old.unchanged_verdicts() >= 0.97


def test_mail_waits_while_another_process_migrates_the_store(tmp_path):
    old = OldFolder("0004", tmp_path)
    with closing(sqlite3.connect(old.path / "hamguard.db")) as other, ThreadPoolExecutor() as pool:
        other.execute("BEGIN IMMEDIATE")
        server = Server(old, {"milter": free_address()}, ())
        try:
            wait_until(lambda: "database is locked" in server.log, 120)
            answer = pool.submit(served, server, BLOCKED)
            assert not wait([answer], 1).done
            other.rollback()
            assert answer.result() == (True, "1", "blocked")
        finally:
            server.stop()


def test_a_filter_gives_up_for_now_while_another_process_migrates_the_store(open_site, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "WAIT_SECONDS", 0.1)
    old = OldFolder("0004", tmp_path)
    with closing(sqlite3.connect(old.path / "hamguard.db")) as other, pytest.raises(StoreLocked):
        other.execute("BEGIN IMMEDIATE")
        judge_once(open_site(), BLOCKED, Envelope("filter"))


def test_a_filter_that_comes_first_migrates_the_store_and_judges_by_its_model_and_rules(tmp_path):
    assert "model=1; reason=blocked" in OldFolder("0004", tmp_path).run("filter", input=BLOCKED).stdout


@pytest.mark.parametrize("old", [each for each in SCHEMAS if each <= "0004"], indirect=True)
def test_a_converted_model_claims_no_bound_and_is_replaced_by_one_retrain(old, site):
    status = read_status(site)
    assert "older_model" in {each.code for each in status.warnings}
    assert status.calibration.bound == 1
    settings = Settings()
    assert retrain_due(site.store, settings, drifting=False).cause.startswith(
        ("model format", "feature version")
    )
    assert retrain(site).live
    assert "older_model" not in {each.code for each in read_status(site).warnings}
    assert retrain_due(site.store, settings, drifting=False) is None
