"""Which logged messages are near copies of one."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from hamguard_learner.mail.domains import registered_domain
from hamguard_learner.model.memory import NEAR, band_hashes
from hamguard_milter.envelope import domain_of
from hamguard_milter.live.examples import from_stored
from hamguard_store.queries.log import terms, verdicts
from hamguard_store.records import LoggedVerdict


@dataclass(frozen=True)
class Original:
    row: LoggedVerdict
    sketch: NDArray[np.uint32] | None

    @classmethod
    def of(cls, db: Connection, row: LoggedVerdict) -> Self:
        return cls(row, _sketch(db, row))

    @property
    def terms(self) -> set[str]:
        """Each near copy has one of these."""
        bands = [] if self.sketch is None else band_hashes(self.sketch).tolist()
        return terms.hashed([self.row.id, *map(terms.band_term, bands)])

    def is_like(self, db: Connection, other: LoggedVerdict) -> bool:
        """Phishing copies real mail, so a verified sender's mail is like only that of the same domain."""
        if other.authenticated and _verified_domain(other) != _verified_domain(self.row):
            return False
        if other.id == self.row.id or (other.digest and other.digest == self.row.digest):
            return True
        sketch = None if self.sketch is None else _sketch(db, other)
        return sketch is not None and bool(np.count_nonzero(sketch == self.sketch) >= NEAR)


def _sketch(db: Connection, row: LoggedVerdict) -> NDArray[np.uint32] | None:
    stored = verdicts.features(db, row)
    return from_stored(stored).sketch if stored else None


def _verified_domain(row: LoggedVerdict) -> str:
    return registered_domain(domain_of(row.sender)) if row.authenticated else ""
