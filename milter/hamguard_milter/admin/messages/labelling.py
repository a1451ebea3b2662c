"""Labelling a logged message, or making a rule on its sender, and saying truly what came of that."""

from dataclasses import dataclass
from typing import Self

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError
from hamguard_learner.labels import Label
from hamguard_milter.admin.messages.again import outlook
from hamguard_milter.admin.messages.search import find_verdict
from hamguard_milter.admin.sender_rules import add_rule, describe, ruled_address
from hamguard_milter.envelope import domain_of
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import ADMINISTRATOR, Outcome, Report
from hamguard_milter.feedback.scopes import narrowed
from hamguard_milter.site import Site
from hamguard_store.queries.log import verdicts
from hamguard_store.records import LoggedVerdict, RuleKind, Token

EVERYONE = "*"


@dataclass(frozen=True)
class Speaker:
    name: str = ADMINISTRATOR
    channel: Channel = Channel.REVIEW
    scope: str = ""
    """Whose copies they may act on."""

    @classmethod
    def of(cls, token: Token, channel: Channel = Channel.REVIEW) -> Self:
        return cls(token.name, Channel.DOMAIN if token.domain else channel, token.scope)

    @property
    def domain(self) -> str:
        """Of a domain's administrator."""
        return self.scope[1:] if self.scope.startswith("@") else ""

    def report(self, verdict_id: str, label: Label | None, scope: str = "") -> Report:
        return Report(verdict_id, label, self.name, self.channel, scope=scope or self.scope)


def label_message(site: Site, verdict_id: str, label: Label | None, speaker: Speaker) -> str:
    """None withdraws the speaker's label."""
    find_verdict(site.store, verdict_id, speaker.scope)
    (outcome,) = site.recorder.record([speaker.report(verdict_id, label)])
    return f"{label_in_words(label, outcome)} {outlook(site, verdict_id, speaker.scope)}".strip()


def label_in_words(label: Label | None, outcome: Outcome) -> str:
    return {
        Outcome.HELD: "Your label is held for an administrator, as so many of yours contradict the filter.",
        Outcome.OUTVOTED: f"Marked as {label}, but other people’s labels on it decide what is learned.",
    }.get(outcome, f"Marked as {label}." if label else "Your label is withdrawn.")


def possible_owners(row: LoggedVerdict, speaker: Speaker) -> list[str]:
    """For whom a rule can be made from a message's page, the narrowest first."""
    recipients = [each for each in row.recipients if "@" in each]
    domains = dict.fromkeys(f"@{domain_of(each)}" for each in recipients)
    return [*recipients, *domains, *[EVERYONE] * (not speaker.scope)]


def rule_on_sender_of(site: Site, verdict_id: str, kind: RuleKind, speaker: Speaker, owner: str) -> str:
    """With no owner, it is for the message's one recipient."""
    row, _ = find_verdict(site.store, verdict_id, speaker.scope)
    owner = owner or (row.recipients[0] if len(row.recipients) == 1 else "")
    if owner not in possible_owners(row, speaker):
        raise HamguardError("Choose for whom the rule is.")
    if not ruled_address(row.sender):
        raise HamguardError("This sender’s address is missing or malformed, so no rule can name it alone.")
    with site.store.reading() as db:
        if kind == "block" and may_be_forged(site, db, row):
            raise HamguardError(
                f"This message only claims to be from {row.sender}, so a rule would block the real one. "
                "Mark it as spam."
            )
    owner = "" if owner == EVERYONE else owner
    said = [describe(add_rule(site.store, kind, row.sender, owner, domain=speaker.domain), site.options)]
    if kind == "allow" and not row.authenticated:
        said.append("That applies only when the sender is verified, and in this message the sender was not.")
    scope = owner if owner and not speaker.scope and narrowed(row, owner) else speaker.scope
    return " ".join([*said, outlook(site, verdict_id, scope)]).strip()


def may_be_forged(site: Site, db: Connection, row: LoggedVerdict) -> bool:
    """It has a colleague's address and is not verified, or its From domain has disowned it."""
    ours = {*site.options.checks.own_domains, *(each.domain for each in row.copies)}
    disowned = (verdicts.grounds(db, row) or {}).get("disowned", False)
    return not row.authenticated and (disowned or domain_of(row.sender) in ours)
