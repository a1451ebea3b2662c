"""The one function that turns a message into a verdict, whichever way it came in."""

import os
import time
from dataclasses import dataclass, replace

from hamguard_learner.labels import JUNK_SCORE
from hamguard_learner.mail import Mail, Origin, read_mail
from hamguard_learner.model.scorer import Judgement
from hamguard_milter.envelope import Envelope
from hamguard_milter.filter.policy import Ruling, overrule
from hamguard_milter.filter.verdict import Action, Reason, Verdict
from hamguard_milter.live.options import Options
from hamguard_milter.live.senders import Senders
from hamguard_milter.live.snapshot import Snapshot

RULE_SCORE = 100.0
"""The score, plus or minus, when a rule overturns the model."""


@dataclass(frozen=True, slots=True)
class Classified:
    verdict: Verdict
    mail: Mail | None = None
    judgement: Judgement | None = None


def classify(
    message: bytes, envelope: Envelope, live: Snapshot | None, senders: Senders, options: Options
) -> Classified:
    mail = read_mail(message, origin_of(envelope, options), options.scan_bytes)
    if envelope.login:
        detail = "Mail from an authenticated user is not filtered."
        return Classified(Verdict(new_id(), Action.DELIVER, Reason.OUTGOING, detail=detail), mail)
    if live is None:
        return Classified(unscored("No model could be loaded; run hamguard doctor.", options), mail)

    judgement = live.scorer.judge(mail.features, mail.digest) if live.scorer else None
    verdict = _by_model(judgement, live, envelope)
    reported = verdict.reason is Reason.REPORTED
    if ruling := overrule(mail, envelope.recipients, senders, options.traps, reported):
        verdict = _by_ruling(verdict, ruling)
    if options.shadow:
        verdict = replace(verdict, action=Action.DELIVER, shadow=True)
    return Classified(verdict, mail, judgement)


def unscored(detail: str, options: Options) -> Verdict:
    action = Action.DEFER if options.defer_on_error and not options.shadow else Action.DELIVER
    return Verdict(
        new_id(), action, Reason.UNSCORED, tests=("HG_UNSCORED",), detail=detail, shadow=options.shadow
    )


def origin_of(envelope: Envelope, options: Options) -> Origin:
    return Origin(envelope.client_address, envelope.helo, options.authserv_id)


def new_id() -> str:
    """Time first, so that the index of ids grows at one end; then enough chance for any number of nodes."""
    return f"{int(time.time()):08x}{os.urandom(7).hex()}"


def _by_model(judgement: Judgement | None, live: Snapshot, envelope: Envelope) -> Verdict:
    if judgement is None:
        return Verdict(
            new_id(), Action.DELIVER, Reason.UNTRAINED, tests=("HG_UNTRAINED",), detail=live.lacking
        )
    spam = judgement.score >= JUNK_SCORE
    action = Action.DELIVER
    if spam:
        action = Action.REJECT if judgement.reject and envelope.may_reject else Action.JUNK
    tests = ("HG_" + judgement.stage.upper().replace(" ", "_"),)
    if judgement.reported:
        detail = f"This message or a near copy was reported as {'spam' if spam else 'ham'}."
        return Verdict(
            new_id(), action, Reason.REPORTED, judgement.score, live.model_id, ("HG_REPORTED",), detail
        )
    detail = (
        f"The model ({judgement.stage}) scored it {'at or above' if spam else 'below'} the junk threshold."
    )
    return Verdict(new_id(), action, Reason.MODEL, judgement.score, live.model_id, tests, detail)


def _by_ruling(verdict: Verdict, ruling: Ruling) -> Verdict:
    tests = (*verdict.tests, f"HG_{ruling.reason.upper()}")
    verdict = replace(verdict, reason=ruling.reason, detail=ruling.detail, tests=tests)
    if ruling.spam == (verdict.label == "spam"):
        return verdict
    if ruling.spam:
        return replace(verdict, action=Action.JUNK, score=RULE_SCORE)
    return replace(verdict, action=Action.DELIVER, score=-RULE_SCORE)
