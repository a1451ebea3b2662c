"""What `setup` installs, under a Dovecot that has folder names, Sieve scripts and groups of its own."""

import re
from pathlib import Path

import pytest

from hamguard_milter.admin.setup import dovecot as setup
from hamguard_milter.admin.setup.host import Staging, run
from hamguard_milter.protocols.dovecot import DovecotMailboxes
from tests.peers import wait_until
from tests.system.dovecot import HAMGUARD_GROUP, Dovecot, needs_dovecot, on
from tests.system.mail_system import new_message, new_user

pytestmark = needs_dovecot

SITES_GROUP = 64003
JUNK = 'mailbox "Bad Mail" {\nspecial_use = \\Junk\n}\n'
LISTS = 'require ["fileinto", "mailbox"]; if exists "List-Id" { fileinto :create "Lists"; }'
OWN_SCRIPT = {
    "2.3": "plugin {{\nsieve_before = {}\n}}\n",
    "2.4": "sieve_script own {{\ntype = before\npath = {}\n}}\n",
}


def groups_of_imap(server, user):
    session = wait_until(lambda: re.search(rf"user=<{user}>.*mpid=(\d+)", server.log))[1]
    return set(map(int, re.search(r"Groups:(.*)", Path(f"/proc/{session}/status").read_text())[1].split()))


@pytest.mark.parametrize(
    "site",
    [
        on("2.3", "INBOX.", ""),
        on("2.3", "INBOX/", "mail"),
        on("2.4", "", "inbox"),
        on("2.4", "INBOX/", "mail"),
    ],
)
def test_spam_is_filed_reported_and_released_and_the_sites_settings_stay(tmp_path, monkeypatch, site):
    version, prefix, namespace = site
    server, user = Dovecot(connected=False, version=version, prefix=prefix), new_user()
    own = server.folder / "own.sieve"
    own.write_text(LISTS.replace("Lists", server.named("Lists")))
    text = server.settings.read_text().replace("namespace inbox {\n", f"namespace {namespace} {{\n{JUNK}")
    server.settings.write_text(f"{text}mail_access_groups = {SITES_GROUP}\n{OWN_SCRIPT[version].format(own)}")
    server.make_spool()
    monkeypatch.setenv("PATH", server.environment["PATH"])

    def changes():
        found, staging = setup.Dovecot(server.settings), Staging(tmp_path)
        found.check()
        return [
            *found.for_release(staging, "root"),
            *found.changes(staging, server.spool, str(HAMGUARD_GROUP), None),
        ]

    with server:
        run("sievec", "-c", server.settings, own)
        for command in changes():
            if "reload" not in command:
                run(*command)
        server.restart()
        assert changes() == []

        server.deliver(user, b"X-Spam-Flag: YES\r\nX-Hamguard: id=ab; x\r\n" + new_message("ham"))
        found = setup.Dovecot(server.settings)
        assert found.has(user, found.junk_folder, "all")
        server.move(user, "Bad Mail", "INBOX")
        server.move(user, "INBOX", "Bad Mail")
        assert sorted(path.read_bytes().split()[0] for path in server.spool.iterdir()) == [b"ham", b"spam"]
        assert DovecotMailboxes(server.release).restore(user, "ab", "INBOX")

        server.deliver(user, b"List-Id: <a.example.org>\r\n" + new_message("ham"))
        assert len(server.messages(user, "Lists")) == 1
        with server.login(other := new_user()):
            assert {SITES_GROUP, HAMGUARD_GROUP} <= groups_of_imap(server, other)
        assert "Error" not in server.log
