"""Signs that a message did not come straight from its author, and who can be shown to have passed it on."""

import re
from collections.abc import Sequence

from hamguard_learner.mail.authentication import AuthResult
from hamguard_learner.mail.contents import Contents
from hamguard_learner.mail.domains import ascii_domain, registered_domain
from hamguard_learner.mail.headers import Fields
from hamguard_learner.mail.message import Mail
from hamguard_milter.envelope import domain_of

MAX_QUOTED = 10
_SEARCHED = 1 << 17
"""A bounce quotes the header that it is about near its top."""

_LIST_FIELDS = b"list-id", b"list-post", b"mailing-list"
_FORWARDING_FIELDS = b"resent-from", b"resent-to", b"x-forwarded-to", b"x-forwarded-for"
_REWRITTEN_SENDER = re.compile(r"srs[01][=+-]|[^@]*\+(?:srs|caf_)=")
_RECEIVED_FOR = re.compile(rb"\sfor\s++<?[^\s<>@]{1,64}+@([\w.-]{1,253}+)")
_SEAL_TAG = re.compile(rb"(?:^|;)\s*+([id])\s*+=\s*+([^;\s]{1,255})")
_MAIL_SERVER = re.compile(
    r"(?:mail(?:er)?[-_.]?(?:da?emon|delivery)[\w.-]*|postmaster|microsoftexchange\w+)@"
)
_QUOTED_ID = re.compile(r"message-id:\s*+<([^<>\s]{1,250})>", re.IGNORECASE)


def seems_forwarded(
    fields: Fields,
    sender: str | None,
    recipients: Sequence[str],
    authors: Sequence[str],
    results: Sequence[AuthResult],
) -> bool:
    """Any sender can write these signs, so they never excuse mail that its domain asks to have rejected."""
    # A newsletter has a List-Id too, but comes from its own domain.
    from_elsewhere = registered_domain(domain_of(sender or "")) not in map(registered_domain, authors)
    return bool(
        any((each.method, each.result) == ("arc", "pass") for each in results)
        or (any(name in fields for name in _LIST_FIELDS) and (from_elsewhere or b"list-post" in fields))
        or _REWRITTEN_SENDER.match(sender or "")
        or any(name in fields for name in _FORWARDING_FIELDS)
        or _was_delivered_before(fields, recipients)
    )


def forwarders(results: Sequence[AuthResult]) -> list[str]:
    passed = (each for each in results if each.result == "pass" and each.method != "dmarc" and not each.helo)
    return sorted({each.domain for each in passed if each.domain})


def last_sealer(fields: Fields) -> str:
    """Only the last of an ARC chain vouches for the message as it is now. It need not be the top field."""
    seals = [dict(_SEAL_TAG.findall(value)) for value in fields.get(b"arc-seal", ())]
    numbered = [seal for seal in seals if seal.get(b"i", b"").isdigit()]
    last = max(numbered, key=lambda seal: int(seal[b"i"]), default={})
    is_chain = sorted(int(seal[b"i"]) for seal in numbered) == list(range(1, len(seals) + 1))
    return ascii_domain(last.get(b"d", b"").decode(errors="replace")) if is_chain else ""


def is_bounce(mail: Mail, sender: str | None) -> bool:
    """Whether it claims to be a mail server's report, in whatever format."""
    return sender == "" and not mail.ambiguous_sender and bool(_MAIL_SERVER.match(mail.sender))


def quoted_ids(message: bytes, mail: Mail, contents: Contents) -> list[str]:
    texts = message[:_SEARCHED].decode("latin-1"), *contents.texts
    quoted = [*mail.references[:1], *(found for text in texts for found in _QUOTED_ID.findall(text))]
    return [each for each in dict.fromkeys(quoted) if each != mail.message_id and "\0" not in each][
        :MAX_QUOTED
    ]


def _was_delivered_before(fields: Fields, recipients: Sequence[str]) -> bool:
    """Whether it has been addressed to some other domain than it is now."""
    domains = [
        found.decode() for value in fields.get(b"received", ())[:30] for found in _RECEIVED_FOR.findall(value)
    ]
    domains += [
        domain_of(value.decode("latin-1").strip("<> ")) for value in fields.get(b"delivered-to", ())[:30]
    ]
    earlier = list(map(registered_domain, filter(None, domains)))
    ours = {registered_domain(domain) for domain in map(domain_of, recipients) if domain} or set(earlier[:1])
    return not ours.issuperset(earlier)
