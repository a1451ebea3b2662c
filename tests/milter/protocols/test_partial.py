"""A message that only some recipients take, and what follows it: its retry, or another with the same text."""

import itertools
import os
import time

import pytest

from tests.milter.protocols.rig import mail
from tests.peers import DROP, NextHop, SmtpClient

BOTH = ["a@x", "b@x"]
BUSY, FULL = "452 4.2.2 Try later", "552 5.2.2 Mailbox full"
NAMED = b"Date: Tue, 1 Dec 2026 06:00:00 +0000\r\nMessage-ID: <alert@example.org>\r\n"


@pytest.fixture
def rig(start):
    return start(NextHop(lmtp=True))


def attempt(rig, script, message=None, recipients=BOTH, queue_id=""):
    """The reply's code, and who got a copy from this attempt."""
    rig.hop.script.clear()
    rig.hop.script.update(script)
    rig.hop.received.clear()
    with SmtpClient(rig.smtp) as client:
        if queue_id:
            client.command(f"XFORWARD IDENT={queue_id}")
        client.command("MAIL FROM:<alice@example.org>")
        for each in recipients:
            client.command(f"RCPT TO:<{each}>")
        client.command("DATA")
        code = client.content(message or mail()).code
    return code, sorted(each for received in rig.hop.received for each in received.recipients)


def redate(rig, seconds):
    for mark in rig.home.partial.iterdir():
        os.utime(mark, (time.time() + seconds,) * 2)


@pytest.mark.parametrize("fields", [b"", NAMED], ids=["plain", "named"])
def test_after_a_bounce_an_identical_message_reaches_everyone(rig, fields):
    alert = mail(fields=fields)
    for _ in range(2):
        assert [attempt(rig, {". b@x": FULL}, alert) for _ in range(2)] == [(451, ["a@x"]), (552, [])]
    assert not rig.home.partial.exists()
    assert attempt(rig, {}, alert) == (250, BOTH)


def test_whatever_came_before_250_means_that_this_attempt_reached_every_accepted_recipient(rig):
    faults = [{}, {". a@x": BUSY}, {". b@x": BUSY}, {". b@x": FULL}, {". b@x": DROP}, {"RCPT b@x": FULL}]
    for number, scripts in enumerate(itertools.product(faults, repeat=2)):
        message = mail(body=b"%d\r\n" % number, fields=NAMED)
        for script in *scripts, {}:
            code, served = attempt(rig, script, message)
            accepted = [each for each in BOTH if f"RCPT {each}" not in script]
            assert code != 250 or served == accepted, scripts
        assert code == 250


def test_a_mark_does_not_keep_the_same_text_from_its_recipient_alone(rig):
    attempt(rig, {". b@x": BUSY})
    assert attempt(rig, {}, recipients=["a@x"]) == (250, ["a@x"])


def test_retries_that_fail_bring_the_others_no_more_copies(rig):
    assert attempt(rig, {". b@x": BUSY}) == (451, ["a@x"])
    for number in range(3):
        assert attempt(rig, {". b@x": BUSY}, mail(fields=b"Received: try %d\r\n" % number)) == (452, [])
    assert attempt(rig, {}) == (250, BOTH)
    assert not rig.home.partial.exists()


def test_when_the_other_mailbox_fills_up_in_turn_the_message_still_comes_to_an_end(rig):
    attempt(rig, {". b@x": BUSY})
    assert [attempt(rig, {". a@x": FULL}) for _ in range(2)] == [(451, ["b@x"]), (552, [])]


@pytest.mark.parametrize("seconds", [-86400, 86400], ids=["yesterday", "by a wrong clock"])
def test_a_mailbox_that_stays_full_does_not_hold_up_another_days_alert(rig, seconds):
    attempt(rig, {". b@x": BUSY})
    redate(rig, seconds)
    assert attempt(rig, {". b@x": BUSY}) == (451, ["a@x"])


def test_a_partial_delivery_holds_back_no_other_message(rig):
    attempt(rig, {". b@x": BUSY})
    assert attempt(rig, {". b@x": BUSY}, mail(body=b"Another.\r\n")) == (451, ["a@x"])


def test_the_same_text_under_another_queue_id_is_not_held_back(rig):
    attempts = [attempt(rig, {". b@x": BUSY}, queue_id=each) for each in ("Q1", "Q2", "Q1", "Q2")]
    assert attempts == [(451, ["a@x"])] * 2 + [(452, [])] * 2


def test_mail_flows_when_no_mark_can_be_written(rig):
    rig.home.partial.touch()
    assert [attempt(rig, script) for script in ({". b@x": BUSY}, {})] == [(451, ["a@x"]), (250, BOTH)]
