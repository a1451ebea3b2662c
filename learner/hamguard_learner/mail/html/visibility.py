"""Telling the text that a reader sees from the text that only a filter would.

A page that hides much is also judged as if it hid nothing. So a wrong "hidden" gains a spammer nothing,
and in doubt text is hidden.
"""

import re
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache

from turbohtml import Document, Element, Node, Text
from turbohtml.cssom import StyleSheet

from hamguard_learner.mail.html.looks import BEARS_ON_LOOKS, DEFAULT, Look, inside

_BY_DEFAULT = {
    **dict.fromkeys(("iframe", "noembed", "noframes", "datalist", "dialog", "desc", "rp"), "display:none;"),
    "a": "color:blue;",
    "h1": "font-size:2em;",
    "button": "font-size:medium;color:black;background:silver;",
}
_BOX = ":is(body,table,tr,td,th)"
_HINTS = (
    ("", "hidden", "display:none;"),
    (_BOX, "bgcolor", "background-color:{};"),
    (_BOX, "background", "background-image:url();"),
    ("body", "text", "color:{};"),
    ("font", "color", "color:{};"),
    ("font", "size", "font-size:medium;"),
)
_BLOCK = re.compile(r"(?i)@(?:media|supports|layer)\b([^{};]*+)\{((?>[^{}]*+\{[^{}]*+\})*+)[^{}]*+(?:\}|\Z)")
_NOT_ON_A_DESK = re.compile(
    r"(?is)^(?!.*(?:screen|all)\s*+(?:,|$)).*(?:print|speech|not\s|prefers-|max-[a-z-]++:\s*+\d{1,3}+(?!\d))"
)
_BARE_HEX = re.compile(r"[\da-fA-F]{6}")


def drop_hidden(page: Document) -> list[tuple[Text, str]]:
    """Blank the text that cannot be seen. Returns each such node, and what it held."""
    page.remove("title,script")
    declared, looks, hidden = _declared(page), dict[Node | None, Look](), []

    def look_of(node: Node | None) -> Look:
        if not isinstance(node, Element):
            return DEFAULT
        look = looks.get(parent := node.parent) or look_of(parent)
        if style := _BY_DEFAULT.get(node.tag, "") + declared.get(node, "") + (node.attr("style") or ""):
            look = inside(look, style)
        looks[node] = look
        return look

    for holder in page.xpath_iter("//text()[normalize-space()]/.."):
        if isinstance(holder, Element) and look_of(holder).hides:
            hidden += [(node, node.data) for node in holder.children if isinstance(node, Text)]
    for node, _ in hidden:
        node.data = ""
    return hidden


def _declared(page: Document) -> dict[Node, str]:
    """What attributes such as bgcolor, and then the style sheets, declare for each element."""
    declared: dict[Node, str] = defaultdict(str)
    for tags, name, hint in _HINTS:
        for element in page.select(f"{tags}[{name}]"):
            value = element.attr(name) or ""
            declared[element] += hint.format(f"#{value}" if _BARE_HEX.fullmatch(value) else value)
    sheets = [
        each.text for each in page.select("style") if not _NOT_ON_A_DESK.search(each.attr("media") or "")
    ]
    page.remove("style")
    rules = [rule for sheet in dict.fromkeys(sheets) for rule in _rules(sheet)]
    for selector, declarations in sorted(rules, key=lambda rule: _specificity(rule[0])):
        with suppress(ValueError):  # A browser also skips a selector that it does not know.
            for element in page.select(selector):
                declared[element] += f"{declarations};"
    return declared


@lru_cache(maxsize=64)
def _rules(css: str) -> list[tuple[str, str]]:
    """Each selector with its declarations, if they bear on whether text is seen on a desktop's screen."""
    css, count = css.replace("<!--", "").replace("-->", ""), 1
    while count:
        css, count = _BLOCK.subn(lambda block: "" if _NOT_ON_A_DESK.search(block[1]) else block[2], css)
    return [
        (selector, rule.style.text)
        for rule in StyleSheet(css).rules
        if not BEARS_ON_LOOKS.isdisjoint(rule.style)
        for selector in ([rule.selector_text] if "(" in rule.selector_text else rule.selector_text.split(","))
    ]


def _specificity(selector: str) -> tuple[int, int]:
    return selector.count("#"), sum(map(selector.count, ".[:"))
