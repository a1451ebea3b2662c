"""Who a message is from, as far as telling its copies apart needs."""

import hashlib
from typing import NamedTuple, Self

from hamguard_learner.mail.domains import registered_domain


class Sender(NamedTuple):
    domain: int = 0
    """A hash of the registered domain of From."""
    verified: bool = False

    @classmethod
    def of(cls, address: str, verified: bool) -> Self:
        return cls(name_hash(registered_domain(address.rpartition("@")[2])), verified)


def name_hash(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(name).encode(), digest_size=8).digest(), signed=True)
