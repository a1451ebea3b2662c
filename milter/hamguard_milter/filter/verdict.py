"""The verdict on a message, and the filter as the protocols see it."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

from hamguard_learner.labels import JUNK_SCORE, Label, label_for
from hamguard_milter.envelope import Envelope


class Action(StrEnum):
    DELIVER = "deliver"
    JUNK = "junk"
    REJECT = "reject"
    DEFER = "defer"


class Reason(StrEnum):
    """Why a verdict was given. The values appear in X-Hamguard and the API, and are stable."""

    MODEL = "model"
    STARTER = "starter"
    REPORTED = "reported"
    ALLOWED = "allowed"
    BLOCKED = "blocked"
    REPLY = "reply"
    CORRESPONDENT = "correspondent"
    OUTGOING = "outgoing"
    TRAP = "trap"
    UNTRAINED = "untrained"
    UNSCORED = "unscored"
    POLICY = "policy"
    CHECKS = "checks"
    """Only in verdicts that earlier releases logged."""
    EXEMPT = "exempt"
    CHOICE = "choice"
    RECIPIENT = "recipient"


BY_SCORE = {Reason.MODEL, Reason.STARTER, Reason.CHECKS}
NOT_JUDGED = {Reason.OUTGOING, Reason.UNTRAINED, Reason.UNSCORED}
_NOT_THE_MODEL = {Reason.BLOCKED, Reason.TRAP, Reason.POLICY, Reason.CHECKS, Reason.CHOICE, Reason.RECIPIENT}


@dataclass(frozen=True, slots=True)
class Verdict:
    id: str
    action: Action
    reason: Reason
    score: float = 0.0
    """JUNK_SCORE or more exactly when the message is judged spam."""
    model: int | None = None
    tests: tuple[str, ...] = ()
    """Symbols for X-Spam-Status and spamd's SYMBOLS, such as HG_STAGE_2."""
    detail: str = ""
    """The reason as one sentence."""
    shadow: bool = False
    """The judgement is only recorded: the action is DELIVER, whatever the score."""
    bulk: str = ""
    """For good bulk mail: the folder in which users can have it filed."""
    filed: bool = False
    """This copy is for that folder."""
    traced: bool = False
    """It is outgoing, and gets X-Hamguard all the same, as a recipient at this site shares the copy."""
    fields: tuple[tuple[str, str], ...] = ()
    """What the checks add to the header."""
    results_name: str = ""
    """Authentication-Results that came with the message under this name are forged."""
    refusal: str = ""
    """The SMTP reply, if a check has deferred or rejected it."""
    diverted: Mapping[str, Sequence[str]] = field(default_factory=dict, compare=False)
    """The envelope's recipients whose copy is withheld, each with those who take its place."""
    apart: Mapping[str, "Verdict"] = field(default_factory=dict, compare=False)
    """The envelope's recipients who get another verdict than this one."""

    @property
    def label(self) -> Label:
        return label_for(self.score >= JUNK_SCORE)

    @property
    def ruled(self) -> bool:
        """It is spam on other grounds than the model's, so the budget does not cover it."""
        return self.score >= JUNK_SCORE and self.reason in _NOT_THE_MODEL

    def for_recipient(self, recipient: str) -> "Verdict":
        return self.apart.get(recipient, self)


def new_id() -> str:
    """The time, so that the index of ids grows at one end; then random bits for any number of nodes."""
    return f"{int(time.time()):08x}{os.urandom(7).hex()}"


class ReportError(Exception):
    """A report, or mail that is withheld, was not stored, so it must not be acknowledged."""


class Filter(Protocol):
    """The service, as a protocol adapter sees it."""

    async def check_sender(self, envelope: Envelope) -> str:
        """An SMTP reply that refuses the sender, or nothing."""

    async def check_recipient(self, envelope: Envelope, address: str) -> str: ...

    async def check(self, message: bytes, envelope: Envelope) -> Verdict:
        """Classify and log a message. A fault of ours comes back as an UNSCORED verdict, never raised."""

    async def report(self, message: bytes, label: Label | None, reporter: str, channel: str) -> bool:
        """Store a label, or withdraw the reporter's with None. True if that changed anything."""
