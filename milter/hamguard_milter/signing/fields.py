"""Writing DKIM-Signature (RFC 6376 and 8463) and an ARC set (RFC 8617), in relaxed canonical form.

dkimpy does RSA in pure Python, which would cost several times what scoring a message does.
"""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence

from hamguard_milter.checks.network.keys import Signature
from hamguard_milter.checks.network.signatures import Field, Header, canonical_body, header_and_body
from hamguard_milter.signing.keys import Key

Written = tuple[str, str]

_SIGNED = (
    *("from", "to", "cc", "reply-to", "sender", "subject", "date", "message-id", "in-reply-to", "references"),
    *("mime-version", "content-type", "content-transfer-encoding"),
    *("list-id", "list-unsubscribe", "list-unsubscribe-post"),
)
_ARC_SET = b"arc-authentication-results", b"arc-message-signature", b"arc-seal"
_MOST_OF_A_NAME = 10
_SPACE = re.compile(rb"[ \t\r\n]+")
_WIDTH = 72


def signatures(message: bytes, keys: Sequence[Key], now: int) -> list[Written]:
    """One for each key. None if the header is too long."""
    if (parts := header_and_body(message)) is None:
        return []
    tags, fields = _covering(*parts, _SIGNED)
    return [_signed("DKIM-Signature", {"v": "1"}, key, {"t": str(now), **tags}, fields) for key in keys]


def arc_set(message: bytes, key: Key, results: str, now: int) -> list[Written]:
    """Any chain that the message has must be valid. `results` is the value of our Authentication-Results."""
    if (parts := header_and_body(message)) is None:
        return []
    earlier = [
        (_instance(field), kind, field)
        for kind, name in enumerate(_ARC_SET)
        for field in parts[0].get(name, ())
    ]
    instance, time = {"i": str(len(earlier) // len(_ARC_SET) + 1)}, {"t": str(now)}
    stated = "ARC-Authentication-Results", f"i={instance['i']}; {results}"
    tags, fields = _covering(*parts, [*_SIGNED, "dkim-signature"])
    signed = _signed("ARC-Message-Signature", instance, key, time | tags, fields)
    chain = [*(field for _, _, field in sorted(earlier)), *map(_as_field, (stated, signed))]
    return [
        _signed("ARC-Seal", instance, key, time | {"cv": "pass" if earlier else "none"}, chain),
        signed,
        stated,
    ]


def _covering(header: Header, body: bytes, names: Sequence[str]) -> tuple[dict[str, str], list[Field]]:
    """From is named once more than it is there, so that no second one can be added."""
    fields = [each for name in names for each in reversed(header.get(name.encode(), ())[-_MOST_OF_A_NAME:])]
    listed = [*(name.lower().decode() for name, _ in fields), "from"]
    lines = (":".join(listed[start : start + 3]) for start in range(0, len(listed), 3))
    body_hash = base64.b64encode(hashlib.sha256(canonical_body(body, relaxed=True)).digest()).decode()
    return {"c": "relaxed/relaxed", "h": ":\n\t".join(lines), "bh": body_hash}, fields


def _signed(
    name: str, first: Mapping[str, str], key: Key, tags: Mapping[str, str], fields: Sequence[Field]
) -> Written:
    opening = {**first, "a": f"{key.algorithm}-sha256"}
    lines = [opening, {"d": key.domain, "s": key.selector}, *({tag: each} for tag, each in tags.items())]
    value = "".join("; ".join(map("=".join, line.items())) + ";\n\t" for line in lines) + "b="
    text = b"\r\n".join(map(_relaxed, [*fields, _as_field((name, value))]))
    signature = base64.b64encode(key.sign(hashlib.sha256(text).digest())).decode()
    return name, value + "\n\t".join(signature[at : at + _WIDTH] for at in range(0, len(signature), _WIDTH))


def _relaxed(field: Field) -> bytes:
    return field[0].lower() + b":" + _SPACE.sub(b" ", field[1]).strip(b" ")


def _as_field(written: Written) -> Field:
    return written[0].encode(), written[1].encode()


def _instance(field: Field) -> int:
    number = Signature.of(*field).tags.get("i", "")
    return int(number) if number.isdecimal() and len(number) < 4 else 0
