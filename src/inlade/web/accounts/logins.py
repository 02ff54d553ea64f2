"""Proving who one is: by a password, a one-time link, a session or a token."""

import math
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from inlade.errors import NotFoundError, UsageError
from inlade.state.schema import credentials as stored
from inlade.state.schema import guesses, users
from inlade.state.store import History
from inlade.web.accounts import audit, credentials
from inlade.web.accounts.credentials import Kind, digest_of, hashed, is_right
from inlade.web.accounts.roles import Actor, Role
from inlade.web.accounts.users import admins, insert_user, link_to, spelt

SESSION_LIFE = timedelta(hours=12)
FIRST_LINK_LIFE = timedelta(hours=1)
_WINDOW = timedelta(minutes=15)
# Wrong guesses within the window. The first is lowest, so that one stranger cannot shut a user out.
_MOST_OF_BOTH, _MOST_OF_ADDRESS, _MOST_OF_NAME = 5, 20, 30


class WrongPasswordError(UsageError):
    """Or name: which of the two is not told."""


class ThrottledError(UsageError):
    def __init__(self, wait: timedelta) -> None:
        self.seconds = math.ceil(wait.total_seconds())
        super().__init__(f"Too many wrong passwords. Try again in {math.ceil(self.seconds / 60)} min.")


def first_link(history: History) -> str | None:
    """While no admin can log in, a link that makes one."""
    with history.in_turn() as connection:
        if admins(connection):
            return None
        return link_to(credentials.issue(connection, Kind.LINK, None, FIRST_LINK_LIFE))


class Logins:
    """For one client. Each way in returns the secret of a new session."""

    def __init__(self, history: History, address: str) -> None:
        self._history = history
        self._address = address

    def holder_of(self, kind: Kind, secret: str) -> Actor | None:
        query = sa.select(users.c.name, users.c.roles).join(stored, stored.c.owner == users.c.name)
        with self._history.connect() as connection:
            row = connection.execute(query.where(credentials.matches(kind, secret))).first()
        via = "api" if kind is Kind.TOKEN else "console"
        return Actor(row.name, via, self._address, frozenset(map(Role, row.roles))) if row else None

    def log_in(self, name: str, password: str) -> str:
        checked = self._check(name := spelt(name), password)
        with self._history.in_turn() as connection:
            return self._admit(connection, name, "log in", checked)

    def log_out(self, actor: Actor, session: str) -> None:
        with self._history.in_turn() as connection:
            connection.execute(stored.delete().where(credentials.matches(Kind.SESSION, session)))
            audit.record(connection, actor, "log out")

    def change_password(self, name: str, old: str, new: str) -> str:
        checked, fresh = self._check(name, old), hashed(new)
        with self._history.in_turn() as connection:
            credentials.withdraw(connection, name, Kind.SESSION, Kind.LINK)
            session = self._admit(connection, name, "change password", checked)
            connection.execute(users.update().where(users.c.name == name).values(password=fresh))
            return session

    def invited(self, link: str) -> str | None:
        """Whose link it is; nobody's if it makes the first admin."""
        with self._history.connect() as connection:
            return _invited(connection, link)

    def accept(self, link: str, name: str, password: str) -> str:
        self.invited(link)  # before the costly hash
        fresh = hashed(password)
        with self._history.in_turn() as connection:
            if owner := _invited(connection, link):
                connection.execute(users.update().where(users.c.name == owner).values(password=fresh))
            else:
                insert_user(connection, spelt(name), [Role.ADMIN], fresh)
            connection.execute(stored.delete().where(credentials.matches(Kind.LINK, link)))
            action = "set password" if owner else "become first admin"
            return self._admit(connection, owner or spelt(name), action, fresh)

    def _admit(self, connection: sa.Connection, name: str, action: str, password: str) -> str:
        """Unless the user was reset or removed while the password was being checked."""
        if _password_of(connection, name) != password:
            raise WrongPasswordError("The name or the password is wrong.")
        connection.execute(guesses.delete().where(*self._own_guesses(name)))
        audit.record(connection, Actor(name, "console", self._address), action)
        return credentials.issue(connection, Kind.SESSION, name, SESSION_LIFE)

    def _check(self, name: str, password: str) -> str:
        """A guess counts as wrong from its start, so that many at once are throttled too."""
        now = datetime.now(UTC)
        with self._history.in_turn() as connection:
            connection.execute(guesses.delete().where(guesses.c.at < now - _WINDOW))
            of_name, of_address = self._own_guesses(name)
            limits = (
                (of_name & of_address, _MOST_OF_BOTH),
                (of_address, _MOST_OF_ADDRESS),
                (of_name, _MOST_OF_NAME),
            )
            for chosen, most in limits:
                query = sa.select(guesses.c.at).where(chosen).order_by(guesses.c.at.desc())
                if oldest := connection.scalar(query.offset(most - 1).limit(1)):
                    raise ThrottledError(oldest + _WINDOW - now)
            connection.execute(guesses.insert().values(name=digest_of(name), address=self._address, at=now))
            known = _password_of(connection, name)
        if is_right(password, known) and known:
            return known
        with self._history.in_turn() as connection:
            audit.record(
                connection, Actor(name if known else "(unknown)", "console", self._address), "wrong password"
            )
        raise WrongPasswordError("The name or the password is wrong.")

    def _own_guesses(self, name: str) -> tuple[sa.ColumnElement[bool], sa.ColumnElement[bool]]:
        return guesses.c.name == digest_of(name), guesses.c.address == self._address


def _password_of(connection: sa.Connection, name: str) -> str | None:
    found: str | None = connection.scalar(sa.select(users.c.password).where(users.c.name == name))
    return found


def _invited(connection: sa.Connection, link: str) -> str | None:
    row = connection.execute(sa.select(stored.c.owner).where(credentials.matches(Kind.LINK, link))).first()
    if row is None or (row.owner is None and admins(connection)):
        raise NotFoundError("This link has been used, or has expired. Log in, or ask an admin for another.")
    owner: str | None = row.owner
    return owner
