"""The rows that a verdict leaves in the store."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

from hamguard_learner.labels import JUNK_SCORE
from hamguard_learner.model.memory import band_hashes
from hamguard_milter.envelope import Envelope, domain_of, in_ascii
from hamguard_milter.feedback import audit, contacts, history
from hamguard_milter.filter.accounts import account_name
from hamguard_milter.filter.pipeline import Classified
from hamguard_milter.filter.verdict import NOT_JUDGED, Action, Reason, Verdict, new_id
from hamguard_milter.live.examples import to_stored
from hamguard_store.database import Store
from hamguard_store.queries.log import copies, terms, verdicts, withheld
from hamguard_store.queries.people import senders
from hamguard_store.records import Contact, Copy, NewVerdict, StoredFeatures, Tally, Withheld

BATCH = 500
"""The most entries to write in one transaction."""
_MANY = 10
_NOBODY = "rehearsal@hamguard.invalid"


@dataclass(frozen=True, slots=True)
class LogEntry:
    at: datetime
    envelope: Envelope
    classified: Classified
    audited: audit.Drawn | None
    untaken: Mapping[str, str] = field(default_factory=dict)
    """The next hop's reply for each recipient who did not get the message."""

    @classmethod
    def of(
        cls,
        at: datetime,
        message: bytes,
        envelope: Envelope,
        classified: Classified,
        audit_rate: float,
        chance: random.Random,
    ) -> Self:
        drawn = audit.draw(message, _doubt(classified.logged), audit_rate, chance)
        return cls(at, envelope, classified, drawn if classified.features else None)


def write(store: Store, entries: Sequence[LogEntry], audits_per_day: int) -> None:
    features: dict[str, StoredFeatures] = {}
    known: list[Contact] = []
    for entry in entries:
        found = entry.classified
        if found.mail and found.credited and not found.verdict.refusal:
            # Whom a stolen account writes to must not be trusted by its owner.
            is_spam_run = found.account_score >= JUNK_SCORE and len(entry.envelope.recipients) >= _MANY
            impersonal = found.by_a_program or is_spam_run
            known += contacts.of_outgoing(
                found.credited, found.mail, entry.envelope, entry.at, found.opening, by_a_program=impersonal
            )
        if found.features:
            features[found.verdict.id] = to_stored(found.features)
    rows = [_row(entry) for entry in entries]
    grounds = {each.classified.verdict.id: each.classified.grounds.to_stored() for each in entries}
    clues = {each.classified.verdict.id: _clues(each) for each in entries}
    with store.writing() as db:
        verdicts.add(db, rows, features, grounds, clues)
        copies.note_retries(db, rows)
        history.take_up_labels(db, {row.digest for row in rows})
        if known:
            senders.add_contacts(db, known)
        for entry, row in zip(entries, rows, strict=True):
            if entry.audited is not None and any(each.action != Action.DEFER for each in row.copies):
                audit.enqueue(db, row.id, entry.audited, entry.at, audits_per_day)


def withhold(store: Store, entry: LogEntry, message: bytes) -> None:
    """Before the mail is accepted. Its verdict cannot wait in memory, as it is how the message is found."""
    found = entry.classified
    write(store, [replace(entry, audited=None)], 0)
    with store.writing() as db:
        for name, way in {found.aliases.plain(each): way for each, way in found.diversions.items()}.items():
            withheld.add(
                db, Withheld(found.verdict.id, name, entry.at, entry.envelope.sender, way.targets), message
            )


def rehearse(store: Store) -> None:
    """Write an ordinary verdict and take it back. Raises StoreError if the store takes none."""
    verdict, envelope = Verdict(new_id(), Action.DELIVER, Reason.UNSCORED), Envelope(recipients=(_NOBODY,))
    row = _row(LogEntry(store.now(), envelope, Classified(verdict), None))
    with store.writing() as db:
        verdicts.add(db, [row], {verdict.id: StoredFeatures(0, b"")})
        db.rollback()


def _doubt(verdict: Verdict) -> float:
    """The score that the audit goes by. A report puts a whole mailing just over the threshold."""
    return math.inf if verdict.reason is Reason.REPORTED and verdict.label == "spam" else verdict.score


def _clues(entry: LogEntry) -> list[str]:
    found, envelope = entry.classified, entry.envelope
    bands = band_hashes(found.features.sketch).tolist() if found.features else ()
    clients = {found.client_address, envelope.client_address, envelope.helo}
    return terms.clues(found.link_hosts, found.file_names, clients, bands)


def _row(entry: LogEntry) -> NewVerdict:
    envelope, verdict = entry.envelope, entry.classified.logged
    mail, judgement = entry.classified.mail, entry.classified.judgement
    return NewVerdict(
        id=verdict.id,
        at=entry.at,
        way_in=envelope.way_in,
        queue_id=envelope.queue_id,
        client_address=envelope.client_address,
        helo=envelope.helo,
        envelope_sender=envelope.sender.lower(),
        copies=tuple(_copies(entry)),
        digest=mail.digest if mail else "",
        sender=mail.sender if mail else "",
        sender_name=mail.sender_name if mail else "",
        subject=mail.subject if mail else "",
        message_id=mail.message_id if mail else "",
        authenticated=entry.classified.authenticated,
        rival_spam=mail.rival_spam if mail else None,
        action=verdict.action,
        reason=verdict.reason,
        detail=verdict.detail,
        spam=_is_spam(verdict),
        score=verdict.score,
        raw_score=judgement.raw if judgement else None,
        model=verdict.model,
        shadow=verdict.shadow,
        ruled=verdict.ruled,
        login=account_name(envelope),
    )


def _copies(entry: LogEntry) -> Iterator[Copy]:
    found, aliases, addressed = entry.classified, entry.classified.aliases, entry.envelope.recipients
    recipients = addressed or (found.mail.recipients if found.mail else ()) or ("",)
    # To may name anybody, so it tells whose mail this is but not how many copies there were.
    counted = addressed or sorted(recipients, key=lambda each: domain_of(each) not in aliases.own_domains)[:1]
    logged, seen = found.logged, set[tuple[str, str, Action]]()
    for recipient in recipients:
        own = _as_taken(
            found.by_recipient.get(recipient, logged), entry.untaken.get(recipient, ""), found.verdict
        )
        name, spam, grounds = aliases.plain(recipient), _is_spam(own), found.other_grounds.get(recipient)
        tally = Tally.RULED if own.ruled else Tally.SPAM if spam else Tally.HAM
        counts = (
            spam is not None
            and own.action is not Action.DEFER
            and (counted is addressed or recipient in counted)
        )
        # What is withheld from an alias's outside members is a copy too, under the alias's own name.
        withheld_too = [in_ascii(name)] * bool((way := found.diversions.get(recipient)) and way.members)
        for mailbox in *aliases.mailboxes(recipient), *withheld_too:
            if (name, mailbox, own.action) not in seen:
                yield Copy(
                    len(seen),
                    name,
                    mailbox,
                    domain_of(name),
                    own.action,
                    own.reason,
                    spam,
                    own.shadow,
                    own.ruled,
                    own.score,
                    own.detail,
                    tally.value if counts and mailbox not in withheld_too else None,
                    history.PLACE_BY_ACTION.get(own.action),
                    grounds.to_stored() if grounds else None,
                )
                seen.add((name, mailbox, own.action))


def _as_taken(own: Verdict, reply: str, whole: Verdict) -> Verdict:
    if not reply:
        return replace(own, action=Action.DEFER, detail=whole.detail) if whole.action is Action.DEFER else own
    action = Action.REJECT if reply.startswith("5") else Action.DEFER
    return replace(own, action=action, detail=f"{own.detail} It was not passed on: {reply}")


def _is_spam(verdict: Verdict) -> bool | None:
    return None if verdict.reason in NOT_JUDGED else verdict.label == "spam"
