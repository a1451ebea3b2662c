"""Fetching the DMARC records that bear on a message."""

import asyncio
from collections.abc import Iterable, Sequence

from hamguard_learner.mail.authentication import AuthResult
from hamguard_learner.mail.domains import registered_domain
from hamguard_milter.checks import dmarc
from hamguard_milter.checks.network.resolver import Resolver
from hamguard_milter.checks.together import Together, outcome


class Policies:
    """The lookups start at once and side by side, so that a sender's slow name server delays no other."""

    def __init__(
        self, together: Together, resolver: Resolver, authors: Sequence[str], vouching: Iterable[str]
    ) -> None:
        """`vouching` are the domains for which SPF or DKIM may pass."""
        self._resolver = resolver
        registered = set(map(registered_domain, authors))
        domains = [*authors, *(each for each in vouching if registered_domain(each) in registered)]
        names = {name for domain in domains for name in dmarc.tree_walk(domain)}
        self._records = {name: together.start(self._tags(name)) for name in names}
        self._existence = {author: together.start(self._exists(author)) for author in authors}

    def evaluate(self, results: Sequence[AuthResult]) -> list[AuthResult]:
        """For each author, once the lookups have ended."""
        published = {
            name: tags for name, task in self._records.items() if (tags := outcome(task)) is not None
        }
        return [
            dmarc.evaluate(author, results, published, exists=outcome(exists) is not False)
            for author, exists in self._existence.items()
        ]

    async def _tags(self, name: str) -> dmarc.Tags:
        return dmarc.tags_in(await self._resolver.texts(f"_dmarc.{name}"))

    async def _exists(self, author: str) -> bool:
        """It is asked only if a record above has a policy for names that do not."""
        for record in asyncio.as_completed([self._records[name] for name in dmarc.tree_walk(author)[1:]]):
            if "np" in (await record or ()):
                return await self._resolver.exists(author)
        return True
