"""A rule as it is matched: patterns that the values of a message's fields must all meet."""

import fnmatch
import re
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from typing import NamedTuple, Self

from hamguard_milter.envelope import in_ascii
from hamguard_store.records import Conditions, NewRule, Rule, RuleKind

CONDITIONS = (
    "network",
    "envelope",
    "list_id",
    "subject",
    "header",
    "link",
    "attachment",
    "signal",
    "old_filter",
)
"""What a rule can ask for besides its sender. The names are stored, and are those of the API."""
IDENTITIES = "sender", "envelope", "list_id"
"""Anyone can claim these, so an allow rule needs one of them verified, or a network."""
VERIFIED = "verified"
"""The field whose values are the identities that are."""

Values = Callable[[str], Collection[str]]
"""From a field to its values in one message."""

WILDCARD = re.compile(r"[*?]")

TEXTS = "subject", "header"
"""Any part of these can match. Folding leaves no full-width sign in a text, so the four below are free."""
LITERAL = str.maketrans({"*": "＊", "?": "？"})
"""How the signs themselves are written, both in a message's text and in a stored pattern."""
START, END = "＾", "＄"
"""They tie a stored pattern to an end of the text."""


class Term(NamedTuple):
    field: str
    pattern: str

    def holds(self, values: Values) -> bool:
        if WILDCARD.search(self.pattern):
            return any(map(_compiled(self.pattern).match, values(self.field)))
        return self.pattern in values(self.field)


class Matcher(NamedTuple):
    id: int
    kind: RuleKind
    words: str
    terms: list[Term]

    @classmethod
    def of(cls, rule: Rule) -> Self:
        return cls(rule.id, rule.kind, in_words(rule), list(_terms(in_ascii(rule.sender), rule.conditions)))

    def holds(self, values: Values) -> bool:
        if not all(term.holds(values) for term in self.terms):
            return False
        claimed = {term.field for term in self.terms}.intersection(IDENTITIES)
        trusting = self.kind == "allow" and claimed and not self.names("network")
        return not trusting or not claimed.isdisjoint(values(VERIFIED))

    def names(self, *fields: str) -> bool:
        return any(term.field in fields for term in self.terms)

    @property
    def rank(self) -> tuple[int, float, bool]:
        """The narrower rule wins, and of two that are alike the one that allows."""
        return len(self.terms), sum(map(_narrowness, self.terms)), self.kind == "allow"


def in_words(rule: NewRule) -> str:
    """What a rule matches."""
    others = [
        f"{name.replace('_', ' ')} {_as_typed(value) if name in TEXTS else value}"
        for name in CONDITIONS
        for value in rule.conditions.get(name, ())
    ]
    return " and ".join(filter(None, [rule.sender, *others]))


def _as_typed(text: str) -> str:
    text = re.sub("＊{2,}|\\*+", lambda run: "*" * len(run[0]) if "＊" in run[0] else "*", text)
    return text.translate(str.maketrans({"＊": r"\*", "？": r"\?", START: "^", END: "$"}))


def _terms(sender: str, conditions: Conditions) -> Iterator[Term]:
    """Those that least mail meets come first."""
    if sender:
        yield Term("sender", sender)
    for name in CONDITIONS:
        for value in conditions.get(name, ()):
            if name == "header":
                header, _, text = value.partition(": ")
                yield Term(f"header {header}", _anywhere(text))
            else:
                yield Term(name, _anywhere(value) if name == "subject" else value)


def _anywhere(text: str) -> str:
    return f"*{text}*".removeprefix(f"*{START}").removesuffix(f"{END}*")


def _narrowness(term: Term) -> float:
    if term.field == "network":
        return int(term.pattern.rpartition("/")[2]) / (4 if ":" in term.pattern else 1)
    return len(WILDCARD.sub("", term.pattern))


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> re.Pattern[str]:
    # fnmatch puts each run between stars in an atomic group, so no pattern makes it backtrack.
    return re.compile(fnmatch.translate(pattern.replace("[", "[[]")))
