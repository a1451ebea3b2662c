"""Other ways for a verdict to reach the mailbox: straight to LMTP, and by +Junk address."""

import pytest

from tests.peers import smtp_send
from tests.system.dovecot import needs_dovecot
from tests.system.mail_system import new_message, new_user, running
from tests.system.postfix import needs_postfix

pytestmark = [needs_postfix, needs_dovecot]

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
