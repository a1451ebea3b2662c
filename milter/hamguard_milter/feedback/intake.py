"""Finding or making the stored sample that a label or an audit belongs to."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError, NotFound
from hamguard_learner.features.origin import Origin
from hamguard_learner.features.signals import Signal
from hamguard_learner.features.vector import Features
from hamguard_learner.mail.message import Mail
from hamguard_learner.model.judgement import Judgement
from hamguard_milter.envelope import mailboxes
from hamguard_milter.live.examples import to_stored
from hamguard_store.queries.learning import samples
from hamguard_store.queries.log import verdicts
from hamguard_store.records import LoggedVerdict, Sample


@dataclass(frozen=True, slots=True)
class Submitted:
    """A message that was reported in full."""

    message: bytes
    mail: Mail
    features: Features
    judgement: Judgement | None
    """Of the live model, before the label is learned."""
    arrived_at: datetime | None
    hideable: bool
    """It has been through the filter, though its verdict is not in the log."""
    origin: Origin


def sample_of_message(db: Connection, submitted: Submitted, now: datetime, *, may_verify: bool) -> Sample:
    """With `may_verify`, an imported sample whose sender was not checked takes this copy's signals."""
    message, mail, judgement = submitted.message, submitted.mail, submitted.judgement
    if sample := samples.by_digest(db, mail.digest):
        samples.supply_message(db, sample.id, message)
        if may_verify and not sample.verdict_id and Signal.AUTHENTICATED in submitted.features.signals:
            return _verified(db, sample, submitted.features)
        return sample
    # If we delivered it, learn what we saw then, not what the copy has become since.
    if verdict := verdicts.earliest(db, mail.digest):
        return _from_verdict(db, verdict, message, now)
    return samples.add(
        db,
        mailboxes(mail.recipients),
        to_stored(submitted.features),
        message,
        digest=mail.digest,
        stored_at=now,
        arrived_at=submitted.arrived_at or _date(mail, now),
        client_address=submitted.origin.client_address,
        helo=submitted.origin.helo,
        sender=mail.sender,
        authenticated=submitted.features.sender.verified,
        subject=mail.subject,
        judged_spam=judgement and judgement.spam,
        raw_score=judgement and judgement.raw,
        hideable=submitted.hideable,
    )


def sample_of_verdict(db: Connection, verdict_id: str, now: datetime, message: bytes | None = None) -> Sample:
    verdict = verdicts.by_id(db, verdict_id)
    if verdict is None:
        raise NotFound(f"There is no verdict {verdict_id!a}. It may have expired.")
    return _from_verdict(db, verdict, message, now)


def _verified(db: Connection, sample: Sample, features: Features) -> Sample:
    stored = samples.signals(db, sample.id)
    if Signal.AUTHENTICATED in stored:
        return sample
    samples.set_signals(db, sample.id, {**stored, **features.signals}, features.sender.verified)
    return replace(sample, authenticated=features.sender.verified)


def _from_verdict(db: Connection, verdict: LoggedVerdict, message: bytes | None, now: datetime) -> Sample:
    features = verdicts.features(db, verdict)
    if features is None:
        raise HamguardError(f"Verdict {verdict.id} has nothing to learn from. Report the message itself.")
    return samples.by_digest(db, verdict.digest) or samples.add(
        db,
        verdict.mailboxes,
        features,
        message,
        digest=verdict.digest,
        stored_at=now,
        arrived_at=verdict.at,
        verdict_id=verdict.id,
        client_address=verdict.client_address,
        helo=verdict.helo,
        sender=verdict.sender,
        authenticated=verdict.authenticated,
        subject=verdict.subject,
        judged_spam=verdict.spam,
        raw_score=verdict.raw_score,
        model=verdict.model,
        hideable=verdict.spam is not None and not verdict.shadow,
        overruled=bool(verdict.spam) and verdict.reason == "reported",
    )


def _date(mail: Mail, now: datetime) -> datetime:
    plausible = mail.date is not None and 0 < mail.date < now.timestamp()
    return datetime.fromtimestamp(mail.date or 0, UTC) if plausible else now
