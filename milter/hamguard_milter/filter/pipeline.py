"""The one way from a message to its verdict: parse, await the checks, score, decide for each recipient."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

from hamguard_learner.features.extractor import Extractor
from hamguard_learner.features.origin import Origin
from hamguard_learner.features.signals import Signal, fired
from hamguard_learner.features.vector import Features
from hamguard_learner.labels import label_for
from hamguard_learner.mail.message import Mail
from hamguard_learner.model.cascade.history import sources_of
from hamguard_learner.model.judgement import Judgement
from hamguard_learner.model.scorer import STARTER, Scorer, StarterScorer
from hamguard_milter.checks.runner import CHECKS, Check, run_checks
from hamguard_milter.envelope import Envelope
from hamguard_milter.filter.policy import decide, one_for_all
from hamguard_milter.filter.verdict import Action, Reason, Verdict, new_id
from hamguard_milter.live.encoder import InstalledEncoder
from hamguard_milter.live.options import Options
from hamguard_milter.live.senders import Senders
from hamguard_milter.live.snapshot import Snapshot, feature_version

Parse = Callable[[], tuple[Mail, Features]]


@dataclass(frozen=True, slots=True)
class Classified:
    verdict: Verdict
    """What is done with the message, for all of its recipients."""
    mail: Mail | None = None
    features: Features | None = None
    """None for outgoing mail. If classifying failed, this and `mail` are both None."""
    judgement: Judgement | None = None
    by_recipient: Mapping[str, Verdict] = field(default_factory=dict)
    """The verdict that each recipient's own rules and contacts call for."""

    @property
    def authenticated(self) -> bool:
        return self.features is not None and _is_authenticated(self.features)


async def _parse_inline(parse: Parse) -> tuple[Mail, Features]:
    return parse()


@dataclass(frozen=True, slots=True)
class Pipeline:
    snapshot: Snapshot | None
    senders: Senders
    options: Options
    encoder: InstalledEncoder | None = None
    checks: tuple[Check, ...] = CHECKS

    @property
    def extractor(self) -> Extractor:
        return self.options.extractor(feature_version(self.snapshot))

    async def classify(
        self,
        message: bytes,
        envelope: Envelope,
        run_parser: Callable[[Parse], Awaitable[tuple[Mail, Features]]] = _parse_inline,
    ) -> Classified:
        """Only the cost of parsing grows with the message, so `run_parser` may move that elsewhere."""
        origin = Origin(envelope.client_address, envelope.helo)
        mail, features = await run_parser(partial(self.extractor.read, message, origin))
        if envelope.login:
            detail = "Mail from an authenticated user is not filtered."
            return Classified(Verdict(new_id(), Action.DELIVER, Reason.OUTGOING, detail=detail), mail)

        features = await self._with_signals(mail, features, envelope)
        if self.snapshot is None:
            verdict = unscored("No model could be loaded; run hamguard doctor.", self.options)
            return Classified(verdict, mail, features)

        features, judgement = await self._score(self.snapshot.scorer, mail, features)
        by_model = _by_model(judgement, self.snapshot, envelope.may_reject)
        symbols = (f"HG_{name.upper()}" for name in fired(features.signals))
        by_model = replace(by_model, tests=(*by_model.tests, *symbols))

        by_recipient = decide(
            by_model, mail, _is_authenticated(features), envelope.recipients, self.senders, self.options.traps
        )
        verdict = one_for_all(by_model, by_recipient.values())
        if self.options.shadow:
            verdict = replace(verdict, action=Action.DELIVER, shadow=True)
        return Classified(verdict, mail, features, judgement, by_recipient)

    def classify_now(self, message: bytes, envelope: Envelope) -> Classified:
        """For a caller that has no event loop."""
        # Not asyncio.run, which in Python 3.11 takes the repr of its result: most of the cost.
        with closing(asyncio.new_event_loop()) as loop:
            return loop.run_until_complete(self.classify(message, envelope))

    async def _with_signals(self, mail: Mail, features: Features, envelope: Envelope) -> Features:
        """What the checks find, and what the site knows of the sender."""
        signals = {**features.signals, **await run_checks(self.checks, mail, envelope)}
        verified = bool(signals.get(Signal.AUTHENTICATED))
        features = replace(features, sender=features.sender._replace(verified=verified))
        if len(self.senders.contacts):
            signals[Signal.COLLEAGUE_NAME] = float(self.senders.borrows_a_name(mail))
        if self.snapshot and self.snapshot.scorer:
            sources = sources_of(mail.sender, verified, envelope.client_address)
            signals |= self.snapshot.scorer.history(sources, features, mail.digest)
        return replace(features, signals=signals)

    async def _score(
        self, scorer: Scorer | StarterScorer | None, mail: Mail, features: Features
    ) -> tuple[Features, Judgement | None]:
        """Only doubtful mail waits for the encoder. Its meaning is logged, as a label may come later."""
        judgement = scorer.judge(features, mail.digest) if scorer else None
        if scorer and judgement and judgement.doubtful and self.encoder:
            features = replace(features, meaning=await self.encoder.read_aside(features.opening))
            judgement = scorer.judge(features, mail.digest) if features.meaning else judgement
        return features, judgement


def unscored(detail: str, options: Options) -> Verdict:
    action = Action.DEFER if options.defer_on_error and not options.shadow else Action.DELIVER
    return Verdict(
        new_id(), action, Reason.UNSCORED, tests=("HG_UNSCORED",), detail=detail, shadow=options.shadow
    )


def _is_authenticated(features: Features) -> bool:
    return bool(features.signals.get(Signal.AUTHENTICATED))


def _by_model(judgement: Judgement | None, snapshot: Snapshot, may_reject: bool) -> Verdict:
    if judgement is None:
        return Verdict(
            new_id(), Action.DELIVER, Reason.UNTRAINED, tests=("HG_UNTRAINED",), detail=snapshot.lacking
        )
    action = Action.DELIVER
    if judgement.spam:
        action = Action.REJECT if judgement.reject and may_reject else Action.JUNK
    side = "at or above" if judgement.spam else "below"
    if judgement.reported:
        reason, tests = Reason.REPORTED, ["HG_REPORTED"]
        detail = f"This message or a near copy was reported as {label_for(judgement.spam)}."
    elif judgement.stage == STARTER:
        reason, tests = Reason.STARTER, ["HG_STARTER"]
        detail = f"The starter judged it {label_for(judgement.spam)}. {snapshot.lacking}"
    elif judgement.unfamiliar:
        reason, tests = Reason.MODEL, ["HG_UNFAMILIAR"]
        detail = "It resembles no labelled mail, and the starter takes it for good, so it is not junked."
    else:
        reason, tests = Reason.MODEL, ["HG_" + judgement.stage.upper().replace(" ", "_")]
        tests += ["HG_STARTER"] if judgement.starter else []
        detail = f"The model ({judgement.stage}) scored it {side} the junk threshold."
    return Verdict(new_id(), action, reason, judgement.score, snapshot.model_id, tuple(tests), detail)
