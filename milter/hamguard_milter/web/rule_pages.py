"""Allow and block rules."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from hamguard_milter.admin import sender_rules
from hamguard_milter.web.access import OUR_FORM, SIGNED_IN, ThisSite, ThisStore
from hamguard_milter.web.rendering import go_to, page
from hamguard_store.records import RuleKind

router = APIRouter(prefix="/rules", dependencies=SIGNED_IN)


@router.get("")
def list_rules(request: Request, site: ThisSite) -> Response:
    return page(
        request,
        "rules",
        rules=sender_rules.list_rules(site.store),
        authserv_id=site.settings.policy.authserv_id,
    )


@router.post("", dependencies=OUR_FORM)
def add_rule(
    store: ThisStore,
    kind: Annotated[RuleKind, Form()],
    sender: Annotated[str, Form()],
    recipient: Annotated[str, Form()] = "",
) -> Response:
    sender_rules.add_rule(store, kind, sender, recipient)
    return go_to("/rules", done="rule")


@router.post("/{rule}/remove", dependencies=OUR_FORM)
def remove_rule(store: ThisStore, rule: int) -> Response:
    sender_rules.remove_rule(store, rule)
    return go_to("/rules", done="removed")
