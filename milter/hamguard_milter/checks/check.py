"""What every check is. `filter/checklist.py` lists them."""

from dataclasses import dataclass

from hamguard_learner.mail.message import Mail
from hamguard_milter.checks.findings import Arrival, Findings
from hamguard_milter.checks.together import Aside
from hamguard_milter.envelope import Envelope

NOTHING = Findings()


@dataclass(frozen=True, slots=True)
class Passage:
    """A message that has its verdict, and is about to be passed on."""

    id: str
    message: bytes
    envelope: Envelope
    mail: Mail | None
    """None if it could not be read."""
    findings: Findings
    score: float
    """Of mail from inside: what it says of its account."""


class Check:
    """It overrides the hooks that it needs. Only mail from a mail server meets any but `message`."""

    waits = False
    """Whether `message` asks another server, and so should run beside the others that do."""

    async def sender(self, envelope: Envelope) -> Findings:
        """At MAIL. It can refuse."""
        return NOTHING

    async def recipient(self, envelope: Envelope, address: str) -> Findings:
        """At each RCPT. It can refuse that recipient."""
        return NOTHING

    async def message(self, arrival: Arrival, aside: Aside) -> Findings:
        """Before scoring. It can give signals and offences."""
        return NOTHING

    async def judged(self, passage: Passage, aside: Aside) -> Findings:
        """After scoring. It can add header fields, or refuse."""
        return NOTHING
