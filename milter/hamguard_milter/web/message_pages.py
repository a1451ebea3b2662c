"""Why did this go to Junk, and can I undo that?"""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from hamguard_learner.labels import Label
from hamguard_milter.admin.messages.explain import explain_verdict
from hamguard_milter.admin.messages.labelling import Speaker, can_be_ruled, label_message, rule_on_sender_of
from hamguard_milter.admin.messages.release import Fate, danger, mover, release, releases
from hamguard_milter.admin.messages.search import PASTED_LENGTH, find_verdict, find_verdicts
from hamguard_milter.admin.messages.text import readable
from hamguard_milter.admin.sender_rules import rule_on_sender
from hamguard_milter.envelope import domain_of
from hamguard_milter.web.access import OUR_FORM, SIGNED_IN, Administrator, ThisSite, ThisStore
from hamguard_milter.web.notices import Notice
from hamguard_milter.web.rendering import go_to, page
from hamguard_store.records import RuleKind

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
    return page(
        request, "messages", found=found, query=q, verdict=verdict, before=before, longest=PASTED_LENGTH
    )


@router.get("/{verdict_id}")
def message(request: Request, site: ThisSite, who: Administrator, verdict_id: str) -> Response:
    row, stored = find_verdict(site.store, verdict_id, who.domain)
    with site.store.reading() as db:
        found = danger(db, row)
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
        my_channel=Speaker.in_console(who).channel,
        content=readable(stored.message) if stored.message else None,
        why=explain_verdict(site.store, site.pipeline(), verdict_id, who.domain),
        rule=rule_on_sender(site.live.senders().rules, row.sender, who.domain and f"@{who.domain}"),
        may_rule=can_be_ruled(row.sender),
        released=releases(site.store, row),
        movable=mover(site, row) is not None,
        danger=found,
    )


@router.post("/{verdict_id}/label", dependencies=OUR_FORM)
def label(
    site: ThisSite, who: Administrator, verdict_id: str, label: Annotated[Literal[Label, "withdraw"], Form()]
) -> Response:
    said = label_message(site, verdict_id, None if label == "withdraw" else label, Speaker.in_console(who))
    return go_to(f"/messages/{verdict_id}", Notice(f"{said} A copy that was delivered stays where it is."))


@router.post("/{verdict_id}/release", dependencies=OUR_FORM)
def release_message(
    site: ThisSite,
    who: Administrator,
    verdict_id: str,
    recipient: Annotated[str, Form()] = "",
    force: Annotated[bool, Form()] = False,
) -> Response:
    released = release(site, verdict_id, Speaker.in_console(who), recipient, force=force)
    missing = Fate.NOT_IN_JUNK in released.copies.values()
    return go_to(f"/messages/{verdict_id}", Notice(released.summary, "warn" if missing else "good"))


@router.post("/{verdict_id}/rule", dependencies=OUR_FORM)
def add_rule_on_sender(
    site: ThisSite, who: Administrator, verdict_id: str, kind: Annotated[RuleKind, Form()]
) -> Response:
    said = rule_on_sender_of(site, verdict_id, kind, Speaker.in_console(who))
    return go_to(f"/messages/{verdict_id}", Notice(said))
