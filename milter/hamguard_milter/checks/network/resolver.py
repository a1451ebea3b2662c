"""DNS lookups that wait without holding up other mail, and are remembered."""

import time
from collections import OrderedDict
from contextlib import suppress
from typing import Any

import dns.asyncresolver
import dns.exception
import dns.name
import dns.resolver

from hamguard_milter.checks.together import NotKnown

REMEMBERED = 20_000
LONGEST_SECONDS = 3600
ABSENCE_SECONDS = 60
FAILURE_SECONDS = 20
"""So that a list or a domain whose servers are down does not make every message wait for the deadline."""

Records = tuple[Any, ...]


class Resolver:
    def __init__(self, server: str, seconds: float) -> None:
        """`server` is `system` or ADDRESS:PORT, and `seconds` the deadline of all of a message's checks."""
        self._resolver = dns.asyncresolver.Resolver(configure=False)
        if server == "system":
            with suppress(dns.resolver.NoResolverConfiguration):  # Every lookup then fails, and says why.
                self._resolver = dns.asyncresolver.Resolver()
        else:
            host, _, port = server.rpartition(":")
            self._resolver.port, self._resolver.nameservers = int(port), [host.strip("[]")]
        self._resolver.use_edns(payload=1232)
        # Two tries, which end before the deadline, so that a failure is remembered.
        self._resolver.timeout, self._resolver.lifetime = 0.4 * seconds, 0.8 * seconds
        self._answers: OrderedDict[tuple[str, str], tuple[float, Records | str | None]] = OrderedDict()

    async def records(self, name: str, kind: str) -> Records:
        """dnspython's records; none if there are surely none. Raises NotKnown if DNS does not say."""
        return await self._answer(name, kind) or ()

    async def exists(self, name: str) -> bool:
        """RFC 8020: a name with no address may still have other records, or names below it."""
        return await self._answer(name, "A") is not None

    async def texts(self, name: str) -> list[bytes]:
        return [b"".join(record.strings) for record in await self.records(name, "TXT")]

    async def addresses(self, name: str, version: int = 4) -> list[str]:
        return [record.address for record in await self.records(name, "A" if version == 4 else "AAAA")]

    async def _answer(self, name: str, kind: str) -> Records | None:
        """None if there is no such name."""
        key = name.lower().rstrip("."), kind
        until, answer = self._answers.get(key, (0.0, ()))
        if until <= time.monotonic():
            seconds, answer = await self._ask(*key)
            self._answers[key] = time.monotonic() + seconds, answer
            if len(self._answers) > REMEMBERED:
                self._answers.popitem(last=False)
        if isinstance(answer, str):
            raise NotKnown(answer)
        return answer

    async def _ask(self, name: str, kind: str) -> tuple[float, Records | str | None]:
        """For how long the answer holds; and its records, or why there is no answer."""
        try:
            question = dns.name.from_text(name)
        except (dns.exception.DNSException, ValueError):
            return ABSENCE_SECONDS, None
        try:
            answer = await self._resolver.resolve(question, kind)
        except dns.resolver.NXDOMAIN as error:
            return ABSENCE_SECONDS, None if error.canonical_name == question else ()
        except dns.resolver.NoAnswer:
            return ABSENCE_SECONDS, ()
        except dns.exception.Timeout:
            return FAILURE_SECONDS, "The resolver did not answer in time."
        except (dns.exception.DNSException, OSError) as error:
            return FAILURE_SECONDS, str(error)
        return min(answer.expiration - time.time(), LONGEST_SECONDS), tuple(answer)
