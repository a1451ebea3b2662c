"""A verdict in words: what decided, and on which evidence."""

import re
from collections import defaultdict
from dataclasses import dataclass, fields, replace

from sqlalchemy import Connection

from hamguard_learner.features.attribution import Aspect
from hamguard_learner.features.origin import Origin
from hamguard_learner.features.signals import Signal, Signals
from hamguard_learner.features.vector import Features
from hamguard_learner.labels import JUNK_SCORE, Label, label_for
from hamguard_learner.model.evidence import EVIDENCE, MEANING, VOTE
from hamguard_learner.model.scorer import STARTER
from hamguard_milter.admin.messages.again import logged_features, stand_in
from hamguard_milter.admin.messages.reasons import summary
from hamguard_milter.admin.messages.search import find_verdict
from hamguard_milter.envelope import Envelope, domain_of
from hamguard_milter.feedback.scopes import by_outcome
from hamguard_milter.figures.rates import some
from hamguard_milter.filter.grounds import CONTENT, Grounds
from hamguard_milter.filter.pipeline import Pipeline
from hamguard_milter.filter.verdict import Verdict
from hamguard_store.database import Store
from hamguard_store.queries.learning import samples
from hamguard_store.queries.log import verdicts
from hamguard_store.records import LoggedVerdict

STRONGEST = 12
_OUTCOMES = 3
"""How many of a message's verdicts its summary has."""
_FRAGMENT = re.compile(r'(?:([\w-]+) )?(text|pattern) (".{4}")')
_NAMES = {
    CONTENT: "its wording, sender and layout",
    Aspect.WORDING: "its wording",
    Aspect.SENDER: "its sender's name and address",
    Aspect.CLIENT: "the server that sent it",
    Aspect.LINKS: "its links",
    Aspect.HIDING: "hidden text and characters",
    Aspect.LAYOUT: "its layout and attachments",
    Aspect.HEADER: "its other headers",
    MEANING: "its meaning, beyond what its words say",
    VOTE: "the labelled messages nearest in meaning",
    Signal.SENDER_HISTORY: "how this sender's mail was labelled",
    Signal.DOMAIN_HISTORY: "how this domain's mail was labelled",
    Signal.NETWORK_HISTORY: "how this network's mail was labelled",
    # Only verdicts that earlier releases logged have these.
    STARTER: "the starter's opinion",
    "unfamiliar": "it resembles no labelled mail, and the starter takes it for good",
    Signal.SPF_PASS: "the SPF result",
    Signal.DKIM_PASS: "the DKIM result",
    Signal.DMARC_PASS: "the DMARC result",
}


@dataclass(frozen=True)
class Evidence:
    feature: str
    points: float
    """Towards spam if positive."""


@dataclass(frozen=True)
class Relative:
    """A labelled message that voted on the verdict, or whose report it follows."""

    sample: int
    label: Label
    sender: str
    subject: str


@dataclass(frozen=True)
class Apart:
    """A recipient who got another verdict."""

    recipient: str
    action: str
    reason: str
    spam: bool | None
    shadow: bool
    ruled: bool
    score: float
    detail: str


@dataclass(frozen=True)
class Explained:
    """Where recipients got different verdicts, this is one of spam, and `apart` has the others."""

    verdict: Label
    score: float
    reason: str
    detail: str
    model: int | None
    summary: str
    """A few plain sentences. Like `grounds` and the fields above, they stay as they were at delivery."""
    grounds: tuple[Evidence, ...]
    id: str | None = None
    apart: tuple[Apart, ...] = ()
    current_model: int | None = None
    """The fields from here on come from this model, which may not be the one that gave the verdict."""
    current_score: float | None = None
    stage: str | None = None
    evidence: tuple[Evidence, ...] = ()
    unnamed_points: float = 0.0
    """The sum of the evidence that cannot be put in words, because the message's text is not kept."""
    neighbours: tuple[Relative, ...] = ()
    report: Relative | None = None


def explain_message(store: Store, pipeline: Pipeline, message: bytes, envelope: Envelope) -> Explained:
    classified = pipeline.classify_now(message, envelope)
    verdict, mail, features = classified.verdict, classified.mail, classified.features
    explained = _as_decided(verdict, classified.grounds, features.signals if features else {})
    if not (mail and features and pipeline.snapshot):
        return explained
    names = pipeline.extractor.names(message, Origin(envelope.client_address, envelope.helo))
    domains = set(map(domain_of, envelope.recipients))
    domain = domains.pop() if len(domains) == 1 else ""
    with store.reading() as db:
        return _with_evidence(db, explained, pipeline, features, mail.digest, names, domain)


def explain_verdict(store: Store, pipeline: Pipeline, verdict_id: str, scope: str = "") -> Explained:
    """With a scope, as it was for them, and with nothing from any other message."""
    row, stored = find_verdict(store, verdict_id, scope)
    with store.reading() as db:
        explained, features = at_delivery(db, row), logged_features(db, row, pipeline.extractor)
        if features is None:
            return explained
        # Features are hashes. Only what is kept of this very message may put names to them.
        text = stored.message or stand_in(row)
        names = pipeline.extractor.names(text, Origin(row.client_address, row.helo))
        domain = by_outcome(row)[0].copies[0].domain
        explained = _with_evidence(db, explained, pipeline, features, row.digest, names, domain)
    return replace(explained, neighbours=(), report=None) if scope else explained


def at_delivery(db: Connection, row: LoggedVerdict) -> Explained:
    stored, outcomes = verdicts.features(db, row), by_outcome(row)

    def explained(own: LoggedVerdict) -> Explained:
        grounds = verdicts.grounds(db, own)
        signals = stored.signals if stored else {}
        found = _as_decided(own, None if grounds is None else Grounds(**grounds), signals)
        whose = f"For {some(own.recipients)}: " * (len(outcomes) > 1)
        shadow = " Shadow mode delivered it all the same." * bool(own.shadow and own.spam)
        return replace(found, verdict=label_for(bool(own.spam)), summary=whose + found.summary + shadow)

    first, *others = map(explained, outcomes[:_OUTCOMES])
    apart = (
        Apart(**{field.name: getattr(copy, field.name) for field in fields(Apart)})
        for own in outcomes[1:]
        for copy in own.copies
    )
    said = " ".join(each.summary for each in (first, *others))
    return replace(first, id=row.id, summary=said, apart=tuple(dict.fromkeys(apart)))


def _as_decided(verdict: Verdict | LoggedVerdict, grounds: Grounds | None, signals: Signals) -> Explained:
    points = [_named(name, each) for name, each in grounds.points.items()] if grounds else []
    return Explained(
        label_for(verdict.score >= JUNK_SCORE),
        verdict.score,
        verdict.reason,
        verdict.detail,
        verdict.model,
        summary(verdict, grounds, signals),
        tuple(sorted(points, key=_strength)),
    )


def _named(name: str, points: float) -> Evidence:
    if name in _NAMES:
        return Evidence(_NAMES[name], points)
    evidence = EVIDENCE[name]
    # Earlier releases also gave points for a signal that was absent.
    return Evidence(evidence.says(spam=points > 0) or f"it is not so that {evidence.sentence}", points)


def _with_evidence(
    db: Connection,
    explained: Explained,
    pipeline: Pipeline,
    features: Features,
    digest: str,
    names: dict[int, str],
    domain: str,
) -> Explained:
    live, budget = pipeline.snapshot, pipeline.options.domain_budgets.get(domain, 0)
    if live is None or (scorer := live.scorer_at(budget)) is None:
        return explained
    found = scorer.explain(features, digest, domain)
    named = [Evidence(names[index], points) for index, points in found.evidence if points and index in names]
    named += [_named(name, points) for name, points in found.additions.items()]
    keys = [key for key, _ in found.neighbours]
    relatives = {
        key: Relative(key, row.label, row.sender, row.subject)
        for key, row in samples.by_ids(db, [*keys, found.report or 0]).items()
        if row.label
    }
    return replace(
        explained,
        current_model=live.model_id,
        current_score=found.judgement.score,
        stage=found.judgement.stage,
        evidence=tuple(_strongest(named)),
        unnamed_points=sum(points for index, points in found.evidence if index not in names),
        neighbours=tuple(relatives[key] for key in keys if key in relatives),
        report=relatives.get(found.report or 0),
    )


def _strongest(evidence: list[Evidence]) -> list[Evidence]:
    """A run of four characters says little, so the runs of each header and of the body are summed."""
    whole, sums, runs = [], [], defaultdict(list)
    for each in evidence:
        if fragment := _FRAGMENT.fullmatch(each.feature):
            aspect = "spelling" if fragment[2] == "text" else "form"
            runs[f"{aspect} of the {fragment[1] or 'body'}"].append((each.points, fragment[3]))
        else:
            whole.append(each)
    for source, parts in runs.items():
        total = sum(points for points, _ in parts)
        telling = [text for _, text in sorted(parts, reverse=total > 0)[:3]]
        sums.append(Evidence(f"{source}, as in {', '.join(telling)}", total))
    # Sums outweigh single words, and would crowd them out.
    sums = sorted(sums, key=_strength)[: STRONGEST // 3]
    whole.sort(key=_strength)
    return sorted(sums + whole[: STRONGEST - len(sums)], key=_strength)


def _strength(evidence: Evidence) -> float:
    return -abs(evidence.points)
