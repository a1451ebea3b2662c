"""The proxy as its client sees it."""

import select
import smtplib
import socket
import tracemalloc

import pytest

from hamguard_milter.envelope import Envelope
from tests.milter.protocols.rig import mail, stamped
from tests.peers import STALL, NextHop, SmtpClient, smtp_send, wait_until


@pytest.fixture
def client(rig):
    with SmtpClient(rig.smtp) as client:
        yield client


def test_the_standard_librarys_client_gets_mail_through(rig):
    with smtplib.SMTP(*rig.smtp, local_hostname="client.example") as client:
        client.sendmail("jörg@example.org", ["用户@example.com"], mail(), ["SMTPUTF8", "BODY=8BITMIME"])
        assert {"size", "8bitmime", "smtputf8", "dsn", "xforward", "pipelining"} == set(client.esmtp_features)
    assert rig.hop.received[0].message == stamped()
    assert rig.filter.envelopes == [Envelope("smtp", "jörg@example.org", ("用户@example.com",))]


@pytest.mark.parametrize(
    ("sender", "recipient"),
    [
        ("<>", "<Postmaster>"),
        ("<A@B.example> ret=hdrs ENVID=Ab+2Bc AUTH=<> size=10", "<b@c> notify=Never ORCPT=rfc822;B@c"),
        ('<"a> b\\"c"@x.example> BODY=8BITMIME X-Odd=Thing', "<@relay.example:b..c.@[192.0.2.1]>"),
        ("<a(b)@x> SMTPUTF8", "<caf\udce9@x> ORCPT=rfc822;" + "b" * 1500),
    ],
)
def test_the_envelope_is_passed_on_unchanged(rig, client, sender, recipient):
    for line in (f"mail from:{sender}", f"Rcpt To: {recipient}", "data"):
        client.command(line)
    assert client.content(mail()) == (250, "2.0.0 Queued as 4711")
    (received,) = rig.hop.received
    assert (received.mail, received.rcpts) == (f"MAIL FROM:{sender}", [f"RCPT TO:{recipient}"])
    assert rig.filter.envelopes[0].recipients[0].isprintable()


def test_helo_and_addresses_without_brackets_are_taken(rig):
    with SmtpClient(rig.smtp, hello=None) as client:
        for line in ("HELO hôte", "MAIL FROM: a@b BODY=8BITMIME", "RCPT TO:c@d", "DATA"):
            client.command(line)
        assert client.content(mail()).code == 250
    assert rig.hop.received[0].mail == "MAIL FROM:<a@b> BODY=8BITMIME"


def test_pipelined_xforwards_reach_the_filter_and_the_next_hop_for_one_message(rig, client):
    xforward = ["XFORWARD NAME=[UNAVAILABLE] ADDR=IPv6:2001:db8::1", "XFORWARD HELO=mx+20one IDENT=4ABC"]
    client.write("\r\n".join([*xforward, "MAIL FROM:<>", "RCPT TO:<b@c>", "DATA", ""]).encode())
    assert [client.reply().code for _ in range(5)] == [250, 250, 250, 250, 354]
    client.content(mail())
    client.send(mail())
    assert [received.xforward for received in rig.hop.received] == [xforward, []]
    first, second = rig.filter.envelopes
    assert first == Envelope("smtp", "", ("b@c",), "2001:db8::1", "mx one", queue_id="4ABC")
    assert second.client_address == ""


def test_commands_that_follow_the_final_dot_at_once_are_answered(rig, client):
    client.begin()
    client.write(mail() + b".\r\nMAIL FROM:<>\r\nQUIT\r\n")
    client.socket.shutdown(socket.SHUT_WR)
    assert [line[:3] for line in client.rest().splitlines()] == [b"250", b"250", b"221"]


def test_only_the_submission_port_vouches_for_a_sender(rig):
    for address in (rig.smtp, rig.submission):
        with SmtpClient(address) as client:
            assert client.command("AUTH PLAIN AGEAYg==").code == 500
            for line in ("MAIL FROM:<a@b> AUTH=boss@b", "RCPT TO:<c@d>", "DATA"):
                client.command(line)
            client.content(mail())
    assert [(each.way_in, each.login) for each in rig.filter.envelopes] == [
        ("smtp", ""),
        ("submission", "a@b"),
    ]


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        (["RCPT TO:<a@b>"], 503),
        (["MAIL FROM:<>", "DATA"], 503),
        (["MAIL FROM:<>", "MAIL FROM:<>"], 503),
        (["MAIL FROM:<>", "XFORWARD ADDR=192.0.2.1"], 503),
        (["MAIL FROM:<>", "RCPT TO:<a@b>", "RSET", "DATA"], 503),
        (["MAIL FROM:<>", "RCPT TO:<>"], 501),
        (["MAIL"], 501),
        (["MAIL FROM:<a@b"], 501),
        (["MAIL FROM:<a@b>\rRCPT TO:<c@d>"], 501),
        (["XFORWARD HELO=a\rQUIT"], 501),
        (["XFORWARD ADDR"], 501),
        (["MAIL FROM:<> SIZE=999999999999"], 552),
        (["STARTTLS"], 454),
        (["HELP"], 250),
        (["VRFY bob"], 252),
    ],
)
def test_a_wrong_command_is_answered_and_the_session_goes_on(client, lines, code):
    assert [client.command(line).code for line in lines][-1] == code
    client.command("RSET")
    assert client.send(mail()).code == 250


def test_control_characters_are_not_echoed(client):
    assert client.command("\rHELO\x1b") == (500, 'Error: command "?HELO?" not recognized')


def test_endless_nonsense_ends_the_session(client):
    client.write(b"WHAT\r\n" * 20)
    assert len(client.rest().splitlines()) < 20


def test_recipients_past_the_limit_are_asked_to_wait(start):
    rig = start(NextHop(), limits={"recipients": 2})
    assert smtp_send(rig.smtp, mail(), recipients=["a@x", "b@x", "c@x"]).code == 452


def test_a_fault_gets_a_generic_451_and_a_fresh_envelope(rig, client):
    assert client.send(mail("crash")) == (451, "4.3.0 Temporary failure, try again later")
    assert client.send(mail(), recipients=["carol@example.com"]).code == 250
    assert [received.recipients for received in rig.hop.received] == [["carol@example.com"]]


def test_spam_is_refused_before_the_queue(start):
    rig = start(NextHop(), relay={"before_queue": True})
    assert smtp_send(rig.smtp, mail("reject")) == (550, "5.7.1 Message refused as spam")
    assert rig.filter.envelopes[0].may_reject
    assert "DATA" not in rig.hop.commands


def test_spam_is_never_refused_after_the_queue(rig):
    assert smtp_send(rig.smtp, mail("reject")).code == 250
    assert not rig.filter.envelopes[0].may_reject
    assert rig.hop.received[0].message.startswith(b"X-Spam-Flag: YES")


@pytest.mark.parametrize("fake_end", [b"\n.\n", b"\n.\r\n", b"\r\n.\n", b"\r.\r", b"\r.\r\n", b"\r\n.\r"])
def test_no_second_message_can_be_smuggled_to_a_lenient_next_hop(start, fake_end):
    rig = start(NextHop(lenient=True))
    hidden = b"MAIL FROM:<boss@example.com>\r\nRCPT TO:<bob@example.com>\r\nDATA\r\nPay.\r\n"
    assert smtp_send(rig.smtp, mail(body=b"Hello" + fake_end + hidden)).code == 250
    (received,) = rig.hop.received
    assert received.message.endswith(hidden)
    assert len(rig.filter.messages) == 1


def test_a_million_empty_lines_are_relayed(rig):
    body = b"\r\n" * 1_000_000
    assert smtp_send(rig.smtp, mail(body=body)).code == 250
    assert rig.hop.received[0].message == stamped(body=body)


def test_a_huge_message_is_held_twice_at_most_and_lets_others_pass(start):
    rig = start()
    megabyte = (b"x" * 998 + b"\r\n") * 1000
    tracemalloc.start()
    try:
        with SmtpClient(rig.smtp) as client:
            client.begin(recipients=["big@example.com"])
            client.write(mail())
            for _ in range(60):
                client.write(megabyte)
            assert smtp_send(rig.smtp, mail()).code == 250
            assert client.content(b"").code == 250
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2.3 * 60 * len(megabyte)
    (file,) = (rig.home.mail / "big@example.com/new").iterdir()
    assert file.stat().st_size == len(stamped()) + 60 * len(megabyte)
    file.unlink()


def test_dripping_does_not_stretch_the_time_for_data(start):
    rig = start(NextHop(), limits={"data_seconds": 0.2})
    with SmtpClient(rig.smtp) as client:
        client.begin()
        wait_until(lambda: select.select([client.socket], [], [], 0)[0] or client.write(b"x"))
        assert client.reply().code == 421
    assert "DATA" not in rig.hop.commands


def test_waiting_for_the_next_hop_does_not_count_as_idling(start):
    rig = start(NextHop(script={".": STALL}), limits={"idle_seconds": 1})
    with SmtpClient(rig.smtp, hello=None) as client:
        client.write(b"HELO a\r\nMAIL FROM:<>\r\nRCPT TO:<a@b>\r\nDATA\r\n" + mail() + b".\r\n")
        wait_until(rig.hop.stalled.is_set)
        with SmtpClient(rig.smtp, hello=None) as idler:
            assert idler.reply().code == 421
        rig.hop.release.set()
        assert [client.reply().code for _ in range(5)] == [250, 250, 250, 354, 250]


def test_a_client_that_leaves_during_the_relay_has_its_message_delivered_whole(start):
    rig = start(NextHop(script={"DATA": STALL}))
    body = b"line\r\n" * 200_000
    with SmtpClient(rig.smtp) as client:
        client.begin()
        client.write(mail(body=body) + b".\r\n")
        wait_until(rig.hop.stalled.is_set)
    rig.hop.release.set()
    assert wait_until(lambda: rig.hop.received)[0].message == stamped(body=body)


def test_a_client_that_leaves_during_data_delivers_nothing(rig):
    with SmtpClient(rig.smtp) as client:
        client.begin()
        client.write(mail() + b".")
    wait_until(lambda: not rig.hop.connections)
    assert "DATA" not in rig.hop.commands
