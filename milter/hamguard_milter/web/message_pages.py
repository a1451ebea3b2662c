"""Why did this go to Junk, and can I undo that?"""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Request, Response

from hamguard_learner.labels import Label
from hamguard_milter.admin.messages.explain import explain_verdict
from hamguard_milter.admin.messages.labelling import (
    Speaker,
    label_message,
    may_be_forged,
    possible_owners,
    rule_on_sender_of,
)
from hamguard_milter.admin.messages.reach import Reach
from hamguard_milter.admin.messages.release import Fate, danger, junked_copies, release
from hamguard_milter.admin.messages.search import LIKE, PASTED_LENGTH, find_verdict, find_verdicts
from hamguard_milter.admin.messages.text import readable
from hamguard_milter.admin.sender_rules import ruled_address
from hamguard_milter.envelope import domain_of
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.scopes import by_outcome
from hamguard_milter.web.access import OUR_FORM, SIGNED_IN, Administrator, ThisSite, ThisStore
from hamguard_milter.web.notices import Notice
from hamguard_milter.web.rendering import go_to, page
from hamguard_store.database import Store
from hamguard_store.queries.log import copies
from hamguard_store.queries.people import rules
from hamguard_store.records import RuleKind, Token

router = APIRouter(prefix="/messages", dependencies=SIGNED_IN)

_COUNTED = 200


@router.get("")
def search(
    request: Request,
    store: ThisStore,
    who: Administrator,
    q: str = "",
    verdict: Literal["", Label] = "",
    before: int | None = None,
) -> Response:
    found = find_verdicts(store, q, verdict or None, before, who.scope)
    return page(
        request, "messages", found=found, query=q, verdict=verdict, before=before, longest=PASTED_LENGTH
    )


@router.get("/{verdict_id}")
def message(request: Request, site: ThisSite, who: Administrator, verdict_id: str) -> Response:
    (row, stored), speaker = find_verdict(site.store, verdict_id, who.scope), Speaker.of(who)
    address = ruled_address(row.sender)
    with site.store.reading() as db:
        facts: dict[str, Any] = {
            "danger": danger(db, row),
            "moves": copies.moves_of(db, row),
            "junked": [each.copy for each in junked_copies(db, row, who.scope) if not each.released],
            "rules": rules.on_sender(db, address, who.domain) if address else [],
            "forged": may_be_forged(site, db, row),
        }
    # The site's administrator may have acted on another domain's copies alone.
    reports = [
        each
        for each in stored.reports
        if who.domain in ("", domain_of(each.scope))
        or (not each.scope and (who.name == each.reporter or who.domain == domain_of(each.reporter)))
    ]
    said_spam = any(each.label == "spam" for each in row.copies)
    return page(
        request,
        "message",
        row=row,
        outcomes=by_outcome(row),
        reports=reports,
        my_channels=(speaker.channel, Channel.API) if who.domain else (speaker.channel,),
        content=readable(stored.message) if stored.message else None,
        why=explain_verdict(site.store, site.pipeline(), verdict_id, who.scope),
        owners=possible_owners(row, speaker) if address else [],
        movable=Reach(site).covers(row),
        like=LIKE + row.id,
        delivered_alike=_delivered_alike(site.store, row.id, who) if said_spam else None,
        **facts,
    )


@router.post("/{verdict_id}/label", dependencies=OUR_FORM)
def label(
    site: ThisSite, who: Administrator, verdict_id: str, label: Annotated[Literal[Label, "withdraw"], Form()]
) -> Response:
    said = label_message(site, verdict_id, None if label == "withdraw" else label, Speaker.of(who))
    return go_to(f"/messages/{verdict_id}", Notice(f"{said} A label moves no copy."))


@router.post("/{verdict_id}/release", dependencies=OUR_FORM)
def release_message(
    site: ThisSite,
    who: Administrator,
    verdict_id: str,
    recipient: Annotated[str, Form()] = "",
    force: Annotated[bool, Form()] = False,
) -> Response:
    released = release(site, verdict_id, Speaker.of(who), recipient, force=force)
    missing = Fate.NOT_IN_JUNK in released.copies.values()
    return go_to(f"/messages/{verdict_id}", Notice(released.summary, "warn" if missing else "good"))


@router.post("/{verdict_id}/rule", dependencies=OUR_FORM)
def add_rule_on_sender(
    site: ThisSite,
    who: Administrator,
    verdict_id: str,
    kind: Annotated[RuleKind, Form()],
    owner: Annotated[str, Form()] = "",
) -> Response:
    said = rule_on_sender_of(site, verdict_id, kind, Speaker.of(who), owner)
    return go_to(f"/messages/{verdict_id}", Notice(said))


def _delivered_alike(store: Store, verdict_id: str, who: Token) -> tuple[int, bool]:
    """How many of its near copies are outside Junk, and whether there may be more."""
    found = find_verdicts(store, LIKE + verdict_id, scope=who.scope, limit=_COUNTED)
    return sum(each.place == "inbox" for row in found.verdicts for each in row.copies), bool(found.older)
