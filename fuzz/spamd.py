"""Fuzz the spamd session: python -m fuzz.spamd -max_total_time=60"""

import re
import sys
import zlib

import atheris

with atheris.instrument_imports(include=["hamguard_milter.protocols"]):
    from fuzz.sessions import LIMIT, play
    from hamguard_milter.protocols import spamd

VERBS = (b"PING", b"SKIP", b"CHECK", b"SYMBOLS", b"REPORT", b"REPORT_IFSPAM", b"PROCESS", b"HEADERS", b"TELL")
# Coverage does not see inside regular expressions, so single bytes stand for whole words.
WORDS = {
    **{0x80 + number: verb + b" SPAMC/1.5" for number, verb in enumerate(VERBS)},
    1: b"\r\n\r\n",
    2: b"\r\nContent-length: ",
    3: b"\r\nCompress: zlib",
    4: b"\r\nUser: ",
    5: b"\r\nSet: local",
    6: b"\r\nRemove: local",
    7: b"\r\nMessage-class: ham",
    8: zlib.compress(b"Subject: a\n\nb\n"),
    11: zlib.compress(bytes(LIMIT + 1)),
}


def check(data):
    response = play(spamd.converse, b"".join(WORDS.get(byte, bytes([byte])) for byte in data))
    head, _, body = response.partition(b"\r\n\r\n")
    assert not response or re.match(rb"SPAMD/1\.\d \d+ [ -~]+(\r\n|$)", head)
    if length := re.search(rb"Content-length: (\d+)", head):
        assert int(length[1]) == len(body)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
