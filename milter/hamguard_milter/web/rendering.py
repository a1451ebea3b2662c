"""Templates, and the rule that text from mail stays text in them."""

import re
from collections.abc import Mapping
from datetime import datetime
from http import HTTPStatus
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from hamguard_learner.labels import JUNK_SCORE
from hamguard_milter.admin.mailings.links import PREFIX
from hamguard_milter.figures.rates import bound_in_words, percent, some
from hamguard_milter.filter.headers import printed_score
from hamguard_milter.rules.terms import in_words
from hamguard_milter.web import notices
from hamguard_milter.web.notices import Notice

# Control characters, lone surrogates, and the overrides that make text read backwards.
_UNSHOWABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_OWN_PAGE = re.compile(r"/(?:[a-z][!-~]*)?")
_REFERRER = re.compile(r"https?://[^/]+(/.*)")
_MISTAKES = 400, 403, 404, 422, 502
"""After these, the page that had the form is shown again, and says what was wrong."""


def _showable(value: object) -> object:
    from_outside = isinstance(value, str) and not isinstance(value, Markup)
    return _UNSHOWABLE.sub("\ufffd", str(value)) if from_outside else value


def _when(moment: datetime) -> Markup:
    local = moment.astimezone()
    return Markup('<time datetime="{0}" title="{1}">{2}</time>').format(
        local.isoformat(timespec="seconds"), f"{local:%Y-%m-%d %H:%M:%S %Z}", f"{local:%Y-%m-%d %H:%M}"
    )


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=_showable,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {"percent": percent, "when": _when, "score": printed_score, "number": "{:,}".format}
_templates.globals |= {each.__name__: each for each in (bound_in_words, in_words, some)}
_templates.globals["junk_score"] = JUNK_SCORE


def page(request: Request, template: str, status_code: int = 200, **values: object) -> HTMLResponse:
    path, notice = request.scope["path"], notices.waiting(request)
    section = path.removeprefix("/").partition("/")[0]
    common = {
        "user": getattr(request.state, "user", None),
        "own_domain": getattr(request.state, "domain", ""),
        "csrf": getattr(request.state, "csrf", ""),
        "path": path,
        "section": section,
        # A proxy passes on only this prefix to users, so their pages name nothing outside it.
        "prefix": PREFIX if f"/{section}" == PREFIX else "",
        "notice": notice,
    }
    response = HTMLResponse(_templates.get_template(f"{template}.html").render(common | values), status_code)
    if notice:
        response.delete_cookie(notices.COOKIE)
    return response


def go_to(target: str, notice: Notice | None = None, fragment: str = "", **query: object) -> RedirectResponse:
    """After a form, so that reloading does not send it again."""
    url = (f"{target}?{urlencode(query)}" if query else target) + (fragment and f"#{fragment}")
    response = RedirectResponse(url, 303)
    if notice:
        notices.leave(response, target.partition("?")[0], notice)
    return response


def is_own_page(target: str) -> bool:
    return _OWN_PAGE.fullmatch(target) is not None


def referring_page(request: Request) -> str:
    """Where a form was sent from, or empty. Only the path is taken, so it is one of ours."""
    found = _REFERRER.fullmatch(request.headers.get("referer", ""))
    return found[1] if found and is_own_page(found[1]) else ""


def failure(request: Request, code: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    if request.scope["path"].startswith("/api/"):
        return JSONResponse({"detail": _showable(detail)}, code, headers)
    if request.method == "POST" and code in _MISTAKES and (back := referring_page(request)):
        return go_to(back, Notice(detail, "bad"))
    response = page(request, "failure", code, title=HTTPStatus(code).phrase, detail=detail, notice=None)
    response.headers.update(headers or {})
    return response
