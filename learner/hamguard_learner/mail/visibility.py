"""Enough of CSS to tell the text that a reader sees from the text that only a filter would."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

BLOCKS = frozenset(
    re.findall(r"\w+", "blockquote center dd div dt h1 h2 h3 h4 h5 h6 hr li ol p pre table td th tr ul")
)
NOT_ELEMENTS = frozenset(["!--", "!", "?", "script", "style", "title"])
MAX_STYLESHEET = 1 << 16
MAX_DECLARATIONS = 300
MAX_STYLED = 3000
MAX_ATTRIBUTES = 2000

Colour = tuple[int, ...]

_DECLARATION = re.compile(r"""(?<![\w-])([a-z-]++)\s*+[:=][\s"']*+((?:rgba?\([^()]*+\)|[^\s;"'!]*+))""")
_STYLE_PREFIX = re.compile(r"""style\s*+=[\s"']*+""")
_HIDDEN_ATTRIBUTE = re.compile(r"(?:^|;)\shidden\b")
_SELECTORS = re.compile(r"""\b(class|id)\s*+=\s*+["']?([\w -]{1,200})""")
_MEDIA_QUERY = re.compile(r"@media[^{}@]*+\{(?:[^{}]*+\{[^{}]*+\})*+")
_NUMBER = re.compile(r"(-?\d{0,9}\.?\d{1,9})([a-z%]*)")
_STYLING = re.compile(
    r"""\s(?:style|color|bgcolor|background|size|text|hidden)\b(?:\s*+=\s*+(?:"[^"]*+|'[^']*+|\S*+))?"""
)
_VOID = NOT_ELEMENTS | {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "wbr"}
# The end tags that HTML lets an author leave out, and the start tags that imply them.
_CLOSED_BY = {"p": BLOCKS, "li": {"li"}, "td": {"td", "th", "tr"}, "th": {"td", "th", "tr"}, "tr": {"tr"}}
_PIXELS = {"em": 16.0, "rem": 16.0, "%": 0.16, "pt": 1.3, "in": 96.0, "cm": 38.0, "mm": 3.8}
_NAMED: dict[str, Colour] = {"white": (255, 255, 255), "black": (0, 0, 0), "snow": (255, 250, 250)}
_TRANSPARENT: Colour = (-1,)
_UNKNOWN: Colour = ()


class _Look(NamedTuple):
    """How text is drawn. As the effect of a tag, None stands for what is inherited."""

    removed: bool | None = None
    invisible: bool | None = None
    tiny: bool | None = None
    colour: Colour | None = None
    background: Colour | None = None


_DEFAULT = _Look(False, False, False, _NAMED["black"], _NAMED["white"])


def drop_hidden(
    texts: list[str], names: list[str], attributes: list[str], distinct: Iterable[str], css: str
) -> int:
    """Blank the texts that cannot be seen and count their characters. Tag i lies before texts[i + 1]."""
    effects = _effects(distinct, _rules(css.lower()) if css else {})
    if not _may_hide(set(effects.values())):
        return 0
    look, hidden, dropped = _DEFAULT, False, 0
    stack, depths = [("", look, hidden)], dict.fromkeys(names, 0)
    for index, name in enumerate(names, 1):
        if name[0] == "/":
            closed, opened = name[1:], ""
            while opened != closed and depths.get(closed):
                opened, look, hidden = stack.pop()
                depths[opened] -= 1
        elif name not in _VOID:
            while name in _CLOSED_BY.get(stack[-1][0], ()):
                opened, look, hidden = stack.pop()
                depths[opened] -= 1
            stack.append((name, look, hidden))
            depths[name] += 1
            if effect := effects.get(attributes[index - 1]):
                look, hidden = _apply(look, effect)
        if hidden and (length := len(texts[index].replace("&nbsp;", "").strip())):
            dropped += length
            texts[index] = ""
    return dropped


def _effects(distinct: Iterable[str], rules: dict[str, str]) -> dict[str, _Look]:
    """What each attribute string changes, for those that change anything."""
    effects = {}
    for rest in distinct:
        style = _with_rules(rest[:MAX_ATTRIBUTES].lower(), rules) if rules else rest[:MAX_ATTRIBUTES].lower()
        if found := _STYLING.findall(style):
            effects[rest] = _effect(";".join(found))
            if len(effects) > MAX_STYLED:
                break
    return effects


def _may_hide(effects: set[_Look]) -> bool:
    if any(e.removed or e.invisible or e.tiny or e.colour == _TRANSPARENT for e in effects):
        return True
    inks = {effect.colour for effect in (*effects, _DEFAULT)}
    papers = {effect.background for effect in (*effects, _DEFAULT)}
    return len(inks) * len(papers) > 100 or any(_alike(ink, paper) for ink in inks for paper in papers)


@lru_cache(maxsize=1024)
def _apply(look: _Look, effect: _Look) -> tuple[_Look, bool]:
    """The look inside a tag, and whether it hides text."""
    look = _Look._make([old if new is None else new for old, new in zip(look, effect, strict=True)])
    unseen = look.removed or look.invisible or look.tiny or look.colour == _TRANSPARENT
    return look, unseen or _alike(look.colour, look.background)


def _alike(ink: Colour | None, paper: Colour | None) -> bool:
    if not ink or not paper or ink == _TRANSPARENT:
        return False
    return abs(ink[0] - paper[0]) + abs(ink[1] - paper[1]) + abs(ink[2] - paper[2]) < 40


def _rules(stylesheet: str) -> dict[str, str]:
    """Declarations by selector, leaving out those that hold only on some screens."""
    rules: dict[str, str] = {}
    for rule in _MEDIA_QUERY.sub("", stylesheet[:MAX_STYLESHEET]).split("}"):
        selectors, _, declarations = rule.partition("{")
        for selector in selectors.split(",", 20):
            rules[selector.strip().removeprefix("div").removeprefix("span")] = declarations[
                :MAX_DECLARATIONS
            ].replace('"', "")
    return rules


def _with_rules(attributes: str, rules: dict[str, str]) -> str:
    """The attributes, preceded by the declarations that their classes and id select."""
    if not ("class" in attributes or "id" in attributes):
        return attributes
    selectors = [
        ("." if kind == "class" else "#") + name
        for kind, values in _SELECTORS.findall(attributes)[:2]
        for name in values.split()[:4]
    ]
    selected = [rules[selector] for selector in selectors if selector in rules]
    return f' style="{";".join(selected)[:MAX_DECLARATIONS]}"{attributes}' if selected else attributes


@lru_cache(maxsize=2048)
def _effect(attributes: str) -> _Look:
    style = dict(_DECLARATION.findall(_STYLE_PREFIX.sub(" ", attributes)))
    size = _pixels(style.get("font-size") or style.get("font"))
    paper = style.get("background-color") or style.get("background") or style.get("bgcolor")
    background = _UNKNOWN if "background-image" in style else _colour(paper)
    return _Look(
        removed=_is_removed(style) or bool(_HIDDEN_ATTRIBUTE.search(attributes)) or None,
        invisible=style["visibility"] != "visible" if "visibility" in style else None,
        tiny=(False if "size" in style else None) if size is None else size < 3,
        colour=_colour(style.get("color") or style.get("text")),
        background=None if background == _TRANSPARENT else background,
    )


def _is_removed(style: dict[str, str]) -> bool:
    def below(limit: float, *names: str) -> bool:
        return any(
            (size := _pixels(style[name])) is not None and size < limit for name in style.keys() & names
        )

    return (
        style.get("display") == "none"
        or below(0.1, "opacity")
        or below(-500, "left", "top", "text-indent", "margin-left")
        or (style.get("overflow") == "hidden" and below(2, "height", "max-height", "width", "max-width"))
    )


def _pixels(length: str | None) -> float | None:
    number = _NUMBER.match(length) if length else None
    return float(number[1]) * _PIXELS.get(number[2], 1.0) if number else None


def _colour(value: str | None) -> Colour | None:
    if not value or value in ("inherit", "none"):
        return None
    if value.startswith("rgb"):
        channels = [float(number) for number, _ in _NUMBER.findall(value)]
        if len(channels) == 4 and channels[3] < 0.1:
            return _TRANSPARENT
        return tuple(map(int, channels[:3])) if len(channels) >= 3 else _UNKNOWN
    digits = value.removeprefix("#")
    if len(digits) in (3, 6) and not digits.strip("0123456789abcdef"):
        return tuple(bytes.fromhex(digits if len(digits) == 6 else "".join(2 * digit for digit in digits)))
    return _TRANSPARENT if value == "transparent" else _NAMED.get(value, _UNKNOWN)
