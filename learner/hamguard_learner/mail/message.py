"""One reading of a message gives both its features and what the service needs to know about it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz

from fast_mail_parser import PyMailMetadata

from hamguard_learner.features.hashing import Evidence
from hamguard_learner.features.sketch import MAX_TEXT, sketch
from hamguard_learner.features.text import gather
from hamguard_learner.features.vector import Features
from hamguard_learner.mail import headers
from hamguard_learner.mail.body import excerpt, read_body
from hamguard_learner.mail.headers import Fields, Message, first
from hamguard_learner.mail.mime import MESSAGE_TYPES, read_parts
from hamguard_learner.mail.origin import Origin, client_facts, is_authenticated, read_checks

SCAN_BYTES = 1 << 20
MAX_SUBJECT = 300
MAX_ADDRESS = 254
MAX_RECIPIENTS = 50
MAX_REFERENCES = 20

_NO_ORIGIN = Origin()
_MESSAGE_ID = re.compile(rb"<([^<>\s]{1,250})>")
_RIVAL_HEADERS = (b"x-spam-flag", b"x-spam-status", b"x-spam", b"x-spamd-result")
_RIVAL_VERDICT = re.compile(rb"\s*(?:default:\s*)?(?:(yes|true)|no|false)\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Mail:
    features: Features
    digest: str
    """32 hex digits that every delivered, saved or forwarded copy of the message shares."""
    subject: str
    sender: str
    """The From address in lower case; empty if there is none or more than one."""
    recipients: tuple[str, ...]
    message_id: str
    references: tuple[str, ...]
    timestamps: tuple[bytes, ...]
    """Of each Received from the top, and then of Date. Only imported mail needs them parsed."""
    authenticated: bool
    """Whether our own server verified the sender's domain."""
    rival_spam: bool | None
    """The verdict in another filter's headers."""

    @property
    def date(self) -> float | None:
        """When it arrived, by the first usable timestamp."""
        for timestamp in self.timestamps:
            with suppress(ValueError, OverflowError, IndexError):
                moment = parsedate_tz(timestamp.decode("latin-1"))
                if moment and 1970 < moment[0] < 2200 and 0 < (seconds := mktime_tz(moment)) < 1 << 33:
                    return float(seconds)
        return None


def read_mail(raw: bytes, origin: Origin = _NO_ORIGIN, scan_bytes: int = SCAN_BYTES) -> Mail:
    """Read any bytes as a message. At most scan_bytes of its text parts are looked at closely."""
    message, decoded = _open(raw)
    fields, subject = message.fields, _storable(decoded.subject.strip(), MAX_SUBJECT)
    sender = _sender(fields, decoded)
    evidence, texts, authenticated = _examine(message, decoded, sender, origin, scan_bytes)
    digest = headers.digest(message)
    text = excerpt(texts, MAX_TEXT)
    recipients = (decoded.to + decoded.cc)[:MAX_RECIPIENTS]
    return Mail(
        features=Features(evidence.indices(), sketch(text, f"{sender} {subject}" if text else digest)),
        digest=digest,
        subject=subject,
        sender=sender,
        recipients=tuple(dict.fromkeys(_storable(to.address.lower(), MAX_ADDRESS) for to in recipients)),
        message_id=_message_id(first(fields, b"message-id")),
        references=_references(fields),
        timestamps=_timestamps(fields),
        authenticated=authenticated,
        rival_spam=_rival_spam(fields),
    )


def name_features(raw: bytes, origin: Origin = _NO_ORIGIN, scan_bytes: int = SCAN_BYTES) -> dict[int, str]:
    """A printable phrase for each feature that read_mail finds."""
    message, decoded = _open(raw)
    return _examine(message, decoded, _sender(message.fields, decoded), origin, scan_bytes)[0].names()


def attached_messages(raw: bytes) -> list[bytes]:
    """The messages forwarded as attachments, but not those attached to them in turn."""
    parts = read_parts(headers.split_message(headers.canonical(raw)), enter_messages=False)
    return [
        part.content()
        for part in parts
        if part.body.strip() and (part.media_type in MESSAGE_TYPES or part.filename.lower().endswith(".eml"))
    ]


def _open(raw: bytes) -> tuple[Message, PyMailMetadata]:
    message = headers.split_message(headers.canonical(raw))
    return message, headers.decode(message.fields, (b"subject", b"from", b"to", b"cc"))


def _examine(
    message: Message, decoded: PyMailMetadata, sender: str, origin: Origin, scan_bytes: int
) -> tuple[Evidence, list[str], bool]:
    """The evidence, the visible texts, and whether the sender is authenticated."""
    checks = read_checks(message.fields, origin.authserv_id)
    authenticated = is_authenticated(sender, checks)
    facts = [f"{check.method.upper()} {check.result}" for check in checks]
    if authenticated:
        facts += ["authenticated sender", f"authenticated mail from {sender.rpartition('@')[2]}"]
    if headers.OVERSIZED in message.fields:
        facts.append("oversized header")
    if origin.client_address:
        facts += client_facts(origin)
    parts = read_parts(message)
    body = read_body(parts, scan_bytes)
    return gather(message.fields, decoded, parts, body, facts), body.texts, authenticated


def _sender(fields: Fields, decoded: PyMailMetadata) -> str:
    values = fields.get(b"from", ())
    if len(values) != 1 or not decoded.from_ or headers.OVERSIZED in fields:  # A second From may hide there.
        return ""
    if values[0].count(b"@") > 1 and len(headers.decode({b"to": [values[0]]}, (b"to",)).to) != 1:
        return ""
    address = decoded.from_.address.lower()
    return address if address == _storable(address, MAX_ADDRESS) else ""


def _message_id(value: bytes) -> str:
    bracketed = _MESSAGE_ID.search(value)
    return _storable((bracketed[1] if bracketed else value.strip(b"<> \t\n")).decode("latin-1"), MAX_ADDRESS)


def _references(fields: Fields) -> tuple[str, ...]:
    """The nearest ancestors first."""
    ids = _MESSAGE_ID.findall(first(fields, b"in-reply-to"))
    ids += reversed(_MESSAGE_ID.findall(first(fields, b"references")))
    return tuple(
        dict.fromkeys(_storable(each.decode("latin-1"), MAX_ADDRESS) for each in ids[:MAX_REFERENCES])
    )


def _timestamps(fields: Fields) -> tuple[bytes, ...]:
    values = *fields.get(b"received", ())[:10], first(fields, b"date")
    return tuple([value.rpartition(b";")[2][:100] for value in values])


def _rival_spam(fields: Fields) -> bool | None:
    for name in _RIVAL_HEADERS:
        if name in fields and (verdict := _RIVAL_VERDICT.match(fields[name][0])):
            return bool(verdict[1])
    return None


def _storable(text: str, limit: int) -> str:
    """PostgreSQL refuses NUL in text."""
    return text[:limit].replace("\0", "")
