"""The text, links and markup of a message's body, within fixed budgets."""

import re
import unicodedata
from dataclasses import dataclass, field

from hamguard_learner.mail.markup import read_html
from hamguard_learner.mail.mime import Part, to_text
from hamguard_learner.mail.padding import clip, shares, squeeze

MAX_TEXT = 6000
"""Characters of visible text that become features, shared between the parts."""

_ZERO_WIDTH = re.compile(
    "[\x00\xad\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff"
    "\U000e0000-\U000e01ef]+"
)


@dataclass(slots=True)
class Body:
    texts: list[str] = field(default_factory=list)
    """What a reader sees of each part, without blank or repeated lines."""
    tags: list[str] = field(default_factory=list)
    oddities: set[str] = field(default_factory=set)


def read_body(parts: list[Part], scan_bytes: int) -> Body:
    body = Body()
    chosen = _choose(_readable(parts))
    contents = [part.content() for part in chosen]
    budgets = shares([len(content) for content in contents], scan_bytes)
    alternatives = []
    for part, content, budget in zip(chosen, contents, budgets, strict=True):
        text = _read_part(part, content, budget, body)
        if part.container == "multipart/alternative" and part.media_type == "text/plain":
            alternatives.append(text)
        elif text:
            body.texts.append(text)
    # Mail clients show the HTML, so its plain alternative is one more place to hide words.
    if not body.texts or not body.tags:
        body.texts[:0] = filter(None, alternatives)
    return body


def excerpt(texts: list[str], budget: int) -> str:
    """The head and tail of each text, within one budget."""
    return "\n".join(map(clip, texts, shares([len(text) for text in texts], budget)))


def visible(text: str, oddities: set[str]) -> str:
    """The text without zero-width characters, and with styled letters made plain."""
    if text.isascii() and "\0" not in text:
        return text
    text, removed = _ZERO_WIDTH.subn("", text)
    if removed > 2:
        oddities.add("zero-width characters")
    return text


def _read_part(part: Part, content: bytes, budget: int, body: Body) -> str:
    if len(content) > budget:
        body.oddities.add("more text than is scanned")
    text = to_text(clip(squeeze(content, min(budget, 1 << 16)), budget), part.charset)
    if part.media_type == "text/html" or (not part.charset and "<html" in text[:200].lower()):
        page = read_html(text)
        text = page.text
        body.tags += page.tags
        if page.hidden_characters:
            body.oddities.add("hidden text")
        if page.hidden_characters > 300:
            body.oddities.add("much hidden text")
    lines = dict.fromkeys(map(str.strip, visible(text, body.oddities).split("\n")))
    text = clip("\n".join(filter(None, lines)), 1 << 18)
    if "   " in text or len(text) > MAX_TEXT:
        text = _SPACES.sub("  ", text)
    return unicodedata.normalize("NFKC", clip(text, MAX_TEXT))


_SPACES = re.compile(r"[^\S\n]{3,}")


def _readable(parts: list[Part]) -> list[Part]:
    """The text parts. A container that turned out to have no children is read as text too."""
    containers = {part.container for part in parts}
    return [
        part
        for part in parts
        if part.media_type in ("text/plain", "text/html", "text/enriched")
        or (part.media_type.startswith("multipart/") and part.media_type not in containers)
    ]


def _choose(parts: list[Part]) -> list[Part]:
    """Of many parts, the first two, the last two and the four longest that are not blank or repeated."""
    parts = list({part.body: part for part in parts if part.body and not part.body.isspace()}.values())
    order = range(len(parts))
    longest = sorted(order[2:-2], key=lambda index: -len(parts[index].body))[:4]
    return [parts[index] for index in sorted({*order[:2], *order[-2:], *longest})]
