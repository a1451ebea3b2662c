"""A verdict in words: what decided, and on which evidence."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from sqlalchemy import Connection

from hamguard_learner.errors import NotFound
from hamguard_learner.features.vector import FEATURE_VERSION, Features
from hamguard_learner.labels import Label
from hamguard_learner.mail import Origin, name_features
from hamguard_milter.envelope import Envelope
from hamguard_milter.filter.pipeline import classify, origin_of
from hamguard_milter.live.options import Options
from hamguard_milter.live.senders import Senders
from hamguard_milter.live.snapshot import Snapshot
from hamguard_store.database import Store
from hamguard_store.queries import samples, verdicts

STRONGEST = 12
NAMING_SAMPLES = 5000
_FRAGMENT = re.compile(r'(?:([\w-]+) )?(text|pattern) (".{4}")')


@dataclass(frozen=True)
class Evidence:
    feature: str
    points: float
    """Towards spam if positive."""


@dataclass(frozen=True)
class Relative:
    """A labelled message that had a say."""

    sample: int
    label: Label
    sender: str
    subject: str


@dataclass(frozen=True)
class Explained:
    verdict: Label
    score: float
    reason: str
    detail: str
    model: int | None
    current_model: int | None = None
    """The rest is this model's view of the message today, which for a logged verdict may differ."""
    current_score: float | None = None
    stage: str | None = None
    evidence: tuple[Evidence, ...] = ()
    unnamed_points: float = 0.0
    """The sum of the evidence that cannot be put in words, because the message's text is not kept."""
    neighbours: tuple[Relative, ...] = ()
    report: Relative | None = None


def explain_message(
    store: Store, live: Snapshot, senders: Senders, options: Options, message: bytes, envelope: Envelope
) -> Explained:
    classified = classify(message, envelope, live, senders, options)
    verdict, mail = classified.verdict, classified.mail
    explained = Explained(verdict.label, verdict.score, verdict.reason, verdict.detail, verdict.model)
    if mail is None:
        return explained
    names = name_features(message, origin_of(envelope, options), options.scan_bytes)
    with store.reading() as db:
        return _with_evidence(db, explained, live, mail.features, mail.digest, names)


def explain_verdict(store: Store, live: Snapshot, options: Options, verdict_id: str) -> Explained:
    with store.reading() as db:
        row = verdicts.by_id(db, verdict_id)
        if row is None:
            raise NotFound(f"There is no verdict {verdict_id!a}. It may have expired.")
        explained = Explained("spam" if row.spam else "ham", row.score, row.reason, row.detail, row.model)
        stored = verdicts.features(db, row)
        if stored is None or stored.feature_version != FEATURE_VERSION:
            return explained
        sample = samples.by_digest(db, row.digest)
        message = samples.message(db, sample.id) if sample else None
        origin = Origin(row.client_address, row.helo, options.authserv_id)
        features = Features.from_bytes(stored.features)
        if message is None:
            # Features are hashes, but labelled mail that shares one can put a name to it.
            names = name_features(f"From: {row.sender}\nSubject: {row.subject}\n\n".encode(), origin)
            names = _names_from_samples(db, live, features, row.digest) | names
        else:
            names = name_features(message, origin, options.scan_bytes)
        return _with_evidence(db, explained, live, features, row.digest, names)


def _names_from_samples(db: Connection, live: Snapshot, features: Features, digest: str) -> dict[int, str]:
    if live.scorer is None:
        return {}
    wanted = np.array([index for index, _ in live.scorer.explain(features, digest).evidence[:STRONGEST]])
    names: dict[int, str] = {}
    for key, stored in samples.recent_features(db, NAMING_SAMPLES):
        indices = Features.from_bytes(stored.features).indices
        shared = indices.searchsorted(wanted, "right") > indices.searchsorted(wanted)
        if shared.any() and (message := samples.message(db, key)):
            names |= name_features(message)
            wanted = wanted[~shared]
        if not len(wanted):
            break
    return names


def _with_evidence(
    db: Connection,
    explained: Explained,
    live: Snapshot,
    features: Features,
    digest: str,
    names: dict[int, str],
) -> Explained:
    if live.scorer is None:
        return explained
    found = live.scorer.explain(features, digest)
    named = [Evidence(names[index], points) for index, points in found.evidence if points and index in names]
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
    """Runs of four characters say little one by one, so each source's are given as one."""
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
    return sorted(sums + whole[: STRONGEST - len(sums)], key=_strength)


def _strength(evidence: Evidence) -> float:
    return -abs(evidence.points)
