"""SPF (RFC 7208), by pyspf."""

from collections.abc import Awaitable, Sequence
from typing import Any

import spf

from hamguard_milter.checks.client import IpAddress
from hamguard_milter.checks.network.resolver import Records, Resolver

_Answers = dict[tuple[str, str], Records]
_CLIENT_NAMES = "", "PTR"
_AS_PYSPF_TAKES_IT = {
    "A": lambda record: record.address,
    "AAAA": lambda record: record.address,
    "MX": lambda record: (record.preference, record.exchange.to_text(omit_final_dot=True)),
    "TXT": lambda record: record.strings,
}


async def check_spf(
    resolver: Resolver, address: IpAddress, sender: str, helo: str, names: Awaitable[Sequence[str] | None]
) -> str:
    """pyspf cannot wait for a lookup. So it runs until it lacks an answer, and again once that has come.

    `names` are the client's own. It runs their name servers, so a fault there is only no match (section 5.5).
    """
    domain = sender.rpartition("@")[2]
    if "." not in domain or domain.startswith("["):
        return "none"
    answers: _Answers = {}
    while True:
        try:
            return str(_Query(answers, str(address), sender, helo).check()[0])
        except _Lacking as question:
            if question.args == _CLIENT_NAMES:
                answers[_CLIENT_NAMES] = tuple(await names or ())
            else:
                answers[question.args] = await resolver.records(*question.args)
        except Exception:  # pyspf does not turn every malformed record into a result.
            return "permerror"


class _Lacking(Exception):
    pass


class _Query(spf.query):  # type: ignore[misc]
    void_lookups: int

    def __init__(self, answers: _Answers, address: str, sender: str, helo: str) -> None:
        super().__init__(address, sender, helo or "unknown")
        self._answers = answers

    def dns(self, name: str, qtype: str, cnames: object = None, ignore_void: bool = False) -> list[Any]:
        found = list(map(_AS_PYSPF_TAKES_IT[qtype], self._answer(name, qtype)))
        # A host with no IPv6 address is no fault of the record's.
        self.void_lookups += not (found or ignore_void or qtype == "AAAA")
        if self.void_lookups > spf.MAX_VOID_LOOKUPS:
            raise spf.PermError("Too many lookups found nothing")
        return found

    def dns_mx(self, domainname: str) -> list[str]:
        """Section 4.6.4 counts the terms that find nothing, and pyspf each host."""
        hosts = self.dns(domainname, "MX")
        if len(hosts) > spf.MAX_MX:
            raise spf.PermError("Too many MX records")
        return [address for _, host in hosts if host for address in self.dns(host, self.A, ignore_void=True)]

    def validated_ptrs(self) -> list[str]:
        return list(self._answer(*_CLIENT_NAMES))

    def get_explanation(self, spec: str) -> None:
        """Nobody would read it, so it is not worth a lookup."""

    def _answer(self, name: str, kind: str) -> Records:
        if (name, kind) not in self._answers:
            raise _Lacking(name, kind)
        return self._answers[name, kind]
