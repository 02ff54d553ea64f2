"""Authenticates users by password, one-time link, session or token, and throttles wrong passwords."""

import math
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from inlade.errors import NotFoundError, UsageError
from inlade.state.schema import credentials as stored
from inlade.state.schema import guesses, users
from inlade.state.store import History
from inlade.web.accounts import audit, credentials
from inlade.web.accounts.credentials import Kind, digest_of, hash_password, verify_password
from inlade.web.accounts.roles import Actor, Role
from inlade.web.accounts.users import admins, insert_user, link_to, normalized_name

SESSION_LIFE = timedelta(hours=12)
FIRST_LINK_LIFE = timedelta(hours=1)
_WINDOW = timedelta(minutes=15)
# Limits on wrong guesses within the window. The limit for one name from one address is the lowest, so that a
# single stranger cannot lock a user out.
_MAX_PER_PAIR, _MAX_PER_ADDRESS, _MAX_PER_NAME = 5, 20, 30


class WrongPasswordError(UsageError):
    """The name or the password is wrong. The message does not say which."""


class ThrottledError(UsageError):
    def __init__(self, wait: timedelta) -> None:
        self.seconds = math.ceil(wait.total_seconds())
        super().__init__(f"Too many wrong passwords. Try again in {math.ceil(self.seconds / 60)} min.")


def first_link(history: History) -> str | None:
    """Return a one-time link that creates the first admin, or None if an admin can log in already."""
    with history.exclusive_transaction() as connection:
        if admins(connection):
            return None
        return link_to(credentials.issue(connection, Kind.LINK, None, FIRST_LINK_LIFE))


class Logins:
    """Authenticates one client. Each method that logs a user in returns the secret of the new session."""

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
        old_hash = self._check_password(name := normalized_name(name), password)
        with self._history.exclusive_transaction() as connection:
            return self._start_session(connection, name, "log in", old_hash)

    def log_out(self, actor: Actor, session: str) -> None:
        with self._history.exclusive_transaction() as connection:
            connection.execute(stored.delete().where(credentials.matches(Kind.SESSION, session)))
            audit.record(connection, actor, "log out")

    def change_password(self, name: str, old: str, new: str) -> str:
        old_hash, new_hash = self._check_password(name, old), hash_password(new)
        with self._history.exclusive_transaction() as connection:
            credentials.withdraw(connection, name, Kind.SESSION, Kind.LINK)
            session = self._start_session(connection, name, "change password", old_hash)
            connection.execute(users.update().where(users.c.name == name).values(password=new_hash))
            return session

    def invited(self, link: str) -> str | None:
        """Return the user whom the link is for, or None if the link creates the first admin."""
        with self._history.connect() as connection:
            return _invited(connection, link)

    def accept(self, link: str, name: str, password: str) -> str:
        self.invited(link)  # refuses a bad link before the costly hash
        new_hash = hash_password(password)
        with self._history.exclusive_transaction() as connection:
            if owner := _invited(connection, link):
                connection.execute(users.update().where(users.c.name == owner).values(password=new_hash))
            else:
                insert_user(connection, normalized_name(name), [Role.ADMIN], new_hash)
            connection.execute(stored.delete().where(credentials.matches(Kind.LINK, link)))
            action = "set password" if owner else "become first admin"
            return self._start_session(connection, owner or normalized_name(name), action, new_hash)

    def _start_session(self, connection: sa.Connection, name: str, action: str, password_hash: str) -> str:
        """Issue a session, unless the user was reset or removed while the password was being checked."""
        if _password_of(connection, name) != password_hash:
            raise WrongPasswordError("The name or the password is wrong.")
        connection.execute(guesses.delete().where(*self._guesses_by(name)))
        audit.record(connection, Actor(name, "console", self._address), action)
        return credentials.issue(connection, Kind.SESSION, name, SESSION_LIFE)

    def _check_password(self, name: str, password: str) -> str:
        """Return the stored hash if the password is right.

        A guess is recorded as wrong before it is checked, so that concurrent guesses are throttled too.
        """
        now = datetime.now(UTC)
        with self._history.exclusive_transaction() as connection:
            connection.execute(guesses.delete().where(guesses.c.at < now - _WINDOW))
            of_name, of_address = self._guesses_by(name)
            limits = (
                (of_name & of_address, _MAX_PER_PAIR),
                (of_address, _MAX_PER_ADDRESS),
                (of_name, _MAX_PER_NAME),
            )
            for condition, limit in limits:
                query = sa.select(guesses.c.at).where(condition).order_by(guesses.c.at.desc())
                if oldest := connection.scalar(query.offset(limit - 1).limit(1)):
                    raise ThrottledError(oldest + _WINDOW - now)
            connection.execute(guesses.insert().values(name=digest_of(name), address=self._address, at=now))
            stored_hash = _password_of(connection, name)
        if verify_password(password, stored_hash) and stored_hash:
            return stored_hash
        actor = Actor(name if stored_hash else "(unknown)", "console", self._address)
        with self._history.exclusive_transaction() as connection:
            audit.record(connection, actor, "wrong password")
        raise WrongPasswordError("The name or the password is wrong.")

    def _guesses_by(self, name: str) -> tuple[sa.ColumnElement[bool], sa.ColumnElement[bool]]:
        return guesses.c.name == digest_of(name), guesses.c.address == self._address


def _password_of(connection: sa.Connection, name: str) -> str | None:
    password: str | None = connection.scalar(sa.select(users.c.password).where(users.c.name == name))
    return password


def _invited(connection: sa.Connection, link: str) -> str | None:
    row = connection.execute(sa.select(stored.c.owner).where(credentials.matches(Kind.LINK, link))).first()
    if row is None or (row.owner is None and admins(connection)):
        raise NotFoundError("This link has been used, or has expired. Log in, or ask an admin for another.")
    owner: str | None = row.owner
    return owner
