"""Each of the three Postfix modes, from a stranger's SMTP client to the user's IMAP client."""

import re
from contextlib import contextmanager
from email.message import EmailMessage
from email.policy import SMTP

import dkim
import pytest

from hamguard_milter.admin.sender_rules import add_rule
from hamguard_milter.feedback.reporters import forget
from tests.letters import letter
from tests.name_server import key_record, signed
from tests.peers import SmtpClient, smtp_send, wait_until
from tests.system.dovecot import needs_dovecot
from tests.system.mail_system import MODES, header, new_message, new_user, running
from tests.system.postfix import SIZE_LIMIT, needs_postfix
from tests.system.verifiers import needs_verifiers

pytestmark = [needs_postfix, needs_dovecot, needs_verifiers]

VOUCHING = b"Authentication-Results: mx.example.com; dkim=pass header.d=plain.example\r\n"


@pytest.fixture(scope="module", params=MODES)
def mode(request):
    return request.param


@pytest.fixture(scope="module")
def system(mode, trained_home, tmp_path_factory):
    with running(mode, trained_home, tmp_path_factory.mktemp(mode)) as system:
        yield system
        assert "status=bounced" not in system.postfix.log
        assert "Traceback" not in system.hamguard.log


def forwarding(message, user, recipient):
    """A message with another attached, unchanged."""
    cover = EmailMessage(SMTP)
    cover["From"], cover["To"], cover["Subject"] = user, recipient, "Fwd: this one"
    cover.set_content("See the attachment.")
    cover.add_attachment(b"ATTACHED", "message", "rfc822", cte="8bit")
    return bytes(cover).replace(b"ATTACHED", message)


def wait_until_filed(system, message, folder):
    """Send copies to new users until one reaches the folder, and return hamguard's header on that one."""
    copy = wait_until(lambda: dict([system.receive(message, new_user())]).get(folder))
    return header(copy, "X-Hamguard")[0]


@contextmanager
def wrong_reporter(system, message, folder):
    """A user whose label is withdrawn afterwards, so that the message belongs in `folder` again."""
    user = new_user()
    try:
        yield user
    finally:
        forget(system.site.store, user)
    wait_until_filed(system, message, folder)


def test_postfix_has_no_complaint_about_the_configuration(system):
    assert system.postfix.run("postconf", "-n").stderr == ""


@pytest.mark.parametrize(("label", "expected"), [("spam", "Junk"), ("ham", "INBOX")])
def test_spam_reaches_junk_and_ham_the_inbox_scored_once_and_unchanged(system, label, expected):
    user, message = new_user(), new_message(label)
    folder, copy = system.receive(message, user)
    assert folder == expected
    assert copy.endswith(message)
    assert len(header(copy, "X-Spam-Status")) == 1
    assert [verdict["verdict"] for verdict in system.verdicts(user)] == [label]
    assert system.labels(user) == []


@pytest.mark.parametrize("label", ["spam", "ham"])
def test_a_dkim_signature_still_verifies(system, label):
    awkward = ".a leading dot\r\ntrailing space \r\nGrüße\r\n".encode()
    message = b"X-Note:  folded,\r\n\ttwice \r\n" + new_message(label) + awkward
    fields = "x-note", "from", "to", "subject", "date", "message-id", "content-type"
    message = signed(message, "plain.example", canonicalize=(b"simple", b"simple"), include_headers=fields)
    _, copy = system.receive(message, new_user())
    assert header(copy, "X-Hamguard")
    assert dkim.verify(copy, dnsfunc=lambda *_, **__: key_record())
    assert not dkim.verify(copy + b"more\r\n", dnsfunc=lambda *_, **__: key_record())


def test_a_senders_own_verdict_headers_do_not_route(system):
    forged = b"X-Spam-Flag: YES\r\nx-spam-FLAG :\r\n YES\r\nX-Spam-Status: Yes,\r\n\tscore=99\r\n"
    folder, copy = system.receive(forged + new_message("ham"), new_user())
    assert folder == "INBOX"
    assert b"x-spam-flag" not in copy.lower()
    assert b"score=99" not in copy

    folder, copy = system.receive(b"X-Spam-Flag: NO\r\n" + new_message("spam"), new_user())
    assert (folder, header(copy, "X-Spam-Flag")) == ("Junk", ["YES"])


def test_only_our_own_verifiers_can_vouch_for_a_sender(system, mode):
    """The domain has no DMARC record, so the field that counts is OpenDKIM's, below OpenDMARC's."""

    def from_partner():
        return re.sub(rb"(?m)^From: .*", b"From: sales@plain.example\r", new_message("spam"))

    add_rule(system.site.store, "allow", "plain.example", "")
    system.site.publish()
    if mode != "before-queue":
        assert "reason=allowed" in wait_until_filed(system, signed(from_partner(), "plain.example"), "INBOX")
        folder, copy = system.receive(letter("dana@partner.example"), new_user())
        assert (folder, "HG_DMARC_REJECT" in header(copy, "X-Spam-Status")[0]) == ("Junk", True)
    for forged in VOUCHING, VOUCHING.upper().replace(b": ", b" :\r\n (a comment) "):
        assert system.receive(forged + from_partner(), new_user())[0] == "Junk"


def test_the_sites_own_checks_run_once_and_its_verifiers_results_stay(system, mode):
    message = signed(new_message("ham") + b"Check this line\r\n", "plain.example")
    _, copy = system.receive(message, new_user())
    assert copy.count(b"\nChecked\r\n") == 1
    assert bool(header(copy, "Authentication-Results")) == (mode != "before-queue")


def test_each_recipient_gets_one_copy_where_their_own_rules_put_it(system):
    blocking, plain, allowing = users = new_user(), new_user(), new_user()
    add_rule(system.site.store, "block", "", blocking, {"header": ["Subject"]})
    add_rule(system.site.store, "allow", "", allowing, {"header": ["Subject"]})
    system.site.publish()
    for label in "ham", "spam":
        assert smtp_send(system.postfix.smtp, new_message(label), recipients=users).code == 250
    for user, folders in (blocking, ["Junk"] * 2), (plain, ["INBOX", "Junk"]), (allowing, ["INBOX"] * 2):
        delivered = system.delivered(user)
        assert [folder for folder, _ in delivered] == folders
        for _, copy in delivered:
            assert set(re.findall(r"user\d+", copy.decode())) <= {user.partition("@")[0]}


def test_an_attached_message_keeps_its_headers(system):
    user = new_user()
    attached = VOUCHING + b"X-Spam-Flag: YES\r\n" + new_message("ham")
    assert attached in system.receive(forwarding(attached, "alice@example.org", user), user)[1]


@pytest.mark.parametrize(
    ("was", "label", "source", "target"), [("ham", "spam", "INBOX", "Junk"), ("spam", "ham", "Junk", "INBOX")]
)
def test_a_move_stores_the_label_and_changes_the_next_verdict(system, was, label, source, target):
    message = new_message(was)
    with wrong_reporter(system, message, source) as user:
        assert system.receive(message, user)[0] == source
        system.dovecot.move(user, source, target)
        assert wait_until(lambda: system.labels(user)) == [(label, "move")]
        wait_until_filed(system, message, target)


def test_a_users_spam_is_junked_for_a_colleague_and_a_verified_reply_to_it_is_not_junked(system, mode):
    user, colleague, friend, message = new_user(), new_user(), "ole@alumni.example", new_message("spam")
    system.submit(message, user, friend)
    system.submit(message, user, colleague)
    ((folder, copy),) = system.delivered(colleague)
    assert (folder, header(copy, "X-Spam-Flag")) == ("Junk", ["YES"])

    reply = f"In-Reply-To: {header(message, 'Message-ID')[0]}\r\n".encode() + new_message("spam")
    reply = re.sub(rb"(?m)^From: .*", f"From: {friend}\r".encode(), reply)
    system.verdicts(friend)
    system.site.publish()
    assert system.receive(signed(reply, "alumni.example"), new_user())[0] == "Junk"
    folder, copy = system.receive(signed(reply, "alumni.example"), user)
    # Before the queue, this system has no verifier.
    assert (
        (folder == "INBOX") == ("reason=reply" in header(copy, "X-Hamguard")[0]) == (mode != "before-queue")
    )


def test_a_report_address_learns_the_attached_message_and_only_from_a_user(system):
    missed = new_message("ham")
    with wrong_reporter(system, missed, "INBOX") as user:
        report = forwarding(missed, user, "spam@example.com")
        assert smtp_send(system.postfix.smtp, report, user, ["spam@example.com"]).code == 554
        system.submit(report, user, "spam@example.com")
        assert wait_until(lambda: system.labels(user)) == [("spam", "address")]
        wait_until_filed(system, missed, "Junk")


def test_a_request_for_a_delivery_notice_passes(system):
    sender, user = new_user(), new_user()
    with SmtpClient(system.postfix.smtp) as client:
        assert client.command(f"MAIL FROM:<{sender}> RET=HDRS ENVID=order+2B7").code == 250
        assert client.command(f"RCPT TO:<{user}> NOTIFY=SUCCESS ORCPT=rfc822;first@example.com").code == 250
        assert client.command("DATA").code == 354
        assert client.content(new_message("ham")).code == 250
    ((_, notice),) = wait_until(lambda: system.delivered(sender))
    assert b"Original-Envelope-Id: order+7" in notice
    assert b"Original-Recipient: rfc822;first@example.com" in notice


def test_international_addresses_pass(system):
    """To a discarded address, since Dovecot 2.3 does not take SMTPUTF8."""
    sender, recipient = "zoë@example.org", "josé@utf8.example.com"
    with SmtpClient(system.postfix.smtp) as client:
        assert client.command(f"MAIL FROM:<{sender}> SMTPUTF8 BODY=8BITMIME").code == 250
        assert client.command(f"RCPT TO:<{recipient}>").code == 250
        assert client.command("DATA").code == 354
        assert client.content(new_message("ham")).code == 250
    wait_until(lambda: re.search(f"discard.* to=<{recipient}>.* status=sent", system.postfix.log))
    assert [verdict["from"] for verdict in system.verdicts(recipient)] == [sender]


def test_a_stranger_is_refused_at_once_for_other_domains_and_unknown_users(system):
    message = new_message("ham")
    assert "Relay access denied" in smtp_send(system.postfix.smtp, message, recipients=["a@example.net"]).text
    assert smtp_send(system.postfix.smtp, message, recipients=["nobody@example.com"]).code == 550


def test_a_message_just_under_the_size_limit_does_not_bounce(system):
    """Postfix counts its own additions, so the test finds the limit by trying."""
    user, message = new_user(), new_message("ham")
    for spare in range(0, 2000, 100):
        padding = (b"x" * 48 + b"\r\n") * ((SIZE_LIMIT - len(message) - spare) // 50)
        if smtp_send(system.postfix.smtp, message + padding, recipients=[user]).code == 250:
            break
    assert len(system.delivered(user)) == 1


def test_with_hamguard_stopped_mail_waits_and_a_move_is_kept(system, mode):
    user, mover, message = new_user(), new_user(), new_message("spam")
    system.dovecot.deliver(mover, new_message("spam"))
    with system.without_hamguard():
        reply = smtp_send(system.postfix.smtp, message, recipients=[user])
        assert reply.code == (250 if mode == "after-queue" else 451)
        wait_until(lambda: system.postfix.queue() == (["deferred"] if reply.code == 250 else []))
        system.dovecot.move(mover, "INBOX", "Junk")
        assert system.dovecot.messages(user) == system.dovecot.messages(user, "Junk") == []
    if reply.code == 250:
        system.postfix.flush()
    else:
        assert smtp_send(system.postfix.smtp, message, recipients=[user]).code == 250
    assert [folder for folder, _ in system.delivered(user)] == ["Junk"]
    assert wait_until(lambda: system.labels(mover)) == [("spam", "move")]
