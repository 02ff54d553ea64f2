"""The pages of accounts: logging in and out, one's own account, all users, and the audit log."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from inlade.errors import NotFoundError, UsageError
from inlade.web.access import Admin, ClientLogins, Console, Viewer, console_of, session_of, set_session
from inlade.web.accounts import audit
from inlade.web.accounts.logins import ThrottledError
from inlade.web.accounts.roles import Actor, Role
from inlade.web.accounts.users import Users, normalized_name
from inlade.web.errors import status_of
from inlade.web.parameters import Before
from inlade.web.responses import page, redirect

router = APIRouter()

Field = Annotated[str, Form()]
Next = Annotated[str, Query(alias="next")]
RolesField = Annotated[list[Role] | None, Form()]

_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")
_PAGE = 100


def _confirmed(password: str, again: str) -> str:
    if password != again:
        raise UsageError("The two passwords differ.")
    return password


@router.get("/login")
def login_page(request: Request, following: Next = "/") -> Response:
    return page(request, "login", following=following)


@router.post("/login")
def log_in(
    request: Request, logins: ClientLogins, name: Field = "", password: Field = "", following: Next = "/"
) -> Response:
    try:
        session = logins.log_in(name, password)
    except UsageError as error:
        response = page(
            request, "login", status_of(error), following=following, name=name, problem=str(error)
        )
        if isinstance(error, ThrottledError):
            response.headers["Retry-After"] = str(error.seconds)
        return response
    return set_session(request, redirect(following if _LOCAL_PATH.fullmatch(following) else "/"), session)


@router.post("/logout")
def log_out(request: Request, logins: ClientLogins, actor: Viewer) -> Response:
    logins.log_out(actor, session_of(request))
    return set_session(request, redirect("/login"), None)


@router.get("/welcome/{link}")
def welcome_page(request: Request, logins: ClientLogins, link: str) -> Response:
    """A GET does not use the link up, because mail and chat programs fetch every link."""
    return page(request, "welcome", owner=logins.invited(link))


@router.post("/welcome/{link}")
def accept(
    request: Request,
    logins: ClientLogins,
    link: str,
    name: Field = "",
    password: Field = "",
    again: Field = "",
) -> Response:
    try:
        session = logins.accept(link, name, _confirmed(password, again))
    except NotFoundError:
        raise
    except UsageError as error:
        return page(
            request, "welcome", status_of(error), owner=logins.invited(link), name=name, problem=str(error)
        )
    return set_session(request, redirect("/"), session)


def _account(request: Request, actor: Actor, status: int = 200, **more: object) -> Response:
    user = Users(console_of(request).history, actor).get(actor.name)
    return page(request, "account", status, user=user, **more)


def _users(request: Request, actor: Actor, status: int = 200, **more: object) -> Response:
    return page(request, "users", status, users=Users(console_of(request).history, actor).all(), **more)


@router.get("/account")
def account_page(request: Request, actor: Viewer, changed: bool = False) -> Response:
    return _account(request, actor, changed=changed)


@router.post("/account/password")
def change_password(
    request: Request,
    logins: ClientLogins,
    actor: Viewer,
    old: Field = "",
    password: Field = "",
    again: Field = "",
) -> Response:
    try:
        session = logins.change_password(actor.name, old, _confirmed(password, again))
    except UsageError as error:
        return _account(request, actor, status_of(error), problem=str(error))
    return set_session(request, redirect("/account?changed=1"), session)


@router.post("/account/tokens")
def add_token(
    request: Request,
    console: Console,
    actor: Viewer,
    label: Field = "",
    newest: Annotated[str | None, Form()] = None,
) -> Response:
    """`newest` is the last token that the page listed. If another has followed, the form was resent."""
    users = Users(console.history, actor)
    if newest and newest != ["none", *(token.id for token in users.get(actor.name).tokens)][-1]:
        return redirect("/account")
    return _account(request, actor, token=users.add_token(actor.name, label))


@router.post("/account/tokens/{token}/revoke")
def revoke_token(console: Console, actor: Viewer, token: str) -> Response:
    Users(console.history, actor).revoke_token(actor.name, token)
    return redirect("/account")


@router.get("/users")
def users_page(request: Request, actor: Admin) -> Response:
    return _users(request, actor)


@router.post("/users")
def add_user(
    request: Request, console: Console, actor: Admin, name: Field = "", roles: RolesField = None
) -> Response:
    try:
        path = Users(console.history, actor).add(name, roles or [Role.VIEWER])
    except UsageError as error:
        return _users(request, actor, status_of(error), problem=str(error))
    return _users(request, actor, invited=normalized_name(name), path=path)


@router.post("/users/{name}/roles")
def set_roles(console: Console, actor: Admin, name: str, roles: RolesField = None) -> Response:
    Users(console.history, actor).set_roles(name, roles or [Role.VIEWER])
    return redirect("/users" if name != actor.name or Role.ADMIN in (roles or ()) else "/")


@router.post("/users/{name}/reset")
def reset_user(request: Request, console: Console, actor: Admin, name: str) -> Response:
    return _users(request, actor, path=Users(console.history, actor).reset(name), invited=name)


@router.post("/users/{name}/tokens/{token}/revoke")
def revoke_users_token(console: Console, actor: Admin, name: str, token: str) -> Response:
    Users(console.history, actor).revoke_token(name, token)
    return redirect("/users")


@router.post("/users/{name}/remove")
def remove_user(console: Console, actor: Admin, name: str) -> Response:
    Users(console.history, actor).remove(name)
    return redirect("/users")


@router.get("/audit")
def audit_page(request: Request, console: Console, _: Admin, before: Before = None) -> Response:
    with console.history.connect() as connection:
        entries = audit.latest(connection, before, _PAGE + 1)
    older = entries[_PAGE - 1].id if entries[_PAGE:] else None
    return page(request, "audit", entries=entries[:_PAGE], before=before, older=older)
