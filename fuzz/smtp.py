"""Fuzz the SMTP session, stuffing and the reply parser: python -m fuzz.smtp -max_total_time=60"""

import re
import sys
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["hamguard_milter.protocols", "aiosmtpd"]):
    from fuzz.sessions import play
    from hamguard_milter.protocols import smtp
    from hamguard_milter.protocols.smtp_codec import MailPath, parse_reply_line, stuffed

# Coverage does not see inside regular expressions, so single bytes stand for whole words.
WORDS = {
    1: b"MAIL FROM:<a@b>\r\n",
    2: b"RCPT TO:<c@d>\r\n",
    3: b"DATA\r\n",
    4: b"\r\n.\r\n",
    5: b"\r\n",
    6: b"MAIL FROM:",
    7: b"RCPT TO:",
    8: b"XFORWARD HELO=",
    11: b" SIZE=",
    12: b"HELP ",
    14: b"VRFY ",
    15: b"HELO ",
    16: b"RSET",
}


def check(data):
    text = b"".join(WORDS.get(byte, bytes([byte])) for byte in data)
    replies = play(smtp.converse, b"EHLO a\r\n" + text)
    assert re.fullmatch(rb"(\d{3}[ -][^\r\n]*\r\n)+", replies), replies
    wire = b"\n" + b"".join(stuffed(text))
    assert re.search(rb"[\r\n]\.[\r\n]", wire).end() == len(wire) - 1
    if path := MailPath.parse(data.decode(errors="surrogateescape"), ""):
        assert MailPath.parse(str(path), "") == path
    with suppress(ValueError):
        assert parse_reply_line(data)[1].isprintable()


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
