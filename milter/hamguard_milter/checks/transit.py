"""Signs that a message did not come straight from its author, and who can be shown to have passed it on."""

import re
from collections.abc import Sequence
from itertools import islice

from hamguard_learner.mail.authentication import AuthResult
from hamguard_learner.mail.contents import Contents
from hamguard_learner.mail.domains import ascii_domain, registered_domain
from hamguard_learner.mail.headers import Fields, first
from hamguard_learner.mail.message import Mail
from hamguard_milter.envelope import domain_of

OPENING_WORDS, TELLING_WORDS = 30, 8
MAX_QUOTED = 10
_SEARCHED = 1 << 17
"""A bounce quotes the header that it is about near its top."""

_LIST_FIELDS = b"list-id", b"list-post", b"mailing-list"
_FORWARDING_FIELDS = b"resent-from", b"resent-to", b"x-forwarded-to", b"x-forwarded-for"
_REWRITTEN_SENDER = re.compile(r"srs[01][=+-]|[^@]*\+(?:srs|caf_)=")
_RECEIVED_FOR = re.compile(rb"\sfor\s++<?[^\s<>@]{1,64}+@([\w.-]{1,253}+)")
_SEAL_TAG = re.compile(rb"(?:^|;)\s*+([id])\s*+=\s*+([^;\s]{1,255})")
_MAIL_SERVER = re.compile(r"(?:m(?:ail(?:er)?[-_]?)?daemon|postmaster|microsoftexchange[0-9a-f]{32})@")
_WORD = re.compile(r"\w+")
_SUBJECT_MARK = re.compile(r"\[[^\[\]]*+\]|\b\w{2,3}:")
_FOOTER = re.compile(r"\W{0,80}?(?:^|\n)[-_=*~]{2}")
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


def is_automatic(sender: str | None) -> bool:
    """Whether the envelope is that of a bounce or an automatic reply."""
    return sender is not None and (not sender or bool(_MAIL_SERVER.match(sender)))


def is_bounce(mail: Mail, sender: str | None) -> bool:
    """Whether it claims to be a mail server's report, in whatever format."""
    return is_automatic(sender) and not mail.ambiguous_sender and bool(_MAIL_SERVER.match(mail.sender))


def quoted_ids(message: bytes, mail: Mail, contents: Contents) -> list[str]:
    texts = message[:_SEARCHED].decode("latin-1"), *contents.texts
    quoted = [*mail.references[:1], *(found for text in texts for found in _QUOTED_ID.findall(text))]
    return [each for each in dict.fromkeys(quoted) if each != mail.message_id and "\0" not in each][
        :MAX_QUOTED
    ]


def openings(mail: Mail, contents: Contents) -> list[str]:
    """How its subject and text may have begun before a list added a tag and a footer. The last is as it is.

    Whoever got a mere "Thanks" could go on from there, so a short text must end at a footer's rule.
    """
    subject, text = _WORD.findall(_SUBJECT_MARK.sub("", mail.subject)), "\n".join(contents.texts)
    words = list(islice(_WORD.finditer(text), OPENING_WORDS))
    ends = [0, *(each.end() for each in words)]
    return [
        " ".join([*subject, "|", *(each[0] for each in words[:count])])
        for count, end in enumerate(ends)
        if count >= min(TELLING_WORDS, len(words)) or _FOOTER.match(text, end)
    ]


def is_bulk(fields: Fields) -> bool:
    """A newsletter or the like. A list that its readers can write to is a conversation."""
    mailing = b"list-unsubscribe" in fields or first(fields, b"precedence").strip().lower() == b"bulk"
    return mailing and b"mailto:" not in first(fields, b"list-post").lower()


def is_by_a_program(fields: Fields) -> bool:
    """An absence notice, a receipt or a bounce (RFC 3834), which anybody can draw out of an account."""
    marked = first(fields, b"auto-submitted").lower().partition(b";")[0].strip() not in (b"", b"no")
    is_report = first(fields, b"content-type").lower().startswith(b"multipart/report")
    return marked or is_report or b"x-autoreply" in fields or b"auto_reply" in first(fields, b"precedence")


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
