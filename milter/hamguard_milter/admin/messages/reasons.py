"""The grounds of a verdict as two or three sentences that can be read out to its recipient.

They name nothing of any other message. Each clause stands for points that the score really has in it.
"""

from collections.abc import Sequence
from typing import Protocol

from hamguard_learner.features.attribution import Aspect
from hamguard_learner.features.signals import HISTORIES, Signals
from hamguard_learner.labels import JUNK_SCORE
from hamguard_learner.model.evidence import EVIDENCE, MEANING, VOTE
from hamguard_learner.model.scorer import STARTER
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
    STARTER: "it is like the {} in the public examples that the filter comes with",
}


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
        return f"Its recipients had to share one copy. {verdict.detail}"
    if verdict.reason == Reason.REPORTED:
        return (
            f"The filter took it for {kind}, because this message or a near copy had been marked as that. "
            f"Otherwise it would have passed for {other}."
        )
    if verdict.reason not in BY_SCORE:
        sentences = [f"The filter treated it as {kind}.", verdict.detail, *_unseen(grounds, spam)]
        if grounds and grounds.points:
            alone = other if abs(verdict.score) == RULE_SCORE else f"{kind} too"
            sentences.append(f"By its score alone, it would have been {alone}.")
        return " ".join(sentences)
    scores = f"it scored {printed_score(verdict.score)}, and spam starts at {JUNK_SCORE:.1f}"
    why = _by_score(grounds, signals, spam) if grounds else ["What counted was not recorded at the time."]
    if grounds and grounds.reported and verdict.reason != Reason.CHECKS:
        # What was learned from the label is in its words' points, and may be all of them.
        why = [f"It had learned from this message, or a near copy, being marked as {kind}.", *why[:1]]
    return " ".join([f"The filter took it for {kind}: {scores}.", *why, *_unseen(grounds, spam)])


def _unseen(grounds: Grounds | None, spam: bool) -> list[str]:
    """What the recipient would not find in the text."""
    if not (spam and grounds):
        return []
    sentences = [f"Not all was read, as {grounds.unread}."] if grounds.unread else []
    if grounds.leads:
        site, file = grounds.leads
        sentences.append(
            f"The attachment {file!r} links to {site}." if file else f"The QR code leads to {site}."
        )
    return sentences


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
    return [f"Above all, {first}.", *([f"Also, {', and '.join(others)}."] if others else [])]


def _clause(name: str, grounds: Grounds, signals: Signals, spam: bool) -> str:
    """Empty if the ground cannot be put truly."""
    kind = "spam" if spam else "good mail"
    if name in _LIKE:
        return _LIKE[name].format(kind) + (
            _quoting(grounds.phrases) if name == Aspect.WORDING and spam else ""
        )
    if name == VOTE:
        if not (grounds.neighbours and 2 * grounds.neighbours[spam] > sum(grounds.neighbours)):
            return EVIDENCE[MEANING].says(spam=spam)
        alike, total = grounds.neighbours[spam], sum(grounds.neighbours)
        if total == 1:
            return f"the marked message that is most like it is {kind}"
        count = "all" if alike == total else alike
        return f"{count} of the {total} marked messages that are most like it are {kind}"
    if name in HISTORIES and signals.get(name, 0) * (1 if spam else -1) <= 0:
        return ""  # Earlier releases gave points for a history that was merely less good than usual.
    if name == Aspect.HIDING:
        return "it hides text from the reader" if spam else ""
    return EVIDENCE[name].says(spam=spam) if name in EVIDENCE else ""


def _quoting(phrases: Sequence[str]) -> str:
    return ", as in " + " and ".join(f'"{phrase}"' for phrase in phrases) if phrases else ""
