"""Enough of CSS to tell the text that a reader sees from the text that only a filter would."""

import re
from collections import Counter
from typing import NamedTuple

MAY_HIDE = re.compile(r"none|hidden|opacity|color|font|-\d{3}")

Colour = tuple[int, ...]

_DECLARATION = re.compile(r"""(?<![\w-])([a-z-]++)\s*+[:=][\s"']*+((?:rgba?\([^()]*+\)|[^\s;"'!]*+))""")
_STYLE_PREFIX = re.compile(r"""style\s*+=[\s"']*+""")
_HIDDEN_ATTRIBUTE = re.compile(r"""\shidden(?:\s*+(?:=|/?$)|\s[^"']*+(?:$|(?<==)))""")
_SELECTORS = re.compile(r"""\b(class|id)\s*+=\s*+["']?([\w -]{1,200})""")
_MEDIA_QUERY = re.compile(r"@media[^{}@]*+\{(?:[^{}]*+\{[^{}]*+\})*+")
_NUMBER = re.compile(r"(-?\d{0,9}\.?\d{1,9})([a-z%]*)")
_VOID = frozenset(["area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "wbr"])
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


def drop_hidden(texts: list[str], names: list[str], attributes: list[str], stylesheet: str) -> int:
    """Blank the texts that cannot be seen and count their characters. Tag i lies before texts[i + 1]."""
    rules = _rules(stylesheet)
    effects = {rest: _effect(rest.lower(), rules) for rest in set(attributes)}
    if not any(_may_hide(effect) for effect in effects.values() if effect):
        return 0
    look, hidden, dropped = _Look(False, False, False, _NAMED["black"], _NAMED["white"]), False, 0
    stack: list[tuple[str, _Look, bool]] = []
    depths: Counter[str] = Counter()
    for index, (name, rest) in enumerate(zip(map(str.lower, names), attributes, strict=True), 1):
        if name[0] == "/":
            while depths[name[1:]]:
                opened, look, hidden = stack.pop()
                depths[opened] -= 1
                if opened == name[1:]:
                    break
        elif name not in _VOID:
            stack.append((name, look, hidden))
            depths[name] += 1
            if effect := effects[rest]:
                look = _Look(*[old if new is None else new for old, new in zip(look, effect, strict=True)])
                hidden = _is_hidden(look)
        if hidden:
            dropped += len(texts[index].replace("&nbsp;", "").strip())
            texts[index] = " " if texts[index].isspace() else ""
    return dropped


def _may_hide(effect: _Look) -> bool:
    light_text = bool(effect.colour) and (effect.colour == _TRANSPARENT or min(effect.colour or ()) > 200)
    return bool(effect.removed or effect.invisible or effect.tiny or light_text or effect.background)


def _is_hidden(look: _Look) -> bool:
    if look.removed or look.invisible or look.tiny or look.colour == _TRANSPARENT:
        return True
    if not look.colour or not look.background:
        return False
    return sum(abs(ink - paper) for ink, paper in zip(look.colour, look.background, strict=True)) < 40


def _rules(stylesheet: str) -> dict[str, str]:
    """Declarations by selector, leaving out those that hold only on some screens."""
    rules: dict[str, str] = {}
    for rule in _MEDIA_QUERY.sub("", stylesheet).split("}"):
        selectors, _, declarations = rule.partition("{")
        for selector in selectors.split(",", 20):
            rules[selector.strip().removeprefix("div").removeprefix("span")] = declarations[:300]
    return rules


def _effect(attributes: str, rules: dict[str, str]) -> _Look | None:
    if len(rules) > 1:
        for kind, values in _SELECTORS.findall(attributes)[:2]:
            mark = "." if kind == "class" else "#"
            attributes = ";".join([*(rules.get(mark + name, "") for name in values.split()[:4]), attributes])
    if not MAY_HIDE.search(attributes) and "background" not in attributes and "size" not in attributes:
        return None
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
