"""Authenticates each request and checks its role. Every route that is not public depends on one of these."""

import hmac
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from inlade.web.accounts.credentials import Kind, digest_of
from inlade.web.accounts.logins import SESSION_LIFE, Logins
from inlade.web.accounts.roles import Actor, Role
from inlade.web.parameters import refuse_unknown_parameters
from inlade.web.services.context import ConsoleContext
from inlade.web.settings import Settings

_bearer = HTTPBearer(auto_error=False, description="A token from `inlade users token NAME`.")


def console_of(request: Request) -> ConsoleContext:
    console: ConsoleContext = request.app.state.console
    return console


def settings_of(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


def logins_for(request: Request) -> Logins:
    return Logins(console_of(request).history, request.client.host if request.client else "")


def session_of(request: Request) -> str:
    return request.cookies.get(_cookie_name(request), "")


def form_token(request: Request) -> str:
    return digest_of(f"form {session_of(request)}")


def set_session(request: Request, response: Response, secret: str | None) -> Response:
    life = int(SESSION_LIFE.total_seconds()) if secret else 0
    is_secure = request.url.scheme == "https"
    response.set_cookie(
        _cookie_name(request), secret or "", life, secure=is_secure, httponly=True, samesite="lax"
    )
    return response


def _cookie_name(request: Request) -> str:
    """The name holds the port, because browsers share a host's cookies between its ports."""
    port = request.headers["host"].rpartition(":")[2]
    return f"inlade_{port}" if port.isdecimal() else "inlade"


def _require(actor: Actor, role: Role) -> Actor:
    if not actor.may(role):
        raise HTTPException(403, f"That takes the role {role}, which {actor.name} does not have.")
    return actor


def _by_token(role: Role) -> Callable[..., Any]:
    """Make a dependency that admits a bearer token.

    Cookies are ignored, so no other site can make a browser call the API.
    """

    def admit(
        request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
    ) -> Actor:
        if not (actor := bearer and logins_for(request).holder_of(Kind.TOKEN, bearer.credentials)):
            advice = "Send `Authorization: Bearer TOKEN`, with a token from `inlade users token NAME`."
            raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})
        request.state.actor = actor
        return _require(actor, role)

    async def admit_and_check(request: Request, actor: Annotated[Actor, Depends(admit)]) -> Actor:
        if request.scope["path"].startswith("/api/"):
            await refuse_unknown_parameters(request)
        return actor

    return admit_and_check


def _by_session(role: Role) -> Callable[..., Any]:
    """Make a dependency that admits a session cookie, and checks the CSRF token of any form."""

    async def admit(request: Request) -> AsyncIterator[Actor]:
        actor = await run_in_threadpool(logins_for(request).holder_of, Kind.SESSION, session_of(request))
        if actor is None:
            raise HTTPException(401, "Log in first.")
        request.state.actor = actor
        _require(actor, role)
        if request.method == "GET":
            yield actor
            return
        async with request.form(max_files=1) as form:
            if not hmac.compare_digest(digest_of(str(form.get("csrf"))), digest_of(form_token(request))):
                raise HTTPException(403, "This form is from before you last logged in. Load its page again.")
            yield actor

    return admit


Console = Annotated[ConsoleContext, Depends(console_of)]
ClientLogins = Annotated[Logins, Depends(logins_for)]

Viewer = Annotated[Actor, Depends(_by_session(Role.VIEWER))]
Operator = Annotated[Actor, Depends(_by_session(Role.OPERATOR))]
Scheduler = Annotated[Actor, Depends(_by_session(Role.SCHEDULER))]
Admin = Annotated[Actor, Depends(_by_session(Role.ADMIN))]

ViewerToken = Annotated[Actor, Depends(_by_token(Role.VIEWER))]
OperatorToken = Annotated[Actor, Depends(_by_token(Role.OPERATOR))]
SchedulerToken = Annotated[Actor, Depends(_by_token(Role.SCHEDULER))]
AdminToken = Annotated[Actor, Depends(_by_token(Role.ADMIN))]
