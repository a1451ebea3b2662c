"""Allow and block rules, as an administrator lists and changes them."""

import re
from dataclasses import dataclass
from datetime import datetime

from hamguard_learner.errors import HamguardError
from hamguard_milter.feedback.intake import NotFound
from hamguard_milter.live.senders import RuleKind, mailbox
from hamguard_milter.site import Site
from hamguard_store.queries import senders

_SENDER = re.compile(r"(?:[^\s@<>*]{1,64}@)?[\w-]{1,63}(?:\.[\w-]{1,63}){1,16}")
_RECIPIENT = re.compile(r"[^\s@<>*]{1,64}(?:@[\w.-]{1,253})?")


@dataclass(frozen=True)
class Rule:
    id: int
    created_at: datetime
    kind: RuleKind
    sender: str
    """An address, or a domain with all below it."""
    recipient: str
    """Empty for the whole site."""


def add_rule(site: Site, kind: RuleKind, sender: str, recipient: str = "") -> Rule:
    sender, recipient = sender.strip().lower().removeprefix("*").removeprefix("@"), mailbox(recipient)
    if not (_SENDER.fullmatch(sender) and sender.isprintable()):
        raise HamguardError(f"{sender[:80]!a} is neither an address nor a domain.")
    if recipient and not (_RECIPIENT.fullmatch(recipient) and recipient.isprintable()):
        raise HamguardError(f"{recipient[:80]!a} is not a recipient's address.")
    with site.store.writing() as db:
        return Rule(**senders.set_rule(db, kind, sender, recipient, site.now())._asdict())


def remove_rule(site: Site, rule_id: int) -> None:
    with site.store.writing() as db:
        if not senders.remove_rule(db, rule_id):
            raise NotFound(f"There is no rule {rule_id}.")


def list_rules(site: Site) -> list[Rule]:
    with site.store.reading() as db:
        return [Rule(**row._asdict()) for row in senders.all_rules(db)]
