"""Upgrading to a release with other features: a copy of this source, changed as a developer would."""

import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import hamguard_learner
from hamguard_learner.features.versions import FEATURE_VERSION
from hamguard_milter.retrain.schedule import retrain_due
from hamguard_milter.retrain.versions import request_retrain
from tests.mail import make_message
from tests.milter.acts import judge
from tests.peers import spamd_send, wait_until
from tests.upgrades.folders import LABELS, OldFolder, served
from tests.upgrades.make_fixture import SETTINGS

NEXT = FEATURE_VERSION + 1
RAISED = f"FEATURE_VERSION = {NEXT}\n"
# It drops the runs of four characters, which are most of the features, and adds some that all mail has.
REWORKED = f"""{RAISED}
def reworked(parsed, origin):
    before = text.gather(parsed, origin)
    return Unhashed([*before.facts, *map(str, range(50))], before.worded, [("text", "")])

RECIPES[FEATURE_VERSION] = reworked
"""
AUTOMATIC = SETTINGS | {"retrain": {"automatic": True}}


@pytest.fixture
def old(tmp_path):
    return OldFolder("0001", tmp_path)


def upgrade(installation, change=REWORKED):
    source = installation.path.parent / "next-release" / "hamguard_learner"
    shutil.copytree(Path(hamguard_learner.__file__).parent, source)
    with (source / "features" / "versions.py").open("a") as versions:
        versions.write(change)
    installation.environment["PYTHONPATH"] = os.pathsep.join([str(source.parent), *sys.path])


def sql(installation, statement):
    with closing(sqlite3.connect(installation.path / "hamguard.db")) as db, db:
        return db.execute(statement).fetchall()


def junked(installation, label):
    mbox = b"".join(
        b"From a@b Mon Mar  4 08:00:00 2024\n" + make_message(label, n) for n in range(2000, 2100)
    )
    verdicts = [line.split()[0] for line in installation.run("score", input=mbox).stdout.splitlines()]
    assert len(verdicts) == 100
    return verdicts.count("spam")


@pytest.mark.parametrize("change", [RAISED, REWORKED], ids=["raised", "reworked"])
def test_the_old_model_keeps_its_scores_and_learns_until_it_is_replaced(old, change):
    before = old.scores()
    upgrade(old, change)
    shutil.rmtree(old.path / "live")
    with old.serving("milter", "spamd") as server:
        assert served(server, make_message("spam", 900)) == (True, "1", "model")
        assert old.scores() == before
        tell = {"Message-class": "spam", "Set": "local"}
        assert spamd_send(server.spamd, "TELL", make_message("ham", 900), tell).code == 0
        wait_until(lambda: served(server, make_message("ham", 900)) == (True, "1", "reported"))
    assert "older_features" in old.warnings()


def test_a_server_retrains_by_itself_on_every_label_and_filters_throughout(old):
    upgrade(old)
    old.configure(**AUTOMATIC)
    seen = []

    def swapped():
        seen.append([served(server, make_message(label, 900)) for label in ("ham", "spam")])
        return seen[-1][0][1] == "2"

    with old.serving("milter") as server:
        wait_until(swapped, 120)
        assert served(server, make_message("ham", 101))[:2] == (True, "2")
    assert seen[0][0][1] == "1"
    assert {(ham[0], ham[2], spam[0], spam[2]) for ham, spam in seen} == {(False, "model", True, "model")}
    model = old.json("models", "show")
    assert {label: model[label] for label in LABELS} == LABELS
    assert sql(old, "SELECT feature_version FROM models ORDER BY id") == [(1,), (NEXT,)]
    assert "older_features" not in old.warnings()
    assert junked(old, "ham") <= 5
    assert junked(old, "spam") >= 95


def test_only_labels_in_the_new_features_support_the_bound(old):
    upgrade(old)
    assert old.json("retrain")["calibration"]["ham"] == 30


def test_a_rollback_brings_back_the_old_scores_and_is_not_undone_by_the_schedule(old, site):
    old.learn(range(200, 203))
    before = old.scores()
    upgrade(old)
    assert old.json("retrain")["live"]
    assert old.scores() != before
    old.run("models", "rollback")
    assert old.scores() == before
    assert retrain_due(site.store, site.settings, drifting=False) is None


@pytest.mark.parametrize("label", ["ham", "spam"])
def test_the_old_features_stay_while_one_class_has_lost_its_text(old, label):
    """New features would be seen in the other class alone, and all mail would be taken for that."""
    labelled = f"SELECT id FROM samples WHERE label = '{label}'"
    sql(
        old,
        f"UPDATE sample_contents SET message = NULL WHERE id IN ({labelled})",
    )
    upgrade(old)
    model = old.json("retrain")
    assert model["live"]
    assert "too few labels have their text" in model["reason"]
    assert {label: model[label] for label in LABELS} == LABELS
    assert junked(old, "ham") <= 5
    assert junked(old, "spam") >= 95

    old.learn(range(200, 260))
    assert "too few labels" not in old.json("retrain")["reason"]
    assert "older_features" not in old.warnings()


def test_signals_stay_as_they_were_at_delivery(old):
    verified = b"Authentication-Results: mx.example.com; spf=fail; dkim=pass header.d=other.example\r\n"
    message = verified + make_message("ham", 900)
    old.run("filter", input=message)
    old.run("learn", "--ham", "-", input=message)
    newest = "SELECT feature_version, signals FROM sample_contents ORDER BY id DESC LIMIT 1"
    ((_, signals),) = sql(old, newest)
    assert '"dkim_pass": 1.0' in signals
    upgrade(old)
    old.run("retrain")
    assert sql(old, newest) == [(NEXT, signals)]


def test_a_node_that_is_upgraded_later_keeps_filtering_and_leaves_retraining_to_the_others(old, site):
    upgrade(old)
    assert old.json("retrain")["live"]
    del old.environment["PYTHONPATH"]
    verdict = judge(site, make_message("spam", 900))
    assert (verdict.label, verdict.model) == ("spam", 1)
    assert "newer_model" in old.warnings()
    assert "Upgrade this one first" in old.run("retrain", check=False).stderr
    request_retrain(site.store)
    assert retrain_due(site.store, site.settings, drifting=False) is None
    advice = old.run("doctor", check=False).stdout
    assert "Upgrade this node" in advice
    assert "rollback" not in advice
