"""Taking an index through a sandbox. A hold-out is a replay in which nobody gives feedback."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from hamguard_learner.errors import HamguardError
from hamguard_learner.labels import Label
from hamguard_learner.mail.mailboxes import Entry, Index
from hamguard_learner.model.example import MIN_LABELS
from hamguard_learner.model.threshold.calibration import Calibration
from hamguard_milter.evaluation.plan import Plan, require_both
from hamguard_milter.evaluation.sandbox import Retrain, Sandbox
from hamguard_milter.evaluation.users import Users
from hamguard_milter.filter.pipeline import Classified
from hamguard_milter.filter.verdict import Verdict
from hamguard_milter.live.snapshot import Snapshot

_EVIDENCE = 4


@dataclass(frozen=True, slots=True)
class Scored:
    position: int
    """Its place in the index, from 1."""
    path: str
    truth: Label
    verdict: Verdict
    evidence: list[int]
    """For a mistake, the features that did most to cause it."""

    @property
    def wrong(self) -> bool:
        return self.verdict.label != self.truth


@dataclass(frozen=True)
class Run:
    plan: Plan
    scored: list[Scored]
    unreadable: int
    retrains: list[Retrain]
    calibration: Calibration
    """Of the filter as it was at the end."""

    @property
    def judged(self) -> list[Scored]:
        return [message for message in self.scored if message.position >= self.plan.judge_from]


def run(
    sandbox: Sandbox, index: Index, plan: Plan, seen: Callable[[Entry], None] = lambda entry: None
) -> Run:
    """`seen` is given each entry as it is read, the unreadable too."""
    users, audit_chance = Users(plan.feedback), random.Random(f"audit {plan.feedback.seed}")
    imported = _train(sandbox, replace(index, lines=index.lines[: plan.train]), users, seen)
    scored = []
    for position, entry in enumerate(replace(index, lines=index.lines[plan.train :]), plan.train + 1):
        sandbox.elapsed = position - 1
        if plan.replay:
            _keep_up(sandbox, users)
        seen(entry)
        if entry.raw is None or entry.label is None:
            continue
        classified = sandbox.classify(entry.raw)
        evidence = _misleading(classified, sandbox.live) if classified.verdict.label != entry.label else []
        scored.append(Scored(position, entry.name, entry.label, classified.verdict, evidence))
        if plan.replay:
            audited = sandbox.log(entry.raw, classified, audit_chance)
            users.receive(position, entry.label, classified.verdict, audited)
    if sandbox.live.layer is None:
        raise HamguardError(_why_untrained(sandbox.retrains))
    unreadable = len(index) - imported - len(scored)
    result = Run(plan, scored, unreadable, sandbox.retrains, sandbox.live.layer.calibration)
    truths = (message.truth for message in result.judged)
    require_both(truths, 1, "The readable messages to judge have", "Check the paths in the index.")
    return result


def _train(sandbox: Sandbox, first: Index, users: Users, seen: Callable[[Entry], None]) -> int:
    """Do what `hamguard learn` and `hamguard retrain` do. Returns how many messages were readable."""
    readable: list[Label] = []

    def labelled() -> Iterator[Entry]:
        for entry in first:
            if entry.raw is not None and entry.label is not None:
                readable.append(users.belief(entry.label))
                entry = replace(entry, label=readable[-1])
            yield entry

    if len(first):
        sandbox.learn(labelled(), seen)
        advice = "Check the paths in the index, or raise --train."
        require_both(readable, MIN_LABELS, "The readable messages to train on have", advice)
        sandbox.elapsed = len(first)
        sandbox.retrain("command")
    return len(readable)


def _keep_up(sandbox: Sandbox, users: Users) -> None:
    """What the keeper does between two messages."""
    if reports := users.reports(sandbox.elapsed):
        sandbox.report(reports)
    if cause := sandbox.due():
        sandbox.retrain(cause)


def _why_untrained(retrains: list[Retrain]) -> str:
    if retrains:
        return f"No model was promoted. {retrains[-1].version.reason}"
    return (
        f"No model was trained, as fewer than {MIN_LABELS} ham or spam were labelled. "
        "Use more mail or more feedback, or start from imported labels with --train N."
    )


def _misleading(classified: Classified, live: Snapshot) -> list[int]:
    if live.scorer is None or classified.mail is None or classified.features is None:
        return []
    junked = classified.verdict.label == "spam"
    evidence = live.scorer.explain(classified.features, classified.mail.digest).evidence
    return [feature for feature, share in evidence if share and (share > 0) == junked][:_EVIDENCE]
