"""Fuzz the reading of mail: python -m fuzz.features -max_total_time=60"""

import sys

import atheris

with atheris.instrument_imports(include=["hamguard_learner"]):
    from hamguard_learner.features.extractor import Extractor
    from hamguard_learner.features.origin import Origin
    from hamguard_learner.mail.message import attached_messages

ORIGIN = Origin("93.184.216.34", "out.example.org")
# Openings that put the fuzzer's bytes straight into each of the parsers.
OPENINGS = [
    b"",
    b"From: ",
    b"To: a@b.example, ",
    b"Subject: =?utf-8?",
    b"Date: 4 Mar 2024 ",
    b"From: a@b.example\nAuthentication-Results: mx; dkim=pass ",
    b"Content-Type: text/plain; charset=",
    b"Content-Type: a/b\nContent-Disposition: attachment; filename*",
    b"Content-Transfer-Encoding: base64\n\n",
    b"Content-Type: multipart/mixed; boundary=a\n\n--a\n",
    b"Content-Type: message/rfc822\n\n",
    b"Content-Type: text/html\n\n",
    b"Content-Type: text/html\n\n<a href=http://",
    b'Content-Type: text/html\n\n<p style="color:',
    b'Content-Type: text/html\n\n<p style="background:rgb(',
    b'Content-Type: text/html\n\n<p style="font-size:',
    b"Content-Type: text/html\n\n<p class=a>b<style>.a{",
]


def check(data: bytes) -> None:
    if not data:
        return
    raw = OPENINGS[data[0] % len(OPENINGS)] + data[1:]
    extractor = Extractor(authserv_id="mx", scan_bytes=64 if data[0] > 200 else 1 << 20)
    mail, features = extractor.read(raw, ORIGIN)
    assert features.indices.tolist() == sorted(extractor.names(raw, ORIGIN))
    assert b"\0" not in "".join((mail.subject, mail.sender, mail.message_id, *mail.recipients)).encode()
    attached_messages(raw)
    if b"\n" in raw:
        copy, copied = extractor.read(raw.replace(b"\n", b"\r\n") + b"\r\n", ORIGIN)
        assert copy.digest == mail.digest
        assert copied.to_bytes() == features.to_bytes()


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
