import email
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hamguard_milter.filter.headers import printed_score, stamp, verdict_headers
from hamguard_milter.filter.verdict import Action, Reason, Verdict

SPAM = Verdict("m1", Action.JUNK, Reason.MODEL, 8.31, 7, ("HG_STAGE_2", "HG_DKIM_FAIL"), "The model decided.")
HAM = Verdict("m1", Action.DELIVER, Reason.MODEL, -1.2, 7)
OURS = (
    b"X-Spam-Flag: YES\n"
    b"X-Spam-Status: Yes, score=8.3 required=5.0 tests=HG_STAGE_2,HG_DKIM_FAIL\n"
    b"X-Spam-Level: ********\n"
    b"X-Hamguard: id=m1; model=7; reason=model\n"
)
OURS_CRLF = OURS.replace(b"\n", b"\r\n")


def test_ham_has_no_flag():
    assert verdict_headers(HAM) == [
        ("X-Spam-Status", "No, score=-1.2 required=5.0 tests=none"),
        ("X-Spam-Level", ""),
        ("X-Hamguard", "id=m1; model=7; reason=model"),
    ]


@pytest.mark.parametrize(
    ("score", "printed"), [(4.96, "4.9"), (4.999999, "4.9"), (5.0, "5.0"), (-0.01, "0.0")]
)
def test_the_printed_score_stays_on_its_side_of_the_threshold(score, printed):
    assert printed_score(score) == printed


def test_a_huge_score_does_not_make_a_huge_field():
    assert dict(verdict_headers(replace(SPAM, score=1e9)))["X-Spam-Level"] == "*" * 50


@pytest.mark.parametrize("reason", [Reason.UNTRAINED, Reason.UNSCORED])
def test_unjudged_mail_says_what_is_lacking_and_still_loses_forged_fields(reason):
    verdict = Verdict("m1", Action.DELIVER, reason, detail='Needs 20 "ham"\r\nBcc: é\\')
    parsed = email.message_from_bytes(stamp(b"X-Spam-Flag: YES\n\nHi\n", verdict))
    assert parsed.keys() == ["X-Spam-Status", "X-Spam-Level", "X-Hamguard"]
    assert parsed["X-Hamguard"] == f'id=m1; model=none; reason={reason}; note="Needs 20  ham   Bcc:   "'


def test_shadow_mode_adds_and_removes_only_our_own_field():
    shadow = replace(SPAM, action=Action.DELIVER, shadow=True)
    assert stamp(b"X-Spam-Flag: NO\nX-Hamguard: forged\n\nHi\n", shadow) == (
        b"X-Hamguard: id=m1; model=7; reason=model; shadow=spam; score=8.3\nX-Spam-Flag: NO\n\nHi\n"
    )


def test_outgoing_mail_loses_verdict_fields_and_gets_none():
    message = b"To: a\n\nHi\n"
    assert stamp(b"X-Spam-Flag: NO\n" + message, Verdict("m1", Action.DELIVER, Reason.OUTGOING)) == message


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (b"A: b\n\nHi\r\n", OURS + b"A: b\n\nHi\r\n"),
        (b"A: b\r\n\r\nHi\n", OURS_CRLF + b"A: b\r\n\r\nHi\n"),
        (b"From a@b Mon\nA: b\n\n", b"From a@b Mon\n" + OURS + b"A: b\n\n"),
        (b"From a@b Mon\nA: b\r\n\r\n", b"From a@b Mon\n" + OURS_CRLF + b"A: b\r\n\r\n"),
        (b"From : a@b\n\n", OURS + b"From : a@b\n\n"),
        (b"From a@b", OURS_CRLF + b"From a@b"),
        (b"", OURS_CRLF),
        (b"Just text\n", OURS + b"Just text\n"),
        (b" ; reason=allowed\nA: b\n\n", OURS + b"\n ; reason=allowed\nA: b\n\n"),
        (b"From a@b Mon\n\tmore\n\n", b"From a@b Mon\n" + OURS + b"\n\tmore\n\n"),
        (b"\nX-Spam-Flag: NO\n", OURS + b"\nX-Spam-Flag: NO\n"),
        (b"A: b\n\nX-Spam-Flag: NO\n", OURS + b"A: b\n\nX-Spam-Flag: NO\n"),
        (b"x-SPAM-flag \t: NO\n more\n\tmore\nA: b\nX-Hamguard:\n\n Hi", OURS + b"A: b\n\n Hi"),
        (b"A: b\nnot a field\nX-Spam-Level: *", OURS + b"A: b\nnot a field\n"),
        (b"X-Spam-Flagged: a\n X-Spam-Flag: b\n\n", OURS + b"X-Spam-Flagged: a\n X-Spam-Flag: b\n\n"),
    ],
)
def test_our_fields_come_first_and_only_their_copies_go(message, expected):
    assert stamp(message, SPAM) == expected


@pytest.mark.parametrize("filler", [b" ", b"\n ", b"\r", b"\nX-Spam-Flag", b"\nX-Spam-Flag:"])
def test_megabytes_of_awkward_header_are_stamped(filler):
    message = b"A: b\nX-Spam-Flag" + filler * (2_000_000 // len(filler)) + b"\n\nHi\n"
    assert stamp(message, SPAM).startswith(OURS + b"A: b\n")


LINES = [b"X-Spam-Flag: NO", b"x-hamguard :", b"From a", b"Subject: s", b" more", b"\t", b"", b"text"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(LINES), max_size=8), st.sampled_from([b"\n", b"\r\n"]))
def test_another_parser_reads_exactly_our_verdict(lines, newline):
    parsed = email.message_from_bytes(stamp(b"".join(line + newline for line in lines), SPAM))
    assert parsed.items()[:4] == verdict_headers(SPAM)
    assert set(parsed.keys()[4:]) <= {"Subject"}


def test_importing_it_does_not_load_the_settings_library():
    check = "import sys, hamguard_milter.filter.headers; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
