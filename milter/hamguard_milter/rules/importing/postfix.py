"""Postfix's access(5) tables, also as regexp_table(5), pcre_table(5) and cidr_table(5)."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hamguard_learner.errors import HamguardError
from hamguard_milter.rules.importing.entries import (
    ADDRESSES,
    IGNORES_CASE,
    Entry,
    Found,
    Line,
    Reading,
    Remark,
    each_line,
    network_in,
    pattern_for,
)
from hamguard_milter.rules.regexes import REGEX, globs, on_address
from hamguard_store.records import RuleKind

ASSUMED = "Names are compared with the envelope sender, as check_sender_access does. --match changes that."

_DELIMITED = r"(?P<sign>[/~|%])(?P<body>(?>\\.|(?!(?P=sign))[^\\])++)(?P=sign)(?P<flags>\S*+)"
_KEY = rf'!?{_DELIMITED}|"[^"]*+"@\S++|\S++'
_ENTRY = re.compile(rf"\s*(?P<key>{_KEY})\s*(?P<action>.*)")
_WITH_ACTION = re.compile(
    rf"(?i)\s*(?:{_KEY})\s+(?:ok|permit\w*|reject\w*|discard|dunno|hold|defer\w*|filter|prepend|redirect"
    r"|warn|info|bcc|[45]\d\d)(?:\s|$)"
)
_WITH_CLASS = re.compile(rf"(?i)\s*(?=\S*[.@/])(?:{_KEY})\s+[a-z][\w-]*+(?:[\s,]|$)")
"""A site names its own restriction classes, so any word can be an action."""
_CONDITION = re.compile(r"(?i)\s*(?:(if)\s+[!/\d\[]|endif\s*(?:#|$))")


def recognises(lines: Sequence[Line], reading: Reading) -> bool:
    """Half must have an action or a class, because a remark in a plain list can begin with such a word."""
    entries = [each for each in _logical(lines) if not _CONDITION.match(each[0].text)]
    texts = [" ".join(line.text for line in each) for each in entries]
    if reading.match == "subject":
        # "Payment info" is a subject. Postfix sees subjects only through regular expressions.
        texts = [each for each in texts if each.startswith("/")]
    acting = sum(bool(_WITH_ACTION.match(each) or _WITH_CLASS.match(each)) for each in texts)
    return any(map(_WITH_ACTION.match, texts)) and 2 * acting >= len(entries)


def read(lines: Sequence[Line], reading: Reading) -> Found:
    entries: list[Line] = []
    conditions: list[int] = []
    for first, *more in _logical(lines):
        line = Line(first.number, " ".join(each.text.strip() for each in (first, *more)))
        for each in more:
            if _WITH_ACTION.match(each.text) and _split(first)[1]:
                yield Remark(each, f"It is indented, so Postfix read it as more of line {first.number}.")
        if condition := _CONDITION.match(line.text):
            conditions = [*conditions, line.number] if condition[1] else conditions[:-1]
        elif conditions:
            yield Remark(line, f"It holds only under the condition on line {conditions[-1]}.")
        else:
            entries.append(line)
    in_order, seen = any("/" in _split(line)[0] for line in entries), dict[str, int]()

    def read_line(line: Line) -> Found:
        key, action = _split(line)
        if (earlier := seen.setdefault(key.lower(), line.number)) != line.number:
            raise HamguardError(f"Line {earlier} has the same key, and Postfix used that.")
        for found in _entries(line, _kind(action.lower()), key, reading):
            yield replace(found, overlap="first") if in_order and isinstance(found, Entry) else found

    yield from each_line(entries, read_line)


def _logical(lines: Sequence[Line]) -> Iterator[list[Line]]:
    """A line that starts with white space continues the last one, even past comments and empty lines."""
    parts: list[Line] = []
    for line in lines:
        if line.text.strip()[:1] in ("", "#"):
            continue
        if parts and not line.text[0].isspace():
            yield parts
            parts = []
        parts.append(line)
    if parts:
        yield parts


def _split(line: Line) -> tuple[str, str]:
    """The key, with slashes around a regular expression whatever its delimiter was, and the action."""
    if not (entry := _ENTRY.match(line.text)):
        return "", ""
    key = entry["key"]
    if key[0] == entry["sign"]:
        body = re.sub(r"(\\.)|/", lambda sign: sign[1] or r"\/", entry["body"])
        key = f"/{body}/{entry['flags']}"
    return key, entry["action"]


def _kind(action: str) -> RuleKind:
    if not action:
        raise HamguardError("It has no action, so Postfix passed over it.")
    word = action.split()[0]
    if re.fullmatch(r"[45]\d\d", action):
        raise HamguardError("Postfix takes a number with no text after it for OK. Write OK or REJECT.")
    if word in ("ok", "permit") or action.isdecimal():
        return "allow"
    if re.fullmatch(r"reject|discard|5\d\d", word):
        return "block"
    raise HamguardError(
        f"Only OK and REJECT have a counterpart, and not {word[:40].upper()}. "
        "If it was an exception to a wider entry, that entry's rule now covers it."
    )


def _entries(line: Line, kind: RuleKind, key: str, reading: Reading) -> Found:
    field = reading.match or "envelope"
    if key.startswith("!"):
        raise HamguardError("No rule can be for everything but a pattern.")
    if key.startswith('"') and " " in key:
        raise HamguardError("A rule cannot name an address that has a space in it.")
    if regex := REGEX.fullmatch(key):
        # In Postfix the flag switches ignoring case off.
        if "i" in (regex["flags"] or ""):
            yield Remark(line, IGNORES_CASE, carried=True)
        for glob in globs(regex, field):
            patterns = _patterns(glob, field)
            yield from (Entry(line, kind, field, each, is_glob=field == "subject") for each in patterns)
    elif field in (*ADDRESSES, "network") and (network := network_in(key.lower())):
        yield Entry(line, kind, "network", network)
    elif key == "<>":
        yield Entry(line, kind, "envelope", key)
    else:
        if re.search(r"^@|[*?]", key):
            why = "Postfix took this key letter for letter, so it never matched. The rule does."
            yield Remark(line, why, carried=True)
        yield Entry(line, kind, field, pattern_for(key.lower(), field, reading.subdomains is not False))


def _patterns(glob: str, field: str) -> list[str]:
    if field == "subject":
        # header_checks(5) sees the whole field, with its name.
        if not glob.startswith("subject:"):
            raise HamguardError("It does not begin with ^Subject:, so it is for other headers.")
        return [glob.removeprefix("subject:").lstrip()]
    if field not in ADDRESSES or glob == "<>":
        return [glob]
    if re.fullmatch(r"[\d.*?]*\d[.?]\d[\d.*?]*", glob):
        raise HamguardError("It is for a client's address. Block or allow that with --network.")
    if not (patterns := on_address(glob)):
        raise HamguardError("Postfix compared it with the whole address, and it has no room for an @.")
    return patterns
