"""Reading reported messages as delivery would have, with what can still be known of their senders."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from hamguard_learner.errors import HamguardError
from hamguard_learner.features.extractor import Extractor
from hamguard_learner.features.origin import Origin
from hamguard_learner.features.signals import Signal, Signals
from hamguard_learner.features.vector import Features
from hamguard_learner.mail.old_filter import unwrapped
from hamguard_milter.checks.findings import Arrival
from hamguard_milter.checks.imported import SIGNED, as_arrived, last_verifier, stated_signals
from hamguard_milter.checks.options import CheckOptions
from hamguard_store.database import Store
from hamguard_store.queries.log import verdicts

if TYPE_CHECKING:
    from hamguard_milter.checks.network.keyring import Keyring


@dataclass(frozen=True)
class Reader:
    """One for each import, as it remembers DKIM keys."""

    store: Store
    checks: CheckOptions
    authserv_ids: tuple[str, ...]
    """Whose results give signals. The word features follow the extractor's id alone, as live mail's do."""

    def read(
        self, messages: Sequence[tuple[bytes, Origin]], extractor: Extractor
    ) -> list[tuple[Arrival, Features]]:
        read = [self._read(message, origin, extractor) for message, origin in messages]
        signed = self._signed([each for each, known in read if Signal.AUTHENTICATED not in known.signals])
        return [(each, _with(known, SIGNED) if id(each) in signed else known) for each, known in read]

    def _read(self, message: bytes, origin: Origin, extractor: Extractor) -> tuple[Arrival, Features]:
        if not message.strip():
            raise HamguardError("The reported message is empty.")
        parsed, trusted = extractor.parse(message), self.authserv_ids
        # Mail that we judged is learned as we saw it. Anyone can dress spam up as another filter's report.
        if not parsed.mail.judged and (original := unwrapped(message)) is not message:
            # If the verifier saw the report, it did not remove forged results from what is inside.
            trusted = () if last_verifier(parsed.fields, trusted) else trusted
            message, parsed, origin = original, extractor.parse(original), Origin()
        arrival = as_arrived(message, parsed, trusted)
        return arrival, _with(extractor.features_of(parsed, origin), stated_signals(arrival))

    def _signed(self, arrivals: Sequence[Arrival]) -> set[int]:
        """The `id` of each that its author signed. Copies share a digest, and not always a signature."""
        arrivals = [each for each in arrivals if b"dkim-signature" in each.contents.fields]
        if not (arrivals and self.checks.resolver):
            return set()
        with self.store.reading() as db:
            unseen = [each for each in arrivals if not verdicts.earliest(db, each.mail.digest)]
        passes = self._keyring.signed_by_author(unseen)
        return {id(each) for each, passed in zip(unseen, passes, strict=True) if passed}

    @cached_property
    def _keyring(self) -> "Keyring":
        from hamguard_milter.checks.network.keyring import Keyring  # It takes 0.2 s to import.

        return Keyring(self.checks.resolver, self.checks.seconds)


def _with(features: Features, checked: Signals) -> Features:
    signals = {**features.signals, **checked}
    sender = features.sender._replace(verified=bool(signals.get(Signal.AUTHENTICATED)))
    return replace(features, signals=signals, sender=sender)
