"""Password hashes, and the random secrets of sessions, links and tokens."""

import hashlib
import secrets
import threading
import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import cache

import sqlalchemy as sa
from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

from inlade.errors import UsageError
from inlade.state.schema import credentials

_ID_LENGTH = 12

SHORTEST, LONGEST = 10, 1000

_hasher = PasswordHasher()
_turns = threading.Semaphore(2)  # each takes 64 MB


class Kind(StrEnum):
    SESSION = "session"
    TOKEN = "token"
    LINK = "link"


@dataclass(frozen=True)
class Token:
    id: str
    label: str
    created_at: datetime


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()


def id_of(secret: str) -> str:
    return digest_of(secret)[:_ID_LENGTH]


def issue(
    connection: sa.Connection, kind: Kind, owner: str | None, life: timedelta | None, label: str = ""
) -> str:
    secret, now = ("inl_" if kind is Kind.TOKEN else "") + secrets.token_urlsafe(32), datetime.now(UTC)
    connection.execute(credentials.delete().where(credentials.c.expires_at < now))
    row = {"digest": digest_of(secret), "kind": kind, "owner": owner, "label": label, "created_at": now}
    connection.execute(credentials.insert().values(**row, expires_at=now + life if life else None))
    return secret


def matches(kind: Kind, secret: str) -> sa.ColumnElement[bool]:
    is_current = credentials.c.expires_at.is_(None) | (credentials.c.expires_at > datetime.now(UTC))
    return (credentials.c.digest == digest_of(secret)) & (credentials.c.kind == kind) & is_current


def withdraw(connection: sa.Connection, owner: str, *kinds: Kind) -> None:
    connection.execute(
        credentials.delete().where(credentials.c.owner == owner, credentials.c.kind.in_(kinds))
    )


def tokens_of(connection: sa.Connection, owner: str) -> list[Token]:
    query = sa.select(_id(), credentials.c.label, credentials.c.created_at).where(*_tokens_of(owner))
    return [Token(*row) for row in connection.execute(query.order_by(credentials.c.created_at))]


def revoke(connection: sa.Connection, owner: str, token: str) -> bool:
    return bool(connection.execute(credentials.delete().where(*_tokens_of(owner), _id() == token)).rowcount)


def _id() -> sa.ColumnElement[str]:
    return sa.func.substr(credentials.c.digest, 1, _ID_LENGTH)


def _tokens_of(owner: str) -> list[sa.ColumnElement[bool]]:
    return [credentials.c.owner == owner, credentials.c.kind == Kind.TOKEN]


def hashed(password: str) -> str:
    if not SHORTEST <= len(password) <= LONGEST:
        raise UsageError(f"A password has {SHORTEST} to {LONGEST:,} characters.")
    with _turns:
        return _hasher.hash(_as_bytes(password))


def is_right(password: str, stored: str | None) -> bool:
    """It takes as long where there is none, so that the time does not tell who has an account."""
    with _turns:
        try:
            return _hasher.verify(stored or _of_nobody(), _as_bytes(password)) and stored is not None
        except VerifyMismatchError:
            return False


def _as_bytes(password: str) -> bytes:
    """Keyboards differ in how they compose accents."""
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")


@cache
def _of_nobody() -> str:
    return _hasher.hash("")
