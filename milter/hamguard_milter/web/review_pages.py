"""The messages that wait for a label, one at a time, and the reporters who are over their cap."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from hamguard_learner.labels import Label
from hamguard_milter.admin.messages.search import Stored, find_sample
from hamguard_milter.admin.messages.text import readable
from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.feedback import reporters
from hamguard_milter.feedback.consensus import Channel, answers
from hamguard_milter.feedback.record import AlreadyAnswered, Report
from hamguard_milter.feedback.review import QUEUES, channel_for, place_in
from hamguard_milter.web.access import (
    OUR_FORM,
    SITE_ADMINISTRATORS,
    Administrator,
    ThisRecorder,
    ThisSite,
    ThisStore,
)
from hamguard_milter.web.notices import Notice
from hamguard_milter.web.rendering import go_to, page
from hamguard_store.database import Store
from hamguard_store.queries.log import verdicts
from hamguard_store.records import Queue

router = APIRouter(prefix="/review", dependencies=SITE_ADMINISTRATORS)


@router.get("")
def review(
    request: Request,
    site: ThisSite,
    who: Administrator,
    queue: Queue | None = None,
    at: int | None = None,
    last: int | None = None,
) -> Response:
    """`at` is the sample to show, and `last` the one that was just answered."""
    status = read_status(site)
    queue = queue or next((name for name in QUEUES if status.review[name]), "audit")
    place = place_in(site.store, queue, at)
    stored, settled = (
        Stored() if key is None else find_sample(site.store, key) for key in (place.sample, last)
    )
    given = answers(settled.reports, Channel.AUDIT if queue == "audit" else Channel.REVIEW)
    return page(
        request,
        "review",
        lengths=status.review | {queue: place.length},
        held=status.held,
        queue=queue,
        place=place,
        item=stored.sample,
        content=readable(stored.message) if stored.message else None,
        reports=stored.reports if queue != "audit" else (),
        settled=settled.sample,
        in_junk=_is_in_junk(site.store, settled),
        answer=max(given, key=lambda each: (each.reporter == who.name, each.id), default=None),
    )


@router.post("/label", dependencies=OUR_FORM)
def label_sample(
    recorder: ThisRecorder,
    who: Administrator,
    sample: Annotated[int, Form()],
    label: Annotated[Literal[Label, "withdraw"], Form()],
    queue: Annotated[Queue, Form()],
    following: Annotated[int, Form()] = 0,
) -> Response:
    channel = channel_for(recorder.store, sample) if queue == "audit" else Channel.REVIEW
    if label == "withdraw":
        recorder.record([Report(sample, None, who.name, channel)])
        return go_to("/review", Notice("Your label is withdrawn."), queue=queue, at=sample)
    notice = None
    try:
        recorder.record([Report(sample, label, who.name, channel, if_waiting=True)])
    except AlreadyAnswered as error:
        notice = Notice(f"{error} Your answer, {label}, was not recorded.", "warn")
    return go_to("/review", notice, queue=queue, at=following, last=sample)


@router.post("/reporter", dependencies=OUR_FORM)
def settle_reporter(
    store: ThisStore,
    name: Annotated[str, Form()],
    choice: Annotated[Literal["trust", "discard", "forget"], Form()],
) -> Response:
    if choice == "trust":
        said = f"Counting the labels of {name} on {reporters.trust(store, name):,} more messages."
    elif choice == "discard":
        said = f"Deleted the held labels of {name} on {reporters.discard(store, name):,} messages."
    else:
        said = f"Withdrew the labels of {name} on {reporters.forget(store, name).labels:,} messages."
    return go_to("/review", Notice(said))


def _is_in_junk(store: Store, stored: Stored) -> bool:
    with store.reading() as db:
        row = verdicts.by_id(db, stored.sample.verdict_id or "") if stored.sample else None
    return row is not None and any(each.place == "junk" and each.mailbox for each in row.copies)
