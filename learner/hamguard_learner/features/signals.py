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
    SPF_FAIL = "spf_fail"
    DKIM_FAIL = "dkim_fail"
    DMARC_FAIL = "dmarc_fail"
    DMARC_QUARANTINE = "dmarc_quarantine"
    """It fails DMARC, and the domain asks that such mail be held, but not that it be rejected."""
    ARC_PASS = "arc_pass"
    FORWARDED = "forwarded"
    """It came by way of a mailing list or a forwarder, either of which can make honest mail fail."""
    NO_REVERSE_DNS = "no_reverse_dns"
    IP_LISTED = "ip_listed"
    DOMAIN_LISTED = "domain_listed"
    WEAK_LISTING = "weak_listing"
    """A link's domain is listed as one that honest mail uses too, such as a click tracker."""
    SPAM_SIGNATURE = "spam_signature"
    UNVERIFIED_OWN = "unverified_own"
    SIMILAR_DOMAIN = "similar_domain"
    STRAY_BOUNCE = "stray_bounce"
    """It is a bounce of mail that its recipient did not send."""

    GTUBE = "gtube"
    EXECUTABLE = "executable"
    EXCESSIVE = "excessive"
    """Its nesting, or its number of parts, files or header fields, is such as no honest mail has."""
    VIRUS = "virus"
    DMARC_REJECT = "dmarc_reject"
    FORGERY = "forgery"
    LOOKALIKE = "lookalike"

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
    UNREADABLE = "unreadable"
    ENCRYPTED_ARCHIVE = "encrypted_archive"
    MACRO = "macro"
    SCRIPT = "script"
    PASSWORD_FORM = "password_form"
    QR_CODE = "qr_code"

    FREE_MAIL = "free_mail"
    HOSTED = "hosted"
    BRAND_NAME = "brand_name"
    NAME_AGREES = "name_agrees"
    OWN_LINKS = "own_links"
    ONE_CLICK = "one_click"


HISTORIES = Signal.SENDER_HISTORY, Signal.DOMAIN_HISTORY, Signal.NETWORK_HISTORY
YES_OR_NO = tuple(name for name in Signal if name not in HISTORIES)
CONTENT_OFFENCES = Signal.VIRUS, Signal.EXECUTABLE, Signal.EXCESSIVE, Signal.GTUBE
SENDER_OFFENCES = Signal.FORGERY, Signal.DMARC_REJECT, Signal.LOOKALIKE
"""What the fixed policy acts on. No model learns from these."""
STORED_WHEN_FIRED = (
    *CONTENT_OFFENCES,
    *SENDER_OFFENCES,
    Signal.FORWARDED,
    Signal.ARC_PASS,
    Signal.DMARC_QUARANTINE,
    Signal.STRAY_BOUNCE,
)
"""For these, being absent means no."""


def fired(signals: Signals) -> list[Signal]:
    """The yes-or-no signals that are yes."""
    return [name for name in YES_OR_NO if signals.get(name)]
