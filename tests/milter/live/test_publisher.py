"""The live folder follows the store, whoever else has written to either."""

import json
import os
import shutil
import subprocess

import pytest

from hamguard_milter.envelope import Envelope
from hamguard_milter.filter.pipeline import Pipeline
from hamguard_milter.home import Home
from hamguard_milter.live.folder import LiveFolder
from hamguard_milter.live.publisher import Publisher
from hamguard_milter.live.senders import Senders
from hamguard_milter.live.watched import file_version
from tests.mail import make_message
from tests.milter import acts
from tests.peers import wait_until
from tests.server import Installation


@pytest.mark.parametrize("section", ["store", "policy"])
def test_the_keeper_undoes_what_a_command_with_other_settings_published(
    trained, open_site, tmp_path, section
):
    site = open_site()
    keeper = site.new_publisher()
    keeper.refresh()
    served = site.live.revision()
    other = {"store": {"url": f"sqlite:///{tmp_path}/other.db"}, "policy": {"max_fpr": 0.5}}
    open_site(**{section: other[section]}).publish()
    assert site.live.revision() != served
    keeper.refresh()
    assert (site.live.current().model_id, site.live.revision()) == (1, served)


def test_the_keeper_leaves_alone_a_publication_that_scores_the_same(trained, open_site):
    site = open_site()
    keeper = site.new_publisher()
    keeper.refresh()
    written = file_version(site.live.path / "scoring")
    other = open_site(policy={"shadow": True})
    other.publish()
    keeper.refresh()
    assert file_version(site.live.path / "scoring") == written
    assert site.live.options(other.fingerprint) == other.options


def test_only_the_live_folders_of_other_releases_are_removed(tmp_path):
    home = Home(tmp_path)
    for folder in home.live, home.live.with_name("0.2.9"), home.live.with_name("notes"):
        folder.mkdir(parents=True)
        (folder / "scoring").touch()
    home.remove_other_live_folders()
    assert {path.name for path in home.live.parent.iterdir()} == {home.live.name, "notes"}


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_command_run_as_root_leaves_the_folders_owner_able_to_write(installation):
    os.chown(installation.path, 12345, 12345)
    installation.run("status")
    home = Home(installation.path)
    assert [path.stat().st_uid for path in (home.database, home.live)] == [12345, 12345]


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=150m", "none", disk], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount a file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_live_folder_that_does_not_fit_leaves_the_room_to_mail(trained, site, small_disk):
    folder = LiveFolder(small_disk / "live")
    publisher = Publisher(site.store, folder, site.options)
    publisher.publish()
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - (3 << 20)))
    acts.learn(site, [900])
    with pytest.raises(OSError, match="No space"):
        publisher.refresh()
    assert shutil.disk_usage(small_disk).free >= 3 << 20
    assert folder.current().model_id == 1


@pytest.mark.parametrize("megabytes", [3, 18], ids=["to start", "to save"])
def test_a_retrain_that_does_not_fit_leaves_the_room_to_mail(small_disk, megabytes):
    installation = Installation(small_disk / "home")
    installation.learn(range(20))
    installation.run("retrain")
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - (megabytes << 20)))
    installation.learn([900])
    assert "MB free" in installation.run("retrain", check=False).stderr
    assert shutil.disk_usage(small_disk).free > (megabytes - 1) << 20
    status = installation.run("status", "--json")
    assert (json.loads(status.stdout)["model"], "nearly full" in status.stderr) == (1, megabytes == 3)


def test_filter_does_not_wait_for_a_keeper_that_is_stuck_on_the_store(trained, installation, site):
    with site.live.locked():
        assert "X-Spam-Flag: YES" in installation.run("filter", input=make_message("spam", 900)).stdout


def test_a_changed_label_is_served_at_once_and_then_learned_exactly(trained, site, tmp_path, monkeypatch):
    def scores(snapshot):
        return [
            Pipeline(snapshot, Senders(), site.options).classify_now(each, Envelope()).verdict.score
            for each in mail
        ]

    monkeypatch.setattr("hamguard_milter.live.learning.QUICK_REPLAY", 2)
    mail, keeper = [make_message("ham", n) for n in range(900, 904)], site.new_publisher()
    for message in mail:
        acts.report(site, message, "spam")
    keeper.refresh()
    acts.report(site, mail[0], "ham")
    keeper.refresh()
    at_once = scores(site.live.current())
    exact = scores(Publisher(site.store, LiveFolder(tmp_path / "other"), site.options).publish())
    assert [score >= 5 for score in at_once] == [score >= 5 for score in exact] == [False, True, True, True]
    assert at_once != exact
    wait_until(lambda: keeper.refresh() or scores(site.live.current()) == exact)
