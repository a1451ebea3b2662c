"""What overrules the model: rules, traps, replies and correspondents."""

from dataclasses import dataclass

from hamguard_learner.mail import Mail
from hamguard_milter.envelope import mailbox
from hamguard_milter.filter.verdict import Reason
from hamguard_milter.live.senders import Senders, correspondent_key, sent_key


@dataclass(frozen=True, slots=True)
class Ruling:
    spam: bool
    reason: Reason
    detail: str


def overrule(
    mail: Mail, recipients: tuple[str, ...], senders: Senders, traps: tuple[str, ...], reported: bool
) -> Ruling | None:
    """One ruling for all recipients, or None to leave it to the model. Where they differ, good mail wins."""
    if not (senders.rules or len(senders.contacts) or traps):
        return None
    # A report of this very message says more than who its sender is.
    reply = not reported and any(senders.knows(sent_key(message_id)) for message_id in mail.references)
    rulings = [
        _for_recipient(mail, recipient, senders, traps)
        or _by_contact(mail, recipient, senders, reported, reply)
        for recipient in recipients or ("",)
    ]
    if kept := next((ruling for ruling in rulings if ruling and not ruling.spam), None):
        return kept
    return rulings[0] if all(rulings) else None


def _for_recipient(mail: Mail, recipient: str, senders: Senders, traps: tuple[str, ...]) -> Ruling | None:
    if recipient.lower() in traps:
        return Ruling(True, Reason.TRAP, "It was sent to a spam trap.")
    match senders.rule(mail.sender, mailbox(recipient), mail.authenticated):
        case "allow", pattern:
            return Ruling(
                False, Reason.ALLOWED, f"A rule allows {pattern!a}, and the sender is authenticated."
            )
        case "block", pattern:
            return Ruling(True, Reason.BLOCKED, f"A rule blocks {pattern!a}.")
    return None


def _by_contact(mail: Mail, recipient: str, senders: Senders, reported: bool, reply: bool) -> Ruling | None:
    if reply:
        return Ruling(False, Reason.REPLY, "It replies to mail that a user here sent.")
    if not reported and mail.authenticated and senders.knows(correspondent_key(recipient, mail.sender)):
        return Ruling(
            False, Reason.CORRESPONDENT, "A recipient wrote to or rescued this authenticated sender."
        )
    return None
