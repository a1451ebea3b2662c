"""The API's routes for logged mail. Like the others they are public, and a domain's token is confined."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import AwareDatetime

from hamguard_learner.labels import Label
from hamguard_milter.admin.messages.explain import Explained, explain_verdict
from hamguard_milter.admin.messages.labelling import Speaker
from hamguard_milter.admin.messages.recall import Recall, Wave, carry_out, preview
from hamguard_milter.admin.messages.release import Dangerous, Released, release
from hamguard_milter.admin.messages.search import PAGE, Listed, find_verdicts, verdict_id
from hamguard_milter.admin.report.figures import Report, Span, read_report
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.web.access import AnyAdminBearer, ThisSite, ThisStore, own_domain

router = APIRouter()


@dataclass(frozen=True)
class Results:
    messages: list[Listed]
    older: int | None
    """The `before` that gives the next page, if there is one."""


@router.get("/messages")
def search(
    store: ThisStore,
    token: AnyAdminBearer,
    q: str = "",
    verdict: Label | None = None,
    before: int | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = PAGE,
) -> Results:
    """The logged messages that match every term, newest first."""
    found = find_verdicts(store, q, verdict, before, token.scope, limit)
    return Results(list(map(Listed.of, found.verdicts)), found.older)


@router.get("/messages/{id}")
def explain(site: ThisSite, token: AnyAdminBearer, id: str) -> Explained:
    """Why a message got its verdict. The id is a verdict's, or a queue id."""
    return explain_verdict(site.store, site.pipeline(), verdict_id(site.store, id, token.scope), token.scope)


@router.post("/messages/{id}/release")
def release_message(
    site: ThisSite, token: AnyAdminBearer, id: str, recipient: str = "", force: bool = False
) -> Released:
    """Move the delivered copies from Junk to the inbox, or one recipient's, and label the message ham.

    A message with a virus or a program needs `force`.
    """
    speaker = Speaker.of(token, Channel.API)
    try:
        return release(site, verdict_id(site.store, id, token.scope), speaker, recipient, force=force)
    except Dangerous as error:
        raise HTTPException(409, f"{error} To release it all the same, add force=true.") from None


@router.get("/recall")
def preview_recall(site: ThisSite, token: AnyAdminBearer, q: str, undo: bool = False) -> Recall:
    """The copies that a recall, or its undoing, would move; and who has read theirs."""
    return preview(site, Wave(q, undo=undo), Speaker.of(token))


@router.post("/recall")
def recall(site: ThisSite, token: AnyAdminBearer, q: str, before: int | None = None) -> Recall:
    """Move every delivered copy that the search finds to Junk."""
    return carry_out(site, Wave(q, before), Speaker.of(token))


@router.post("/recall/undo")
def undo_recall(
    site: ThisSite, token: AnyAdminBearer, q: str, made_at: AwareDatetime | None = None
) -> Recall:
    """Put the recalled copies that the search finds back: all, or those of one recall."""
    return carry_out(site, Wave(q, undo=True, made_at=made_at), Speaker.of(token))


@router.get("/report")
def report(
    site: ThisSite,
    token: AnyAdminBearer,
    days: int | None = None,
    first: Annotated[str, Query(alias="from")] = "",
    last: Annotated[str, Query(alias="to")] = "",
    domain: str = "",
) -> Report:
    """How the filter did: in the last week, unless other days are given."""
    span = Span.of(site.store.now(), days, first, last)
    return read_report(site, span, own_domain(token, domain) if domain else token.domain)
