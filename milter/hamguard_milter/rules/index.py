"""Finding the rules that a message meets, at a cost that does not grow with their number.

Each rule is filed under one anchor: a value, or a few bytes of a pattern, that a message must have to meet
it, and that few other rules share. A message's own values and runs of bytes are looked up among the anchors,
and only the rules found there are read. All is in arrays, which workers map and so share.
"""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hamguard_learner.model.archive import Arrays
from hamguard_milter.envelope import in_ascii
from hamguard_milter.rules.terms import WILDCARD, Matcher, Term, Values
from hamguard_store.records import Rule

_WHOLE, _LONGEST_RUN = 0, 7
"""The sizes of anchors: a whole value, or up to so many bytes."""
_EDGE = "\0"
"""Stands before and after each value, so that an anchor can say that it starts or ends one."""


@dataclass(frozen=True)
class RuleIndex:
    sizes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """For each field that a rule names, the sizes of the anchors in it."""
    prefixes: Sequence[int] = ()
    """The lengths of the networks that rules name."""
    arrays: Arrays = field(default_factory=dict)
    """`anchors` and `owners`, sorted in that order; and for each, the `bounds` of its rule in `text`."""
    rejects: bool = False
    """Whether any rule does."""

    @classmethod
    def of(cls, rules: Sequence[Rule]) -> Self:
        matchers = list(map(Matcher.of, rules))
        candidates = [[anchor for term in each.terms for anchor in _anchors(term)] for each in matchers]
        shared = Counter(key for anchors in candidates for key, _, _ in anchors)
        chosen = [min(anchors, key=lambda anchor: shared[anchor[0]]) for anchors in candidates]
        terms = [term for each in matchers for term in each.terms]
        sizes: dict[str, set[int]] = {term.field: set() for term in terms}
        for _, name, size in chosen:
            sizes[name].add(size)
        anchors = np.array([key for key, _, _ in chosen], np.uint64)
        owners = np.array([_owner_key(rule.recipient) for rule in rules], np.uint64)
        order = np.lexsort((owners, anchors))
        texts = [json.dumps(matchers[row]).encode() for row in order.tolist()]
        arrays: Arrays = {
            "anchors": anchors[order],
            "owners": owners[order],
            "bounds": np.cumsum([0, *map(len, texts)]),
            "text": np.frombuffer(b"".join(texts), np.uint8),
            "allowing": np.unique(owners[np.array([rule.kind == "allow" for rule in rules], bool)]),
        }
        prefixes = {int(term.pattern.rpartition("/")[2]) for term in terms if term.field == "network"}
        rejects = any(rule.kind == "reject" for rule in rules)
        return cls({name: sorted(each) for name, each in sizes.items()}, sorted(prefixes), arrays, rejects)

    @property
    def meta(self) -> dict[str, Any]:
        return {"sizes": self.sizes, "prefixes": self.prefixes, "rejects": self.rejects}

    def allows_any(self, owner: str) -> bool:
        return np.uint64(_owner_key(owner)) in self.arrays["allowing"]

    def matching(self, values: Values, owners: Collection[str]) -> dict[str, list[Matcher]]:
        """For each of the owners who has any, their rules that the message meets; the one that wins first."""
        found = defaultdict(list)
        for owner, row in self._candidates(values, list(owners)):
            start, end = self.arrays["bounds"][row : row + 2]
            number, kind, words, terms = json.loads(self.arrays["text"][start:end].tobytes())
            if (matcher := Matcher(number, kind, words, [Term(*term) for term in terms])).holds(values):
                found[owner].append(matcher)
        return {owner: sorted(each, key=lambda one: one.rank, reverse=True) for owner, each in found.items()}

    def _candidates(self, values: Values, owners: list[str]) -> Iterator[tuple[str, int]]:
        present = [_keys(name, size, values(name)) for name, sizes in self.sizes.items() for size in sizes]
        if not present:
            return
        keys, anchors = np.concatenate(present), self.arrays["anchors"]
        hits = set(keys[anchors.take(anchors.searchsorted(keys), mode="clip") == keys])
        wanted = np.array(list(map(_owner_key, owners)) if hits else [], np.uint64)
        for key in hits:
            start = int(anchors.searchsorted(key))
            theirs = self.arrays["owners"][start : anchors.searchsorted(key, "right")]
            spans = theirs.searchsorted(wanted).tolist(), theirs.searchsorted(wanted, "right").tolist()
            for owner, low, high in zip(owners, *spans, strict=True):
                yield from ((owner, start + row) for row in range(low, high))


def _anchors(term: Term) -> list[tuple[int, str, int]]:
    """The key, the field and the size of each anchor that the term could be filed under."""
    if not WILDCARD.search(term.pattern):
        return [(_hash(f"{term.field} {term.pattern}"), term.field, _WHOLE)]
    runs = [run.encode(errors="replace") for run in WILDCARD.split(_EDGE + term.pattern + _EDGE)]
    size = min(max(map(len, runs)), _LONGEST_RUN)
    salt = _salt(term.field, size)
    pieces = (run[start : start + size] for run in runs for start in range(len(run) - size + 1))
    return [(int.from_bytes(piece, "little") ^ salt, term.field, size) for piece in pieces]


def _keys(name: str, size: int, values: Collection[str]) -> NDArray[np.uint64]:
    """Every anchor of one size that a field's values have."""
    if size == _WHOLE or not values:
        return np.array([_hash(f"{name} {value}") for value in values], np.uint64)
    text = f"{_EDGE}{_EDGE.join(values)}{_EDGE}".encode(errors="replace")
    windows: NDArray[np.uint64] = np.ndarray(len(text), "<u8", text + bytes(7), strides=(1,))
    return (windows & np.uint64((1 << 8 * size) - 1)) ^ np.uint64(_salt(name, size))


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest())


@lru_cache(maxsize=1024)
def _salt(name: str, size: int) -> int:
    return _hash(f"{size} {name}")


@lru_cache(maxsize=4096)
def _owner_key(owner: str) -> int:
    return _hash(in_ascii(owner))
