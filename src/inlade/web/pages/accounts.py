"""The pages of accounts: logging in and out, one's own account, all users, and the audit log."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from inlade.errors import NotFoundError, UsageError
from inlade.web.access import Admin, Door, Here, Viewer, session_of, set_session, station_of
from inlade.web.accounts import audit
from inlade.web.accounts.logins import ThrottledError
from inlade.web.accounts.roles import Actor, Role
from inlade.web.accounts.users import Users, spelt
from inlade.web.errors import status_of
from inlade.web.parameters import Before
from inlade.web.responses import page, see

router = APIRouter()

Field = Annotated[str, Form()]
Next = Annotated[str, Query(alias="next")]

_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


Ticked = Annotated[list[Role] | None, Form()]

_PAGE = 100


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


def _account(request: Request, actor: Actor, status: int = 200, **more: object) -> Response:
    return page(
        request, "account", status, user=Users(station_of(request).history, actor).get(actor.name), **more
    )


def _users(request: Request, actor: Actor, status: int = 200, **more: object) -> Response:
    return page(request, "users", status, users=Users(station_of(request).history, actor).all(), **more)


@router.get("/account")
def account_page(request: Request, actor: Viewer, changed: bool = False) -> Response:
    return _account(request, actor, changed=changed)


@router.post("/account/password")
def change_password(
    request: Request, door: Door, actor: Viewer, old: Field = "", password: Field = "", again: Field = ""
) -> Response:
    try:
        session = door.change_password(actor.name, old, same_twice(password, again))
    except UsageError as error:
        return _account(request, actor, status_of(error), problem=str(error))
    return set_session(request, see("/account?changed=1"), session)


@router.post("/account/tokens")
def add_token(request: Request, console: Here, actor: Viewer, label: Field = "") -> Response:
    return _account(request, actor, token=Users(console.history, actor).add_token(actor.name, label))


@router.post("/account/tokens/{token}/revoke")
def revoke_token(console: Here, actor: Viewer, token: str) -> Response:
    Users(console.history, actor).revoke_token(actor.name, token)
    return see("/account")


@router.get("/users")
def users_page(request: Request, actor: Admin) -> Response:
    return _users(request, actor)


@router.post("/users")
def add_user(
    request: Request, console: Here, actor: Admin, name: Field = "", roles: Ticked = None
) -> Response:
    try:
        path = Users(console.history, actor).add(name, roles or [Role.VIEWER])
    except UsageError as error:
        return _users(request, actor, status_of(error), problem=str(error))
    return _users(request, actor, invited=spelt(name), path=path)


@router.post("/users/{name}/roles")
def set_roles(console: Here, actor: Admin, name: str, roles: Ticked = None) -> Response:
    Users(console.history, actor).set_roles(name, roles or [Role.VIEWER])
    return see("/users" if name != actor.name or Role.ADMIN in (roles or ()) else "/")


@router.post("/users/{name}/reset")
def reset_user(request: Request, console: Here, actor: Admin, name: str) -> Response:
    return _users(request, actor, path=Users(console.history, actor).reset(name), invited=name)


@router.post("/users/{name}/remove")
def remove_user(console: Here, actor: Admin, name: str) -> Response:
    Users(console.history, actor).remove(name)
    return see("/users")


@router.get("/audit")
def audit_page(request: Request, console: Here, _: Admin, before: Before = None) -> Response:
    with console.history.connect() as connection:
        deeds = audit.latest(connection, before, _PAGE + 1)
    return page(
        request,
        "audit",
        deeds=deeds[:_PAGE],
        before=before,
        older=deeds[_PAGE - 1].id if deeds[_PAGE:] else None,
    )
