"""Who is asking: a bearer token for the API, a session and a CSRF token for the console."""

import hmac
import logging
from typing import Annotated

from fastapi import Depends, Form, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from hamguard_milter.admin.status.domain import hosted_domain
from hamguard_milter.admin.tokens import find_session, find_token, hashed
from hamguard_milter.feedback.record import Recorder
from hamguard_milter.site import Site
from hamguard_milter.web.throttle import Throttle
from hamguard_store.database import Store
from hamguard_store.records import Token

log = logging.getLogger(__name__)

COOKIE = "hamguard_session"
STALE_FORM = "That form was out of date, so nothing was changed. Try again."
_BEARER = HTTPBearer(auto_error=False, description="From `hamguard token create NAME`.")


class LoginNeeded(Exception):
    pass


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site()
    return site


ThisSite = Annotated[Site, Depends(_site)]


async def _store(site: ThisSite) -> Store:
    return site.store


async def _recorder(site: ThisSite) -> Recorder:
    return site.recorder


ThisStore = Annotated[Store, Depends(_store)]
ThisRecorder = Annotated[Recorder, Depends(_recorder)]


def try_token(request: Request, store: Store, secret: str) -> Token | None:
    """Look a token up, unless this client has offered too many wrong ones."""
    throttle: Throttle = request.app.state.throttle
    host, fingerprint = request.client.host if request.client else "", hashed(secret)
    if (seconds := throttle.wait(host)) and fingerprint not in throttle.proven:
        detail = f"Too many wrong tokens. Try again in {seconds} seconds."
        raise HTTPException(429, detail, {"Retry-After": str(seconds)})
    if token := find_token(store, secret):
        throttle.proven.add(fingerprint)
    else:
        log.warning("A wrong token from %s", host or "this machine")
        throttle.proven.discard(fingerprint)
        throttle.count(host)
    return token


def bearer(
    request: Request,
    store: ThisStore,
    given: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)],
) -> Token:
    if given and (token := try_token(request, store, given.credentials)):
        return token
    detail = "The token is wrong or revoked." if given else "Send the header Authorization: Bearer TOKEN."
    raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


Bearer = Annotated[Token, Depends(bearer)]


async def admin_bearer(token: Bearer) -> None:
    if token.role != "admin":
        raise HTTPException(403, _refusal(token))


async def any_admin_bearer(token: Bearer) -> Token:
    """A route that takes this must confine itself to the token's domain, if it has one."""
    if token.role == "feedback":
        raise HTTPException(403, _refusal(token))
    return token


AnyAdminBearer = Annotated[Token, Depends(any_admin_bearer)]


def own_domain(token: Token, typed: str) -> str:
    domain = hosted_domain(typed)
    if token.domain not in ("", domain):
        raise HTTPException(403, _refusal(token))
    return domain


def _refusal(token: Token) -> str:
    if token.domain:
        return f"This token is for the mail, rules and figures of {token.domain} alone."
    return "This token can only give feedback."


def csrf_token(cookie: str) -> str:
    """Another site can make a browser send the cookie, but cannot read it to work this out."""
    return hashed(f"csrf {cookie}")


def has_csrf(request: Request, given: str) -> bool:
    cookie = request.cookies.get(COOKIE)
    return bool(cookie and hmac.compare_digest(hashed(given), hashed(csrf_token(cookie))))


async def check_csrf(request: Request, csrf: Annotated[str, Form()] = "") -> None:
    if not has_csrf(request, csrf):
        raise HTTPException(403, STALE_FORM)


def signed_in(request: Request, store: ThisStore) -> Token:
    cookie = request.cookies.get(COOKIE)
    if not (cookie and (token := find_session(store, cookie))):
        raise LoginNeeded
    request.state.user, request.state.csrf = token.name, csrf_token(cookie)
    request.state.domain = token.domain
    return token


Administrator = Annotated[Token, Depends(signed_in)]
"""Of the site or of a domain. A page that takes this must confine itself to the token's domain."""


async def _of_the_site(token: Administrator) -> None:
    await admin_bearer(token)


SIGNED_IN = [Depends(signed_in)]
SITE_ADMINISTRATORS = [Depends(_of_the_site)]
OUR_FORM = [Depends(check_csrf)]
