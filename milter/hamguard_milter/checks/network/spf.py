"""SPF (RFC 7208), by pyspf."""

from typing import Any

import spf

from hamguard_learner.mail.authentication import AuthResult
from hamguard_milter.checks.client import IpAddress
from hamguard_milter.checks.network.resolver import Records, Resolver
from hamguard_milter.envelope import domain_of

_Answers = dict[tuple[str, str], Records]
_AS_PYSPF_TAKES_IT = {
    "A": lambda record: record.address,
    "AAAA": lambda record: record.address,
    "MX": lambda record: (record.preference, record.exchange.to_text(omit_final_dot=True)),
    "PTR": lambda record: record.target.to_text(omit_final_dot=True),
    "TXT": lambda record: record.strings,
}


async def check_spf(resolver: Resolver, address: IpAddress, sender: str, helo: str) -> AuthResult:
    """pyspf cannot wait for a lookup. So it runs until it lacks an answer, and again once that has come."""
    local, domain = (sender.rpartition("@")[0], domain_of(sender)) if sender else ("", domain_of(f"@{helo}"))
    if "." not in domain or domain.startswith("["):
        return AuthResult("spf", "none", domain)
    answers: _Answers = {}
    while True:
        try:
            result = _Query(answers, str(address), f"{local or 'postmaster'}@{domain}", helo).check()[0]
        except _Lacking as question:
            answers[question.args] = await resolver.records(*question.args)
        except Exception:  # pyspf does not turn every malformed record into a result.
            return AuthResult("spf", "permerror", domain)
        else:
            return AuthResult("spf", result, domain)


class _Lacking(Exception):
    pass


class _Query(spf.query):  # type: ignore[misc]
    def __init__(self, answers: _Answers, address: str, sender: str, helo: str) -> None:
        super().__init__(address, sender, helo or "unknown")
        self._answers = answers

    def dns(self, name: str, qtype: str, cnames: object = None, ignore_void: bool = False) -> list[Any]:
        if (name, qtype) not in self._answers:
            raise _Lacking(name, qtype)
        found = list(map(_AS_PYSPF_TAKES_IT[qtype], self._answers[name, qtype]))
        self.void_lookups += not (found or ignore_void)
        if self.void_lookups > spf.MAX_VOID_LOOKUPS:
            raise spf.PermError("Too many lookups found nothing")
        return found

    def get_explanation(self, spec: str) -> None:
        """Nobody would read it, so it is not worth a lookup."""
