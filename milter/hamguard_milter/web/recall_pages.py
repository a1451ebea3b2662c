"""Who else got this, and can I pull it back?"""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from pydantic import AwareDatetime

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.messages.labelling import Speaker
from hamguard_milter.admin.messages.recall import State, Wave, carry_out, preview
from hamguard_milter.web.access import OUR_FORM, SIGNED_IN, Administrator, ThisSite
from hamguard_milter.web.notices import Notice
from hamguard_milter.web.rendering import go_to, page

router = APIRouter(prefix="/recall", dependencies=SIGNED_IN)


@router.get("")
def show(
    request: Request,
    site: ThisSite,
    who: Administrator,
    q: str = "",
    undo: bool = False,
    made_at: AwareDatetime | None = None,
) -> Response:
    wave = Wave(q, undo=undo, made_at=made_at)
    try:
        found = preview(site, wave, Speaker.of(who))
    except HamguardError as error:
        return page(request, "recall", 400, wave=wave, found=None, notice=Notice(str(error), "bad"))
    return page(request, "recall", wave=wave, found=found, moving=found.count(State.WOULD_MOVE))


@router.post("", dependencies=OUR_FORM)
def move(
    site: ThisSite,
    who: Administrator,
    q: Annotated[str, Form()],
    before: Annotated[int, Form()],
    undo: Annotated[bool, Form()] = False,
    made_at: Annotated[AwareDatetime | None, Form()] = None,
) -> Response:
    done = carry_out(site, Wave(q, before, undo, made_at), Speaker.of(who))
    left = done.count(State.FAILED) or done.count(State.OUT_OF_REACH)
    notice = Notice(done.summary, "good" if not left else "warn" if done.count(State.MOVED) else "bad")
    if done.made_at and done.count(State.MOVED):
        return go_to("/recall", notice, q=q, undo=True, made_at=done.made_at.isoformat())
    return go_to("/messages", notice, q=q)
