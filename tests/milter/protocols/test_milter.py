import shutil
import subprocess

import pytest

from hamguard_milter.envelope import Envelope
from tests.milter.protocols.rig import mail, stamped
from tests.peers import DROP, Connection, MilterClient, NextHop, milter_send


@pytest.fixture
def client(rig):
    with MilterClient(rig.milter) as client:
        yield client


def test_only_mail_and_rcpt_are_answered_if_the_mail_server_allows_that(client):
    assert (client.version, client.edits) == (6, 0x1D)
    assert (
        client.steps
        == sum(bit for step, bit in client.UNANSWERED.items() if step not in b"MR") + client.LEADING_SPACE
    )


@pytest.mark.parametrize(
    "offer", [{"steps": 0}, {"steps": 0x7F, "edits": 0x3F, "version": 2}, {"version": 7}]
)
def test_other_offers_give_the_same_message(rig, offer):
    with MilterClient(rig.milter, **offer) as client:
        client.introduce()
        assert client.send(mail("spam")).message == stamped("spam")
        assert client.version == min(offer.get("version", 6), 6)
    assert rig.filter.messages == [mail("spam")]


def test_the_envelope_comes_from_steps_and_macros(rig, client):
    client.introduce("IPv6:2001:db8::1", b"h\xf4te")
    client.begin("", ["a@x", "jörg@x"], {"{auth_authen}": "alice", "i": ""})
    client.macros(b"E", {"i": "4ABC"})
    client.content(mail())
    assert rig.filter.envelopes == [
        Envelope(
            "milter", "", ("a@x", "jörg@x"), "2001:db8::1", "h\ufffdte", "alice", "4ABC", may_reject=True
        )
    ]


def test_nothing_of_one_message_carries_over_to_the_next(rig, client):
    client.introduce()
    client.send(mail(fields=b"X-Spam-Flag: NO\r\n"), recipients=["a@x"], macros={"{auth_authen}": "alice"})
    assert client.send(mail("spam")).message == stamped("spam")
    client.begin(recipients=["b@x"], macros={"{auth_authen}": "alice", "i": "4ABC"})
    client.step(b"L", b"X-Spam-Flag\0 NO\0")
    client.packet(b"A")
    assert client.send(mail()).message == stamped()
    assert rig.filter.messages[1:] == [mail("spam"), mail()]
    plain = Envelope(
        "milter", "alice@example.org", ("bob@example.com",), "192.0.2.1", "client.example", may_reject=True
    )
    assert rig.filter.envelopes[1:] == [plain, plain]


def test_a_connection_can_be_reused_for_another_client(rig, client):
    client.introduce()
    client.packet(b"K")
    client.step(b"C", b"localhost\0U")
    client.send(mail())
    assert (rig.filter.envelopes[0].client_address, rig.filter.envelopes[0].helo) == ("", "")


def test_the_end_of_the_message_may_bring_the_last_chunk(rig, client):
    client.begin()
    client.step(b"L", b"A\0 " + b"b" * 1_000_000 + b"\0")
    client.packet(b"E", b"Bye.\r\n")
    client.response()
    assert rig.filter.messages == [b"A: " + b"b" * 1_000_000 + b"\r\n\r\nBye.\r\n"]


def test_a_refusal_leaves_the_connection_fit_for_more(client):
    outcomes = [client.send(mail(subject)).outcome for subject in ("reject", "defer", "ham")]
    assert outcomes == ["550 5.7.1 Message refused as spam", "tempfail", "accept"]


def test_a_recipient_is_moved_only_to_a_junk_address_that_the_next_hop_confirms(start):
    rig = start(NextHop(lmtp=True, script={"RCPT b+Junk@x": "550 5.1.1 No"}), relay={"junk": "address"})
    recipients = ["a@x", "b@x", "c+lists@x"]
    assert milter_send(rig.milter, mail("spam"), recipients=recipients).recipients == [
        *recipients[1:],
        "a+Junk@x",
    ]
    assert milter_send(rig.milter, mail("ham"), recipients=recipients).recipients == recipients
    assert "DATA" not in rig.hop.commands


@pytest.mark.parametrize("has_hop", [True, False])
def test_with_nobody_to_confirm_a_junk_address_the_header_alone_marks_spam(start, has_hop):
    rig = start(NextHop(script={"RCPT": DROP}) if has_hop else None, relay={"junk": "address"})
    result = milter_send(rig.milter, mail("spam"))
    assert (result.outcome, result.recipients, result.message) == (
        "accept",
        ["bob@example.com"],
        stamped("spam"),
    )


@pytest.mark.parametrize(
    ("command", "payload"),
    [
        (b"?", b""),
        (b"", b""),
        (b"O", b"\0"),
        (b"L", b"A\0"),
        (b"M", b"<a>"),
        (b"C", b"a"),
        (b"D", b"Mi\0"),
        (b"D", b""),
    ],
)
def test_a_malformed_packet_closes_the_connection(client, caplog, command, payload):
    client.write(len(command + payload).to_bytes(4) + command + payload)
    assert client.rest() == b""
    assert [record.levelname for record in caplog.records] == ["WARNING"]


def test_a_message_before_negotiation_is_not_checked(rig):
    with Connection(rig.milter) as client:
        client.write(b"\0\0\0\1E")
        assert client.rest() == b""


def test_a_mail_server_that_would_keep_forged_fields_is_turned_away(rig):
    with pytest.raises(ConnectionError):
        MilterClient(rig.milter, edits=0x01)


MILTERTEST = """
function ok(failure) if failure ~= nil then error(failure) end end
conn = mt.connect(address)
ok(mt.negotiate(conn, nil, nil, nil))
ok(mt.conninfo(conn, "client.example", "192.0.2.1"))
ok(mt.helo(conn, "client.example"))
function send(subject)
  mt.macro(conn, SMFIC_MAIL, "i", "4ABC")
  ok(mt.mailfrom(conn, "<alice@example.org>"))
  ok(mt.rcptto(conn, "<bob@example.com>"))
  ok(mt.data(conn))
  ok(mt.header(conn, "Subject", subject))
  ok(mt.header(conn, "x-spam-status", "No"))
  ok(mt.eoh(conn))
  ok(mt.bodystring(conn, "Hello.\\r\\n"))
  ok(mt.eom(conn))
  return mt.getreply(conn)
end
assert(send("spam") == SMFIR_CONTINUE)
assert(mt.eom_check(conn, MT_HDRINSERT, "X-Spam-Flag", " YES", 0))
assert(mt.eom_check(conn, MT_HDRDELETE, "X-Spam-Status"))
assert(send("defer") == SMFIR_TEMPFAIL)
assert(send("reject") == SMFIR_REPLYCODE)
assert(mt.eom_check(conn, MT_SMTPREPLY, "550", "5.7.1", "Message refused as spam"))
mt.disconnect(conn)
"""


@pytest.mark.skipif(not shutil.which("miltertest"), reason="miltertest is not installed")
@pytest.mark.parametrize("unix", [False, True])
def test_miltertest_sees_edits_a_tempfail_and_a_refusal(start, unix):
    rig = start(unix=unix)
    address = f"unix:{rig.milter}" if unix else f"inet:{rig.milter[1]}@127.0.0.1"
    run = subprocess.run(
        ["miltertest", "-D", f"address={address}"], input=MILTERTEST, text=True, capture_output=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert rig.filter.messages[0] == b"Subject: spam\r\nx-spam-status: No\r\n\r\nHello.\r\n"
    assert [(each.client_address, each.queue_id) for each in rig.filter.envelopes] == [
        ("192.0.2.1", "4ABC")
    ] * 3
