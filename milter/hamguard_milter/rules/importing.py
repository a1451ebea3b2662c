"""Reading other filters' lists. Each line shows its own format: SpamAssassin, Postfix access, or a map."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hamguard_learner.errors import HamguardError
from hamguard_learner.mail.domains import registered_domain
from hamguard_milter.rules.parsing import parse_rule
from hamguard_milter.rules.terms import in_words
from hamguard_store.records import NewRule, RuleKind

MAX_BYTES, MAX_RULES = 50 << 20, 500_000

_COMMENT = re.compile(r"(?:^|\s)#.*")
_SPAMASSASSIN = re.compile(r"(?:def[_-])?(un)?(?:(white|welcome)|black|block)list[_-]([a-z_-]+)")
_SPAMASSASSIN_FIELDS = {
    **dict.fromkeys(("from", "auth", "from_spf", "from_dkim"), "sender"),
    "subject": "subject",
    "uri_host": "link",
}
_EXEMPTING = re.compile(r"(?:white|welcome)list_to|(?:all|more)_spam_to")
_ALLOWING, _BLOCKING = re.compile(r"ok|permit"), re.compile(r"reject|discard|5\d\d")
_OTHER_ACTION = re.compile(
    r"dunno|hold|defer\w*|filter|prepend|redirect|warn|info|bcc|4\d\d|(?:permit|reject)_\w+"
)
_SETTING = re.compile(r"[a-z][a-z0-9_]*")
_ANOTHER_ENTRY = re.compile(r"\S*@\S+|[\w*.-]*\.[^\W\d][\w-]*|\d+(?:\.\d+){3}(?:/\d+)?")
_OCTETS = re.compile(r"(\d{1,3}(?:\.\d{1,3}){0,2})(?:\.\*?)*")
_ADDRESS_OR_NETWORK = re.compile(r"(?:\d+(?:\.\d+){3}|\[?[0-9a-f]*:[0-9a-f:.]*\]?)(?:/\d+)?")
_NAMED_FOR: dict[RuleKind, str] = {"allow": "allow|white|welcome", "block": "block|black|deny"}
_NEGATION = re.compile(
    r"(?<![a-z])(?:not?|non|never|don'?t)(?![a-z])|(?:dis|un|not?|never)(?:allow|welcome|block)"
)


@dataclass(frozen=True)
class Skipped:
    line: int
    text: str
    reason: str


@dataclass
class Imported:
    rules: dict[str, tuple[int, NewRule]] = field(default_factory=dict)
    """With its line, by what it matches."""
    skipped: list[Skipped] = field(default_factory=list)


def read_rules(
    path: Path, kind: RuleKind | None, match: str, recipient: str, own_domains: Collection[str] = ()
) -> Imported:
    """`kind` and `match` are for the entries that do not say what they do, or what they are compared with."""
    reader = _Reader(kind or _kind_by_name(path.name), match, recipient, own_domains)
    for number, line in enumerate(_read(path).split("\n"), 1):
        if text := _COMMENT.sub("", line).strip():
            reader.read(number, text)
        if len(reader.found.rules) > MAX_RULES:
            raise HamguardError(f"{path} has more than {MAX_RULES:,} entries, which is the limit.")
    return reader.found


class _Reader:
    def __init__(
        self, kind: RuleKind | None, match: str, recipient: str, own_domains: Collection[str]
    ) -> None:
        self.found = Imported()
        self._kind, self._match, self._recipient, self._own_domains = kind, match, recipient, own_domains

    def read(self, number: int, line: str) -> None:
        """A bad entry costs only itself, and not the others on its line."""
        try:
            entries = list(self._entries(line.lower()))
        except HamguardError as error:
            self.found.skipped.append(Skipped(number, line, str(error)))
            return
        for kind, match, entry, withdraws in entries:
            try:
                self._add(number, self._rule(kind, match, entry), withdraws)
            except HamguardError as error:
                self.found.skipped.append(Skipped(number, line, str(error)))

    def _entries(self, line: str) -> Iterator[tuple[RuleKind, str, str, bool]]:
        first, *rest = line.split()
        if _EXEMPTING.fullmatch(first):
            raise HamguardError("Name this recipient in policy.exempt.")
        if directive := _SPAMASSASSIN.fullmatch(first):
            match, entries = _of_spamassassin(directive[3].replace("-", "_"), rest)
            yield from (
                ("allow" if directive[2] else "block", match, each, bool(directive[1])) for each in entries
            )
        elif rest and (_ALLOWING.fullmatch(rest[0]) or _BLOCKING.fullmatch(rest[0])):
            yield "allow" if _ALLOWING.fullmatch(rest[0]) else "block", self._match, first, False
        elif rest and _OTHER_ACTION.fullmatch(rest[0]):
            raise HamguardError(f"Only OK and REJECT have a counterpart, and not {rest[0].upper()}.")
        elif self._match != "subject" and rest and _SETTING.fullmatch(first) and "<" not in line:
            raise HamguardError("It is not an entry of an allow or block list.")
        elif self._kind is None:
            raise HamguardError("It does not say whether to allow or to block. Add --allow or --block.")
        else:
            entries = [line] if self._match == "subject" else _of_plain_list(line)
            yield from ((self._kind, self._match, each, False) for each in entries)

    def _rule(self, kind: RuleKind, match: str, entry: str) -> NewRule:
        if match != "subject" and (octets := _OCTETS.fullmatch(entry)) and "." in entry:
            count = octets[1].count(".") + 1
            match, entry = "network", f"{octets[1]}{'.0' * (4 - count)}/{8 * count}"
        if match == "envelope" and _ADDRESS_OR_NETWORK.fullmatch(entry):
            match = "network"
        if kind == "block" and match in ("sender", "envelope") and entry.lstrip("*@.") in self._own_domains:
            raise HamguardError("It would junk your own genuine mail too. policy.forgery stops the forged.")
        if entry == "<>":
            match = "envelope"
        if match == "sender":
            return parse_rule(kind, entry, self._recipient)
        return parse_rule(kind, "", self._recipient, {match: [entry]})

    def _add(self, number: int, rule: NewRule, withdraws: bool) -> None:
        rules, key = self.found.rules, in_words(rule)
        line, earlier = rules.get(key, (number, rule))
        if withdraws and (earlier.kind != rule.kind or rules.pop(key, None) is None):
            raise HamguardError("It takes back an entry that is not in this file.")
        if earlier.kind != rule.kind:
            raise HamguardError(f"Line {line} says the opposite, and stands.")
        if not withdraws:
            rules[key] = line, rule


def _of_spamassassin(directive: str, words: list[str]) -> tuple[str, list[str]]:
    if directive == "from_rcvd":
        raise HamguardError("A relay cannot be named by its host name. Allow the sender with its --network.")
    if directive not in _SPAMASSASSIN_FIELDS or not words:
        raise HamguardError("No rule does what this entry does.")
    if directive == "from_dkim":
        if words[1:] and registered_domain(words[1]) != registered_domain(words[0].rpartition("@")[2]):
            raise HamguardError("A signature counts only if it is from the sender's own domain.")
        words = words[:1]
    match, text = _SPAMASSASSIN_FIELDS[directive], " ".join(words)
    if match == "subject":
        return match, [text]
    if match == "sender":
        return match, [each for glob in _split(text) for each in _on_addresses(glob)]
    return match, _split(text)


def _on_addresses(glob: str) -> list[str]:
    """SpamAssassin compares a pattern with the whole address. Ours, if it has no @, is on the domain."""
    if "@" in glob or not glob.endswith("*") or not glob.strip("*"):
        return [glob]
    return [f"{glob}@*", glob] if glob.startswith("*") else [f"{glob}@*"]


def _of_plain_list(line: str) -> list[str]:
    """In rspamd's maps a value may follow the key. In a list that somebody typed, more entries may."""
    if named := re.findall(r"<([^<>]+)>", line):
        return named
    first, *rest = _split(line) or [line]
    return [first, *filter(_ANOTHER_ENTRY.fullmatch, rest)]


def _split(text: str) -> list[str]:
    return re.findall(r"""[^\s,;"]+""", text)


def _kind_by_name(name: str) -> RuleKind | None:
    """None for a name such as not_allowed.txt or blackberry.txt."""
    kinds = [
        kind
        for kind, words in _NAMED_FOR.items()
        if re.search(rf"(?:{words})(?:ed|list\w*)?(?![a-z])", name.lower())
    ]
    return kinds[0] if len(kinds) == 1 and not _NEGATION.search(name.lower()) else None


def _read(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise HamguardError(f"Cannot read {path}: {error.strerror}.") from None
    if len(text) > MAX_BYTES:
        raise HamguardError(f"{path} is larger than {MAX_BYTES >> 20} MB, which is the limit.")
    if "\0" in text:
        raise HamguardError(
            f"{path} is not UTF-8 text. Save it as that, or name the source of a compiled table."
        )
    return text
