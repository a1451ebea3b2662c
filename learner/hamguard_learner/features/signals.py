"""Signals: named facts about a message that have a value, and are stored as they were at delivery."""

from collections.abc import Mapping
from enum import StrEnum

Signals = Mapping[str, float]
"""By name. A signal that is absent is not known, which is different from 0."""


class Signal(StrEnum):
    """The values are stored, so they never change. Each signal is 1 or 0, except the histories."""

    SPF_PASS = "spf_pass"
    DKIM_PASS = "dkim_pass"
    DMARC_PASS = "dmarc_pass"
    AUTHENTICATED = "authenticated"
    """The From domain passed DMARC, or DKIM or SPF in alignment."""

    SENDER_HISTORY = "sender_history"
    """From -1, if many of the verified sender's messages are labelled and all as ham, to 1 for spam."""
    DOMAIN_HISTORY = "domain_history"
    NETWORK_HISTORY = "network_history"

    IMITATION = "imitation"
    """It is a near copy of good mail from a verified sender, and not from that sender."""
    COLLEAGUE_NAME = "colleague_name"
    NAME_HAS_ADDRESS = "name_has_address"
    REPLY_TO_ELSEWHERE = "reply_to_elsewhere"
    LINK_MISMATCH = "link_mismatch"
    MIXED_SCRIPTS = "mixed_scripts"
    IMAGE_ONLY = "image_only"
    RISKY_ATTACHMENT = "risky_attachment"


HISTORIES = Signal.SENDER_HISTORY, Signal.DOMAIN_HISTORY, Signal.NETWORK_HISTORY
TRICKS = (
    Signal.IMITATION,
    Signal.COLLEAGUE_NAME,
    Signal.NAME_HAS_ADDRESS,
    Signal.REPLY_TO_ELSEWHERE,
    Signal.LINK_MISMATCH,
    Signal.MIXED_SCRIPTS,
    Signal.IMAGE_ONLY,
    Signal.RISKY_ATTACHMENT,
)
"""The signals that speak against a message whatever it says."""


def fired(signals: Signals) -> list[Signal]:
    """The yes-or-no signals that are yes."""
    return [name for name in Signal if signals.get(name) and name not in HISTORIES]
