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
from hamguard_milter.figures.rates import bound_in_words, percent
from hamguard_milter.filter.headers import printed_score
from hamguard_milter.rules.terms import in_words

# Control characters, lone surrogates, and the overrides that make text read backwards.
_UNSHOWABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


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
_templates.globals |= {"junk_score": JUNK_SCORE, "bound_in_words": bound_in_words, "in_words": in_words}


def page(request: Request, template: str, status_code: int = 200, **values: object) -> HTMLResponse:
    common = {
        "user": getattr(request.state, "user", None),
        "own_domain": getattr(request.state, "domain", ""),
        "csrf": getattr(request.state, "csrf", ""),
        "section": request.scope["path"].removeprefix("/").partition("/")[0],
        "done": request.query_params.get("done", ""),
    }
    return HTMLResponse(_templates.get_template(f"{template}.html").render(common | values), status_code)


def go_to(path: str, **query: object) -> RedirectResponse:
    """After a form, so that reloading does not send it again. `done` picks the page's confirmation."""
    return RedirectResponse(f"{path}?{urlencode(query)}" if query else path, 303)


def failure(request: Request, code: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    if request.scope["path"].startswith("/api/"):
        return JSONResponse({"detail": _showable(detail)}, code, headers)
    response = page(request, "failure", code, title=HTTPStatus(code).phrase, detail=detail)
    response.headers.update(headers or {})
    return response
