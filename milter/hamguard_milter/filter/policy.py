"""Deciding for each recipient: rules, traps, replies and correspondents overrule the model."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from hamguard_learner.labels import Label
from hamguard_learner.mail.message import Mail
from hamguard_milter.envelope import mailbox
from hamguard_milter.filter.verdict import Action, Reason, Verdict
from hamguard_milter.live.senders import Senders, correspondent_key, sent_key

RULE_SCORE = 100.0
"""The score, plus or minus, when a rule overturns the model."""


@dataclass(frozen=True, slots=True)
class Ruling:
    label: Label
    reason: Reason
    detail: str


_TRAPPED = Ruling("spam", Reason.TRAP, "It was sent to a spam trap.")
_REPLY = Ruling("ham", Reason.REPLY, "It replies to mail that a user here sent.")
_CORRESPONDENT = Ruling(
    "ham", Reason.CORRESPONDENT, "A recipient wrote to or rescued this authenticated sender."
)


def decide(
    by_model: Verdict,
    mail: Mail,
    authenticated: bool,
    recipients: tuple[str, ...],
    senders: Senders,
    traps: tuple[str, ...],
) -> dict[str, Verdict]:
    """Each recipient's verdict. If none is known, the key is empty and only the site's rules apply."""
    recipients = recipients or ("",)
    if not (senders.rules or len(senders.contacts) or traps):
        return dict.fromkeys(recipients, by_model)
    # A report of this very message says more than who its sender is.
    contacts_count = by_model.reason is not Reason.REPORTED
    is_reply = contacts_count and any(senders.knows(sent_key(each)) for each in mail.references)

    def ruling_for(recipient: str) -> Ruling | None:
        if recipient.lower() in traps:
            return _TRAPPED
        match senders.rule(mail.sender, mailbox(recipient), authenticated):
            case "allow", pattern:
                return Ruling(
                    "ham", Reason.ALLOWED, f"A rule allows {pattern!a}, and the sender is authenticated."
                )
            case "block", pattern:
                return Ruling("spam", Reason.BLOCKED, f"A rule blocks {pattern!a}.")
        if is_reply:
            return _REPLY
        if contacts_count and authenticated and senders.knows(correspondent_key(recipient, mail.sender)):
            return _CORRESPONDENT
        return None

    rulings = {recipient: ruling_for(recipient) for recipient in recipients}
    verdicts = {ruling: _overruled(by_model, ruling) for ruling in set(rulings.values())}
    return {recipient: verdicts[ruling] for recipient, ruling in rulings.items()}


def one_for_all(by_model: Verdict, verdicts: Collection[Verdict]) -> Verdict:
    """All recipients get the same copy. One ruling of ham decides; rulings of spam must be unanimous."""
    ruled = [verdict for verdict in verdicts if verdict != by_model]
    if kept := next((verdict for verdict in ruled if verdict.label == "ham"), None):
        return kept
    return ruled[0] if len(ruled) == len(verdicts) else by_model


def _overruled(verdict: Verdict, ruling: Ruling | None) -> Verdict:
    if ruling is None:
        return verdict
    tests = (*verdict.tests, f"HG_{ruling.reason.upper()}")
    verdict = replace(verdict, reason=ruling.reason, detail=ruling.detail, tests=tests)
    if ruling.label == verdict.label:
        return verdict
    if ruling.label == "spam":
        return replace(verdict, action=Action.JUNK, score=RULE_SCORE)
    return replace(verdict, action=Action.DELIVER, score=-RULE_SCORE)
