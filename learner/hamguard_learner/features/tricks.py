"""The signals that a message gives by itself, so that imported mail has them too."""

import re

from hamguard_learner.features.signals import CONTENT_OFFENCES, Signal, Signals
from hamguard_learner.mail.domains import is_public, registered_domain
from hamguard_learner.mail.found import Link, Mark
from hamguard_learner.mail.headers import first
from hamguard_learner.mail.lookalikes import mixed_words
from hamguard_learner.mail.message import Parsed
from hamguard_learner.mail.padding import ends

MAX_ATTACHMENTS = 50
MAX_CAPTION = 80
"""With no more visible text than this, the pictures are the message."""

_HOST = r"((?>[\w-]{1,63}+\.){1,10}+[\w-]{2,63}+)"
_ADDRESS_HOST = re.compile(f"@{_HOST}")
_SHOWN_HOST = re.compile(rf"\s*+(?:https?://)?{_HOST}(?:[/?#]\S*+)?\s*+", re.IGNORECASE)
# Programs, scripts, disk images, documents with macros, and pages that open in a browser.
_RISKY_NAME = re.compile(
    r"\.(?:exe|com|scr|pif|cpl|msi|dll|jar|apk|bat|cmd|ps1|vb[es]?|jse?|ws[fh]|hta|lnk|reg|chm|one"
    r"|url|iqy|slk|rdp|inf|(?:library|search)-ms"
    r"|iso|img|vhdx?|ace|(?:doc|xls|ppt)m|xl[al]m?|[sx]?html?|svg)[\s.]*$",
    re.IGNORECASE,
)
_WEIGHED = {Signal(mark): mark for mark in Mark if Signal(mark) not in CONTENT_OFFENCES}


def tricks(parsed: Parsed) -> Signals:
    mail, texts, marks = parsed.mail, [text.short for text in parsed.body.texts], parsed.marks
    own = registered_domain(mail.sender.rpartition("@")[2])
    found = {
        Signal.NAME_HAS_ADDRESS: bool(_domains(mail.sender_name) - {own}),
        Signal.REPLY_TO_ELSEWHERE: _replies_go_elsewhere(parsed, own),
        Signal.LINK_MISMATCH: any(_names_another_site(link) for link in parsed.body.links if link.shown),
        # One such word in a long text is more likely a slip of the keyboard, or a formula.
        Signal.MIXED_SCRIPTS: mixed_words(f"{mail.sender_name} {mail.subject}") > 0
        or sum(map(mixed_words, texts)) > 2,
        Signal.IMAGE_ONLY: sum(map(len, texts)) <= MAX_CAPTION and _shows_a_picture(parsed),
        Signal.RISKY_ATTACHMENT: any(
            _RISKY_NAME.search(part.filename[-100:]) for part in ends(parsed.parts, MAX_ATTACHMENTS)
        ),
        **{name: mark in marks for name, mark in _WEIGHED.items()},
    }
    return {name: float(value) for name, value in found.items()}


def _domains(text: str) -> set[str]:
    return set(map(registered_domain, _ADDRESS_HOST.findall(text[:1000])))


def _replies_go_elsewhere(parsed: Parsed, own: str) -> bool:
    """Not if a mailing list takes the replies, or has put itself in From and the author in Reply-To."""
    if b"reply-to" not in parsed.fields:
        return False
    replies, posts = (first(parsed.fields, name).decode("latin-1") for name in (b"reply-to", b"list-post"))
    lists = _domains(posts)
    return own not in lists and bool(_domains(replies) - lists - {own})


def _names_another_site(link: Link) -> bool:
    if not (link.host and (shown := _SHOWN_HOST.fullmatch(link.shown))):
        return False
    return registered_domain(shown[1]) != registered_domain(link.host) and is_public(shown[1])


def _shows_a_picture(parsed: Parsed) -> bool:
    inline = (part.media_type.startswith("image/") and not part.is_attachment for part in parsed.parts)
    return bool(parsed.body.pictures) or any(inline)
