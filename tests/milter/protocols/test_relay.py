"""The proxy and its next hop."""

import select
from contextlib import closing

import pytest

from tests.milter.protocols.rig import mail, stamped
from tests.peers import DROP, STALL, NextHop, SmtpClient, smtp_send, wait_until

THREE = ["a@x", "b@x", "c@x"]
FULL, UNKNOWN = "452 4.2.2 Mailbox full", "550 5.1.1 No such user"


def served(hop):
    return [recipient for received in hop.received for recipient in received.recipients]


def test_each_recipient_gets_the_next_hops_own_answer(start):
    rig = start(NextHop(script={"RCPT a@x": "550-5.1.1 No\r\n550 5.1.1 such \x1b user", "RCPT c@x": FULL}))
    with SmtpClient(rig.smtp) as client:
        client.command("MAIL FROM:<>")
        assert [client.command(f"RCPT TO:<{each}>") for each in THREE] == [
            (550, "5.1.1 No\n5.1.1 such ? user"),
            (250, "2.1.5 Ok"),
            (452, "4.2.2 Mailbox full"),
        ]
        client.command("DATA")
        assert client.content(mail()).code == 250
    assert served(rig.hop) == ["b@x"]
    assert rig.filter.envelopes[0].recipients == ("b@x",)


@pytest.mark.parametrize("lmtp", [False, True])
@pytest.mark.parametrize("step", ["MAIL", "DATA", "."])
@pytest.mark.parametrize("refusal", [FULL, "554 5.6.0 No"])
def test_a_refusal_is_passed_back(start, lmtp, step, refusal):
    rig = start(NextHop(lmtp, {step: refusal}))
    with SmtpClient(rig.smtp) as client:
        assert client.send(mail(), recipients=THREE) == (int(refusal[:3]), refusal[4:])
        rig.hop.script.clear()
        assert client.send(mail()).code == 250
    assert served(rig.hop) == ["bob@example.com"]


@pytest.mark.parametrize("step", ["CONNECT", "EHLO", "MAIL", "RCPT", "DATA", "."])
@pytest.mark.parametrize("fault", [DROP, STALL, "421 4.3.2 Closing", "530 5.7.0 Log in", "What?"])
def test_a_next_hop_that_fails_at_any_step_means_451(start, step, fault):
    rig = start(NextHop(script={step: fault}), limits={"next_hop_seconds": 0.1 if fault == STALL else 60})
    assert smtp_send(rig.smtp, mail()).code == 451


@pytest.mark.parametrize("script", [{"CONNECT": "554 Go away"}, {"DATA": "250 Ok"}, {".": "354 More"}])
def test_an_answer_out_of_place_neither_bounces_nor_acknowledges(start, script):
    assert smtp_send(start(NextHop(script=script)).smtp, mail()).code == 451


def test_mail_waits_while_the_next_hop_is_down(start, tmp_path):
    rig = start(relay={"url": f"lmtp:{tmp_path}/lmtp"})
    with SmtpClient(rig.smtp) as client:
        assert client.send(mail()).code == 451
        with NextHop(lmtp=True, path=tmp_path / "lmtp") as hop:
            assert client.send(mail()).code == 250
    assert [received.message for received in hop.received] == [stamped()]


def test_250_waits_for_the_next_hops_250(start):
    rig = start(NextHop(script={".": STALL}))
    with SmtpClient(rig.smtp) as client:
        client.begin()
        client.write(mail() + b".\r\n")
        wait_until(rig.hop.stalled.is_set)
        assert not select.select([client.socket], [], [], 0.05)[0]
        rig.hop.release.set()
        assert client.reply().code == 250


def test_a_shutdown_that_cannot_wait_acknowledges_nothing(start):
    rig = start(NextHop(script={".": STALL}), limits={"drain_seconds": 0.05})
    with SmtpClient(rig.smtp) as client:
        client.begin()
        client.write(mail() + b".\r\n")
        wait_until(rig.hop.stalled.is_set)
        rig.close()
        assert client.rest() == b""


def test_one_connection_to_the_next_hop_is_kept_and_renewed_when_it_drops(rig):
    with SmtpClient(rig.smtp) as client:
        codes = [client.send(mail()).code, client.send(mail()).code]
        rig.hop.hang_up()
        codes.append(client.send(mail()).code)
    assert codes == [250] * 3
    assert sum(line.startswith("EHLO") for line in rig.hop.commands) == 2


@pytest.mark.parametrize("hop", [{"extensions": ()}, {"script": {"EHLO": "502 5.5.1 What?"}}])
def test_parameters_of_extensions_that_the_next_hop_lacks_are_left_out(start, hop):
    rig = start(NextHop(**hop))
    rig.hop.script["MAIL FROM:<a@b> AUTH=<>"] = "555 5.5.4 Unknown parameter"
    with SmtpClient(rig.smtp) as client:
        client.command("XFORWARD ADDR=192.0.2.1")
        client.command("MAIL FROM:<a@b> SIZE=9 body=8BITMIME SMTPUTF8 RET=FULL ENVID=1 AUTH=<>")
        client.command("RCPT TO:<c@d> NOTIFY=NEVER ORCPT=rfc822;c@d")
        client.command("DATA")
        assert client.content(mail(body=b"\xff\r\n")).code == 250
    (received,) = rig.hop.received
    assert (received.xforward, received.mail, received.rcpts) == ([], "MAIL FROM:<a@b>", ["RCPT TO:<c@d>"])
    assert received.message == stamped(body=b"\xff\r\n")


def test_only_offered_xforward_attributes_are_sent_and_a_refusal_does_not_stop_mail(start):
    rig = start(NextHop(extensions=["XFORWARD ADDR"], script={"XFORWARD": "550 5.7.0 Not you"}))
    with SmtpClient(rig.smtp) as client:
        client.command("XFORWARD addr=192.0.2.1 PORT=25 HELO=a")
        assert client.send(mail()).code == 250
    assert rig.hop.received[0].xforward == ["XFORWARD ADDR=192.0.2.1"]


def test_a_temporary_lmtp_failure_outweighs_a_permanent_one(start):
    rig = start(NextHop(lmtp=True, script={". a@x": UNKNOWN, ". b@x": FULL}))
    assert smtp_send(rig.smtp, mail(), recipients=["a@x", "b@x"]).code == 452


def test_spam_goes_to_the_junk_address_where_there_is_one(start):
    rig = start(NextHop(script={"RCPT b+Junk@x": UNKNOWN}), relay={"junk": "address"})
    recipients = ["a@x", "b@x", "c+lists@x", '"d e"@x', "postmaster"]
    assert smtp_send(rig.smtp, mail("spam"), recipients=recipients).code == 250
    assert smtp_send(rig.smtp, mail("ham"), recipients=["a@x"]).code == 250
    assert [each.recipients for each in rig.hop.received] == [["a+Junk@x", *recipients[1:]], ["a@x"]]


def test_a_junk_address_that_fails_after_data_gives_way_to_the_plain_one(start):
    rig = start(NextHop(lmtp=True, script={". b+Junk@x": UNKNOWN}), relay={"junk": "address"})
    assert smtp_send(rig.smtp, mail("spam"), recipients=THREE).code == 250
    assert served(rig.hop) == ["a+Junk@x", "c+Junk@x", "b@x"]


def test_a_recipient_refused_only_the_second_time_is_deferred_and_not_dropped(start):
    rig = start(NextHop(), relay={"junk": "address"})
    with closing(SmtpClient(rig.smtp)) as client:
        client.begin(recipients=["a@x"])
        rig.hop.script["RCPT"] = UNKNOWN
        assert client.content(mail("spam")).code == 451


def test_routing_by_header_leaves_the_recipients_alone(rig):
    smtp_send(rig.smtp, mail("spam"), recipients=THREE)
    assert served(rig.hop) == THREE
