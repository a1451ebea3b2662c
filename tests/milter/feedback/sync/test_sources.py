"""Finding accounts and folders, and going on when something is wrong with one."""

import os
from pathlib import Path

import pytest

from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.config import Sync
from hamguard_milter.feedback.reporters import forget
from hamguard_milter.feedback.sync.folders import Role, role_by_name
from hamguard_milter.feedback.sync.maildir import owner
from tests.mail import make_message
from tests.mailboxes import Maildir, label_of
from tests.milter.acts import later, sync
from tests.peers import wait_until

HAM, SPAM = make_message("ham", 900), make_message("spam", 900)


@pytest.mark.parametrize(
    ("role", "names"),
    [
        (Role.KEPT, "INBOX|Archive/2024|Sentinel|INBOX/Receipts"),
        (Role.JUNK, "SPAM|INBOX/Junk|[Gmail]/Spam|Junk E-mail|Спам|Learn/Bad"),
        (Role.SKIPPED, "Deleted Items|Trash/Old|Archive/Sent|Entwürfe|Junk/Maybe|Lists/Spam|Feeds/News"),
    ],
)
def test_folders_are_known_by_their_usual_names_and_by_the_settings(role, names):
    settings = Sync(junk_folders=["learn/bad"], skip_folders=["INBOX/Feeds"])
    assert {role_by_name(name.split("/"), settings) for name in names.split("|")} == {role}


@pytest.mark.parametrize(
    ("path", "user"),
    [
        ("/home/Alice/Maildir", "alice"),
        ("/home/alice/.maildir", "alice"),
        ("/var/vmail/example.com/alice/Maildir", "alice@example.com"),
        ("/srv/mail.d/alice@example.com", "alice@example.com"),
    ],
)
def test_the_reporter_is_the_maildirs_owner(path, user):
    assert owner(Path(path)) == user


def test_each_maildir_of_a_tree_is_an_account_whatever_its_layout(site, tmp_path):
    tree = tmp_path / "vmail"
    Maildir(tree / "example.com/alice/Maildir").add(SPAM, "&BCEEPwQwBDw-")  # Спам
    Maildir(tree / "bob/INBOX").add(HAM, flags="S")
    Maildir(tree / "bob/Junk").add(make_message("spam", 1))
    Maildir(tree / "bob/Sent").add(make_message("ham", 1), flags="S")
    found = {synced.account: (synced.ham, synced.spam) for synced in sync(site, [tree])}
    assert found == {"alice@example.com": (0, 1), "bob": (1, 1)}


def test_a_junk_folder_named_by_itself_is_still_junk(site, tmp_path):
    Maildir(tmp_path / "alice").add(SPAM, "Junk", "S")
    assert [synced.account for synced in sync(site, [tmp_path / "alice/.Junk"])] == ["alice"]
    assert label_of(site, SPAM) == "spam"


def test_a_sync_changes_nothing_in_a_maildir(site, tmp_path):
    def listing():
        return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in box.path.rglob("*")}

    box = Maildir(tmp_path / "alice")
    box.add(SPAM, "Junk")
    before = listing()
    assert sync(site, [box.path])[0].spam == 1
    assert listing() == before


def test_links_and_pipes_are_not_read(site, tmp_path):
    box, other = Maildir(tmp_path / "alice"), Maildir(tmp_path / "bob")
    (box.path / "cur/link:2,S").symlink_to(other.add(HAM, flags="S"))
    (box.path / ".Bob").symlink_to(other.path)
    (box.path / "dovecot-keywords").unlink()
    for name in "cur/pipe:2,S", "dovecot-keywords":
        os.mkfifo(box.path / name)
    assert sync(site, [box.path])[0].messages == 0


def test_empty_binary_and_huge_files_are_passed_over_once(open_site, tmp_path):
    site, box = open_site(limits={"message_bytes": 10_000}), Maildir(tmp_path / "alice")
    for message in b"", bytes(range(256)), HAM + b"x" * 10_000, SPAM:
        box.add(message, "Junk")
    first, second = (sync(site, [box.path])[0] for _ in range(2))
    assert (first.spam, first.unreadable, second.unreadable, second.downloaded) == (1, 3, 0, 0)


def test_a_forgotten_users_labels_do_not_come_back(site, tmp_path):
    box = Maildir(tmp_path / "alice")
    box.add(HAM, flags="S")
    sync(site, [box.path])
    assert forget(site.store, "alice", erase_mail=True).labels == 1
    sync(site, [box.path])
    assert label_of(site, HAM) is None


def test_status_warns_of_a_source_that_fails_or_is_not_synced(open_site, tmp_path):
    def stale(site):
        return " ".join(
            concern.message for concern in read_status(site).warnings if concern.code == "stale_sync"
        )

    site = open_site(sync={"maildirs": [tmp_path / "vmail"]})
    assert "has not been synced yet" in stale(site)
    sync(site, site.settings.sync.sources)
    assert "No such folder" in stale(site)
    Maildir(tmp_path / "vmail/alice")
    sync(site, site.settings.sync.sources)
    assert stale(site) == ""
    assert "has not been synced since" in stale(later(site, hours=2))


def test_one_command_makes_a_model_of_a_mailbox_although_another_fails(installation, tmp_path):
    box = Maildir(tmp_path / "alice")
    for n in range(40):
        box.add(make_message("ham", n), flags="S")
        box.add(make_message("spam", n), "Junk")
    done = installation.run("sync", "--maildir", tmp_path / "typo", "--maildir", box.path, check=False)
    assert (done.returncode, "No such folder" in done.stderr) == (1, True)
    assert "False-positive bound" in done.stdout
    again = installation.json("sync", "--maildir", box.path)
    assert (again["model"], again["accounts"][0]["messages"], again["accounts"][0]["downloaded"]) == (
        1,
        80,
        0,
    )


def test_a_password_in_the_url_is_refused_and_not_repeated(installation):
    done = installation.run("sync", "--imap", "imaps://alice:hunter2@127.0.0.1", check=False)
    assert "no password" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


def test_a_server_syncs_again_and_again(installation, site, tmp_path):
    box = Maildir(tmp_path / "alice")
    file = box.add(HAM, flags="S")
    installation.configure(sync={"maildirs": [str(box.path)], "every_minutes": 0.005})
    with installation.serving("spamd"):
        wait_until(lambda: label_of(site, HAM) == "ham", 120)
        box.move(file, "Junk")
        wait_until(lambda: label_of(site, HAM) == "spam", 120)
