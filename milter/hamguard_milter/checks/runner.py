"""Running the checks on a message. With no resolver and no scanner, none of them waits."""

import logging
from typing import TYPE_CHECKING

from hamguard_milter.checks.clamd import find_virus
from hamguard_milter.checks.findings import Arrival, Findings, conclude
from hamguard_milter.checks.options import CheckOptions
from hamguard_milter.checks.together import Aside, NotKnown, Together, inline, outcome

if TYPE_CHECKING:
    from hamguard_milter.checks.network.lookups import Lookups

log = logging.getLogger(__name__)


class Checks:
    """One for each process, as it remembers what DNS has answered."""

    def __init__(self, options: CheckOptions) -> None:
        self._options = options
        self._scanner_fault = ""
        self._lookups: Lookups | None = None
        if options.resolver:
            from hamguard_milter.checks.network import lookups  # Its libraries take 0.2 s to import.

            self._lookups = lookups.Lookups(options)

    async def run(self, arrival: Arrival, aside: Aside = inline) -> Findings:
        """Never raises for a check, and takes no longer than the deadline."""
        together = Together()
        collect = self._lookups.start(together, arrival, aside) if self._lookups else None
        scan = together.start(self._scan(arrival.message)) if self._options.clamd else None
        await together.wait(self._options.seconds)
        if scan and scan.cancelled():
            self._note_scanner(f"clamd took longer than checks.seconds, which is {self._options.seconds:g}")
        results, signals = collect() if collect else (arrival.mail.authentication, {})
        return conclude(arrival, results, signals, outcome(scan) or "")

    async def _scan(self, message: bytes) -> str:
        try:
            virus = await find_virus(self._options.clamd, message)
        except NotKnown as error:
            self._note_scanner(str(error))
            raise
        self._scanner_fault = ""
        return virus

    def _note_scanner(self, fault: str) -> None:
        if fault != self._scanner_fault:
            log.warning("Mail is passing without a virus scan: %s", fault)
        self._scanner_fault = fault
