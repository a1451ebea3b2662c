import base64
import itertools

import pytest

from hamguard_learner.features.extractor import Extractor
from hamguard_learner.mail.message import attached_messages, read_mail
from tests.learner.messages import HEADER, indices, likeness, message, multipart, page
from tests.mail import make_message

ADDED = (
    b"Return-Path: <bounce@example.net>\nDelivered-To: bram@example.com\nX-Original-To: bram@example.com\n"
    b"Received: from a.example ([192.0.2.1])\n\tby mx.example.com; Tue, 05 Mar 2024 09:00:00 +0000\n"
    b"X-Spam-Flag: YES\nx-spam-status: Yes,\n score=9\nX-Spam-Level: *****\nX-Hamguard: id=1; model=2\n"
    b"Authentication-Results: other.example; dmarc=pass\nDKIM-Filter: v2\nX-Rspamd-Score: 3\n"
)
COPIES = {
    "headers on top": lambda raw: ADDED + raw,
    "mailbox headers below": lambda raw: raw.replace(
        b"\n\n", b"\nStatus: RO\nX-UID: 7\nContent-Length: 9\n\n", 1
    ),
    "mbox line": lambda raw: b"From ada@example.org Mon Mar  4 08:00:00 2024\n" + raw,
    "mbox escapes": lambda raw: raw[:5] + raw[5:].replace(b"\nFrom ", b"\n>From "),
    "BOM": lambda raw: b"\xef\xbb\xbf" + raw,
    "headers above a BOM": lambda raw: ADDED + b"\xef\xbb\xbf" + raw,
    "CRLF": lambda raw: raw.replace(b"\n", b"\r\n"),
    "CR": lambda raw: raw.replace(b"\n", b"\r"),
    "converted twice": lambda raw: raw.replace(b"\n", b"\r\r\n"),
    "blank lines": lambda raw: raw + b"\n\n\n",
    "folded again": lambda raw: raw.replace(b"A note", b"A\n\tnote").replace(b"Berg <", b"Berg\n <"),
}
ORIGINALS = {
    "plain": message("Hello\n\nFrom now on we meet at ten.\n"),
    "broken first line": b"junk\n" + message("Hello"),
    "empty": HEADER,
    "subject only": b"Subject: A note\nright below it\n",
    "MIME": multipart([b"Content-Transfer-Encoding: quoted-printable\n\nsoft=\nbreak", b"\nsecond"]),
}


@pytest.mark.parametrize("original", ORIGINALS)
@pytest.mark.parametrize("copy", COPIES)
def test_a_delivered_or_saved_copy_is_the_same_message_and_teaches_nothing_more(original, copy):
    raw = ORIGINALS[original]
    copied = COPIES[copy](raw)
    assert read_mail(copied).digest == read_mail(raw).digest
    assert indices(copied) == indices(raw)
    assert likeness(copied, raw) == 1


@pytest.mark.parametrize("message_id", [b"Message-ID: <1@example.org>\n", b""])
def test_messages_that_differ_are_two_messages_whatever_their_message_id(message_id):
    raw = message("Ten o'clock").replace(b"Message-ID: <1@example.org>\n", message_id)
    changes = [(b"", b""), (b"ada@", b"eve@"), (b"A note", b"A Note"), (b"08:00", b"08:01"), (b"Ten", b"Two")]
    assert len({read_mail(raw.replace(*change)).digest for change in changes}) == len(changes)


def test_large_messages_that_differ_only_in_the_middle_are_two_messages():
    filler = b"0123456789\n" * 200_000
    assert (
        read_mail(message(filler + b"a" + filler)).digest != read_mail(message(filler + b"b" + filler)).digest
    )


def test_an_attached_message_keeps_its_identity():
    inner = multipart([b"\nhello", b"Content-Type: message/rfc822\n\n" + make_message("ham", 1)])
    inner = inner.replace(b"cut", b"inner")
    saved = make_message("spam", 2)
    report = multipart(
        [
            b"\nPlease see these.",
            b"Content-Type: message/rfc822\n\n" + inner,
            b'Content-Type: application/octet-stream; name="Saved.EML"\nContent-Transfer-Encoding: base64\n\n'
            + base64.encodebytes(saved),
        ]
    )
    found = attached_messages(report.replace(b"\n", b"\r\n"))
    assert [read_mail(raw).digest for raw in found] == [read_mail(inner).digest, read_mail(saved).digest]


def test_an_attached_message_may_use_the_boundary_of_another():
    inner = multipart([b"\none", b"\ntwo"]).replace(b"cut", b"inner")
    assert len(attached_messages(multipart([b"Content-Type: message/rfc822\n\n" + inner] * 2))) == 2


def test_a_message_forwarded_inline_has_no_attached_message():
    assert attached_messages(message(b"Look:\n\n" + make_message("spam", 1))) == []


@pytest.mark.parametrize("n", range(20))
def test_copies_of_a_mailing_have_like_sketches(n):
    text = make_message("spam", n).split(b"\r\n\r\n", 2)[2].decode()
    one = message(f"Dear Ada,\n{text}\nSent to ada@example.com https://t.test/u/a81f0c?x=kq Ref 88213")
    other = message(f"Hi Bram!\n{text}\nSent to bram@example.net https://t.test/u/77be2d?x=zp Ref 10492")
    assert likeness(one, other.replace(b"A note", b"For Bram")) >= 0.75


def test_copies_of_a_mailing_without_spaces_have_like_sketches():
    text = "恭喜您获得本月特别大奖，请在3天内点击链接领取奖金，名额有限，先到先得，全场商品一律半价出售。"
    assert likeness(message(f"王先生：{text}编号1234"), message(f"李女士：{text}编号9876")) >= 0.75


FOOTER = (
    "You get this mail because you joined the gardening list. To change your options, to read the archives "
    "or to leave the list, visit the page below or write to the owner, who answers within a few days. "
    "Please trim your replies and be kind to newcomers. The views in each post are those of its author."
)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (message(f"Try mulch.\n-- \n{FOOTER}"), message(f"Who has seeds?\n-- \n{FOOTER}")),
        (message(f"Try mulch.\n{'_' * 40}\n{FOOTER}"), message(f"Who has seeds?\n{'_' * 40}\n{FOOTER}")),
        (message(f"Yes.\n> {FOOTER}"), message(f"Never.\n> {FOOTER}")),
        (message("Thanks"), message("Thanks").replace(b"ada@", b"eve@")),
        (message("See you at 10"), message("See you at 11")),
        (message(""), message("").replace(b"08:00", b"09:00")),
        (page("<img src=a>"), page("<img src=b>")),
    ],
)
def test_unrelated_messages_have_unlike_sketches(one, other):
    assert likeness(one, other) < 0.5


def test_generated_messages_are_not_near_copies():
    sketches = [
        Extractor().features(make_message(label, n)).sketch for label in ("ham", "spam") for n in range(100)
    ]
    assert max((one == other).mean() for one, other in itertools.combinations(sketches, 2)) < 0.75
