"""Running each hook of the checks, and putting their findings together."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

from hamguard_milter.checks.check import NOTHING, Check, Passage
from hamguard_milter.checks.findings import Arrival, Findings
from hamguard_milter.checks.together import Aside, inline
from hamguard_milter.envelope import Envelope

log = logging.getLogger(__name__)


class Checks:
    """One for each process, as checks remember what they have looked up."""

    def __init__(self, checks: Sequence[Check]) -> None:
        self._checks = checks

    async def sender(self, envelope: Envelope) -> Findings:
        return await self._in_turn(lambda check: check.sender(envelope))

    async def recipient(self, envelope: Envelope, address: str) -> Findings:
        return await self._in_turn(lambda check: check.recipient(envelope, address))

    async def message(self, arrival: Arrival, aside: Aside = inline) -> Findings:
        """A fault here is raised, since the message must not look better for it."""
        found = [await check.message(arrival, aside) for check in self._checks if not check.waits]
        if waiting := [check.message(arrival, aside) for check in self._checks if check.waits]:
            found += await asyncio.gather(*waiting)
        whole = reduce(or_, found, NOTHING)
        return replace(whole, signals={**whole.signals, **dict.fromkeys(whole.offences, 1.0)})

    async def judged(self, passage: Passage, aside: Aside = inline) -> Findings:
        return await self._in_turn(lambda check: check.judged(passage, aside))

    async def _in_turn(self, hook: Callable[[Check], Awaitable[Findings]]) -> Findings:
        """Up to the first refusal. A check that fails stops no mail."""
        found = NOTHING
        for check in self._checks:
            try:
                found |= await hook(check)
            except Exception:
                log.exception("The check %s failed, so the mail passes without it", type(check).__name__)
            if found.refusal:
                break
        return found
