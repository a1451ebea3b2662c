"""What a reader sees of an HTML part, in time linear in its size."""

import html
import re
from dataclasses import dataclass

from hamguard_learner.mail.visibility import MAY_HIDE, drop_hidden

_UNRENDERED = re.compile(
    r"<(?:!--(?:-?>|(?:[^-]++|-(?!-!?>))*+(?:--!?>)?)|(script|style|title)\b[^<>]*+>((?:[^<]++|<(?!/\1))*+))",
    re.IGNORECASE,
)
_TAG = re.compile(r"""<([/!?]?+[a-zA-Z][^\s<>/]*+)((?:[^<>=]++|=\s*+(?:"[^"<]*+"|'[^'<]*+')?+)*+)>""")
_LONG_ENTITY = re.compile(r"&#0*+(\d{1,8}+)\d*+")
_BLOCKS = (
    "address blockquote br center dd div dt h1 h2 h3 h4 h5 h6 hr img li ol option p pre table td th tr ul"
)
_BREAKS = {
    slash + spelling(name): "\n"
    for name in _BLOCKS.split()
    for slash in ("", "/")
    for spelling in (str.lower, str.upper, str.title)
}


@dataclass(frozen=True, slots=True)
class Page:
    text: str
    tags: list[str]
    """The distinct opening tags, each as its name and attributes."""
    hidden_characters: int


def read_html(source: str) -> Page:
    pieces = _UNRENDERED.split(source)
    stylesheet = " ".join(filter(None, pieces[2::3])).lower()
    pieces = _TAG.split("".join(pieces[::3]))
    texts, names, attributes = pieces[::3], pieces[1::3], pieces[2::3]
    tags = [
        name + rest for name, rest in dict.fromkeys(zip(names, attributes, strict=True)) if name[0] != "/"
    ]
    hidden = 0
    if MAY_HIDE.search(" ".join(tags).lower() + stylesheet):
        hidden = drop_hidden(texts, names, attributes, stylesheet)
    pieces = [""] * (2 * len(texts) - 1)
    pieces[::2], pieces[1::2] = texts, [_BREAKS.get(name, "") for name in names]
    return Page(unescape("".join(pieces)), tags, hidden)


def unescape(text: str) -> str:
    if "&#" in text:
        # html.unescape raises on a number of thousands of digits.
        text = _LONG_ENTITY.sub(r"&#\1", text)
    return html.unescape(text.replace("&nbsp;", " "))
