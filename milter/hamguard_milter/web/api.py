"""The API. Its routes and fields are public: they may be added to, and never changed."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Query, Request
from pydantic import BaseModel

from hamguard_learner.errors import HamguardError, NotFound
from hamguard_learner.labels import Label
from hamguard_milter.admin import accounts, budget, sender_rules
from hamguard_milter.admin.messages.labelling import Speaker
from hamguard_milter.admin.messages.reasons import summary
from hamguard_milter.admin.messages.search import recipients_of, was_recipient
from hamguard_milter.admin.status.domain import DomainStatus, read_domain_status
from hamguard_milter.admin.status.summary import Status, read_status
from hamguard_milter.envelope import Envelope, domain_of, mailbox
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import Outcome, Recorder, Report, reporter_name
from hamguard_milter.filter.verdict import Reason
from hamguard_milter.retrain import versions
from hamguard_milter.web import message_api
from hamguard_milter.web.access import (
    AnyAdminBearer,
    Bearer,
    ThisRecorder,
    ThisSite,
    ThisStore,
    admin_bearer,
    bearer,
    own_domain,
)
from hamguard_store.database import Store
from hamguard_store.records import Rule, RuleKind, Token

router = APIRouter(prefix="/api/v1", dependencies=[Depends(bearer)])
_admin = APIRouter(dependencies=[Depends(admin_bearer)])

_MAIL_BODY = {"requestBody": {"content": {"message/rfc822": {"schema": {"type": "string"}}}}}


async def _body(request: Request) -> bytes:
    return await request.body()


RawMessage = Annotated[bytes, Depends(_body)]
VerdictId = Annotated[str, Query(description="The id in X-Hamguard, in place of the message.")]
User = Annotated[
    str, Query(pattern=r"^$|^\S+@\S+$", max_length=254, description="The address of the user who reports.")
]


@dataclass(frozen=True)
class Scored:
    score: float
    verdict: Label
    model: int | None
    reason: Reason
    detail: str
    summary: str


@dataclass(frozen=True)
class Recorded:
    outcome: Outcome
    reporter: str


class NewRule(BaseModel, extra="forbid"):
    # If a mistyped `recipient` were passed over, the rule would apply to everyone.
    kind: RuleKind
    sender: str = ""
    recipient: str = ""
    conditions: dict[str, str | list[str]] = {}


@_admin.post("/score", openapi_extra=_MAIL_BODY)
def score(
    site: ThisSite, message: RawMessage, recipient: Annotated[list[str] | None, Query()] = None
) -> Scored:
    """Judge the message in the body, with any recipients' rules. Nothing is logged or learned."""
    if not message.strip():
        raise HamguardError("Send the message as the request's body.")
    envelope = Envelope("api", recipients=tuple(recipient or ()))
    found = site.pipeline().classify_now(message, envelope)
    verdict, why = (
        found.verdict,
        summary(found.verdict, found.grounds, found.features.signals if found.features else {}),
    )
    return Scored(verdict.score, verdict.label, verdict.model, verdict.reason, verdict.detail, why)


@router.post("/feedback", openapi_extra=_MAIL_BODY)
def feedback(
    recorder: ThisRecorder,
    token: Bearer,
    message: RawMessage,
    label: Label,
    id: VerdictId = "",
    user: User = "",
) -> Recorded:
    """Label the message in the body, or the one with a verdict id."""
    return _report(recorder, token, _about(message, id), label, user)


@router.post("/feedback/withdraw", openapi_extra=_MAIL_BODY)
def withdraw_feedback(
    recorder: ThisRecorder, token: Bearer, message: RawMessage, id: VerdictId = "", user: User = ""
) -> Recorded:
    """Take back this reporter's label."""
    return _report(recorder, token, _about(message, id), None, user)


@_admin.get("/status")
def status(site: ThisSite) -> Status:
    """The live model, the budget, whether it is being held, and what needs attention."""
    return read_status(site)


@_admin.get("/models")
def list_models(site: ThisSite) -> list[versions.ModelVersion]:
    """The stored versions, newest first."""
    return versions.list_versions(site.store, site.publish())


@_admin.get("/models/{model}")
def show_model(site: ThisSite, model: int) -> versions.ModelVersion:
    return versions.find_version(site.store, model, site.publish())


@_admin.post("/models/{model}/promote")
def promote_model(store: ThisStore, model: int) -> versions.ModelVersion:
    versions.promote(store, model)
    return versions.find_version(store, model)


@_admin.post("/models/rollback")
def roll_back_model(store: ThisStore, to: int | None = None) -> versions.ModelVersion:
    """Return to the version that the live one replaced. With `to` naming it, asking twice is safe."""
    return versions.find_version(store, versions.roll_back(store, to))


@_admin.post("/models/retrain", status_code=202)
def retrain(site: ThisSite) -> Status:
    """Start a retrain. It has ended when `retrain_requested` and `last_retrain.running` are both false."""
    versions.request_retrain(site.store)
    return read_status(site)


@_admin.put("/budget")
def set_budget(site: ThisSite, max_fpr: Annotated[float, Body(embed=True)]) -> Status:
    """Change the false-positive budget. The threshold follows at once."""
    budget.set_budget(site.store, max_fpr, site.settings.policy)
    return read_status(site)


@router.get("/domains/{domain}")
def domain_status(site: ThisSite, token: AnyAdminBearer, domain: str) -> DomainStatus:
    """One hosted domain's budget, mode and figures."""
    return read_domain_status(site, own_domain(token, domain))


@router.get("/accounts")
def list_accounts(site: ThisSite, token: AnyAdminBearer) -> list[accounts.Flagged]:
    """Those that are paused, each with its last messages."""
    return accounts.list_accounts(site, token.domain)


@router.post("/accounts/{name:path}/resume", status_code=204)
def resume_account(site: ThisSite, token: AnyAdminBearer, name: str) -> None:
    accounts.resume(site, name, token.domain)


@router.get("/rules")
def list_rules(store: ThisStore, token: AnyAdminBearer) -> list[Rule]:
    return sender_rules.list_rules(store, token.domain)


@router.post("/rules", status_code=201, response_model_exclude_none=True)
def add_rule(site: ThisSite, token: AnyAdminBearer, rule: NewRule) -> sender_rules.AddedRule:
    """Allow or block the mail that meets every condition, for one recipient, for `@domain` or for all."""
    conditions = {name: [each] if isinstance(each, str) else each for name, each in rule.conditions.items()}
    return sender_rules.add_rule(
        site.store,
        rule.kind,
        rule.sender,
        rule.recipient,
        conditions,
        logins=site.takes_logins,
        domain=token.domain,
    )


@router.delete("/rules/{rule}", status_code=204)
def remove_rule(store: ThisStore, token: AnyAdminBearer, rule: int) -> None:
    sender_rules.remove_rule(store, rule, token.domain)


@router.get("/openapi.json", include_in_schema=False)
def openapi(request: Request) -> Any:
    return request.app.openapi()


router.include_router(_admin)
router.include_router(message_api.router)


def _about(message: bytes, verdict_id: str) -> bytes | str:
    if bool(message.strip()) == bool(verdict_id):
        raise HamguardError("Send either the message as the request's body, or its verdict's id.")
    return verdict_id or message


def _report(recorder: Recorder, token: Token, about: bytes | str, label: Label | None, user: str) -> Recorded:
    if token.domain and not _was_sent_to(token.domain, recorder.store, about):
        raise NotFound(f"The log has no such message to {token.domain}. It may have expired.")
    # Each reporter has a cap and a vote, so other tokens may only name a recipient of the message.
    theirs = token.domain in ("", domain_of(user))
    believed = user and (token.role == "admin" or (theirs and was_recipient(recorder.store, user, about)))
    reporter = reporter_name(mailbox(user) if believed else token.name)
    speaker = Speaker.of(token, Channel.API)
    own = Report(about, label, reporter, speaker.channel, scope=speaker.scope)
    report = Report(about, label, reporter, Channel.API) if believed else own
    return Recorded(recorder.record([report])[0], reporter)


def _was_sent_to(domain: str, store: Store, about: bytes | str) -> bool:
    try:
        return domain in map(domain_of, recipients_of(store, about))
    except NotFound:
        return False
