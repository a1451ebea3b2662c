"""Other ways for a verdict to reach the mailbox, or not to: LMTP, +Junk addresses, and shadow mode."""

import pytest

from hamguard_milter.admin.messages.search import find_verdicts
from hamguard_milter.admin.setup import postfix as setup
from hamguard_milter.admin.setup.host import Staging, run
from hamguard_milter.config import Address
from tests.peers import smtp_send, wait_until
from tests.system.dovecot import needs_dovecot
from tests.system.mail_system import header, new_message, new_user, running
from tests.system.postfix import needs_postfix
from tests.system.verifiers import needs_verifiers

pytestmark = [needs_postfix, needs_dovecot, needs_verifiers]

NO_SALES = """
passdb {
  driver = static
  deny = yes
  username_filter = sales@*
  args = nopassword
}
"""
WITHOUT_SIEVE = """
lmtp_save_to_detail_mailbox = yes
plugin {
  sieve_before =
}
"""


@pytest.mark.parametrize("mode", ["after-queue", "milter"])
def test_junk_addresses_confirmed_by_dovecots_lmtp_route_spam_without_sieve(mode, trained_home, tmp_path):
    """The proxy then delivers to Dovecot itself. The milter only asks, and Postfix delivers."""
    relay = {"url": "lmtp://127.0.0.1:{lmtp}", "junk": "address"}
    with running(mode, trained_home, tmp_path, relay=relay, dovecot_settings=WITHOUT_SIEVE) as system:
        for label, expected in ("spam", "Junk"), ("ham", "INBOX"):
            users, message = [new_user(), new_user()], new_message(label)
            assert smtp_send(system.postfix.smtp, message, recipients=users).code == 250
            for user in users:
                ((folder, copy),) = system.delivered(user)
                assert folder == expected
                assert copy.endswith(message)
        assert ("postfix/lmtp" in system.postfix.log) == (mode == "milter")


def test_beside_an_exempt_user_an_alias_is_moved_to_junk_and_a_relayed_address_is_not(trained_home, tmp_path):
    exempt, *team = new_user(), new_user(), new_user()
    table = tmp_path / "virtual"
    table.write_text(f"sales@example.com {', '.join(team)}\n")
    policy = {"aliases": [str(table)], "exempt": [exempt]}
    with running("milter", trained_home, tmp_path, policy=policy, dovecot_settings=NO_SALES) as system:
        system.postfix.run("postconf", "-e", f"virtual_alias_maps = texthash:{table}")
        system.postfix.run("postfix", "reload")
        recipients = [exempt, "sales@example.com", "ann@utf8.example.com"]
        assert smtp_send(system.postfix.smtp, new_message("spam"), recipients=recipients).code == 250
        folders = [[folder for folder, _ in system.delivered(user)] for user in (exempt, *team)]
        assert folders == [["INBOX"], ["Junk"], ["Junk"]]
        assert "to=<ann@utf8.example.com>, relay=none" in system.postfix.log


def test_a_forward_file_and_an_extension_leave_the_log_true(trained_home, tmp_path):
    exempt, tagged, system_user = new_user(), new_user(), "daemon@local.example"
    with running("milter", trained_home, tmp_path, policy={"exempt": [exempt]}) as system:
        postfix = system.postfix
        (forward := postfix.folder / "forward").write_text(f"{(target := new_user())}\n")
        postfix.run("postconf", "-M", "local/unix = local unix - n n - - local")
        local = "mydestination = local.example", "mailbox_transport = $virtual_transport"
        postfix.run(
            "postconf", "-e", *local, "virtual_mailbox_maps = static:any", f"forward_path = {forward}"
        )
        milter = Address.parse(system.site.settings.listen.milter)
        for command in setup.Postfix(postfix.settings).changes(Staging(tmp_path), milter, reroute=False):
            run(*command)

        recipients = [exempt, system_user, tagged.replace("@", "+shop@")]
        for label in "spam", "ham":
            assert smtp_send(postfix.smtp, new_message(label), recipients=recipients).code == 250
        folders = [[folder for folder, _ in system.delivered(user)] for user in (system_user, target, tagged)]
        assert folders == [["Junk"], ["INBOX"], ["INBOX", "Junk"]]
        junked = wait_until(lambda: find_verdicts(system.site.store, "", "spam").verdicts)
        assert [row.recipients for row in junked] == [[system_user, tagged]]

        # Junk for all its recipients needs no +Junk to be filed, but does to stay here.
        assert smtp_send(postfix.smtp, new_message("spam"), recipients=[system_user]).code == 250
        folders = [[folder for folder, _ in system.delivered(user)] for user in (system_user, target)]
        assert folders == [["Junk", "Junk"], ["INBOX"]]


def test_in_shadow_mode_the_earlier_filter_routes_and_compare_lists_the_disagreements(trained_home, tmp_path):
    with running("milter", trained_home, tmp_path, policy={"shadow": True}) as system:
        for label, mark, expected in ("spam", "NO", "INBOX"), ("ham", "YES", "Junk"):
            message = f"X-Spam-Flag: {mark}\r\n".encode() + new_message(label)
            folder, copy = system.receive(message, new_user())
            assert folder == expected
            assert copy.endswith(message)
            assert f"shadow={label}" in header(copy, "X-Hamguard")[0]
        wait_until(lambda: system.installation.json("compare")["disagreed"] == 2)
