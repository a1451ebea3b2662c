"""A stored message as a person needs it to judge: the text, who it claims to be from, and what it leads to.

No other header is included, so no filter's verdict is.
"""

from dataclasses import dataclass

from hamguard_learner.mail import found
from hamguard_learner.mail.charsets import decode_text
from hamguard_learner.mail.headers import first
from hamguard_learner.mail.message import Parsed
from hamguard_learner.reading.parse import parse
from hamguard_store.queries.learning.samples import MESSAGE_BYTES

SITES, FILES = 30, 20
_LONGEST = 200


@dataclass(frozen=True)
class Link:
    """The first of those that lead to one site."""

    site: str
    """As DNS has it, so that a look-alike shows. For a link with no host, its scheme."""
    target: str
    shown: str
    """The link's text, if that could pass for an address."""
    count: int
    found_in: str
    """Such as "a QR code in scan.pdf". Empty for the message's own text."""


@dataclass(frozen=True)
class Attachment:
    name: str
    media_type: str
    size: int
    inside: list[str]
    """The files in an archive."""


@dataclass(frozen=True)
class Readable:
    text: str
    """What a mail client would show, decoded and without markup. The middle of a long text is left out."""
    attached_text: str
    sender_name: str
    reply_to: str
    links: list[Link]
    more_sites: int
    attachments: list[Attachment]
    more_files: int
    cut: bool
    """Only its first MESSAGE_BYTES are kept."""


def readable(message: bytes) -> Readable:
    parsed = parse(message)
    links, files = _links(parsed.attached.links + parsed.body.links), list(parsed.files)
    reply_to = decode_text(first(parsed.fields, b"reply-to")[:2000])
    return Readable(
        "\n\n".join(text.short for text in parsed.body.texts),
        "\n\n".join(text.short for text in parsed.attached.texts),
        parsed.mail.sender_name,
        reply_to.strip()[:_LONGEST],
        links[:SITES],
        len(links[SITES:]),
        [_attachment(parsed, number) for number in files[:FILES]],
        len(files[FILES:]),
        len(message) >= MESSAGE_BYTES,
    )


def _links(links: list[found.Link]) -> list[Link]:
    by_site: dict[str, dict[str, found.Link]] = {}
    for link in links:
        scheme, colon, _ = link.target.partition(":")
        if site := link.host or (f"{scheme.lower()}:" if colon and scheme.isalpha() else ""):
            by_site.setdefault(site, {}).setdefault(link.target, link)
    return [_first(site, list(targets.values())) for site, targets in by_site.items()]


def _first(site: str, links: list[found.Link]) -> Link:
    link = max(links, key=lambda each: (each.in_qr_code, each.shown not in ("", each.target)))
    shown = "" if link.shown == link.target else link.shown
    found_in = f"a QR code in {link.file}" if link.in_qr_code else link.file
    return Link(site, link.target[:_LONGEST], shown[:_LONGEST], len(links), found_in)


def _attachment(parsed: Parsed, number: int) -> Attachment:
    part, (size, inside) = parsed.parts[number], parsed.files[number]
    name = part.filename
    short = name if len(name) <= _LONGEST else f"{name[: _LONGEST // 2]}…{name[-_LONGEST // 2 :]}"
    return Attachment(short, part.media_type, size, inside[:FILES])
