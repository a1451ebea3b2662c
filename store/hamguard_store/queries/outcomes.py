"""What became of the verdicts: how many there were, and the labels that their messages were given later."""

from collections.abc import Sequence
from datetime import date, datetime

from sqlalchemy import Connection, func, select

from hamguard_store.records import VerdictGroup
from hamguard_store.tables import deliveries, labels, sample_recipients, samples, verdicts


def volume(db: Connection, start: datetime, end: datetime) -> tuple[int, int, int]:
    """How many verdicts were given in a period, how many of them were ham, and how many spam."""
    query = select(func.count(), func.count().filter(~verdicts.c.spam), func.count().filter(verdicts.c.spam))
    total, ham, spam = db.execute(query.where(verdicts.c.at >= start, verdicts.c.at < end)).one()
    return total, ham, spam


def labelled(db: Connection, start: datetime, end: datetime) -> list[VerdictGroup]:
    """The verdicts of a period whose messages have a label. Days are in UTC."""
    audited = samples.c.audit & samples.c.confirmed & (samples.c.verdict_id == verdicts.c.id)
    keys = func.date(verdicts.c.at), verdicts.c.spam, samples.c.label, audited, samples.c.audit_odds
    query = select(*keys, func.count()).join_from(samples, verdicts, samples.c.digest == verdicts.c.digest)
    query = query.where(samples.c.label.is_not(None), verdicts.c.spam.is_not(None))
    rows = db.execute(query.where(verdicts.c.at >= start, verdicts.c.at < end).group_by(*keys))
    return [
        VerdictGroup(date.fromisoformat(str(day)), spam, label, bool(answered), odds, count)
        for day, spam, label, answered, odds, count in rows
    ]


def newest_hideable_ham(db: Connection) -> datetime | None:
    """When the last delivered good message arrived that is labelled fairly, but might not have been."""
    query = select(func.max(samples.c.arrived_at)).where(samples.c.label == "ham", samples.c.fair)
    newest: datetime | None = db.scalar(query.where(samples.c.hideable, ~samples.c.judged_spam))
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
    recent = select(verdicts.c.seq, verdicts.c.spam).order_by(verdicts.c.seq.desc()).limit(limit).subquery()
    counts = select(deliveries.c.recipient, func.count().label("count")).join(
        recent, recent.c.seq == deliveries.c.seq
    )
    each = counts.where(~recent.c.spam).group_by(deliveries.c.recipient).subquery()
    addressed = (
        select(samples.c.id).join(sample_recipients).where(sample_recipients.c.recipient == each.c.recipient)
    )
    reported = select(labels.c.id).where(
        labels.c.reporter == each.c.recipient, labels.c.label == "ham", labels.c.fair
    )
    known = addressed.where(samples.c.label == "ham", samples.c.fair).exists() | reported.exists()
    return [(count, bool(covered)) for count, covered in db.execute(select(each.c["count"], known))]
