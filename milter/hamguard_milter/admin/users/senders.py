"""All that is a user's own and decides their mail, and undoing any of it."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from sqlalchemy import Connection

from hamguard_milter.envelope import in_ascii, spellings
from hamguard_milter.feedback import opinions
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import Report
from hamguard_milter.filter.verdict import Reason
from hamguard_milter.live.senders import bulk_key, correspondent_key, trust_key
from hamguard_milter.site import Site
from hamguard_store.queries.domains import Party
from hamguard_store.queries.learning import samples
from hamguard_store.queries.log import copies
from hamguard_store.queries.people import rules, senders
from hamguard_store.queries.site import state
from hamguard_store.records import Contact, OpinionKind, Rule

_FOR_GOOD = timedelta(days=36_500)


@dataclass(frozen=True)
class Known:
    """A sender whose mail goes by what the user did, and not by its score."""

    sender: str
    kind: Literal[OpinionKind, "correspondent"]
    wanted: bool


def own_rules(site: Site, db: Connection, user: str) -> list[Rule]:
    names, aliases = _names(site, user), site.options.alias_table
    found = rules.owned_by(db, Party(tuple(names)), aliases.delimiters)
    return [each for each in found if aliases.plain(each.recipient) in names]


def known_senders(site: Site, db: Connection, user: str) -> list[Known]:
    """Whom they wrote to is stored as a hash, so it shows only once that person's mail has gone by it."""
    names = _names(site, user)
    keys = senders.keys_of(db, _with_logins(names))
    known = [
        Known(each.sender, each.kind, each.label == "ham")
        for name in names
        for each in senders.latest_opinions(db, owner=name)
        if opinions.key_of(each) in keys and (each.label == "ham" or each.kind == "choice")
    ]
    for sender in copies.senders_by_reason(db, user, (Reason.CORRESPONDENT, Reason.REPLY)):
        pairs = [(name, form) for name in _with_logins(names) for form in spellings(sender)]
        if any(
            trust_key(*pair, "ham") in keys
            or (correspondent_key(*pair) in keys and trust_key(*pair, "spam") not in keys)
            for pair in pairs
        ):
            known.append(Known(sender, "correspondent", wanted=True))
    deciding: dict[tuple[str, bool], Known] = {}
    for each in sorted(known, key=lambda each: each.kind != "choice"):
        deciding.setdefault((each.sender, each.wanted), each)
    return sorted(deciding.values(), key=lambda each: each.sender)


def forget_sender(site: Site, user: str, sender: str) -> None:
    """Their mail goes by its score again."""
    names, forms = _with_logins(_names(site, user)), spellings(sender)
    with site.store.writing() as db:
        state.lock(db)
        opinions.publish(
            db, [each for form in forms for each in senders.remove_opinions(db, names, sender=form)]
        )
        senders.remove_contacts(db, [correspondent_key(name, form) for name in names for form in forms])


def end_rule(site: Site, user: str, rule_id: int) -> None:
    """The answers that they gave on that sender with the rule, or since, go with it."""
    with site.store.writing() as db:
        if not (rule := next((each for each in own_rules(site, db, user) if each.id == rule_id), None)):
            return
        rules.remove(db, rule.id)
        since, label = rule.created_at + opinions.LIFE, "ham" if rule.kind == "allow" else "spam"
        given = senders.opinions_since(db, since, owner=user, channel=Channel.DIGEST, label=label)
        keys = {each.sample for each in given if each.sample and in_ascii(each.sender) == rule.sender}
        labelled = [key for key, sample in samples.by_ids(db, list(keys)).items() if sample.digest]
    site.recorder.record([Report(key, None, user, Channel.DIGEST) for key in labelled])


def files_bulk(db: Connection, user: str) -> bool:
    return bool(senders.expiries(db, [bulk_key(user)]))


def file_bulk(site: Site, user: str, *, wanted: bool) -> None:
    with site.store.writing() as db:
        if wanted:
            senders.add_contacts(db, [Contact(bulk_key(user), user, site.store.now() + _FOR_GOOD)])
        else:
            senders.remove_contacts(db, [bulk_key(user)])


def _names(site: Site, user: str) -> list[str]:
    return [form for each in site.options.alias_table.addresses_of(user) for form in spellings(each)]


def _with_logins(names: list[str]) -> list[str]:
    """A system user's name has no domain, and what is known under it decides the mail to their address."""
    return list(dict.fromkeys([*names, *(each.partition("@")[0] for each in names)]))
