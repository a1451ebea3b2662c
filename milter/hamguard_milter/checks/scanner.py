"""What the virus scanner's finds mean: a virus is an offence, and a signature of spam only a signal."""

import logging
import re
from functools import partial

from hamguard_learner.features.signals import Signal
from hamguard_learner.mail.headers import canonical, split_message
from hamguard_learner.mail.mime import read_parts
from hamguard_milter.checks.check import NOTHING, Check
from hamguard_milter.checks.clamd import find_signature
from hamguard_milter.checks.findings import Arrival, Findings
from hamguard_milter.checks.options import CheckOptions
from hamguard_milter.checks.together import Aside, NotKnown, Together, outcome

log = logging.getLogger(__name__)

# Sanesecurity and others publish signatures of spam and phishing for ClamAV, with that as their category.
_SPAM = re.compile(
    r"(?!trojan|worm|win\.)[\w-]+\.(?:com\.)?"
    r"(?:spam(?!bot)|junk|scam|phish|jurlbl|blurl|lott|spear|fraud|hoax)"
    r"|sanesecurity\.(?:img|imgo|hdr|stk|loan|job|dipl|doc|casino|porn|bou|cred)\.",
    re.IGNORECASE,
)


class Scanner(Check):
    def __init__(self, options: CheckOptions) -> None:
        self._options, self.waits = options, bool(options.clamd)
        self._fault = ""

    async def message(self, arrival: Arrival, aside: Aside) -> Findings:
        if not self._options.clamd:
            return NOTHING

        async def scan_files() -> str:
            """clamd stops at its first find, so a line of spam could hide a virus."""
            if not is_spam_signature(first := await whole or ""):
                return first
            for content in await aside(partial(_files, arrival.message)):
                if (name := await self._scan(content)) and not is_spam_signature(name):
                    return name
            return ""

        together = Together()
        whole, files = together.start(self._scan(arrival.message)), together.start(scan_files())
        await together.wait(self._options.seconds)
        if whole.cancelled():
            self._note(f"clamd took longer than checks.seconds, which is {self._options.seconds:g}")
        if (first := outcome(whole)) is None:
            return NOTHING
        if (virus := outcome(files)) is None and first:
            why = f"The virus scanner found {first!a}, and could not scan the files that it carries."
            return Findings(offences={Signal.VIRUS: why})
        offences = {Signal.VIRUS: f"The virus scanner found {virus!a}."} if virus else {}
        return Findings({Signal.SPAM_SIGNATURE: float(is_spam_signature(first))}, offences)

    async def _scan(self, content: bytes) -> str:
        try:
            name = await find_signature(self._options.clamd, content)
        except NotKnown as error:
            self._note(str(error))
            raise
        self._fault = ""
        return name

    def _note(self, fault: str) -> None:
        if fault != self._fault:
            log.warning("Mail is passing without a virus scan: %s", fault)
        self._fault = fault


def is_spam_signature(name: str) -> bool:
    return bool(_SPAM.match(name))


def _files(message: bytes) -> list[bytes]:
    return [each.content() for each in read_parts(split_message(canonical(message))) if each.is_file]
