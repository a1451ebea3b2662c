"""The offences that reading a message has found in it."""

from hamguard_learner.features.signals import Signal
from hamguard_learner.mail.found import Mark
from hamguard_milter.checks.check import Check
from hamguard_milter.checks.findings import Arrival, Findings
from hamguard_milter.checks.together import Aside

_OFFENCES = {
    Mark.EXECUTABLE: "It carries a program: {!a}.",
    Mark.EXCESSIVE: "No honest mail is built like it: {}.",
    Mark.GTUBE: "It holds GTUBE, the test string for spam filters.",
}


class Content(Check):
    async def message(self, arrival: Arrival, aside: Aside) -> Findings:
        marks = arrival.contents.marks.items()
        return Findings(
            offences={Signal(mark): _OFFENCES[mark].format(why) for mark, why in marks if mark in _OFFENCES}
        )
