"""The messages that wait for a label, one at a time, and the reporters who are over their cap."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response

from hamguard_learner.labels import Label
from hamguard_milter.admin.message_text import readable
from hamguard_milter.admin.search import find_sample
from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.feedback import reporters
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import Report
from hamguard_milter.feedback.review import QUEUES, waiting
from hamguard_milter.web.access import (
    OUR_FORM,
    SITE_ADMINISTRATORS,
    Administrator,
    ThisRecorder,
    ThisSite,
    ThisStore,
)
from hamguard_milter.web.rendering import go_to, page
from hamguard_store.records import Queue

router = APIRouter(prefix="/review", dependencies=SITE_ADMINISTRATORS)


@router.get("")
def review(
    request: Request,
    site: ThisSite,
    queue: Queue | None = None,
    place: Annotated[int, Query(ge=0)] = 0,
    last: int | None = None,
) -> Response:
    status = read_status(site)
    queue = queue or next((name for name in QUEUES if status.review[name]), "audit")
    place = min(place, max(status.review[queue] - 1, 0))
    item = next(iter(waiting(site.store, queue, 1, place)), None)
    stored = find_sample(site.store, item.sample) if item else None
    settled = None if last is None else find_sample(site.store, last).sample
    return page(
        request,
        "review",
        lengths=status.review,
        held=status.held,
        queue=queue,
        place=place,
        item=item,
        content=readable(stored.message) if stored and stored.message else None,
        reports=stored.reports if stored and queue != "audit" else (),
        settled=settled if settled and settled.confirmed else None,
    )


@router.post("/label", dependencies=OUR_FORM)
def label_sample(
    recorder: ThisRecorder,
    who: Administrator,
    sample: Annotated[int, Form()],
    label: Annotated[Literal[Label, "withdraw"], Form()],
    queue: Annotated[Queue, Form()],
    place: Annotated[int, Form()] = 0,
) -> Response:
    recorder.record([Report(sample, None if label == "withdraw" else label, who.name, Channel.REVIEW)])
    return go_to("/review", queue=queue, place=place, last=sample, done=label)


@router.post("/reporter", dependencies=OUR_FORM)
def settle_reporter(
    store: ThisStore,
    name: Annotated[str, Form()],
    choice: Annotated[Literal["trust", "discard", "forget"], Form()],
) -> Response:
    if choice == "trust":
        reporters.trust(store, name)
    elif choice == "discard":
        reporters.discard(store, name)
    else:
        reporters.forget(store, name)
    return go_to("/review", done=choice)
