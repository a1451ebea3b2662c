"""Allow and block rules."""

from collections.abc import Mapping
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Query, Request, Response

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin import sender_rules
from hamguard_milter.rules.terms import CONDITIONS
from hamguard_milter.site import Site
from hamguard_milter.web.access import OUR_FORM, SIGNED_IN, Administrator, ThisSite, ThisStore
from hamguard_milter.web.notices import Notice
from hamguard_milter.web.rendering import go_to, page, referring_page
from hamguard_store.records import RuleKind, Token

router = APIRouter(prefix="/rules", dependencies=SIGNED_IN)

SHOWN = 200


async def _typed(request: Request) -> dict[str, str]:
    form = await request.form()
    return {name: str(form.get(name, "")) for name in ("kind", "sender", "recipient", *CONDITIONS)}


@router.get("")
def list_rules(
    request: Request, site: ThisSite, who: Administrator, q: Annotated[str, Query(max_length=400)] = ""
) -> Response:
    return _page(request, site, who, q, {})


@router.post("", dependencies=OUR_FORM)
def add_rule(
    request: Request,
    site: ThisSite,
    who: Administrator,
    kind: Annotated[RuleKind, Form()],
    typed: Annotated[dict[str, str], Depends(_typed)],
) -> Response:
    sender, recipient = typed["sender"], typed["recipient"]
    conditions = {name: [typed[name]] for name in CONDITIONS if typed[name].strip()}
    try:
        rule = sender_rules.add_rule(
            site.store, kind, sender, recipient, conditions, logins=site.takes_logins, domain=who.domain
        )
    except HamguardError as error:
        return _page(request, site, who, "", typed, str(error))
    return go_to("/rules", Notice(sender_rules.describe(rule, site.options)))


@router.post("/{rule}/remove", dependencies=OUR_FORM)
def remove_rule(
    request: Request,
    store: ThisStore,
    who: Administrator,
    rule: int,
    kind: Annotated[RuleKind | None, Form()] = None,
) -> Response:
    sender_rules.remove_rule(store, rule, who.domain, kind)
    return go_to(referring_page(request) or "/rules", Notice("The rule is removed."))


def _page(
    request: Request, site: Site, who: Token, query: str, typed: Mapping[str, str], problem: str = ""
) -> Response:
    rules, total = sender_rules.newest_rules(site.store, who.domain, query, SHOWN)
    rows = [(rule, sender_rules.why_idle(rule, site.options)) for rule in rules]
    return page(
        request,
        "rules",
        400 if problem else 200,
        rows=rows,
        total=total,
        query=query,
        typed=typed,
        problem=problem,
    )
