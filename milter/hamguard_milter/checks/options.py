"""The settings of the checks, in a form that needs no settings library."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class CheckOptions:
    own_domains: tuple[str, ...] = ()
    resolver: str = ""
    """`system`, ADDRESS:PORT, or empty for no lookups."""
    ip_lists: tuple[str, ...] = ()
    domain_lists: tuple[str, ...] = ()
    trusted_relays: tuple[str, ...] = ()
    trusted_forwarders: tuple[str, ...] = ()
    clamd: str = ""
    seconds: float = 3.0
