"""From a file to rules: which format it has, and which of its entries stand."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import webencodings

from hamguard_learner.errors import HamguardError
from hamguard_milter.rules.importing import contacts, lists, postfix, spamassassin
from hamguard_milter.rules.importing.entries import ADDRESSES, Entry, Found, Line, Reading, Remark
from hamguard_milter.rules.importing.overlaps import overlaps
from hamguard_milter.rules.parsing import parse_rule, text_pattern
from hamguard_milter.rules.terms import in_words
from hamguard_store.records import NewRule, RuleKind

MAX_BYTES, MAX_RULES, MAX_LINES = 50 << 20, 1_000_000, 2_000_000

_NAMED_FOR: dict[RuleKind, str] = {
    "allow": "allow|white|welcome|(?<![a-z])wl",
    "block": "block|black|deny|(?<![a-z])bl",
}
_NEGATION = re.compile(
    r"(?<![a-z])(?:not?|non|never|don'?t)(?![a-z])|(?:dis|un|not?|never)(?:allow|welcome|block)"
)
_NOT_OF_SENDERS = re.compile(
    r"(?<![a-z])(?:rcpt|recipient|to(?=(?:_domains)?\.map)|helo|mx|ns|header|body|ur[il]|surbl|uribl|link"
    r"|gr[ae]ylist|subject|word|extension|filetype|attachment)s?(?![a-z])"
)
_OF_SENDERS = re.compile(r"(?<![a-z])(?:sender|(?:mail)?from|envelope|dmarc|dkim|spf)s?(?![a-z])")
_OF_CLIENTS = re.compile(r"(?<![a-z])(?:(client|postscreen)|ip|network)s?(?![a-z])")
_SAYS_NO_USE = re.compile(
    r"(?>(?:allow|white|welcome|block|black|deny|reject)(?:ed)?|[wb]l|bad|good|spam(?:mer)?|local|global"
    r"|domain|tld|suffix(?:es)?|access|table|list|map|inc|cidr|pcre|regexp?|txt|s|[^a-z])*+"
)
"""A name such as local_bl.map. Any other word may say what the file was for."""
_CONFIGURED = re.compile(r"\.(?:map|inc|cidr|pcre|regexp)(?:\.|$)")
_MAP = re.compile(r"\.map(?:\.|$)")


@dataclass(frozen=True)
class Imported:
    rules: dict[str, NewRule]
    """By what they match."""
    remarks: list[Remark]
    assumed: str


def read_rules(path: Path, reading: Reading, recipient: str, own_domains: Collection[str] = ()) -> Imported:
    name = path.name.lower()
    found, assumed = _by_format(
        _lines(path), name, replace(reading, kind=reading.kind or _kind_by_name(name))
    )
    standing: dict[str, tuple[Entry, NewRule]] = {}
    remarks = []
    for each in found:
        try:
            if isinstance(each, Remark):
                remarks.append(each)
                continue
            rule = _rule(each, recipient, own_domains)
            earlier, _ = standing.setdefault(in_words(rule), (each, rule))
            if earlier.kind != each.kind:
                raise HamguardError(f"Line {earlier.line.number} says the opposite, and stands.")
        except HamguardError as error:
            remarks.append(Remark(each.line, str(error)))
        if len(standing) > MAX_RULES:
            raise HamguardError(f"{path} gives more than {MAX_RULES:,} rules, which is the limit.")
    for key, remark in list(overlaps(standing)):
        remarks.append(remark)
        if not remark.carried:
            del standing[key]
    lost = {each.line for each in remarks if not each.carried} - {each.line for each, _ in standing.values()}
    remarks = [each for each in dict.fromkeys(remarks) if not (each.carried and each.line in lost)]
    remarks.sort(key=lambda each: each.line.number)
    return Imported({key: rule for key, (_, rule) in standing.items()}, remarks, assumed)


def _by_format(lines: list[Line], name: str, reading: Reading) -> tuple[Found, str]:
    """Also what was assumed."""
    if not spamassassin.recognises(lines):
        return _of_table(lines, name, reading)
    foreign: list[Line] = []
    found = list(spamassassin.read(lines, foreign))
    others, assumed = _of_table(foreign, name, reading)
    return chain(found, others), assumed


def _of_table(lines: list[Line], name: str, reading: Reading) -> tuple[Found, str]:
    of_senders = reading.match in (None, *ADDRESSES)
    if of_senders and contacts.recognises(lines):
        return contacts.read(lines, reading), ""
    if is_table := postfix.recognises(lines, reading):
        found, assumed = postfix.read(lines, reading), "" if reading.match else postfix.ASSUMED
    else:
        is_map = bool(_MAP.search(name))
        found, assumed = (
            lists.read(lines, reading, is_map),
            lists.ASSUMED_OF_MAP if is_map and of_senders else "",
        )
    if not of_senders:
        return found, assumed
    checked = list(_where_meant(list(found), name, reading, is_table or bool(_CONFIGURED.search(name))))
    has_names = any(isinstance(each, Entry) and each.field != "network" for each in checked)
    return iter(checked), assumed if has_names else ""


def _where_meant(found: list[Entry | Remark], name: str, reading: Reading, is_configured: bool) -> Found:
    """Only another program's settings say what its table or map was compared with, and it can be anything."""
    other, clients = _NOT_OF_SENDERS.search(name), _OF_CLIENTS.search(name)
    says_senders = bool(reading.match or _OF_SENDERS.search(name))
    # A table of hosts, links or file types has no address among its keys.
    has_address = any(isinstance(each, Entry) and "@" in each.line.text.split()[0] for each in found)
    is_known = says_senders or has_address or not is_configured or _SAYS_NO_USE.fullmatch(name)
    names_stand = reading.match or (is_known and not other and not (clients and clients[1]))
    networks_stand = reading.match or ((is_known or clients) and not other)
    for each in found:
        if isinstance(each, Remark):
            yield each
        elif not (networks_stand if each.field == "network" else names_stand):
            why = "By the file's name, this may not be about who sends the mail. Say what it is with --match."
            yield Remark(each.line, why)
        else:
            yield each
            if each.field == "network" and is_configured and says_senders and not clients:
                why = "The file is for senders, but this rule is on the client's address."
                yield Remark(each.line, why, carried=True)


def _rule(entry: Entry, recipient: str, own_domains: Collection[str]) -> NewRule:
    if "\N{REPLACEMENT CHARACTER}" in entry.pattern:
        raise HamguardError("It has a letter that is not UTF-8. Save the file as that.")
    if entry.is_glob:
        return NewRule(entry.kind, "", recipient, {"subject": [text_pattern(entry.pattern)]})
    conditions = {entry.field: [entry.pattern]} | (
        {entry.also[0]: [str(entry.also[1])]} if entry.also else {}
    )
    rule = parse_rule(entry.kind, conditions.pop("sender", [""])[0], recipient, conditions)
    senders = rule.sender, *rule.conditions.get("envelope", ())
    if (
        rule.kind == "block"
        and not entry.also
        and any(each.lstrip("?*@.") in own_domains for each in senders)
    ):
        raise HamguardError("It would junk your own genuine mail too. policy.forgery stops the forged.")
    return rule


def _kind_by_name(name: str) -> RuleKind | None:
    """None for a name such as not_allowed.txt or blackberry.txt."""
    kinds = [
        kind for kind, words in _NAMED_FOR.items() if re.search(rf"(?:{words})(?:ed|list\w*)?(?![a-z])", name)
    ]
    return kinds[0] if len(kinds) == 1 and not _NEGATION.search(name) else None


def _lines(path: Path) -> list[Line]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise HamguardError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise HamguardError(f"{path} is larger than {MAX_BYTES >> 20} MB, which is the limit.")
    text, _ = webencodings.decode(content, "utf-8")
    if "\0" in text:
        raise HamguardError(
            f"{path} is not UTF-8 text. Save it as that, or name the source of a compiled table."
        )
    texts = re.split(r"\r\n?|\n", text, maxsplit=MAX_LINES)
    if len(texts) > MAX_LINES and texts[-1]:
        raise HamguardError(f"{path} has more than {MAX_LINES:,} lines, which is the limit.")
    return [Line(*each) for each in enumerate(texts, 1)]
