"""Verifying an ARC chain (RFC 8617), by dkimpy."""

import asyncio
from collections.abc import Mapping
from functools import partial

import dkim
from dkim.canonicalization import compress_whitespace

from hamguard_learner.mail.authentication import AuthResult
from hamguard_learner.mail.domains import ascii_domain
from hamguard_learner.mail.headers import OVERSIZED, Fields
from hamguard_milter.checks.network.keys import QUIET, Signature, fetch_key
from hamguard_milter.checks.network.resolver import Resolver
from hamguard_milter.checks.together import Aside
from hamguard_milter.checks.transit import last_sealer

MAX_SETS = 10


async def check_arc(resolver: Resolver, message: bytes, fields: Fields, aside: Aside) -> AuthResult:
    seals, signed = (
        [Signature.of(name, value) for value in fields.get(name, ())[: MAX_SETS + 1]]
        for name in (b"arc-seal", b"arc-message-signature")
    )
    every = seals + signed
    is_whole = 0 < len(seals) == len(signed) <= MAX_SETS and OVERSIZED not in fields
    if not (is_whole and all(each.is_sound for each in every)):
        return AuthResult("arc", "fail", "")
    fetched = await asyncio.gather(*(fetch_key(resolver, each) for each in every))
    keys = {each.key_name: key.record for each, key in zip(every, fetched, strict=True) if not key.testing}
    relaxed = any(each.tags.get("c", "relaxed/relaxed").endswith("/relaxed") for each in signed)
    passed = await aside(partial(_verify, message, relaxed, keys))
    return AuthResult("arc", "pass" if passed else "fail", last_sealer(fields))


def _verify(message: bytes, relaxed: bool, keys: Mapping[str, bytes]) -> bool:
    def lookup(name: bytes, timeout: float) -> bytes | None:
        return keys.get(ascii_domain(name.decode(errors="replace")))

    try:
        verifier = dkim.ARC(message, logger=QUIET)
        verifier.body = compress_whitespace(verifier.body) if relaxed else verifier.body
        return bool(verifier.verify(lookup)[0] == dkim.CV_Pass)
    except Exception:  # dkimpy raises more than its own errors on malformed input.
        return False
