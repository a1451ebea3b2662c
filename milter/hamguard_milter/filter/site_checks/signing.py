"""Signing a user's mail with every key of its From domain, so that a new key leaves no gap."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hamguard_milter.checks.check import NOTHING, Check, Passage
from hamguard_milter.checks.findings import Findings
from hamguard_milter.checks.together import Aside
from hamguard_milter.envelope import domain_of, parse_domain
from hamguard_milter.filter.accounts import has_own_from
from hamguard_milter.filter.site_checks.facilities import Facilities

if TYPE_CHECKING:
    from hamguard_milter.signing.keys import Key


class Signing(Check):
    def __init__(self, site: Facilities) -> None:
        self._site = site

    async def judged(self, passage: Passage, aside: Aside) -> Findings:
        mail = passage.mail
        if not (mail and has_own_from(mail, passage.envelope, self._site.options)):
            return NOTHING
        if not (keys := keys_of(self._site.keys, mail.sender)):
            return NOTHING
        from hamguard_milter.signing.fields import signatures

        return Findings(
            fields=tuple(await aside(partial(signatures, passage.message, keys, int(time.time()))))
        )


def keys_of(folder: Path, address: str) -> "list[Key]":
    if folder.exists():
        from hamguard_milter.signing.keys import keys_for  # Slow to import, and many sites have no key.

        with suppress(ValueError):
            return keys_for(folder, parse_domain(domain_of(address)))
    return []
