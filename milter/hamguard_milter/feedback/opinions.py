"""What a label says of its sender, for the users whose copies it is about.

A user's latest opinion of each kind counts. Workers know those as contacts, which are worked out afresh after
each change, so that taking an opinion away leaves nothing of it.

trust      Rescuing a verified sender's mail brings the rest to the inbox, and reporting it ends any trust.
forwarder  The same for whoever forwarded mail that is not verified.
choice     Once a domain's users disagree about a sender, each gets that mail where they last put it. While
           they agree, their reports only teach the model: one report is too little to junk a sender.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from sqlalchemy import Connection

from hamguard_learner.labels import LABELS, Label
from hamguard_learner.mail.domains import registered_domain
from hamguard_milter.envelope import domain_of, spellings
from hamguard_milter.feedback.consensus import FINAL, USERS, Channel
from hamguard_milter.live.senders import choice_key, correspondent_key, forwarder_key, trust_key
from hamguard_store.queries.log import verdicts
from hamguard_store.queries.people import senders
from hamguard_store.records import Contact, LabelEvent, Opinion, Sample

LIFE = timedelta(days=730)
_RENEWAL = timedelta(days=30)


def follow(
    db: Connection, sample: Sample, event: LabelEvent, junked_for: Mapping[str, bool], own: bool
) -> None:
    """`junked_for` has the users whom the label speaks for. `own` says that the one user gave it."""
    channels = [event.channel] if event.channel in FINAL else [each for each in Channel if each not in FINAL]
    changed = senders.remove_opinions(
        db, junked_for if event.label else None, channels, sample=sample.id, reporter=event.reporter
    )
    publish(db, changed)
    if event.label and event.channel != Channel.AUDIT:
        formed = partial(_formed, db, sample, event, event.label, own)
        if new := [each for user, junked in junked_for.items() for each in formed(user, junked)]:
            senders.add_opinions(db, new)
            publish(db, new)


def publish(db: Connection, changed: Iterable[Opinion]) -> None:
    topics: dict[tuple[str, bool, str], list[Opinion]] = {}
    for each in changed:
        topics.setdefault((each.sender, each.verified, each.domain), []).append(each)
    for (sender, verified, domain), touched in topics.items():
        latest = senders.latest_opinions(db, sender=sender, verified=verified, domain=domain)
        disputed = len({each.label for each in latest if each.kind == "choice"}) > 1
        in_force = {"trust": LABELS, "forwarder": ("ham",), "choice": LABELS if disputed else ()}
        wanted = {
            Contact(key_of(each), each.owner, each.expires_at)
            for each in latest
            if each.label in in_force[each.kind]
        }
        possible = {key_of(replace(each, label=label)) for each in (*touched, *latest) for label in LABELS}
        present = senders.expiries(db, possible)
        if ended := present.keys() - {each.key for each in wanted}:
            senders.remove_contacts(db, ended)
        if begun := [each for each in wanted if present.get(each.key) != each.expires_at]:
            senders.add_contacts(db, begun)


def key_of(opinion: Opinion) -> int:
    match opinion.kind:
        case "trust":
            return trust_key(opinion.owner, opinion.sender, opinion.label)
        case "choice":
            return choice_key(opinion.owner, opinion.sender, opinion.verified, opinion.label)
        case "forwarder":
            return forwarder_key(opinion.owner, opinion.sender)


def _formed(
    db: Connection, sample: Sample, event: LabelEvent, label: Label, own: bool, user: str, junked: bool
) -> Iterator[Opinion]:
    sender, verified = sample.sender, sample.authenticated
    trust = Opinion(
        user,
        domain_of(user),
        "trust",
        sender,
        verified,
        label,
        event.at + LIFE,
        sample.id,
        event.reporter,
        event.channel,
    )
    # A sync also labels mail that was merely left where it came, which any sender can bring about.
    left_alone = label == "ham" and not junked and event.channel in (Channel.SYNC, Channel.MAILBOX)
    if own and sender and event.channel in USERS and not (left_alone and _has_just_chosen(db, trust)):
        yield replace(trust, kind="choice")
    if verified:
        trusting = [
            trust_key(user, sender, "ham"),
            *(correspondent_key(u, s) for u in spellings(user) for s in spellings(sender)),
        ]
        if junked if label == "ham" else senders.expiries(db, trusting):
            yield trust
    elif not left_alone:
        for domain in _forwarders(db, sample, label):
            yield replace(trust, kind="forwarder", sender=registered_domain(domain))


def _has_just_chosen(db: Connection, like: Opinion) -> bool:
    latest = senders.latest_opinions(
        db, sender=like.sender, verified=like.verified, owner=like.owner, kind="choice"
    )
    return any(each.label == like.label and each.expires_at > like.expires_at - _RENEWAL for each in latest)


def _forwarders(db: Connection, sample: Sample, label: Label) -> Sequence[str]:
    """Those in whom the label changes trust. A forwarder passes on spam too, so not all spam ends it."""
    verdict = verdicts.by_id(db, sample.verdict_id) if sample.verdict_id else None
    grounds = (verdict and verdicts.grounds(db, verdict)) or {}
    return grounds.get("forwarders", ()) if label == "ham" or grounds.get("disowned") else ()
