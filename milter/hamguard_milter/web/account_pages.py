"""Which accounts are paused, and why?"""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from hamguard_milter.admin import accounts
from hamguard_milter.web.access import OUR_FORM, SIGNED_IN, Administrator, ThisSite
from hamguard_milter.web.notices import Notice
from hamguard_milter.web.rendering import go_to, page

router = APIRouter(prefix="/accounts", dependencies=SIGNED_IN)


@router.get("")
def list_accounts(request: Request, site: ThisSite, who: Administrator) -> Response:
    return page(request, "accounts", accounts=accounts.list_accounts(site, who.domain))


@router.post("/resume", dependencies=OUR_FORM)
def resume(site: ThisSite, who: Administrator, name: Annotated[str, Form()]) -> Response:
    return go_to("/accounts", Notice(accounts.resume(site, name, who.domain)))
