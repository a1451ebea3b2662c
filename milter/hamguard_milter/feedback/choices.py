"""When users disagree about a sender, each gets that sender's mail where they last put it.

While they agree, their reports teach the model and that is all: one report is too little to junk a sender.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection

from hamguard_learner.labels import Label
from hamguard_milter.live.senders import choice_key
from hamguard_store.queries import senders
from hamguard_store.records import Choice, Contact, Sample

CHOICE_LIFE = timedelta(days=730)
_RENEWAL = timedelta(days=30)


def note(db: Connection, sample: Sample, user: str, label: Label | None, now: datetime) -> None:
    if not sample.sender:
        return
    before = senders.choices_on(db, sample.sender, sample.authenticated)
    own, after = (
        [each for each in before if each.owner == user],
        [each for each in before if each.owner != user],
    )
    if own and own[0].label == label and own[0].expires_at > now + CHOICE_LIFE - _RENEWAL:
        return
    senders.remove_choices(db, sender=sample.sender, verified=sample.authenticated, owner=user)
    if label:
        after.append(Choice(sample.sender, sample.authenticated, user, label, now + CHOICE_LIFE))
        senders.add_choice(db, after[-1])
    _publish(db, before, after)


def forget(db: Connection, user: str) -> None:
    for gone in senders.remove_choices(db, owner=user):
        others = senders.choices_on(db, gone.sender, gone.verified)
        _publish(db, [gone, *others], others)


def _publish(db: Connection, before: Sequence[Choice], after: Sequence[Choice]) -> None:
    """Workers know choices as they know contacts."""
    old, new = _in_force(before), _in_force(after)
    if ended := {each.key for each in old} - {each.key for each in new}:
        senders.remove_contacts(db, ended)
    if new - old:
        senders.add_contacts(db, new - old)


def _in_force(choices: Sequence[Choice]) -> set[Contact]:
    if len({each.label for each in choices}) < 2:
        return set()
    return {
        Contact(choice_key(each.owner, each.sender, each.verified, each.label), each.owner, each.expires_at)
        for each in choices
    }
