"""rspamd's maps, where a value may follow each key, and lists that somebody typed."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from hamguard_learner.errors import HamguardError
from hamguard_learner.features.signals import Signal
from hamguard_learner.mail.domains import ascii_domain, registered_domain
from hamguard_milter.rules.importing.entries import (
    ADDRESSES,
    IGNORES_CASE,
    NO_KIND,
    Entry,
    Found,
    Line,
    Reading,
    Remark,
    each_line,
    is_suffix,
    kind_named,
    network_in,
    pattern_for,
)
from hamguard_milter.rules.regexes import REGEX, globs, on_sender
from hamguard_store.records import RuleKind

ASSUMED_OF_MAP = (
    "A map does not say how rspamd used it. Unless --match and --subdomains say otherwise, an entry is "
    "compared with both From and the envelope sender, and a domain does not cover those below it."
)

_COMMENT = re.compile(r"(?:^|\s)#.*")
_COMMENT_AFTER_TEXT = re.compile(r"^\s*#.*|\s#(?:\s.*|$)")
"""In "Order #12", the sign is part of the subject."""
_WORD = re.compile(r'<>|[^\s,;"<>]+')
_NAME_AND_ADDRESS = re.compile(r'(?:"[^"]*+"\s*|(?<![^,;])[^,;<>"@]*+)<([^<>\s]++)>')
_ENDS_ITS_CELL = re.compile(r'(?<![^\s,;"<(])([^\s,;"<>()@]++@[^\s,;"<>()]++) *+(?=[,;\t">)]|$)')
"""An address after a person's name does. One in a sentence does not."""
_NUMBER = re.compile(r"\d+\.?\d*|\d+(?::\d+){1,2}")
"""In a list, "1." and "10:30" are not the start of a network."""
_VALUE = re.compile(r"(?:(wl|bl|both):)?([+-]?\d+(?:\.\d+)?)?")
_HEADING = re.compile(r"(?i)e-?mails?|name|domains?|contact|extensions?|subjects?")
"""Some of these are top-level domains too."""


def read(lines: Sequence[Line], reading: Reading, is_map: bool) -> Found:
    fields = [reading.match] if reading.match else ADDRESSES if is_map else ["sender"]
    subdomains = reading.subdomains if is_map else reading.subdomains is not False
    comment = _COMMENT_AFTER_TEXT if reading.match == "subject" else _COMMENT
    lines = [line for line in lines if comment.sub("", line.text).strip(' \t,;"')]

    def read_line(line: Line) -> Found:
        text = comment.sub("", line.text).strip()
        if line is lines[0] and _HEADING.fullmatch(text.strip('",;')):
            raise HamguardError("It is taken for a heading.")
        if text.startswith(("; ", "//")):
            raise HamguardError("It is taken for a comment.")
        regex = REGEX.match(text)
        if regex and not text[regex.end() :][:1].strip() and (regex["body"] or reading.match != "subject"):
            return _of_regex(line, regex, reading.kind, fields)
        return _of_words(line, text, reading.kind, fields, subdomains)

    return each_line(lines, read_line)


def _of_regex(line: Line, regex: re.Match[str], kind: RuleKind | None, fields: Sequence[str]) -> Found:
    entries = []
    for field in fields:
        for glob in globs(regex, field):
            patterns = on_sender(glob) if field in ADDRESSES else [glob]
            entries += [
                partial(Entry, field=field, pattern=each, is_glob=field == "subject") for each in patterns
            ]
            if field == "link" and not glob.startswith("*"):
                yield Remark(line, "A rule on a link also covers the hosts below it.", carried=True)
    if regex["body"] and "i" not in regex["flags"] and not regex["body"].startswith("(?i)"):
        yield Remark(line, IGNORES_CASE, carried=True)
    yield from _as_valued(line, entries, regex.string[regex.end() :].split(), kind)


def _of_words(
    line: Line, text: str, kind: RuleKind | None, fields: Sequence[str], subdomains: bool | None
) -> Found:
    rest: list[str]
    if fields[0] == "subject":
        keys, rest = [re.sub(r'^"(.*)"$', r"\1", text)], []
    elif fields[0] == "attachment":
        keys, rest = _file_names(text)
    else:
        keys, rest = _names(text)
    entries = []
    for key in keys:
        if fields[0] in (*ADDRESSES, "network") and (network := _network(key)):
            entries.append(partial(Entry, field="network", pattern=network))
        elif key == "<>":
            entries.append(partial(Entry, field="envelope", pattern=key))
        else:
            widened = subdomains is None and fields[0] in ADDRESSES and _is_public_suffix(key)
            if widened or (key.isalpha() and fields[0] in (*ADDRESSES, "link")):
                yield Remark(line, f"It is read as every domain that ends in .{key.lower()}.", carried=True)
            entries += [
                partial(Entry, field=each, pattern=pattern_for(key, each, subdomains or widened))
                for each in fields
            ]
    # Postfix and rspamd put white space before a value. Only a spreadsheet's row has a comma there.
    after = (text.partition(key)[2].lstrip(" \"'>)") for key in keys[:1] + keys[-1:])
    yield from _as_valued(line, entries, rest, kind, is_row=all(each[:1] in ("", ",", ";") for each in after))


def _file_names(text: str) -> tuple[list[str], list[str]]:
    valued = re.fullmatch(r"(\S+)\s+([+-]?\d+(?:\.\d+)?)", text)
    names = (each.strip(' "') for each in re.split(r"[,;\t]", valued[1] if valued else text))
    return list(filter(None, names)), [valued[2]] if valued else []


def _names(text: str) -> tuple[list[str], list[str]]:
    """The entries on a line, and the words that may say more about them."""
    words = _WORD.findall(_NAME_AND_ADDRESS.sub(lambda named: f" {named[1]} ", text))
    words = [re.sub(r"^'(.+)'$|^\((.+)\)$", r"\1\2", each) for each in words]
    if _are_suffixes(words, text):
        return words, []
    if len(words) == 2 and _are_suffixes(words[:1], text) and _VALUE.fullmatch(words[1]):
        return words[:1], words[1:]
    if words and (_is_entry(words[0]) or ("@" not in text and _may_be_host(words[0]))):
        keys = [words[0], *takewhile(_is_entry, words[1:])]
        if "@" in words[0] and len(keys) < len(words) and re.search("[,;]", text):
            # It is a contact's row, in which a domain is their website.
            keys = [each for each in words if "@" in each]
        taken = set(keys)
        return keys, [each for each in words if each not in taken]
    if addresses := _ENDS_ITS_CELL.findall(text):
        return addresses, [each for each in words if kind_named(each)]
    raise HamguardError("It is not an entry of an allow or block list.")


def _are_suffixes(words: list[str], text: str) -> bool:
    """With a capital, Family or Work is a heading, and "top shop" is a phrase."""
    is_list = len(words) == 1 or bool(words and re.search("[,;]", text))
    return is_list and all(
        "." not in each and not each.istitle() and is_suffix(each.lower()) for each in words
    )


def _is_public_suffix(key: str) -> bool:
    """Such as com.cn, under which each name has an owner of its own."""
    below = f"x.{ascii_domain(key)}"
    return bool(re.fullmatch(r"[\w.-]+", below)) and registered_domain(below) == below


def _is_entry(word: str) -> bool:
    """Beside an address, anna.berg is a name, so a domain needs a real suffix."""
    _, dot, suffix = word.lower().rpartition(".")
    return "@" in word or word == "<>" or bool(_network(word) or (dot and is_suffix(suffix)))


def _may_be_host(word: str) -> bool:
    return bool(re.search(r"[.*]", word)) and not _NUMBER.fullmatch(word)


def _network(word: str) -> str:
    return "" if _NUMBER.fullmatch(word) else network_in(word.lower())


def _as_valued(
    line: Line, entries: list[partial[Entry]], rest: list[str], kind: RuleKind | None, is_row: bool = False
) -> Found:
    """The entries, with the kind that the words after them give, or else the file's."""
    value = _VALUE.fullmatch(rest[0]) if rest else None
    mode, weight = (value[1], float(value[2] or 1)) if value else (None, 1.0)
    said = {each for each in map(kind_named, rest) if each}
    if weight <= 0:
        raise HamguardError("A weight of zero switches an entry off, and one below zero reverses it.")
    if kind and said - {kind}:
        raise HamguardError(f"The list is to {kind}, and this line says the opposite.")
    if len(rest) == 1 and said:
        kind = said.pop()
    elif rest[1:] if value else rest:
        if not is_row:
            raise HamguardError(
                f"{' '.join(rest)[:80]!a} may be an action. If it is a remark, put # before it."
            )
        yield Remark(line, f"{' '.join(rest)[:80]!a} is taken for a remark.", carried=True)
    if weight < 1:
        yield Remark(line, "A rule has no weight. It decides.", carried=True)
    if mode in ("bl", "both"):
        # rspamd's whitelist module: the domain's mail is spam if it fails the checks, and not otherwise.
        yield from (each(line, "block", also=("signal", f"not {Signal.AUTHENTICATED}")) for each in entries)
        why = "rspamd raised the score of this domain's unauthenticated mail. A rule junks that mail."
        yield Remark(line, why, carried=True)
    if mode != "bl":
        if not (kind := "allow" if mode else kind):
            raise HamguardError(NO_KIND)
        yield from (each(line, kind) for each in entries)
