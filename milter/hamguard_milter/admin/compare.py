"""Where hamguard and the filter before it disagree, and who was right."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from hamguard_learner.labels import Label, label_for
from hamguard_store.database import Store
from hamguard_store.queries.log import comparison
from hamguard_store.records import LoggedVerdict


@dataclass(frozen=True)
class Group:
    """The messages that got one pair of verdicts, counted by their label."""

    hamguard: Label
    other: Label
    messages: int
    ham: int
    spam: int


@dataclass(frozen=True)
class Performance:
    """How one filter did on the labelled messages."""

    ham_junked: int
    spam_missed: int
    right_in_disagreements: int


@dataclass(frozen=True)
class Disagreement:
    id: str
    at: datetime
    sender: str
    subject: str
    score: float
    hamguard: Label
    other: Label
    label: Label | None
    right: Literal["hamguard", "other"] | None


@dataclass(frozen=True)
class Comparison:
    compared: int
    disagreed: int
    unmarked: int
    """Messages left out because they had no header from another filter."""
    groups: list[Group]
    hamguard: Performance
    other: Performance
    disagreements: list[Disagreement]


def compare(store: Store, days: float, limit: int, *, unmarked_ham: bool = False) -> Comparison:
    """`unmarked_ham` is for a filter that adds a header only to spam."""
    since = store.now() - timedelta(days)
    with store.reading() as db:
        counts = comparison.counts(db, since)
        rows = comparison.disagreements(db, since, unmarked_ham, limit)
    labelled: dict[tuple[bool, bool], Counter[Label | None]] = {
        (ours, theirs): Counter() for ours in (False, True) for theirs in (False, True)
    }
    for (ours, theirs, label), count in counts.items():
        if theirs is not None or unmarked_ham:
            labelled[ours, bool(theirs)][label] += count
    groups = [
        Group(label_for(a), label_for(b), n.total(), n["ham"], n["spam"]) for (a, b), n in labelled.items()
    ]
    passed, theirs_only, ours_only, junked = groups
    compared = sum(group.messages for group in groups)
    return Comparison(
        compared=compared,
        disagreed=ours_only.messages + theirs_only.messages,
        unmarked=sum(counts.values()) - compared,
        groups=groups,
        hamguard=_performance(passed, junked, junked_alone=ours_only, passed_alone=theirs_only),
        other=_performance(passed, junked, junked_alone=theirs_only, passed_alone=ours_only),
        disagreements=[_disagreement(row) for row in rows],
    )


def _performance(passed: Group, junked: Group, *, junked_alone: Group, passed_alone: Group) -> Performance:
    return Performance(
        ham_junked=junked.ham + junked_alone.ham,
        spam_missed=passed.spam + passed_alone.spam,
        right_in_disagreements=junked_alone.spam + passed_alone.ham,
    )


def _disagreement(row: LoggedVerdict) -> Disagreement:
    ours, theirs = label_for(bool(row.spam)), label_for(not row.spam)
    right: Literal["hamguard", "other"] = "hamguard" if row.label == ours else "other"
    return Disagreement(
        row.id,
        row.at,
        row.sender,
        row.subject,
        row.score,
        ours,
        theirs,
        row.label,
        right if row.label else None,
    )
