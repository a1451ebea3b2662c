"""Verifying DKIM (RFC 6376), with keys that have been fetched. dkimpy checks what is signed of the header."""

import base64
import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from itertools import islice

import dkim

from hamguard_learner.mail.authentication import AuthResult
from hamguard_learner.mail.domains import registered_domain
from hamguard_learner.mail.headers import EMPTY_LINE, FIELD_VALUE
from hamguard_milter.checks.network.keys import QUIET, Key, Signature

MAX_SIGNATURES, MAX_SEEN = 10, 100
MAX_HEADER = 1 << 20
"""No signature under a longer header is valid. Postfix cuts a single field at a tenth of this."""

_FIELD = re.compile(rb"(?m)^([!-9;-~]++):(%s)" % FIELD_VALUE)
_SIGNATURE = re.compile(rb"(?mi)^(dkim-signature):(%s)" % FIELD_VALUE)
_EXPIRY = re.compile(rb"(?:^|(?<=;))\s*+x\s*+=\s*+\d++\s*+(?:;|$)")

Field = tuple[bytes, bytes]
Header = Mapping[bytes, Sequence[Field]]
"""By name in lower case, each field exactly as it was sent."""


def signatures(message: bytes, authors: Collection[str]) -> list[Signature]:
    """Those that are worth verifying: the authors' before any others, and then the latest."""
    own, (end, _) = set(map(registered_domain, authors)), _blank_line(message)
    found = [Signature.of(*_field(each)) for each in islice(_SIGNATURE.finditer(message, 0, end), MAX_SEEN)]
    return sorted(found, key=lambda each: registered_domain(each.domain) not in own)[:MAX_SIGNATURES]


def verify(
    message: bytes, keyed: Sequence[tuple[Signature, Key | None]], *, expires: bool = True
) -> list[AuthResult]:
    """A key is None if DNS did not say. All the signatures share one reading of the message.

    x= bounds the time of arrival (RFC 6376, 3.5), so stored mail is verified without `expires`.
    """
    if (parts := header_and_body(message)) is None:
        return [AuthResult("dkim", "permerror", each.domain) for each, _ in keyed]
    header, body = parts[0], cache(partial(canonical_body, parts[1]))
    return [AuthResult("dkim", _result(each, key, header, body, expires), each.domain) for each, key in keyed]


def header_and_body(message: bytes) -> tuple[Header, bytes] | None:
    """None if the header is too long."""
    (end, start), header = _blank_line(message), defaultdict(list)
    if end == MAX_HEADER:
        return None
    for name, value in map(_field, _FIELD.finditer(message, 0, end)):
        header[name.lower()].append((name, value))
    return header, message[start:]


def canonical_body(body: bytes, relaxed: bool) -> bytes:
    """RFC 6376, 3.4.3 and 3.4.4. dkimpy's takes seconds on a few megabytes, and again for each signature."""
    body = body.replace(b"\r\n", b"\n")
    if relaxed:
        body = body.replace(b"\t", b" ")
        while b"  " in body:
            body = body.replace(b"  ", b" ")
        body = body.replace(b" \n", b"\n").removesuffix(b" ")
    body = body.rstrip(b"\n")
    return body.replace(b"\n", b"\r\n") + b"\r\n" if body or not relaxed else b""


def _blank_line(message: bytes) -> tuple[int, int]:
    found = EMPTY_LINE.search(message, 0, MAX_HEADER)
    return found.span() if found else (min(len(message), MAX_HEADER), len(message))


def _field(found: re.Match[bytes]) -> Field:
    return found[1], (found[2] + b"\n").replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


def _result(
    signature: Signature, key: Key | None, header: Header, body: Callable[[bool], bytes], expires: bool
) -> str:
    if key and not key.record:
        return "permerror"
    if key and key.testing:
        return "none"  # Such mail is to be treated as unsigned.
    try:
        text = memoryview(body(signature.tags.get("c", "").endswith("/relaxed")))
        length = int(signature.tags.get("l", len(text)))
        if key and not _signs_header(signature, key, header, expires):
            return "fail"
        if hashlib.sha256(text[:length]).digest() != base64.b64decode(signature.tags["bh"]):
            return "fail"
    except Exception:  # dkimpy raises more than its own errors on malformed input.
        return "fail"
    # Past l=, a list's footer and a phisher's addition look alike, so it neither passes nor fails.
    return "partial" if length < len(text) else "pass" if key else "temperror"


def _signs_header(signature: Signature, key: Key, header: Header, expires: bool) -> bool:
    verifier, field = dkim.DKIM(logger=QUIET), (signature.name, signature.value)
    # Only the tags are read from this copy. What is hashed is the field as it was sent.
    verifier.headers = [field if expires else (signature.name, _EXPIRY.sub(b"", signature.value))]
    tags, names, _ = verifier.verify_headerprep()
    del tags[b"bh"]  # Without it, dkimpy leaves the body alone.
    # Fields are signed from the bottom up, and dkimpy asks for one more From.
    verifier.headers = [
        each for name in set(names) for each in header.get(name, ())[-names.count(name) - 1 :]
    ]
    return bool(verifier.verify_sig(tags, names, field, lambda name, timeout: key.record))
