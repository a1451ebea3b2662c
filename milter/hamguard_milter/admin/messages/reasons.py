"""The grounds of a verdict as two or three sentences that can be read out to its recipient.

They name nothing of any other message. Each clause stands for points that the score really has in it.
"""

from collections.abc import Sequence
from typing import Protocol

from hamguard_learner.features.attribution import Aspect
from hamguard_learner.features.signals import HISTORIES, Signal, Signals
from hamguard_learner.labels import JUNK_SCORE
from hamguard_learner.model.cascade.inputs import MEANING, PASSAGE, VOTE
from hamguard_learner.model.scorer import STARTER, UNFAMILIAR
from hamguard_milter.filter.grounds import CONTENT, Grounds
from hamguard_milter.filter.headers import printed_score
from hamguard_milter.filter.policy import RULE_SCORE
from hamguard_milter.filter.verdict import BY_SCORE, NOT_JUDGED, Reason

_WORTH_SAYING = 0.1
"""The least share of the strongest ground's points that another needs."""

_LIKE = {
    CONTENT: "its wording, sender and layout, taken together, are like those of {}",
    Aspect.WORDING: "its wording is like that of {}",
    Aspect.SENDER: "the sender's name and address are like those of {}",
    Aspect.CLIENT: "the server that sent it is like those that send {}",
    Aspect.LINKS: "its links are like those in {}",
    Aspect.LAYOUT: "it is laid out as {} often is",
    Aspect.HEADER: "its technical headers are written as those of {} often are",
    MEANING: "what it is about is typical of {}",
    STARTER: "it is like the {} in the public examples that the filter comes with",
}
_HISTORY = {
    Signal.SENDER_HISTORY: "earlier mail from this sender was mostly marked as {}",
    Signal.DOMAIN_HISTORY: "earlier mail from the sender's domain was mostly marked as {}",
    Signal.NETWORK_HISTORY: "earlier mail from the same network was mostly marked as {}",
}
_AGAINST = {
    Signal.IP_LISTED: "the server that sent it is on a block list",
    Signal.DOMAIN_LISTED: "it links to a site that is on a block list",
    Signal.SPAM_SIGNATURE: "the virus scanner knows it as spam",
    Signal.IMITATION: "it copies good mail from a different sender",
    Signal.COLLEAGUE_NAME: "it uses a colleague's name with an outside address",
    Signal.DMARC_FAIL: "it failed the check that it really comes from the sender's domain (DMARC)",
    Signal.DMARC_QUARANTINE: "the sender's domain asks that mail which it cannot vouch for be held back",
    Signal.SIMILAR_DOMAIN: "the sender's domain differs from ours by one letter",
    Signal.UNVERIFIED_OWN: "it claims to come from our own domain, and that could not be verified",
    Signal.NAME_HAS_ADDRESS: "the sender's name shows a different address from the real one",
    Signal.LINK_MISMATCH: "a link names one site and leads to another",
    Signal.RISKY_ATTACHMENT: "it has an attachment of a risky kind",
    Signal.MIXED_SCRIPTS: "some of its words mix letters from different alphabets",
    Signal.SPF_FAIL: "it came from a server that its sender does not vouch for (SPF)",
    Signal.DKIM_FAIL: "its signature is broken (DKIM)",
    Signal.NO_REVERSE_DNS: "the server that sent it has no registered name",
    Signal.WEAK_LISTING: "it links through a service that spam also uses",
    Signal.IMAGE_ONLY: "it is nearly all pictures",
    Signal.REPLY_TO_ELSEWHERE: "replies to it would go to a different domain",
}
"""The gravest first."""
_PASSES = {
    Signal.AUTHENTICATED: ("its sender is verified", "its sender could not be verified"),
    Signal.DMARC_PASS: ("its sender is verified", "its sender could not be verified"),
    Signal.DKIM_PASS: ("it has a valid signature", "it has no valid signature"),
    Signal.SPF_PASS: ("its sender vouches for the server", "its sender does not vouch for the server"),
}
_SPAM_ONLY = {Aspect.HIDING: "it hides text from the reader", PASSAGE: "one passage in it reads like spam"}
_UNFAMILIAR = "it is unlike any mail that has been marked here, which is no reason to call it spam"


class Decided(Protocol):
    @property
    def score(self) -> float: ...
    @property
    def reason(self) -> str: ...
    @property
    def detail(self) -> str: ...


def summary(verdict: Decided, grounds: Grounds | None, signals: Signals) -> str:
    """`grounds` is None for a verdict of a release that kept none."""
    spam = verdict.score >= JUNK_SCORE
    kind, other = ("spam", "good mail") if spam else ("good mail", "spam")
    if verdict.reason in NOT_JUDGED:
        return f"The filter did not judge this message. {verdict.detail}"
    if verdict.reason == Reason.RECIPIENT:
        return f"Its recipients had different verdicts. {verdict.detail}"
    if verdict.reason == Reason.REPORTED:
        return (
            f"The filter took it for {kind}, because this message or a near copy had been marked as that. "
            f"Otherwise it would have passed for {other}."
        )
    if verdict.reason not in BY_SCORE:
        sentences = [f"The filter treated it as {kind}.", verdict.detail]
        if grounds and grounds.points:
            alone = other if abs(verdict.score) == RULE_SCORE else f"{kind} too"
            sentences.append(f"By its score alone, it would have been {alone}.")
        return " ".join(sentences)
    scores = f"it scored {printed_score(verdict.score)}, and spam starts at {JUNK_SCORE:.1f}"
    why = _by_score(grounds, signals, spam) if grounds else ["What counted was not recorded at the time."]
    if grounds and grounds.reported and verdict.reason != Reason.CHECKS:
        # What was learned from the label is in its words' points, and may be all of them.
        why = [f"It had learned from this message, or a near copy, being marked as {kind}.", *why[:1]]
    return " ".join([f"The filter took it for {kind}: {scores}.", *why])


def _by_score(grounds: Grounds, signals: Signals, spam: bool) -> list[str]:
    towards = {name: points if spam else -points for name, points in grounds.points.items()}
    if towards.get(VOTE, 0) > 0 and towards.get(MEANING, 0) > 0:
        towards[VOTE] += towards.pop(MEANING)  # Both come from the labelled mail that is nearest in meaning.
    least = max(_WORTH_SAYING * max(towards.values(), default=0), 0.01)
    names = sorted((name for name in towards if towards[name] >= least), key=lambda name: -towards[name])
    clauses = list(dict.fromkeys(filter(None, (_clause(name, grounds, signals, spam) for name in names))))
    if not clauses:
        other = "good mail" if spam else "spam"
        some = min(towards.values(), default=0) < -1
        return [f"Some of it is like {other}, but not enough." if some else f"Little in it is like {other}."]
    first, *others = clauses[:3]
    sentences = [f"Above all, {first}."]
    if others:
        sentences.append(f"Also, {', and '.join(others)}.")
    elif spam and (noticed := [clause for name, clause in _AGAINST.items() if _idle(name, grounds, signals)]):
        sentences.append(f"It played no part in the score that {noticed[0]}.")
    return sentences


def _idle(name: str, grounds: Grounds, signals: Signals) -> bool:
    return bool(signals.get(name)) and name not in grounds.points


def _clause(name: str, grounds: Grounds, signals: Signals, spam: bool) -> str:
    """Empty if the ground cannot be put truly, as when a signal counts only by being absent."""
    kind, value = "spam" if spam else "good mail", signals.get(name, 0.0)
    if name in _LIKE:
        return _LIKE[name].format(kind) + (
            _quoting(grounds.phrases) if name == Aspect.WORDING and spam else ""
        )
    if name == VOTE:
        if not (grounds.neighbours and 2 * grounds.neighbours[spam] > sum(grounds.neighbours)):
            return _LIKE[MEANING].format(kind)
        alike, total = grounds.neighbours[spam], sum(grounds.neighbours)
        if total == 1:
            return f"the marked message that is most like it is {kind}"
        count = "all" if alike == total else alike
        return f"{count} of the {total} marked messages that are most like it are {kind}"
    if name in HISTORIES:
        return _HISTORY[Signal(name)].format(kind) if value and (value > 0) == spam else ""
    if name in _PASSES:
        return _PASSES[Signal(name)][spam] if bool(value) != spam else ""
    if spam:
        return _SPAM_ONLY.get(name) or (_AGAINST[Signal(name)] if value and name in _AGAINST else "")
    return _UNFAMILIAR if name == UNFAMILIAR else ""


def _quoting(phrases: Sequence[str]) -> str:
    return ", as in " + " and ".join(f'"{phrase}"' for phrase in phrases) if phrases else ""
