"""Why did this go to Junk, and can I undo that?"""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from hamguard_learner.labels import Label
from hamguard_milter.admin.explain import explain_verdict
from hamguard_milter.admin.message_text import readable
from hamguard_milter.admin.search import find_verdict, find_verdicts
from hamguard_milter.admin.sender_rules import add_rule
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import Report
from hamguard_milter.web.access import OUR_FORM, SIGNED_IN, Administrator, ThisRecorder, ThisSite, ThisStore
from hamguard_milter.web.rendering import go_to, page
from hamguard_store.records import RuleKind

router = APIRouter(prefix="/messages", dependencies=SIGNED_IN)


@router.get("")
def search(
    request: Request,
    store: ThisStore,
    q: str = "",
    verdict: Literal["", Label] = "",
    before: int | None = None,
) -> Response:
    found = find_verdicts(store, q, verdict or None, before)
    return page(request, "messages", found=found, query=q, verdict=verdict, before=before)


@router.get("/{verdict_id}")
def message(request: Request, site: ThisSite, verdict_id: str) -> Response:
    row, stored = find_verdict(site.store, verdict_id)
    return page(
        request,
        "message",
        row=row,
        sample=stored.sample,
        reports=stored.reports,
        content=readable(stored.message) if stored.message else None,
        why=explain_verdict(site.store, site.pipeline(), verdict_id),
        rule=site.live.senders().rule(row.sender, "", authenticated=True),
    )


@router.post("/{verdict_id}/label", dependencies=OUR_FORM)
def label_message(
    recorder: ThisRecorder,
    who: Administrator,
    verdict_id: str,
    label: Annotated[Literal[Label, "withdraw"], Form()],
) -> Response:
    recorder.record([Report(verdict_id, None if label == "withdraw" else label, who.name, Channel.REVIEW)])
    return go_to(f"/messages/{verdict_id}", done=label)


@router.post("/{verdict_id}/rule", dependencies=OUR_FORM)
def rule_on_sender(store: ThisStore, verdict_id: str, kind: Annotated[RuleKind, Form()]) -> Response:
    add_rule(store, kind, find_verdict(store, verdict_id)[0].sender)
    return go_to(f"/messages/{verdict_id}", done=kind)
