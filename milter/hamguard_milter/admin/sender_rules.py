"""Allow and block rules, as an administrator lists and changes them."""

import re

from hamguard_learner.errors import HamguardError, NotFound
from hamguard_milter.envelope import mailbox
from hamguard_store.database import Store
from hamguard_store.queries import senders
from hamguard_store.records import Rule, RuleKind

_SENDER = re.compile(r"(?:[^\s@<>*]{1,64}@)?[\w-]{1,63}(?:\.[\w-]{1,63}){1,16}")
_RECIPIENT = re.compile(r"[^\s@<>*]{1,64}(?:@[\w.-]{1,253})?")


def add_rule(store: Store, kind: RuleKind, sender: str, recipient: str = "") -> Rule:
    sender, recipient = sender.strip().lower().removeprefix("*").removeprefix("@"), mailbox(recipient)
    if not (_SENDER.fullmatch(sender) and sender.isprintable()):
        raise HamguardError(f"{sender[:80]!a} is neither an address nor a domain.")
    if recipient and not (_RECIPIENT.fullmatch(recipient) and recipient.isprintable()):
        raise HamguardError(f"{recipient[:80]!a} is not a recipient's address.")
    with store.writing() as db:
        return senders.set_rule(db, kind, sender, recipient, store.now())


def remove_rule(store: Store, rule_id: int) -> None:
    with store.writing() as db:
        if not senders.remove_rule(db, rule_id):
            raise NotFound(f"There is no rule {rule_id}.")


def list_rules(store: Store) -> list[Rule]:
    with store.reading() as db:
        return senders.all_rules(db)
