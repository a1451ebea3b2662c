"""Other ways for a verdict to reach the mailbox, or not to: LMTP, +Junk addresses, and shadow mode."""

import pytest

from tests.peers import smtp_send, wait_until
from tests.system.dovecot import needs_dovecot
from tests.system.mail_system import header, new_message, new_user, running
from tests.system.postfix import needs_postfix
from tests.system.verifiers import needs_verifiers

pytestmark = [needs_postfix, needs_dovecot, needs_verifiers]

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


def test_in_shadow_mode_the_earlier_filter_routes_and_compare_lists_the_disagreements(trained_home, tmp_path):
    with running("milter", trained_home, tmp_path, shadow=True) as system:
        for label, mark, expected in ("spam", "NO", "INBOX"), ("ham", "YES", "Junk"):
            message = f"X-Spam-Flag: {mark}\r\n".encode() + new_message(label)
            folder, copy = system.receive(message, new_user())
            assert folder == expected
            assert copy.endswith(message)
            assert f"shadow={label}" in header(copy, "X-Hamguard")[0]
        wait_until(lambda: system.installation.json("compare")["disagreed"] == 2)
