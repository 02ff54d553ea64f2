"""Routes for accounts, and for the record of who did what."""

from dataclasses import dataclass

from fastapi import APIRouter, Response

from inlade.web.access import AdminToken, Console, ViewerToken
from inlade.web.accounts import audit
from inlade.web.accounts.audit import Deed
from inlade.web.accounts.credentials import id_of
from inlade.web.accounts.users import User, Users
from inlade.web.api.bodies import NewToken, NewUser, Roles
from inlade.web.parameters import Before, Limit
from inlade.web.responses import json_response

router = APIRouter(tags=["accounts"])


@dataclass(frozen=True)
class InvitedUser(User):
    link: str | None  # the path at which to set a password, once


@dataclass(frozen=True)
class IssuedToken:
    id: str
    token: str


@router.get("/me", response_model=User)
def get_me(console: Console, actor: ViewerToken) -> Response:
    return json_response(Users(console.history, actor).get(actor.name))


@router.get("/users", response_model=list[User])
def list_users(console: Console, actor: AdminToken) -> Response:
    return json_response(Users(console.history, actor).all())


@router.post("/users", response_model=InvitedUser, status_code=201)
def add_user(console: Console, actor: AdminToken, user: NewUser) -> Response:
    link = (users := Users(console.history, actor)).add(user.name, user.roles, user.password)
    return json_response(InvitedUser(**vars(users.get(user.name)), link=link), 201)


@router.put("/users/{name}/roles", response_model=User)
def set_roles(console: Console, actor: AdminToken, name: str, given: Roles) -> Response:
    (users := Users(console.history, actor)).set_roles(name, given.roles)
    return json_response(users.get(name))


@router.post("/users/{name}/reset", response_model=InvitedUser)
def reset_user(console: Console, actor: AdminToken, name: str) -> Response:
    """End the user's password, sessions and tokens."""
    link = (users := Users(console.history, actor)).reset(name)
    return json_response(InvitedUser(**vars(users.get(name)), link=link))


@router.delete("/users/{name}", status_code=204)
def remove_user(console: Console, actor: AdminToken, name: str) -> None:
    Users(console.history, actor).remove(name)


@router.post("/users/{name}/tokens", response_model=IssuedToken, status_code=201)
def add_token(console: Console, actor: AdminToken, name: str, given: NewToken | None = None) -> Response:
    token = Users(console.history, actor).add_token(name, (given or NewToken()).label)
    return json_response(IssuedToken(id_of(token), token), 201)


@router.delete("/users/{name}/tokens/{token}", status_code=204)
def revoke_token(console: Console, actor: AdminToken, name: str, token: str) -> None:
    """`token` is its id."""
    Users(console.history, actor).revoke_token(name, token)


@router.get("/audit", response_model=list[Deed])
def get_audit(console: Console, _: AdminToken, limit: Limit = 100, before: Before = None) -> Response:
    """The newest first."""
    with console.history.connect() as connection:
        return json_response(audit.latest(connection, before, limit))
