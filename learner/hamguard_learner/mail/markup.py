"""What a reader sees of an HTML part, in time linear in its size."""

import html
import re
from dataclasses import dataclass
from itertools import repeat

from hamguard_learner.mail.padding import clip
from hamguard_learner.mail.visibility import BLOCKS, NOT_ELEMENTS, drop_hidden

MAX_TAGS = 40_000
MAX_RUN = 4096
MAX_ESCAPED = 1 << 17

# As in a browser, whatever is left open runs to the end, so no attempt fails and is retried further on.
_TAG = re.compile(
    r"""<(/?+[a-zA-Z][^\s>/]*+|!--|[!?])(
        (?<=<!--)(?:-?(?=>)|(?:[^-]++|-(?!-!?>))*+(?:--!?)?)
      | (?i:(?<=<style)(?:[^<]++|<(?!/style))*+
          | (?<=<title)(?:[^<]++|<(?!/title))*+
          | (?<=<script)(?:[^<]++|<(?!/script))*+)
      | (?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?+)*+
    )>?""",
    re.VERBOSE,
)
_LONG_ENTITY = re.compile(r"&#0*(\d{1,8}+)\d*+")
_BREAKS = {slash + name: "\n" for name in BLOCKS | {"br", "img"} for slash in ("", "/")}


@dataclass(frozen=True, slots=True)
class Page:
    text: str
    tags: list[str]
    """The distinct opening tags that have attributes, without their brackets."""
    hidden_characters: int


def read_html(source: str) -> Page:
    pieces = _TAG.split(source)
    if len(pieces) > 3 * MAX_TAGS:
        pieces = _outer_tags(pieces)
    texts, names, attributes = pieces[::3], list(map(str.lower, pieces[1::3])), pieces[2::3]
    distinct = dict(zip(attributes, names, strict=True))
    stylesheet = " ".join([rest.partition(">")[2] for rest, name in distinct.items() if name == "style"])
    tags = {rest: name + rest for rest, name in distinct.items() if rest and name not in NOT_ELEMENTS}
    hidden = drop_hidden(texts, names, attributes, tags.keys(), stylesheet)
    pieces = [""] * (2 * len(texts) - 1)
    pieces[::2], pieces[1::2] = texts, map(_BREAKS.get, names, repeat(""))
    return Page(_unescape("".join(pieces)), list(tags.values()), hidden)


def shorten(source: bytes, budget: int) -> bytes:
    """Fit HTML into a budget. Comments go first, then the middle of long runs, then that of the page."""
    if len(source) > budget:
        opening, *commented = source.split(b"<!--", 10 * MAX_TAGS)
        source = b"".join([opening, *(rest.partition(b"-->")[2] for rest in commented)])
    if len(source) > budget:
        source = _with_short_runs(source)
    if len(source) <= budget:
        return source
    # Resuming at a tag like the one where the head stops keeps repeated elements balanced.
    tail = len(source) - budget // 3
    stop = source.rfind(b"<", 0, budget - budget // 3)
    resume = source.find(source[stop : stop + 4], tail)
    return source[:stop] + source[resume:] if stop > 0 and resume > 0 else clip(source, budget)


def _with_short_runs(source: bytes) -> bytes:
    *runs, rest = source.split(b"<", MAX_TAGS)
    return b"<".join([*(clip(run, MAX_RUN) for run in runs), rest if b"<" in rest else clip(rest, MAX_RUN)])


def _outer_tags(pieces: list[str]) -> list[str]:
    """The first and last tags, resuming in the same way as `shorten`."""
    stop, tail = 3 * (MAX_TAGS // 2) + 1, len(pieces) - 3 * (MAX_TAGS // 2)
    resume = next((at for at in range(tail, tail + 300, 3) if pieces[at] == pieces[stop]), tail)
    return pieces[:stop] + pieces[resume:]


def _unescape(text: str) -> str:
    text = text.replace("&nbsp;", " ")
    if len(text) > MAX_ESCAPED:
        text = clip(" ".join(text.split()), MAX_ESCAPED)
    if "&#" in text:
        # html.unescape raises on a number of thousands of digits.
        text = _LONG_ENTITY.sub(r"&#\1", text)
    return html.unescape(text)
