import pytest

from hamguard_milter.envelope import Envelope
from tests.letters import letter
from tests.milter.checks.arriving import arrival, by_milter

OUTSIDE = "from mail.partner.example (mail.partner.example [192.0.2.10]) by relay.example.com with ESMTPS"
MADE_UP = "from x (x [198.51.100.1]) by mail.partner.example with ESMTP"


def client(*received, envelope=None):
    message = "".join(f"Received: {each}; date\r\n" for each in received).encode() + letter()
    found = arrival(message, envelope, trusted_relays=("10.0.0.0/24",)).client
    return found.address and str(found.address)


@pytest.mark.parametrize(
    "received",
    [
        OUTSIDE,
        "from [198.51.100.1] (unknown [192.0.2.10])\r\n\tby mx.example.com (Postfix) with ESMTP",
        "from mail.partner.example ([192.0.2.10] helo=[198.51.100.1]) by mx.example.com with esmtp",
        "from [192.0.2.10] (helo=[198.51.100.1]) by mx.example.com with esmtp",
        "from mail.partner.example (192.0.2.10) by mx.example.com (10.0.0.9) with Microsoft SMTP Server",
        "from x (x [IPv6:::ffff:192.0.2.10]) by mx.example.com with ESMTP",
    ],
)
def test_with_no_envelope_the_client_is_the_one_that_our_server_saw(received):
    delivery = "from mx.example.com ([10.9.9.9]) by imap.example.com with LMTP"
    assert client(delivery, "by mx.example.com (Postfix, from userid 8)", received, MADE_UP) == "192.0.2.10"


def test_received_is_believed_only_as_far_as_trusted_relays_wrote_it():
    assert client(OUTSIDE, MADE_UP, envelope=by_milter("10.0.0.5")) == "192.0.2.10"
    assert client(OUTSIDE, MADE_UP, envelope=by_milter("203.0.113.66")) == "203.0.113.66"


def test_mail_that_a_user_submitted_has_no_outside_client():
    assert client(OUTSIDE.replace("ESMTPS", "ESMTPSA"), MADE_UP) is None


@pytest.mark.parametrize(
    ("field", "sender"),
    [(b"Return-Path: <A@x.example>\r\n", "a@x.example"), (b"Return-Path: <>\r\n", ""), (b"", None)],
)
def test_with_no_envelope_the_sender_is_that_of_return_path(field, sender):
    assert arrival(field + letter(), Envelope("spamd")).client.sender == sender
