"""Something that needs an administrator's attention."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Concern:
    code: str
    message: str
    voids_bound: str = ""
    """If it shows that the bound's assumptions fail: why no bound is shown."""
