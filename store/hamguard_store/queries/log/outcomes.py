"""What became of the copies: how many there were, and the labels that they were given later."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, case, func, select

from hamguard_store.records import WHOLE_SITE, Labelled, Scope, Tally, Volume
from hamguard_store.tables import copies, labels, sample_recipients, samples, verdicts

_VOLUME = [func.count().filter(copies.c.tally == each.value) for each in Tally]
_CLUSTERED = (copies.c.answered_in == "audit") | (
    (copies.c.tally != Tally.HAM.value) & (copies.c.label == "ham")
)
_LABELLED = (
    *(copies.c[name] for name in Labelled._fields[:-2]),
    case((_CLUSTERED, copies.c.seq)).label("message"),
)


def volume(db: Connection, start: datetime, end: datetime, scope: Scope = WHOLE_SITE) -> Volume:
    return Volume._make(db.execute(select(*_VOLUME).where(*_within(start, end, scope))).one())


def labelled(db: Connection, start: datetime, end: datetime, scope: Scope = WHOLE_SITE) -> list[Labelled]:
    query = select(*_LABELLED, func.count()).where(*_with_labels(start, end, scope)).group_by(*_LABELLED)
    return list(map(Labelled._make, db.execute(query)))


def volume_by_domain(db: Connection, start: datetime, end: datetime) -> dict[str, Volume]:
    query = select(copies.c.domain, *_VOLUME).where(*_within(start, end)).group_by(copies.c.domain)
    return {domain: Volume(*counts) for domain, *counts in db.execute(query)}


def labelled_by_domain(db: Connection, start: datetime, end: datetime) -> dict[str, list[Labelled]]:
    query = select(copies.c.domain, *_LABELLED, func.count()).where(*_with_labels(start, end))
    found = defaultdict(list)
    for domain, *group in db.execute(query.group_by(copies.c.domain, *_LABELLED)):
        found[domain].append(Labelled(*group))
    return found


def in_shadow(db: Connection, start: datetime, end: datetime, domain: str) -> int:
    """How many copies were judged spam and delivered, because of shadow mode."""
    spam = copies.c.tally != Tally.HAM.value, copies.c.shadow
    return db.execute(select(func.count()).where(*_within(start, end, Scope(domain)), *spam)).scalar_one()


def _within(start: datetime, end: datetime, scope: Scope = WHOLE_SITE) -> list[ColumnElement[bool]]:
    whose = [copies.c.domain == scope.domain] if scope.domain else []
    whose += [copies.c.domain.not_in(scope.without)] if scope.without else []
    return [copies.c.at >= start, copies.c.at < end, *whose]


def _with_labels(start: datetime, end: datetime, scope: Scope = WHOLE_SITE) -> list[ColumnElement[bool]]:
    return [*_within(start, end, scope), copies.c.label.is_not(None), copies.c.tally.is_not(None)]


def newest_hideable_ham(db: Connection) -> datetime | None:
    """When the last delivered good message arrived that is labelled fairly, but might not have been."""
    query = select(func.max(samples.c.arrived_at)).where(samples.c.label == "ham", samples.c.fair)
    unasked = samples.c.answered_in.is_(None)
    newest: datetime | None = db.scalar(query.where(samples.c.hideable, unasked, ~samples.c.judged_spam))
    return newest


def raw_scores(db: Connection, model: int, limit: int) -> Sequence[float]:
    """Those that a model gave among the latest verdicts."""
    recent = (
        select(verdicts.c.raw_score, verdicts.c.model).order_by(verdicts.c.seq.desc()).limit(limit).subquery()
    )
    query = select(recent.c.raw_score).where(recent.c.model == model, recent.c.raw_score.is_not(None))
    return db.scalars(query).all()


def recipients_with_labels(db: Connection, limit: int) -> list[tuple[int, bool]]:
    """For each recipient of the latest verdicts: how many were ham, and whether they have labelled ham."""
    recent = select(verdicts.c.seq).order_by(verdicts.c.seq.desc()).limit(limit)
    counts = select(copies.c.recipient, func.count().label("count")).where(copies.c.seq.in_(recent))
    each = counts.where(~copies.c.spam, copies.c.recipient != "").group_by(copies.c.recipient).subquery()
    addressed = (
        select(sample_recipients.c.recipient).join(samples).where(samples.c.label == "ham", samples.c.fair)
    )
    reporting = select(labels.c.reporter).where(labels.c.label == "ham", labels.c.fair)
    known = each.c.recipient.in_(addressed) | each.c.recipient.in_(reporting)
    return [(count, bool(covered)) for count, covered in db.execute(select(each.c["count"], known))]
