"""DKIM (RFC 6376) and ARC (RFC 8617), by dkimpy.

The keys are fetched first, so that verifying waits for nothing. dkimpy takes quadratic time on long runs of
white space and any time on a huge key, so it is given neither.
"""

import asyncio
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import dkim
from dkim.canonicalization import CanonicalizationPolicy, compress_whitespace

from hamguard_learner.mail.authentication import AuthResult
from hamguard_learner.mail.domains import registered_domain
from hamguard_learner.mail.headers import OVERSIZED, Fields
from hamguard_milter.checks.network.resolver import Resolver
from hamguard_milter.checks.together import Aside

MAX_SIGNATURES = 5
MAX_ARC_SETS = 10
MAX_FIELD = 4000
MAX_KEY_BITS, MAX_EXPONENT_BITS = 8192, 64

_TAG = re.compile(rb"(?:^|;)\s*+([a-z]++)\s*+=\s*+([^;\s]*+)")
_PADDING = re.compile(rb"\s{40}")
_quiet = logging.Logger("dkimpy", logging.CRITICAL)
"""dkimpy logs a bad signature as an error."""


class Signature(NamedTuple):
    position: int
    domain: str
    key_name: str
    relaxed: bool
    """Its body hash ignores changes of white space."""
    sane: bool


def signatures(fields: Fields, author_domain: str) -> list[Signature]:
    """Those that are worth verifying, which are the author's before any others."""
    own = registered_domain(author_domain)
    found = _read(fields, b"dkim-signature", b"simple")
    return sorted(found, key=lambda each: registered_domain(each.domain) != own)[:MAX_SIGNATURES]


async def check_dkim(resolver: Resolver, message: bytes, signature: Signature, aside: Aside) -> AuthResult:
    keys = await _keys(resolver, [signature]) if signature.sane else {}
    result = await aside(partial(_verify, message, signature, keys)) if keys else "permerror"
    return AuthResult("dkim", result, signature.domain)


async def check_arc(resolver: Resolver, message: bytes, fields: Fields, aside: Aside) -> AuthResult:
    """The domain is that of the last sealer."""
    seals, signed = (
        _read(fields, name, b"relaxed/relaxed") for name in (b"arc-seal", b"arc-message-signature")
    )
    if not (0 < len(seals) == len(signed) <= MAX_ARC_SETS and all(each.sane for each in seals + signed)):
        return AuthResult("arc", "fail", "")
    keys = await _keys(resolver, seals + signed)
    passed = await aside(partial(_verify_chain, message, any(each.relaxed for each in signed), keys))
    return AuthResult("arc", "pass" if passed else "fail", seals[0].domain)


def _read(fields: Fields, name: bytes, canonicalisation: bytes) -> list[Signature]:
    found = []
    for position, value in enumerate(fields.get(name, ())):
        tags = dict(_TAG.findall(value))
        domain, selector = (tags.get(tag, b"").decode("latin-1").lower() for tag in (b"d", b"s"))
        relaxed = tags.get(b"c", canonicalisation).endswith(b"/relaxed")
        sane = len(value) <= MAX_FIELD and not _PADDING.search(value) and OVERSIZED not in fields
        found.append(Signature(position, domain[:255], f"{selector}._domainkey.{domain}.", relaxed, sane))
    return found


async def _keys(resolver: Resolver, wanted: Sequence[Signature]) -> dict[str, bytes]:
    names = list({each.key_name for each in wanted})
    answers = await asyncio.gather(*map(resolver.texts, names))
    return {
        name: text for name, texts in zip(names, answers, strict=True) for text in texts[:5] if _is_key(text)
    }


def _is_key(record: bytes) -> bool:
    try:
        key, bits, kind, _ = dkim.evaluate_pk(b"", record)
    except Exception:
        return False
    return bool(kind != b"rsa" or (bits <= MAX_KEY_BITS and key["publicExponent"] >> MAX_EXPONENT_BITS == 0))


def _verify(message: bytes, signature: Signature, keys: Mapping[str, bytes]) -> str:
    try:
        verifier = dkim.DKIM(message, logger=_quiet)
        verifier.body = compress_whitespace(verifier.body) if signature.relaxed else verifier.body
        if not verifier.verify(signature.position, _lookup(keys)):
            return "fail"
        tags = verifier.signature_fields
        if verifier.domain.decode("latin-1").lower() != signature.domain:
            return "permerror"
        if b"l" in tags:
            body = CanonicalizationPolicy.from_c_value(tags.get(b"c")).canonicalize_body(verifier.body)
            # A list's footer and a phisher's addition look alike here, so it neither passes nor fails.
            return "pass" if int(tags[b"l"]) >= len(body) else "temperror"
    except Exception:  # dkimpy raises more than its own errors on malformed input.
        return "fail"
    return "pass"


def _verify_chain(message: bytes, relaxed: bool, keys: Mapping[str, bytes]) -> bool:
    try:
        verifier = dkim.ARC(message, logger=_quiet)
        verifier.body = compress_whitespace(verifier.body) if relaxed else verifier.body
        return bool(verifier.verify(_lookup(keys))[0] == dkim.CV_Pass)
    except Exception:
        return False


def _lookup(keys: Mapping[str, bytes]) -> Callable[..., bytes | None]:
    return lambda name, timeout: keys.get(name.decode("latin-1").lower())
