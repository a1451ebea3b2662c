"""Exchanging a token for a session, and ending one."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from hamguard_milter.admin.tokens import SESSION_LIFE, close_session, new_secret, open_session
from hamguard_milter.web.access import (
    COOKIE,
    OUR_FORM,
    ThisStore,
    csrf_token,
    try_token,
)
from hamguard_milter.web.rendering import go_to, page

router = APIRouter()

_OWN_PAGE = re.compile(r"/(?:[a-z][!-~]*)?")


def ask_for_login(request: Request, _: Exception) -> Response:
    wanted = f"{request.url.path}?{request.url.query}".removesuffix("?")
    return go_to("/login", next=wanted) if request.method == "GET" and wanted != "/" else go_to("/login")


@router.get("/login")
def login_form(request: Request, next: str = "/") -> Response:
    # A cookie with no session behind it, so that this form too has a CSRF token.
    cookie = request.cookies.get(COOKIE) or new_secret()
    response = page(request, "login", csrf=csrf_token(cookie), next=next, problem="")
    return response if request.cookies.get(COOKIE) else _with_cookie(request, response, cookie)


@router.post("/login", dependencies=OUR_FORM)
def log_in(
    request: Request, store: ThisStore, token: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "/"
) -> Response:
    found = try_token(request, store, token.strip())
    if found and found.role != "feedback":
        response = go_to(next if _OWN_PAGE.fullmatch(next) else "/")
        return _with_cookie(request, response, open_session(store, found))
    problem = "That token can only give feedback." if found else "That token is wrong or revoked."
    csrf = csrf_token(request.cookies[COOKIE])
    return page(request, "login", 403 if found else 401, csrf=csrf, next=next, problem=problem)


@router.post("/logout", dependencies=OUR_FORM)
def log_out(request: Request, store: ThisStore) -> Response:
    close_session(store, request.cookies[COOKIE])
    return go_to("/login")


def _with_cookie(request: Request, response: Response, secret: str) -> Response:
    encrypted = request.headers.get("x-forwarded-proto") == "https"
    seconds = int(SESSION_LIFE.total_seconds())
    response.set_cookie(COOKIE, secret, seconds, secure=encrypted, httponly=True, samesite="lax")
    return response
