"""Finding or making the stored sample that a label or an audit belongs to."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row

from hamguard_learner.errors import HamguardError
from hamguard_learner.features.vector import FEATURE_VERSION
from hamguard_learner.mail import Mail
from hamguard_milter.live.senders import mailbox
from hamguard_store.queries import samples, verdicts

_FROM_VERDICT = "digest client_address helo recipients sender authenticated subject raw_score model"


class NotFound(HamguardError):
    """No such verdict, sample, model or rule."""


def sample_of_message(
    db: Connection,
    message: bytes,
    mail: Mail,
    judged_spam: bool | None,
    arrived_at: datetime | None,
    now: datetime,
) -> Row[Any]:
    if sample := samples.by_digest(db, mail.digest):
        samples.supply_message(db, sample.id, message)
        return sample
    # If we delivered it, learn what we saw then, not what the copy has become since.
    if verdict := verdicts.first_delivery(db, mail.digest):
        return _from_verdict(db, verdict, message, now)
    row = {
        "digest": mail.digest,
        "stored_at": now,
        "arrived_at": arrived_at or _date(mail, now),
        "client_address": "",
        "helo": "",
        "recipients": recipient_lines(mail.recipients),
        "sender": mail.sender,
        "authenticated": mail.authenticated,
        "subject": mail.subject,
        "judged_spam": judged_spam,
        "audit": False,
    }
    return samples.add(db, row, mail.features.to_bytes(), FEATURE_VERSION, message)


def sample_of_verdict(
    db: Connection, verdict_id: str, now: datetime, message: bytes | None = None
) -> Row[Any]:
    verdict = verdicts.by_id(db, verdict_id)
    if verdict is None:
        raise NotFound(f"There is no verdict {verdict_id!a}. It may have expired.")
    if verdict.features is None:
        raise HamguardError(f"Verdict {verdict_id} has nothing to learn from. Report the message itself.")
    return samples.by_digest(db, verdict.digest) or _from_verdict(db, verdict, message, now)


def recipient_lines(recipients: tuple[str, ...]) -> str:
    return "\n".join(dict.fromkeys(map(mailbox, recipients)))


def _from_verdict(db: Connection, verdict: Row[Any], message: bytes | None, now: datetime) -> Row[Any]:
    known: Mapping[str, Any] = verdict._asdict()
    row = {name: known[name] for name in _FROM_VERDICT.split()}
    row |= {"stored_at": now, "arrived_at": verdict.at, "verdict_id": verdict.id}
    row |= {"judged_spam": verdict.spam, "audit": False}
    return samples.add(db, row, verdict.features, verdict.feature_version, message)


def _date(mail: Mail, now: datetime) -> datetime:
    plausible = mail.date is not None and 0 < mail.date < now.timestamp()
    return datetime.fromtimestamp(mail.date or 0, UTC) if plausible else now
