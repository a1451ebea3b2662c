"""Signals: named facts about a message that have a value, and are stored as they were at delivery."""

from collections.abc import Mapping
from enum import StrEnum

Signals = Mapping[str, float]
"""By name. A signal that is absent is not known, which is different from 0."""


class Signal(StrEnum):
    """The values are stored, so they never change. Each of these signals is 1 or 0."""

    SPF_PASS = "spf_pass"
    DKIM_PASS = "dkim_pass"
    DMARC_PASS = "dmarc_pass"
    AUTHENTICATED = "authenticated"
    """The From domain passed DMARC, or DKIM or SPF in alignment."""
