"""Why did this go to Junk, and can I undo that?"""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from hamguard_learner.errors import HamguardError
from hamguard_learner.labels import Label
from hamguard_milter.admin.explain import explain_verdict
from hamguard_milter.admin.message_text import readable
from hamguard_milter.admin.search import find_verdict, find_verdicts
from hamguard_milter.admin.sender_rules import add_rule, rule_on_sender
from hamguard_milter.envelope import domain_of
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import Report
from hamguard_milter.rules.terms import WILDCARD
from hamguard_milter.web.access import OUR_FORM, SIGNED_IN, Administrator, ThisRecorder, ThisSite, ThisStore
from hamguard_milter.web.rendering import go_to, page
from hamguard_store.records import RuleKind, Token

router = APIRouter(prefix="/messages", dependencies=SIGNED_IN)


@router.get("")
def search(
    request: Request,
    store: ThisStore,
    who: Administrator,
    q: str = "",
    verdict: Literal["", Label] = "",
    before: int | None = None,
) -> Response:
    found = find_verdicts(store, q, verdict or None, before, who.domain)
    return page(request, "messages", found=found, query=q, verdict=verdict, before=before)


@router.get("/{verdict_id}")
def message(request: Request, site: ThisSite, who: Administrator, verdict_id: str) -> Response:
    row, stored = find_verdict(site.store, verdict_id, who.domain)
    reports = [
        each
        for each in stored.reports
        if who.domain in ("", domain_of(each.reporter)) or each.reporter == who.name
    ]
    return page(
        request,
        "message",
        row=row,
        sample=stored.sample,
        reports=reports,
        my_channel=_channel(who),
        content=readable(stored.message) if stored.message else None,
        why=explain_verdict(site.store, site.pipeline(), verdict_id, who.domain),
        rule=rule_on_sender(site.live.senders().rules, row.sender, who.domain and f"@{who.domain}"),
    )


@router.post("/{verdict_id}/label", dependencies=OUR_FORM)
def label_message(
    recorder: ThisRecorder,
    who: Administrator,
    verdict_id: str,
    label: Annotated[Literal[Label, "withdraw"], Form()],
) -> Response:
    row, _ = find_verdict(recorder.store, verdict_id, who.domain)
    given = None if label == "withdraw" else label
    recorder.record([Report(verdict_id, given, who.name, _channel(who), domain=who.domain)])
    return go_to(f"/messages/{verdict_id}", done="voted" if given and (who.domain or row.ruled) else label)


@router.post("/{verdict_id}/rule", dependencies=OUR_FORM)
def add_rule_on_sender(
    store: ThisStore, who: Administrator, verdict_id: str, kind: Annotated[RuleKind, Form()]
) -> Response:
    sender = find_verdict(store, verdict_id, who.domain)[0].sender
    if WILDCARD.search(sender):
        raise HamguardError("This sender's address has * or ? in it, so a rule on it would match others too.")
    add_rule(store, kind, sender, domain=who.domain)
    return go_to(f"/messages/{verdict_id}", done=kind)


def _channel(who: Token) -> Channel:
    """All domains share the model, so a domain's administrator has a vote and a cap, as a user has."""
    return Channel.API if who.domain else Channel.REVIEW
