"""Sync against a real Dovecot."""

import logging
import os
import pty
import secrets
import socket
import subprocess
from datetime import UTC, datetime, timedelta, timezone

import pytest
from imapclient import IMAPClient

from hamguard_milter.config import ImapAccount
from hamguard_milter.feedback.sync import imap, login, survey
from hamguard_store.queries.learning import labels
from tests.mail import make_message
from tests.mailboxes import JUNKED_BY_US, label_of
from tests.milter.acts import sample, sync
from tests.server import COMMAND, free_address
from tests.system.dovecot import PASSWORD, Dovecot, needs_dovecot

pytestmark = needs_dovecot

HAM, SPAM = make_message("ham", 900), make_message("spam", 900)
SEEN = ["\\Seen"]
FOLDERS = """
namespace inbox {
  mailbox Unwanted {
    special_use = \\Junk
    auto = create
  }
  mailbox Written {
    special_use = \\Sent
    auto = create
  }
}
"""


@pytest.fixture(scope="module")
def dovecot():
    with Dovecot(FOLDERS) as server:
        yield server


@pytest.fixture
def user():
    return f"{secrets.token_hex(4)}@example.com"


@pytest.fixture
def client(dovecot, user):
    with dovecot.login(user) as client:
        yield client


@pytest.fixture
def account(dovecot, user, monkeypatch):
    monkeypatch.setenv("HAMGUARD_IMAP_PASSWORD", PASSWORD)
    return ImapAccount(url=f"imaps://{user}@127.0.0.1:{dovecot.imaps[1]}", tls_ca=dovecot.ca)


def run(site, account):
    (synced,) = sync(site, [account])
    assert not synced.problems
    return synced


def test_special_use_flags_names_and_keywords_give_labels(site, account, client, user):
    cases = [
        ("INBOX", SEEN, b"", "ham"),
        ("INBOX", [], b"", None),
        ("INBOX", ["$Junk", "2024"], b"", "spam"),
        ("INBOX", [*SEEN, "\\Deleted"], b"", None),
        ("Unwanted", [], b"", "spam"),
        ("Unwanted", [], JUNKED_BY_US, None),
        ("Unwanted", ["$NotJunk"], JUNKED_BY_US, "ham"),
        ("Written", SEEN, b"", None),
        ("Written.2023", SEEN, b"", None),
        ("Trash", SEEN, b"", None),
        ("Courrier indésirable", [], b"", "spam"),
        ("2024", SEEN, b"", "ham"),
        ('Projects.a "b" & c', SEEN, b"", "ham"),
    ]
    for n, (folder, flags, headers, _) in enumerate(cases):
        if not client.folder_exists(folder):
            client.create_folder(folder)
        client.append(folder, headers + make_message("ham", n), flags)
    assert run(site, account).account == user
    assert [label_of(site, make_message("ham", n)) for n in range(len(cases))] == [case[3] for case in cases]


def test_a_sync_leaves_mail_unseen_and_recent(site, account, client):
    client.append("Unwanted", SPAM)
    assert run(site, account).spam == 1
    client.select_folder("Unwanted", readonly=True)
    assert client.get_flags([1]) == {1: (b"\\Recent",)}


def test_moves_and_flags_are_seen_without_a_second_download(site, account, client, dovecot, user):
    client.append("INBOX", HAM, SEEN)
    assert run(site, account).downloaded == 1
    for source, target, label in ("INBOX", "Unwanted", "spam"), ("Unwanted", "Archive", "ham"):
        dovecot.move(user, source, target)
        assert (run(site, account).downloaded, label_of(site, HAM)) == (0, label)
    client.select_folder("Archive")
    client.add_flags([1], ["$Junk"])
    assert (run(site, account).downloaded, label_of(site, HAM)) == (0, "spam")


def test_a_new_uidvalidity_repeats_nothing_and_misses_nothing(site, account, client):
    validities = []
    for messages in [HAM], [make_message("ham", 1), HAM]:
        client.create_folder("Archive")
        for message in messages:
            client.append("Archive", message, SEEN)
        validities.append(client.folder_status("Archive")[b"UIDVALIDITY"])
        synced = run(site, account)
        assert (synced.downloaded, synced.ham, label_of(site, messages[0])) == (1, 1, "ham")
        client.delete_folder("Archive")
    assert validities[0] != validities[1]


def test_a_dropped_connection_is_taken_up_where_it_broke(site, account, client, monkeypatch):
    for n in range(9):
        client.append("INBOX", make_message("ham", n), SEEN)
    monkeypatch.setattr(survey, "BATCH", 2)
    monkeypatch.setattr(imap, "FETCH_FLAGS", 4)
    fetch = IMAPClient.fetch

    def fetch_and_drop(self, uids, items):
        fetched = fetch(self, uids, items)
        if items[0].startswith("BODY.PEEK[]") and 9 not in uids:
            self.socket().shutdown(socket.SHUT_RDWR)
        return fetched

    monkeypatch.setattr(IMAPClient, "fetch", fetch_and_drop)
    synced = run(site, account)
    assert (synced.ham, synced.downloaded) == (9, 9)


def test_a_sync_that_gives_up_is_finished_by_the_next_as_a_first_sync(site, account, client, monkeypatch):
    client.append("Unwanted", SPAM)
    client.append("INBOX", HAM, SEEN)
    fetch = IMAPClient.fetch

    def drop_at_ham(self, uids, items):
        if label_of(site, SPAM):
            self.socket().shutdown(socket.SHUT_RDWR)
        return fetch(self, uids, items)

    with monkeypatch.context() as patch:
        patch.setattr(IMAPClient, "fetch", drop_at_ham)
        patch.setattr(imap, "RECONNECTIONS", 1)
        assert "keeps breaking" in sync(site, [account])[0].problems[0]
    assert run(site, account).downloaded == 1
    with site.store.reading() as db:
        assert [event.channel for event in labels.of_sample(db, sample(site, HAM).id)] == ["mailbox"]


def test_a_huge_message_is_not_downloaded(open_site, account, client):
    client.append("INBOX", HAM + b"padding\r\n" * 200_000, SEEN)
    client.append("INBOX", HAM, SEEN)
    synced = run(open_site(limits={"message_bytes": 1 << 20}), account)
    assert (synced.unreadable, synced.downloaded, synced.ham) == (1, 1, 1)


def test_a_message_that_the_server_cannot_read_does_not_stop_the_rest(site, account, client, dovecot, user):
    client.append("INBOX", SPAM, SEEN)
    (damaged,) = (dovecot.maildir(user) / "cur").iterdir()
    damaged.chmod(0)
    client.append("INBOX", HAM, SEEN)
    (synced,) = sync(site, [account])
    assert (len(synced.problems), label_of(site, HAM)) == (1, "ham")
    damaged.chmod(0o600)
    assert run(site, account).ham == 1


def test_failing_accounts_say_why_and_do_not_stop_the_others(
    site, account, client, dovecot, tmp_path, caplog
):
    caplog.set_level(logging.DEBUG)
    client.append("INBOX", HAM, SEEN)
    (tmp_path / "wrong").write_text("hunter2é\n")
    failing = {
        "certificate is not trusted": ImapAccount(url=account.url),
        "login was refused": ImapAccount(
            url=account.url, tls_ca=dovecot.ca, password_file=tmp_path / "wrong"
        ),
        "Cannot read the password": ImapAccount(url=account.url, password_file=tmp_path / "absent"),
        "There is no password": ImapAccount(url=account.url, password_env="HAMGUARD_UNSET"),
        "Connection refused": ImapAccount(url=f"imap://bob@127.0.0.1:{free_address()[1]}"),
    }
    *failed, good = sync(site, [*failing.values(), account])
    for cause, synced in zip(failing, failed, strict=True):
        assert cause in synced.problems[0]
    assert good.ham == 1
    assert "hunter2" not in caplog.text + repr(failed)
    assert PASSWORD not in caplog.text


def test_away_from_loopback_imap_needs_a_verified_starttls(site, account, dovecot, user, monkeypatch):
    monkeypatch.setattr(login, "_is_loopback", lambda host: False)
    url = f"imap://{user}@127.0.0.1:{dovecot.imap[1]}"
    assert "not trusted" in sync(site, [ImapAccount(url=url)])[0].problems[0]
    run(site, ImapAccount(url=url, tls_ca=dovecot.ca))
    with Dovecot("ssl = no") as plain:
        (synced,) = sync(site, [ImapAccount(url=f"imap://{user}@127.0.0.1:{plain.imap[1]}")])
        assert "does not offer STARTTLS" in synced.problems[0]
        assert user not in plain.log


def test_dovecots_own_maildirs_and_keywords_are_understood(site, client, dovecot, user):
    client.append("INBOX", HAM, [*SEEN, "$label1"])
    client.append("INBOX", SPAM, [*SEEN, "$Junk"])
    assert [synced.account for synced in sync(site, [dovecot.maildir(user)])] == [user]
    assert (label_of(site, HAM), label_of(site, SPAM)) == ("ham", "spam")


def test_the_command_reads_a_password_file_as_an_editor_saved_it(
    installation, client, dovecot, user, tmp_path
):
    client.append("INBOX", HAM, SEEN)
    (tmp_path / "password").write_bytes(f"\ufeff{PASSWORD}\r\n\r\n".encode())
    url = f"IMAP://{user.replace('@', '%40')}@localhost:{dovecot.imap[1]}/"
    found = installation.json("sync", "--imap", url, "--password-file", tmp_path / "password")
    assert [(synced["account"], synced["ham"]) for synced in found["accounts"]] == [(user, 1)]


def test_the_command_asks_for_the_password_at_a_terminal(installation, dovecot, user):
    command = [*COMMAND, "sync", "--imap", f"imap://{user}@127.0.0.1:{dovecot.imap[1]}"]
    keyboard, terminal = pty.openpty()
    streams = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        command, env=installation.environment, start_new_session=True, **streams
    ) as process:
        assert process.stderr.read(8) == b"Password"
        os.write(keyboard, f"{PASSWORD}\n".encode())
        assert (user.encode() in process.communicate()[0], process.returncode) == (True, 0)
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize("zone", [UTC, timezone(timedelta(hours=5, minutes=30))])
def test_read_mail_that_was_stored_before_its_own_date_is_learned(site, account, client, zone):
    client.append("INBOX", HAM, SEEN, datetime(2001, 2, 3, tzinfo=zone))
    assert run(site, account).ham == 1


def test_mail_that_lmtp_delivered_is_followed_from_sync_to_sync(open_site, account, client, dovecot, user):
    def deliver_and_read(message):
        dovecot.deliver(user, message)
        client.select_folder("INBOX")
        client.add_flags(client.search(), SEEN)

    def taught(keep_hours):
        synced = run(open_site(sync={"keep_hours": keep_hours}), account)
        return synced.ham, synced.spam, synced.waiting

    dovecot.deliver(user, SPAM)
    dovecot.move(user, "INBOX", "Unwanted")
    deliver_and_read(HAM)
    assert [taught(24), taught(0), taught(0)] == [(0, 1, 1), (1, 0, 0), (0, 0, 0)]
    deliver_and_read(make_message("ham", 901))
    assert taught(0) == (1, 0, 0)
    dovecot.move(user, "INBOX", "Unwanted")
    assert taught(0) == (0, 2, 0)


def test_a_refusal_is_quoted_as_text(site, account, monkeypatch):
    monkeypatch.setenv("HAMGUARD_IMAP_PASSWORD", "wrong")
    (synced,) = sync(site, [account])
    assert synced.problems == ["The login was refused: [AUTHENTICATIONFAILED] Authentication failed."]
