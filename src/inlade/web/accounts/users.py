"""Adds, changes and removes accounts."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from inlade.errors import NotFoundError, UsageError
from inlade.state.schema import users
from inlade.state.store import History
from inlade.web.accounts import audit, credentials
from inlade.web.accounts.credentials import Kind, Token, hash_password
from inlade.web.accounts.roles import Actor, Role

LINK_LIFE = timedelta(days=3)
_MAX_TOKENS = 100
_MAX_LABEL_LENGTH = 100


@dataclass(frozen=True)
class User:
    name: str
    roles: list[Role]
    has_password: bool
    created_at: datetime
    tokens: list[Token]


def normalized_name(name: str) -> str:
    """Return a user's name as it is stored, however it was typed."""
    return unicodedata.normalize("NFKC", name).strip().lower()


def link_to(secret: str) -> str:
    return f"/welcome/{secret}"


def admins(connection: sa.Connection) -> list[str]:
    """Return the names of the admins who have a password, and so can log in."""
    rows = connection.execute(sa.select(users.c.name, users.c.roles).where(users.c.password.is_not(None)))
    return [name for name, roles in rows if Role.ADMIN in roles]


def insert_user(connection: sa.Connection, name: str, roles: Iterable[Role], password: str | None) -> None:
    if not re.fullmatch(r"\w[\w.@+-]{0,99}", name):
        raise UsageError("A user's name has up to 100 letters, digits and `_.@+-`, and starts with no sign.")
    if connection.scalar(sa.select(users.c.name).where(users.c.name == name)):
        raise UsageError(f"There is a user {name} already.")
    row = {"name": name, "roles": _sorted_roles(roles), "password": password, "created_at": datetime.now(UTC)}
    connection.execute(users.insert().values(row))


class Users:
    """Manages accounts, and records each change in the audit log under the actor's name."""

    def __init__(self, history: History, actor: Actor) -> None:
        self._history = history
        self._actor = actor

    def all(self) -> list[User]:
        with self._history.connect() as connection:
            names = connection.scalars(sa.select(users.c.name).order_by(users.c.name)).all()
            return [_user(connection, name) for name in names]

    def get(self, name: str) -> User:
        with self._history.connect() as connection:
            return _user(connection, name)

    def add(self, name: str, roles: Iterable[Role], password: str | None = None) -> str | None:
        """Add a user. Without a password, return a one-time link at which they set one."""
        name, roles = normalized_name(name), _sorted_roles(roles)
        stored = None if password is None else hash_password(password)
        with self._history.exclusive_transaction() as connection:
            insert_user(connection, name, roles, stored)
            audit.record(connection, self._actor, "add user", f"{name} ({', '.join(roles)})")
            return None if stored else link_to(credentials.issue(connection, Kind.LINK, name, LINK_LIFE))

    def set_roles(self, name: str, roles: Iterable[Role]) -> None:
        roles = _sorted_roles(roles)
        with self._history.exclusive_transaction() as connection:
            name = _user(connection, name).name
            if Role.ADMIN not in roles:
                self._refuse_if_last_admin(connection, name)
            connection.execute(users.update().where(users.c.name == name).values(roles=roles))
            audit.record(connection, self._actor, "set roles", f"{name} ({', '.join(roles)})")

    def remove(self, name: str) -> None:
        with self._history.exclusive_transaction() as connection:
            self._refuse_if_last_admin(connection, name := _user(connection, name).name)
            credentials.withdraw(connection, name, *Kind)
            connection.execute(users.delete().where(users.c.name == name))
            audit.record(connection, self._actor, "remove user", name)

    def reset(self, name: str) -> str:
        """End the user's password, sessions and tokens, and return a one-time link."""
        with self._history.exclusive_transaction() as connection:
            self._refuse_if_last_admin(connection, name := _user(connection, name).name)
            credentials.withdraw(connection, name, *Kind)
            connection.execute(users.update().where(users.c.name == name).values(password=None))
            audit.record(connection, self._actor, "reset user", name)
            return link_to(credentials.issue(connection, Kind.LINK, name, LINK_LIFE))

    def add_token(self, name: str, label: str) -> str:
        if len(label) > _MAX_LABEL_LENGTH:
            raise UsageError(f"A token's label has up to {_MAX_LABEL_LENGTH} characters.")
        with self._history.exclusive_transaction() as connection:
            if len((user := _user(connection, name)).tokens) >= _MAX_TOKENS:
                raise UsageError(f"{user.name} has {_MAX_TOKENS} tokens. Revoke one first.")
            secret = credentials.issue(connection, Kind.TOKEN, user.name, None, label)
            audit.record(connection, self._actor, "add token", f"{credentials.id_of(secret)} of {user.name}")
            return secret

    def revoke_token(self, name: str, token: str) -> None:
        with self._history.exclusive_transaction() as connection:
            if not credentials.revoke(connection, name := normalized_name(name), token):
                raise NotFoundError(f"{name} has no token {token!r}.")
            audit.record(connection, self._actor, "revoke token", f"{token} of {name}")

    def _refuse_if_last_admin(self, connection: sa.Connection, name: str) -> None:
        """The command line is exempt, because it can always add another admin."""
        if self._actor.via != "command" and admins(connection) == [name]:
            raise UsageError(f"{name} is the only admin who can log in. Make another first.")


def _user(connection: sa.Connection, name: str) -> User:
    if not (row := connection.execute(sa.select(users).where(users.c.name == normalized_name(name))).first()):
        raise NotFoundError(f"There is no user {name!r}. `inlade users` lists them.")
    tokens = credentials.tokens_of(connection, row.name)
    return User(row.name, list(map(Role, row.roles)), row.password is not None, row.created_at, tokens)


def _sorted_roles(roles: Iterable[Role]) -> list[Role]:
    if not (chosen := set(roles)):
        raise UsageError("Choose at least one role.")
    return [role for role in Role if role in chosen]
