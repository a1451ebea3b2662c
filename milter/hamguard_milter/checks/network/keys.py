"""The fields that DKIM and ARC sign with, and the keys that may verify them (RFC 6376, 8301 and 8616).

dkimpy takes quadratic time on long runs of white space or of signed names, and any time on a huge key, so it
is given none of them.
"""

import logging
import re
from collections.abc import Mapping
from typing import NamedTuple, Self

import dkim

from hamguard_learner.mail.domains import ascii_domain
from hamguard_milter.checks.network.resolver import Resolver

MAX_FIELD, MAX_SIGNED = 8000, 200
MIN_KEY_BITS, MAX_KEY_BITS, MAX_EXPONENT_BITS = 1024, 8192, 64
QUIET = logging.Logger("dkimpy", logging.CRITICAL)
"""dkimpy logs a bad signature as an error."""

_KEY_TYPES = {"rsa-sha256": "rsa", "ed25519-sha256": "ed25519"}
_KEY_DEFAULTS = {"v": "DKIM1", "k": "rsa", "h": "sha256", "s": "*", "t": "", "p": ""}
_TAG = re.compile(r"(?:^|;)\s*+([a-z]++)\s*+=([^;]*+)")
_PADDING = re.compile(rb"\s{40}")


class Signature(NamedTuple):
    name: bytes
    value: bytes
    tags: Mapping[str, str]
    domain: str

    @classmethod
    def of(cls, name: bytes, value: bytes) -> Self:
        tags = _tags(value)
        return cls(name, value, tags, ascii_domain(tags.get("d", "")[:255]))

    @property
    def key_name(self) -> str:
        return f"{ascii_domain(self.tags.get('s', '')[:255])}._domainkey.{self.domain}"

    @property
    def identity(self) -> str:
        """The domain in whose name it is made. In ARC, i= is only a number."""
        _, at, domain = self.tags.get("i", "").rpartition("@")
        return ascii_domain(domain[:255]) if at else self.domain

    @property
    def is_sound(self) -> bool:
        """Whether it is safe to verify, and would prove anything. A seal covers From through its set."""
        names = _listed(self.tags.get("h", ""))
        covers_from = self.name == b"arc-seal" or "from" in names
        is_safe = (
            len(self.value) <= MAX_FIELD and len(names) <= MAX_SIGNED and not _PADDING.search(self.value)
        )
        return is_safe and covers_from and self.tags.get("a") in _KEY_TYPES


class Key(NamedTuple):
    record: bytes = b""
    """Empty if no key may verify the signature."""
    testing: bool = False


async def fetch_key(resolver: Resolver, signature: Signature) -> Key:
    """With the checks of RFC 6376, 3.6.1, which dkimpy leaves out."""
    for text in (await resolver.texts(signature.key_name))[:5] if signature.is_sound else ():
        tags = _KEY_DEFAULTS | _tags(text)
        record, flags = f"k={tags['k']}; p={tags['p']}".encode(), _listed(tags["t"])
        if (
            (tags["v"], tags["k"]) == ("DKIM1", _KEY_TYPES[signature.tags["a"]])
            and "sha256" in _listed(tags["h"])
            and not {"*", "email"}.isdisjoint(_listed(tags["s"]))
            and ("s" not in flags or signature.identity == signature.domain)
            and _has_usable_size(record)
        ):
            return Key(record, testing="y" in flags)
    return Key()


def _tags(value: bytes) -> dict[str, str]:
    text = value[:MAX_FIELD].decode(errors="replace")
    return {name: "".join(each.split()) for name, each in _TAG.findall(text)}


def _listed(value: str) -> list[str]:
    return value.lower().split(":")


def _has_usable_size(record: bytes) -> bool:
    try:
        key, bits, kind, _ = dkim.evaluate_pk(b"", record)
    except Exception:
        return False
    if kind != b"rsa":
        return True
    return bool(MIN_KEY_BITS <= bits <= MAX_KEY_BITS and key["publicExponent"] >> MAX_EXPONENT_BITS == 0)
