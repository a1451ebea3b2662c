"""Fuzz header rewriting against a plain line-by-line version: python -m fuzz.headers -max_total_time=60"""

import re
import sys

import atheris

with atheris.instrument_imports(include=["hamguard_milter"]):
    from hamguard_milter.filter.headers import ALL_NAMES, stamp, verdict_headers
    from hamguard_milter.filter.verdict import Action, Reason, Verdict

VERDICT = Verdict("m1", Action.JUNK, Reason.MODEL, 8.3, 7)
# Coverage does not see inside regular expressions, so single bytes stand for whole words.
WORDS = {1: b"X-Spam-Flag", 2: b"x-hamguard:", 3: b"From ", 4: b"\r\n", 5: b"\n", 6: b" ", 7: b":"}


@atheris.instrument_func
def without_verdict(lines):
    dropping = False
    for number, line in enumerate(lines):
        if line in (b"\n", b"\r\n"):
            yield from lines[number:]
            return
        if line[0] not in b" \t":
            name, colon, _ = line.partition(b":")
            dropping = colon and name.rstrip(b" \t").lower().decode("latin-1") in ALL_NAMES
        if not dropping:
            yield line


def check(data):
    message = b"".join(WORDS.get(byte, bytes([byte])) for byte in data)
    lines = re.findall(rb"[^\n]*\n|[^\n]+", message)
    first = lines[0] if lines else b""
    mbox = first.startswith(b"From ") and first.endswith(b"\n") and first[5:].lstrip(b" \t")[:1] != b":"
    separator = lines.pop(0) if mbox else b""
    ours = "".join(f"{name}: {value}\n" for name, value in verdict_headers(VERDICT)).encode()
    ours += b"\n" if lines and lines[0][0] in b" \t" else b""
    rest = b"".join(without_verdict(lines))
    assert stamp(message, VERDICT) in (
        separator + each + rest for each in (ours, ours.replace(b"\n", b"\r\n"))
    )


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
