"""Simple regular expressions, and other filters' globs, as the patterns of ours that match the same."""

import re
from collections.abc import Iterator
from contextlib import suppress

from hamguard_learner.errors import HamguardError
from hamguard_milter.rules.terms import END, LITERAL, START, WILDCARD

MAX_LENGTH, MAX_PATTERNS = 2000, 100

REGEX = re.compile(r"/(?P<body>(?>\\.|[^\\/])++)/(?P<flags>[A-Za-z]{0,5})|(?P<bare>\^\S++)")

_TOKEN = re.compile(
    r"(?P<run>(?:\.|\\S|\[\^@\])[*+]\??)|\((?:\?:)?|\[(?:\\.|[^\]\\])+\]|\\.|\{\d{1,2}(?:,\d{1,2})?\}|.",
    re.DOTALL,
)
_SIGNS = {".": "?", "^": START, "$": END, r"\A": START, r"\z": END, r"\Z": END}
_CLASS = re.compile(r"\[(?:\\[\W_d]|[^\^\[\\])+\]|\\d")
_PRINTABLE = "".join(map(chr, range(32, 127)))


def globs(regex: re.Match[str], field: str) -> list[str]:
    """Each is for a whole value, so it has a star at an end that was not anchored."""
    body = (regex["body"] or regex["bare"]).removeprefix("(?i)")
    if len(body) > MAX_LENGTH:
        raise HamguardError(f"A regular expression can have up to {MAX_LENGTH:,} characters.")
    if flags := set(regex["flags"] or "").difference("imsu"):
        raise _too_rich(f"the flag {min(flags)}")
    found = []
    for text in _expand(body, field):
        text = text[1:] if text.startswith(START) else f"*{text}"
        text = text[:-1] if text.endswith(END) else f"{text}*"
        if START in text or END in text:
            raise _too_rich("^ or $ in the middle")
        if "[^@]" in body and "@" not in text:
            raise _too_rich("[^@]")
        if field != "subject" and text != text.translate({ord(each): None for each in LITERAL.values()}):
            raise _too_rich(r"\* or \?")
        found.append(re.sub(r"[*?]+", _shortest_run, text.lower()))
    return list(dict.fromkeys(found))


def on_address(glob: str) -> list[str]:
    """A glob for the whole address, as patterns with an @. Without one, ours would be on the domain."""
    if len(WILDCARD.findall(glob)) > MAX_PATTERNS or len(glob) > MAX_LENGTH:
        raise HamguardError(f"A glob can have {MAX_LENGTH:,} characters and {MAX_PATTERNS} wildcards.")
    if "@" in glob:
        return [re.sub(r"^\*@(?=[^*?]*$)", "?*@", glob)]
    found = []
    for sign in WILDCARD.finditer(glob):
        before, after = glob[: sign.start()], glob[sign.end() :]
        if sign[0] == "*":
            found.append(f"{before}*@*{after}")
        elif before and re.search(r"\.|.\*", after) and not after.startswith(("*", ".")):
            found.append(f"{before}@{after}")
    return found


def on_sender(glob: str) -> list[str]:
    """As rspamd's multimap tries it: on the address, on its domain and on the name before the @."""
    if "@" in glob:
        return on_address(glob)
    if not re.search(r"[.*?]", glob):
        return [f"{glob}@*"]
    return list(dict.fromkeys([*on_address(f"*@{glob}"), *on_address(glob)]))


def _expand(body: str, field: str) -> list[str]:
    """Every way through the alternatives."""
    # For each open group: the finished alternatives, and the pieces of the current one.
    groups: list[tuple[list[str], list[list[str]]]] = [([], [])]
    for token in _TOKEN.finditer(body):
        text, (finished, pieces) = token[0], groups[-1]
        if text in ("(", "(?:"):
            groups.append(([], []))
        elif text == ")" and len(groups) > 1:
            groups.pop()
            groups[-1][1].append(finished + _joined(pieces))
        elif text == "|":
            finished += _joined(pieces)
            pieces.clear()
        elif text == "?" and pieces:
            pieces[-1] = ["", *pieces[-1]]
        elif len(text) > 1 and text[0] == "{" and pieces:
            counts, piece = list(map(int, text[1:-1].split(","))), pieces.pop()
            pieces.append([each for n in range(counts[0], counts[-1] + 1) for each in _joined([piece] * n)])
        elif token["run"] and (text[0] == "." or field != "subject"):
            pieces.append(["?*" if "+" in text else "*"])
        else:
            pieces.append(list(_characters(text)))
    if len(groups) > 1:
        raise _too_rich("an unclosed (")
    return _joined([groups[0][0] + _joined(groups[0][1])])


def _characters(token: str) -> Iterator[str]:
    if token in _SIGNS:
        yield _SIGNS[token]
    elif _CLASS.fullmatch(token) and token.isascii() and not re.search(r"--|&&|~~|\|\|", token):
        members = []
        with suppress(re.error):
            members = re.findall(token, _PRINTABLE)
        if not members:
            raise _too_rich(token)
        yield from dict.fromkeys(each.lower().translate(LITERAL) for each in members)
    elif re.fullmatch(r"\\[\W_]|[^\\*+?{\[)]", token):
        yield token[-1].translate(LITERAL)
    else:
        raise _too_rich(f"{token} after anything but a dot" if token in "*+" else token)


def _joined(pieces: list[list[str]]) -> list[str]:
    found = [""]
    for piece in pieces:
        if len(found) * len(piece) > MAX_PATTERNS:
            raise HamguardError(f"The regular expression would need more than {MAX_PATTERNS} patterns.")
        found = [start + each for start in found for each in piece]
        if any(len(each) > MAX_LENGTH for each in found):
            raise HamguardError(f"A regular expression can stand for up to {MAX_LENGTH:,} characters.")
    return found


def _shortest_run(wildcards: re.Match[str]) -> str:
    return "?" * wildcards[0].count("?") + "*" * ("*" in wildcards[0])


def _too_rich(what: str) -> HamguardError:
    return HamguardError(
        f"A pattern has only * and ?, so none matches what a regular expression with {what[:40]} does."
    )
