"""A user's own page. The link is the only proof of who is asking, and a GET changes nothing."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any

from fastapi import APIRouter, BackgroundTasks, Depends, Form, HTTPException, Request, Response

from hamguard_learner.errors import HamguardError, NotFound
from hamguard_milter.admin.mailings.digest import send_link, subscribe
from hamguard_milter.admin.mailings.links import PREFIX, signed_digest
from hamguard_milter.admin.users import senders
from hamguard_milter.admin.users.junk import Answer, Junk, Said
from hamguard_milter.admin.users.words import LANGUAGES, Words, name_of, negotiated
from hamguard_milter.envelope import in_ascii, is_among
from hamguard_milter.protocols.delivery import DeliveryError
from hamguard_milter.site import Site
from hamguard_milter.web.access import ThisSite
from hamguard_milter.web.notices import Notice
from hamguard_milter.web.rendering import go_to, page
from hamguard_milter.web.throttle import Throttle
from hamguard_store import StoreError
from hamguard_store.queries.people import mailings
from hamguard_store.records import Digest

log = logging.getLogger(__name__)
router = APIRouter(prefix=PREFIX)

ASKED_A_MINUTE = 60
"""How many links one client may ask for. Behind a proxy, all users may be one client."""


@dataclass(frozen=True)
class Visit:
    digest: Digest
    path: str
    junk: Junk

    @property
    def user(self) -> str:
        return self.junk.user

    def back(self, said: Said, fragment: str = "", **query: object) -> Response:
        return go_to(self.path, Notice(said.text, "good" if said.as_asked else "warn"), fragment, **query)


def _visit(request: Request, site: ThisSite, token: str) -> Visit:
    digest = signed_digest(site.store, token)
    if digest is None:
        raise HTTPException(404)
    with site.store.reading() as db:
        request.state.language = mailings.preferences_of(db, user := in_ascii(digest.recipient)).language
    return Visit(digest, f"{PREFIX}/{token}", Junk(site, user, _words(request)))


Signed = Annotated[Visit, Depends(_visit)]


def _in_time(visit: Signed) -> Visit:
    if visit.digest.expires_at <= visit.junk.site.store.now():
        raise HTTPException(404)
    return visit


Opened = Annotated[Visit, Depends(_in_time)]
Text = Annotated[str, Form(max_length=400)]


@router.get("")
@router.get("/")
def ask_for_link(request: Request) -> Response:
    return _page(request, "user_link")


@router.post("/")
def mail_link(request: Request, site: ThisSite, later: BackgroundTasks, address: Text = "") -> Response:
    """The answer is the same for any address, and comes before anything is looked up."""
    words, host = _words(request), request.client.host if request.client else ""
    _ = words.gettext
    asking: Throttle = request.app.state.asking
    if not site.settings.digest.url:
        return _page(request, "user_link", 404)
    if asking.wait(host):
        return _page(
            request, "user_link", 429, notice=Notice(_("Too many requests. Try again in a minute."), "bad")
        )
    asking.count(host)
    if "@" not in address.strip()[1:-1]:
        return _page(request, "user_link", 400, notice=Notice(_("Type your whole email address."), "bad"))
    later.add_task(_mail_link, site, address.strip(" <>"), words.language)
    said = _("If that address gets its mail here, a link is on its way. It may take a few minutes.")
    return go_to(f"{PREFIX}/", Notice(said), language=words.language)


@router.api_route("/{token}", methods=["GET", "HEAD"])
def listing(
    request: Request, site: ThisSite, visit: Opened, at: str = "", before: int | None = None
) -> Response:
    listed, (entries, older) = visit.digest.verdicts, visit.junk.page(before)
    with site.store.reading() as db:
        own: dict[str, Any] = {
            "rules": senders.own_rules(site, db, visit.user),
            "known": senders.known_senders(site, db, visit.user),
            "files_bulk": senders.files_bulk(db, visit.user),
            "subscribed": mailings.preferences_of(db, visit.user).digests,
        }
    return _page(
        request,
        "user",
        visit=visit,
        doubtful=visit.junk.entries(listed) if before is None else [],
        others=[each for each in entries if each.row.id not in listed],
        before=before,
        older=older,
        at=at,
        bulk_folder=site.options.bulk_folder,
        gets_digests=is_among(visit.user, site.settings.digest.to),
        **own,
    )


@router.post("/{token}/answer")
def answer(
    request: Request,
    visit: Opened,
    id: Text,
    choice: Annotated[Answer, Form()],
    before: Annotated[int | None, Form()] = None,
) -> Response:
    where = {"at": id} | ({} if before is None else {"before": str(before)})
    return _attempt(request, visit, lambda: visit.junk.answer(id, choice), f"m{id}" * id.isalnum(), **where)


@router.post("/{token}/rest")
def confirm_the_rest(
    request: Request, visit: Opened, id: Annotated[list[str], Form(max_length=100)]
) -> Response:
    return _attempt(request, visit, lambda: visit.junk.confirm_all(id))


@router.post("/{token}/senders")
def undo(site: ThisSite, visit: Opened, rule: Annotated[int, Form()] = 0, sender: Text = "") -> Response:
    _ = visit.junk.words.gettext
    if sender:
        senders.forget_sender(site, visit.user, sender)
    else:
        senders.end_rule(site, visit.user, rule)
    return visit.back(Said(_("That is undone.")), "senders", at="senders")


@router.post("/{token}/bulk")
def file_bulk(site: ThisSite, visit: Opened, wanted: Annotated[bool, Form()]) -> Response:
    senders.file_bulk(site, visit.user, wanted=wanted and bool(site.options.bulk_folder))
    return _saved(visit)


@router.post("/{token}/language")
def choose_language(site: ThisSite, visit: Opened, language: Text) -> Response:
    if language not in LANGUAGES:
        raise HTTPException(400)
    with site.store.writing() as db:
        mailings.prefer(db, replace(mailings.preferences_of(db, visit.user), language=language))
    return go_to(visit.path)


@router.post("/{token}/subscription")
def change_subscription(site: ThisSite, visit: Opened, wanted: Annotated[bool, Form()]) -> Response:
    subscribe(site.store, visit.user, wanted=wanted)
    return _saved(visit)


@router.api_route("/{token}/stop", methods=["GET", "POST"])
def stop(request: Request, site: ThisSite, visit: Signed) -> Response:
    """What List-Unsubscribe names. It does only this, so it works with a link that has expired."""
    if request.method == "POST":
        subscribe(site.store, visit.user, wanted=False)
    return _page(request, "user_stop", stopped=request.method == "POST")


def failure(request: Request, code: int) -> Response:
    """In a user's words, whatever went wrong."""
    _ = _words(request).gettext
    if code == 404:
        said = _("This link has expired, or a part of it is missing.")
    elif code >= 500:
        said = _("This page cannot be used just now. Try again later.")
    else:
        said = _("That did not work. Go back, and try again.")
    return _page(request, "user_link", code, notice=Notice(said, "bad"), may_ask=code == 404)


def _attempt(
    request: Request, visit: Visit, act: Callable[[], Said], fragment: str = "", **query: object
) -> Response:
    _ = visit.junk.words.gettext
    try:
        return visit.back(act(), fragment, **query)
    except DeliveryError as error:
        log.error("Could not release a copy for %a: %s", visit.user, error)
        problem = _("It could not be moved just now. Try later, or move it in your mail program.")
    except NotFound as error:
        return _page(request, "user_link", 404, notice=Notice(str(error), "bad"), may_ask=False)
    except HamguardError as error:
        problem = str(error)
    return go_to(visit.path, Notice(problem, "bad"), fragment, **query)


def _saved(visit: Visit) -> Response:
    return visit.back(Said(visit.junk.words.gettext("Your choice is saved.")), "settings", at="settings")


def _mail_link(site: Site, address: str, language: str) -> None:
    try:
        for user, reply in send_link(site, address, language).refused.items():
            log.warning("The mail server refused the link for %a: %a", user, reply)
    except (HamguardError, StoreError) as error:
        log.error("Could not send a link: %s", error)


def _words(request: Request) -> Words:
    """The user's choice, or their browser's, or the site's."""
    chosen = getattr(request.state, "language", "") or request.query_params.get("language", "")
    asked = negotiated(f"{chosen},{request.headers.get('accept-language', '')}")
    return Words(asked or request.app.state.site().settings.digest.language)


def _page(
    request: Request, template: str, code: int = 200, may_ask: bool = True, **values: object
) -> Response:
    words, has_links = _words(request), bool(request.app.state.site().settings.digest.url)
    languages = {each: name_of(each) for each in LANGUAGES}
    own = {"words": words, "_": words.gettext, "ngettext": words.ngettext, "languages": languages}
    return page(request, template, code, may_ask=may_ask, has_links=has_links, **own, **values)
