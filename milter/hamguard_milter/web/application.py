"""The routes put together, and what each kind of failure looks like."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from hamguard_learner.errors import HamguardError, NotFound
from hamguard_milter.admin.mailings.links import PREFIX
from hamguard_milter.admin.messages.reach import MailboxFault
from hamguard_milter.filter.counters import Counters
from hamguard_milter.site import Site
from hamguard_milter.web import (
    account_pages,
    api,
    login,
    message_pages,
    model_pages,
    monitoring,
    overview_page,
    recall_pages,
    report_page,
    review_pages,
    rule_pages,
    user_pages,
)
from hamguard_milter.web.access import LoginNeeded
from hamguard_milter.web.guard import Guard
from hamguard_milter.web.rendering import failure
from hamguard_milter.web.throttle import Throttle
from hamguard_store import StoreError

log = logging.getLogger(__name__)


def create_app(site: Callable[[], Site], counters: Counters) -> Guard:
    app = FastAPI(
        title="hamguard",
        version="1",
        # FastAPI's own documentation pages load scripts from another host, and ask for no token.
        openapi_url=None,
        redirect_slashes=False,
        # The environment can name a collector for these, and a digest's link has its secret in the path.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.site, app.state.counters, app.state.throttle = site, counters, Throttle()
    app.state.probe, app.state.asking = monitoring.Probe(), Throttle(limit=user_pages.ASKED_A_MINUTE)
    app.include_router(api.router)
    for prefix in "", PREFIX:
        app.mount(f"{prefix}/static", StaticFiles(directory=Path(__file__).with_name("static")))
    console = overview_page, message_pages, recall_pages, review_pages, report_page, model_pages, rule_pages
    for module in monitoring, login, *console, account_pages, user_pages:
        app.include_router(module.router, include_in_schema=False)
    app.add_exception_handler(LoginNeeded, login.ask_for_login)
    for kind in HTTPException, RequestValidationError, ClientDisconnect, HamguardError, StoreError, Exception:
        app.add_exception_handler(kind, _explain)
    return Guard(app, lambda: site().settings)


def _explain(request: Request, error: Exception) -> Response:
    code, detail, headers = _problem(error)
    if f"{request.scope['path']}/".startswith(f"{PREFIX}/"):
        return user_pages.failure(request, code)
    return failure(request, code, detail, headers)


def _problem(error: Exception) -> tuple[int, str, Mapping[str, str] | None]:
    match error:
        case HTTPException():
            return error.status_code, error.detail, error.headers
        case RequestValidationError() if isinstance(error.body, bytes | str):
            return 422, "Send a JSON object, with Content-Type: application/json.", None
        case RequestValidationError():
            mistakes = (f"{mistake['loc'][-1]}: {mistake['msg']}." for mistake in error.errors()[:5])
            return 422, " ".join(mistakes), None
        case ClientDisconnect():
            return 400, "The body was cut off.", None
        case MailboxFault():
            return 502, str(error), None
        case HamguardError():
            return 404 if isinstance(error, NotFound) else 400, str(error), None
        case StoreError():
            log.error("%s", error)  # Only logged, because it names the database.
            detail = "The store cannot be used just now. Mail is still scored. Run hamguard doctor."
            return 503, detail, {"Retry-After": "10"}
    return 500, "Something went wrong here. The server's log has the details.", None
