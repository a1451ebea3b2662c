"""What stage 2 weighs: each piece of evidence with its name, its starting weight and its sentence."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from hamguard_learner.features.signals import Signal as S
from hamguard_learner.features.signals import Signals

Inputs = Mapping[str, float]
"""By the name of the evidence. Weights have the same form."""

MEANING, VOTE, PASSAGE, ALONE = "meaning", "vote", "passage", "alone"
FAILED = "failed"
"""The sender was checked and is not verified. Mail that was not checked is neither this nor verified."""
KNOWN = "known"
"""The verified sender's mail has mostly been labelled good."""
RELAYED = "relayed"
"""It seems forwarded, and its name agrees with its domain."""


class Evidence(NamedTuple):
    weight: float
    """On the scale of the words, which give typical ham -7 and typical spam 7."""
    sentence: str
    """For users. `{}` stands for "spam" or "good mail"."""
    when: tuple[str, ...] = ()
    """The signals that must all be yes. Without any, it is the signal of its own name."""
    unless: tuple[str, ...] = ()

    def says(self, *, spam: bool) -> str:
        """Empty if it never speaks for that side."""
        fits = "{}" in self.sentence or (self.weight > 0) == spam
        return self.sentence.format("spam" if spam else "good mail") if fits else ""


_EXCUSED = (S.FORWARDED,)  # Forwarding breaks SPF, and lists break DKIM.

# The weights of what a message shows by itself, and of being verified, were tuned on the starter's sources
# (starter/sources.py). No public mail has the others as they were at delivery, so they are set by judgement.
EVIDENCE: Mapping[str, Evidence] = {
    MEANING: Evidence(5.0, "what it is about is typical of {}"),
    VOTE: Evidence(1.0, "the marked messages that are most like it are {}"),
    # A passage is judged by its whole words alone, and most of the starter's weight is on fragments.
    PASSAGE: Evidence(2.0, "one passage in it reads like spam"),
    ALONE: Evidence(1.0, "its body, an attachment or its hidden text is more like spam than the whole"),
    S.AUTHENTICATED: Evidence(-1.0, "its sender is verified"),
    S.NAME_AGREES: Evidence(-2.0, "the sender's name agrees with its domain", unless=(FAILED,)),
    "accountable": Evidence(-1.0, "it is verified under its own name", (S.AUTHENTICATED, S.NAME_AGREES)),
    S.OWN_LINKS: Evidence(-0.5, "its links stay on the sender's domain"),
    S.ONE_CLICK: Evidence(-0.5, "it offers to unsubscribe in one click", unless=(FAILED,)),
    S.SENDER_HISTORY: Evidence(2.0, "earlier mail from this sender was mostly marked as {}"),
    S.DOMAIN_HISTORY: Evidence(
        1.0, "earlier mail from the sender's domain was mostly marked as {}", unless=(S.FREE_MAIL, S.HOSTED)
    ),
    S.NETWORK_HISTORY: Evidence(1.0, "earlier mail from the same network was mostly marked as {}"),
    "unverified": Evidence(1.5, "its sender could not be verified", (FAILED,), _EXCUSED),
    S.DMARC_FAIL: Evidence(1.0, "it failed the check of its sender's domain (DMARC)", unless=_EXCUSED),
    S.DMARC_QUARANTINE: Evidence(1.0, "the sender's domain asks that such mail be held back"),
    S.SPF_FAIL: Evidence(0.5, "its sender does not vouch for the server (SPF)", unless=_EXCUSED),
    S.DKIM_FAIL: Evidence(0.25, "its signature is broken (DKIM)", unless=_EXCUSED),
    S.UNVERIFIED_OWN: Evidence(0.5, "it claims without proof to be from our own domain", unless=_EXCUSED),
    S.NO_REVERSE_DNS: Evidence(0.5, "the server that sent it has no registered name"),
    S.IP_LISTED: Evidence(3.0, "the server that sent it is on a block list"),
    S.DOMAIN_LISTED: Evidence(3.0, "it links to a site that is on a block list"),
    S.WEAK_LISTING: Evidence(0.25, "it links through a service that spam also uses"),
    S.SPAM_SIGNATURE: Evidence(3.0, "the virus scanner knows it as spam"),
    S.STRAY_BOUNCE: Evidence(3.0, "it returns mail that the recipient did not send"),
    S.FREE_MAIL: Evidence(1.0, "it is from a free mail address, which anyone can get"),
    S.HOSTED: Evidence(3.0, "it is from a hosting service's domain, which anyone can use"),
    S.BRAND_NAME: Evidence(4.0, "it uses a well-known name with a domain that is not that name's"),
    S.SIMILAR_DOMAIN: Evidence(1.0, "the sender's domain differs from ours by one letter"),
    # Trackers and forums write under a colleague's name too, but not from a mailbox that anyone can open.
    S.COLLEAGUE_NAME: Evidence(
        3.0, "it uses a colleague's name with an outside address", unless=(S.FREE_MAIL,)
    ),
    "free_colleague": Evidence(
        10.0, "it uses a colleague's name with a free mail address", (S.COLLEAGUE_NAME, S.FREE_MAIL), (KNOWN,)
    ),
    # Shops share templates too, but they are verified.
    S.IMITATION: Evidence(3.0, "it copies good mail from a different sender"),
    "false_copy": Evidence(
        7.0, "it copies verified mail, and is not verified itself", (S.IMITATION, FAILED), (RELAYED,)
    ),
    S.NAME_HAS_ADDRESS: Evidence(3.0, "the sender's name shows a different address from the real one"),
    S.MIXED_SCRIPTS: Evidence(3.0, "some of its words mix letters from different alphabets"),
    S.RISKY_ATTACHMENT: Evidence(2.0, "it has an attachment of a risky kind"),
    S.UNREADABLE: Evidence(3.0, "some of it could not be read"),
    S.ENCRYPTED_ARCHIVE: Evidence(3.0, "it has an encrypted archive, which cannot be checked"),
    S.MACRO: Evidence(2.0, "an attached document has macros"),
    S.SCRIPT: Evidence(3.0, "an attachment runs a script"),
    S.PASSWORD_FORM: Evidence(5.0, "it has a form that asks for a password"),
    S.QR_CODE: Evidence(1.5, "it has a QR code that leads to a site"),
    S.IMAGE_ONLY: Evidence(1.5, "it is nearly all pictures"),
    S.REPLY_TO_ELSEWHERE: Evidence(1.0, "replies to it would go to a different domain"),
    S.LINK_MISMATCH: Evidence(1.0, "a link names one site and leads to another"),
}
STARTING_WEIGHTS: Inputs = {str(name): each.weight for name, each in EVIDENCE.items()}
WITHOUT_STARTER: Inputs = {**STARTING_WEIGHTS, PASSAGE: 1.0}

_RULES = [(str(name), each.when or (name,), each.unless) for name, each in EVIDENCE.items()]


def signal_inputs(signals: Signals) -> dict[str, float]:
    """A signal that is no, or not known, adds nothing."""
    yes = {name: value for name, value in signals.items() if value}
    derived = {
        FAILED: signals.get(S.AUTHENTICATED) == 0,
        KNOWN: signals.get(S.SENDER_HISTORY, 0) < 0,
        RELAYED: S.FORWARDED in yes and S.NAME_AGREES in yes,
    }
    yes |= {name: 1.0 for name, holds in derived.items() if holds}
    return {
        name: yes[when[0]]
        for name, when, unless in _RULES
        if when[0] in yes and all(map(yes.get, when)) and yes.keys().isdisjoint(unless)
    }


def checked_for(signals: Collection[str]) -> list[str]:
    """The evidence that could have come of checking for these signals."""
    known = {*signals, *([FAILED] if S.AUTHENTICATED in signals else [])}
    return [name for name, when, _ in _RULES if known.issuperset(when)]
