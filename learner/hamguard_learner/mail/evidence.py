"""Which properties of a message are features. A change here needs a new FEATURE_VERSION."""

import re
import string
from collections.abc import Iterator
from itertools import pairwise

from fast_mail_parser import PyMailMetadata

from hamguard_learner.mail.body import MAX_TEXT, Body, excerpt, visible
from hamguard_learner.mail.domains import registered_domain
from hamguard_learner.mail.hashing import Evidence, Passage
from hamguard_learner.mail.headers import Fields, first
from hamguard_learner.mail.markup import unescape
from hamguard_learner.mail.mime import Part
from hamguard_learner.mail.padding import clip

MAX_SPELLED = 1200
MAX_LINKS = 30

# Only headers that the sender's side writes. Anything else may have been added after we gave our verdict,
# and would teach the model where a report came from instead of what the message is.
_WORDED = """reply-to sender to cc x-mailer user-agent organization list-id precedence x-priority
    x-msmail-priority importance x-mimeole mime-version content-language auto-submitted"""
_PRESENT = """from subject date message-id in-reply-to references content-type content-transfer-encoding
    content-disposition list-unsubscribe list-unsubscribe-post list-post errors-to thread-index thread-topic
    mail-followup-to dkim-signature feedback-id x-accept-language x-originating-ip disposition-notification-to"""
_WORDED_HEADERS = {name.encode(): f"{name.title()} word" for name in _WORDED.split()}
_SENDER_HEADERS = {name.encode(): name.title() for name in (_WORDED + " " + _PRESENT).split()}

_SHAPES = bytes.maketrans(
    (string.ascii_lowercase + string.ascii_uppercase + string.digits).encode(),
    b"a" * 26 + b"A" * 26 + b"9" * 10,
)
_RUNS = re.compile(rb"[aA9]{2,}")
_LINK = re.compile(r"://([^\s/?#\"'<>()\\]{1,255}+)([^\s\"'<>]{0,80})")


def gather(
    fields: Fields, decoded: PyMailMetadata, parts: list[Part], body: Body, facts: list[str]
) -> Evidence:
    subject = clip(" ".join(visible(decoded.subject, body.oddities).split(" ")), 300)
    text = excerpt(body.texts, MAX_TEXT)
    markup = clip(" ".join(body.tags), 1 << 15).lower()
    links = list(dict.fromkeys(_LINK.findall(f"{text.lower()} {markup}")))
    links = links[: MAX_LINKS // 2] + links[MAX_LINKS // 2 :][-MAX_LINKS // 2 :]
    parts = parts[:10] + parts[10:][-10:]
    facts = [
        *facts,
        *body.oddities,
        *_header_facts(fields, decoded),
        *_part_facts(parts),
        *_link_facts(links),
    ]
    worded = [
        ("subject word", subject.lower()),
        *_header_words(fields, decoded),
        ("file name word", " ".join(part.filename[-80:] for part in parts).lower()),
        ("link word", " ".join(unescape(path) for _, path in links)),
        ("HTML word", clip(markup, 1500)),
        ("word", text.lower()),
    ]
    spelled = [("subject text", subject), ("text", " ".join(excerpt(body.texts, MAX_SPELLED).split()))]
    return Evidence(facts, worded, spelled)


def _header_words(fields: Fields, decoded: PyMailMetadata) -> Iterator[Passage]:
    if author := decoded.from_:
        yield "From word", f"{author.display_name or ''} {author.address}"[:200].lower()
    for name, label in _WORDED_HEADERS.items():
        if name in fields:
            yield label, fields[name][0][:200].decode("latin-1").lower()


def _header_facts(fields: Fields, decoded: PyMailMetadata) -> Iterator[str]:
    names = [_SENDER_HEADERS[name] for name in fields if name in _SENDER_HEADERS]
    yield from (f"has a {name} header" for name in names)
    yield from (f"header {later} follows {name}" for name, later in pairwise(names))
    yield f"about {_magnitude(len(decoded.to) + len(decoded.cc))} recipients"
    if author := decoded.from_:
        yield f"from {author.address[:255].lower()}"
        yield f"from domain {registered_domain(author.address.rpartition('@')[2][:255])}"
    for name in (b"message-id", b"date", b"from", b"to"):
        shape = first(fields, name)[:60].translate(_SHAPES)
        yield f"{_SENDER_HEADERS[name]} shaped like {_RUNS.sub(b'w', shape).decode('latin-1')}"


def _part_facts(parts: list[Part]) -> Iterator[str]:
    for part in parts:
        yield f"{part.media_type} part" + (f" in {part.container}" if part.container else "")
        yield f"{part.media_type} encoded as {part.encoding or 'nothing'}"
        yield f"charset {part.charset or 'not given'}"


def _link_facts(links: list[tuple[str, str]]) -> Iterator[str]:
    yield f"about {_magnitude(len(links))} links"
    for authority in {authority for authority, _ in links}:
        user, _, address = authority.rpartition("@")
        host, _, port = address.partition(":")
        if user:
            yield "link with a user name"
        if port:
            yield "link with a port"
        if host.replace(".", "").isdigit():
            yield "link to an IP address"
            yield f"link to {host}"
        else:
            domain = registered_domain(host.rstrip(".,;"))
            yield f"link to {domain}"
            yield f"link to a .{domain.rpartition('.')[2]} domain"


def _magnitude(count: int) -> int:
    return 1 << count.bit_length() >> 1
