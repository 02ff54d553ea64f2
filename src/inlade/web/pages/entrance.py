"""Logging in and out."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from inlade.accounts.logins import ThrottledError
from inlade.errors import NotFoundError, UsageError
from inlade.web.access import Door, Viewer, session_of, set_session
from inlade.web.failures import status_of
from inlade.web.rendering import page, see

router = APIRouter()

Field = Annotated[str, Form()]
Next = Annotated[str, Query(alias="next")]

_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


def same_twice(password: str, again: str) -> str:
    if password != again:
        raise UsageError("The two passwords differ.")
    return password


@router.get("/login")
def login_page(request: Request, following: Next = "/") -> Response:
    return page(request, "login", following=following)


@router.post("/login")
def log_in(
    request: Request, door: Door, name: Field = "", password: Field = "", following: Next = "/"
) -> Response:
    try:
        session = door.log_in(name, password)
    except UsageError as error:
        response = page(
            request, "login", status_of(error), following=following, name=name, problem=str(error)
        )
        if isinstance(error, ThrottledError):
            response.headers["Retry-After"] = str(error.seconds)
        return response
    return set_session(request, see(following if _OWN_PATH.fullmatch(following) else "/"), session)


@router.post("/logout")
def log_out(request: Request, door: Door, actor: Viewer) -> Response:
    door.log_out(actor, session_of(request))
    return set_session(request, see("/login"), None)


@router.get("/welcome/{link}")
def welcome_page(request: Request, door: Door, link: str) -> Response:
    """Looking does not use the link up, as mail and chat programs look at every link."""
    return page(request, "welcome", owner=door.invited(link))


@router.post("/welcome/{link}")
def accept(
    request: Request, door: Door, link: str, name: Field = "", password: Field = "", again: Field = ""
) -> Response:
    try:
        session = door.accept(link, name, same_twice(password, again))
    except NotFoundError:
        raise
    except UsageError as error:
        return page(
            request, "welcome", status_of(error), owner=door.invited(link), name=name, problem=str(error)
        )
    return set_session(request, see("/"), session)
