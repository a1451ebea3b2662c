"""Entries of opposite kinds that match the same mail. Here the narrower wins, which not every filter does."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from ipaddress import ip_network

from hamguard_milter.rules.facts import with_parents
from hamguard_milter.rules.importing.entries import ADDRESSES, Entry, Remark
from hamguard_milter.rules.index import RuleIndex
from hamguard_milter.rules.terms import IDENTITIES, VERIFIED, Matcher, Values
from hamguard_store.records import NewRule, Rule


def overlaps(found: Mapping[str, tuple[Entry, NewRule]]) -> Iterator[tuple[str, Remark]]:
    """Each rule that would not decide as its entry did, by what it matches."""
    keys, entries = list(found), [entry for entry, _ in found.values()]
    if len({entry.kind for entry in entries}) < 2:
        return
    for key, entry in zip(keys, entries, strict=True):
        if entry.pattern.endswith(("@", "@*")):
            why = "Where this name is at a domain that has the opposite entry, the longer of the two wins."
            yield key, Remark(entry.line, why, carried=True)
    if all(entry.overlap == "narrower" for entry in entries):
        return
    now = datetime.now(UTC)
    rules = [
        Rule(rule.kind, rule.sender, rule.recipient, rule.conditions, at, now)
        for at, (_, rule) in enumerate(found.values())
    ]
    index = RuleIndex.of(rules)
    for key, entry, rule in zip(keys, entries, rules, strict=True):
        covering = index.matching(_example(rule, index.prefixes), [rule.recipient]).get(rule.recipient, [])
        opposed = [entries[each.id].line.number for each in covering if each.kind != rule.kind]
        if opposed and entry.overlap == "cancel":
            winner = entries[covering[0].id].line.number
            why = f"In SpamAssassin this and line {opposed[0]} cancelled out. Here line {winner} wins."
            yield key, Remark(entry.line, why, carried=True)
        elif opposed and entry.overlap == "first" and min(opposed) < entry.line.number:
            yield (
                key,
                Remark(entry.line, f"Line {min(opposed)} comes first, covers it and says the opposite."),
            )


def _example(rule: Rule, prefixes: Sequence[int]) -> Values:
    """A message that meets the rule and its wider ones. A pattern matches itself."""
    values = {VERIFIED: list(IDENTITIES)}
    for field, pattern in Matcher.of(rule).terms:
        if field == "network":
            network = ip_network(pattern)
            values[field] = [str(network.supernet(new_prefix=n)) for n in prefixes if n <= network.prefixlen]
        else:
            values[field] = with_parents([pattern]) if field in (*ADDRESSES, "link") else [pattern]
    return lambda field: values.get(field, ())
