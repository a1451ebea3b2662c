"""Which of a host's system users `setup` hands to Dovecot, as the real programs read its files."""

import pwd
import re
import subprocess

import pytest

from hamguard_milter.admin.setup.dovecot import Dovecot
from hamguard_milter.admin.setup.host import Staging, run
from hamguard_milter.admin.setup.postfix import Postfix
from hamguard_milter.config import Address
from tests.system.dovecot import needs_dovecot
from tests.system.postfix import needs_postfix

pytestmark = [needs_postfix, needs_dovecot]


def test_postfix_keeps_unknown_names_system_accounts_and_users_with_no_home(tmp_path, monkeypatch):
    users = [("ann", "x", 1000, 100, "", str(tmp_path), ""), ("b.b", "x", 1001, 100, "", "/nonexistent", "")]
    monkeypatch.setattr(pwd, "getpwall", lambda: map(pwd.struct_passwd, users))
    (tmp_path / "staging").mkdir()
    (tmp_path / "main.cf").touch()
    changes = Postfix(tmp_path).changes(Staging(tmp_path / "staging"), Address.parse("10030"), reroute=True)
    for command in changes[:-1]:  # The last is a reload.
        run(*command)
    table = Postfix(tmp_path).values["mailbox_transport_maps"]

    def handed_over(key, table):
        found = subprocess.run(["/usr/sbin/postmap", "-c", tmp_path, "-q", key, table], capture_output=True)
        assert not found.stderr
        return found.stdout.startswith(b"lmtp:")

    assert not any(handed_over(name, table) for name in ("root", "nobody", "no-such-user"))
    by_line = re.search(r"regexp:[^}]+", table)[0]
    lines = "ann:x:1000:100:::", "b.b:x:1001:100:::", "backup:x:34:1000:::", "later:x:20000:100:::"
    assert [handed_over(line, by_line) for line in lines] == [True, False, False, True]


@pytest.mark.parametrize(
    ("in_postfix", "in_dovecot", "same"),
    [
        ("", "mbox:~/mail:INBOX=/var/mail/%u", True),
        ("home_mailbox = Maildir/", "maildir:%h/Maildir:LAYOUT=fs", True),
        ("home_mailbox = Maildir/", "mbox:~/mail:INBOX=/var/mail/%u", False),
        ("", "", False),
    ],
)
def test_it_is_noticed_when_dovecot_would_deliver_to_another_place(tmp_path, in_postfix, in_dovecot, same):
    (tmp_path / "main.cf").write_text(f"{in_postfix}\n")
    (tmp_path / "dovecot.conf").write_text(f"mail_location = {in_dovecot}\n")
    assert (Postfix(tmp_path).inbox == Dovecot(tmp_path / "dovecot.conf").inbox) == same
