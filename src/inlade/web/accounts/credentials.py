"""Hashes passwords with Argon2id, and issues the secrets of sessions, links and tokens.

Only the digest of a secret is stored.
"""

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
_token_id = sa.func.substr(credentials.c.digest, 1, _ID_LENGTH)

_MIN_LENGTH, _MAX_LENGTH = 10, 1000

_hasher = PasswordHasher()
_hashing_slots = threading.Semaphore(2)  # each hash takes 64 MB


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
    connection: sa.Connection, kind: Kind, owner: str | None, lifetime: timedelta | None, label: str = ""
) -> str:
    secret, now = ("inl_" if kind is Kind.TOKEN else "") + secrets.token_urlsafe(32), datetime.now(UTC)
    connection.execute(credentials.delete().where(credentials.c.expires_at < now))
    row = {"digest": digest_of(secret), "kind": kind, "owner": owner, "label": label, "created_at": now}
    connection.execute(credentials.insert().values(**row, expires_at=now + lifetime if lifetime else None))
    return secret


def matches(kind: Kind, secret: str) -> sa.ColumnElement[bool]:
    is_current = credentials.c.expires_at.is_(None) | (credentials.c.expires_at > datetime.now(UTC))
    return (credentials.c.digest == digest_of(secret)) & (credentials.c.kind == kind) & is_current


def withdraw(connection: sa.Connection, owner: str, *kinds: Kind) -> None:
    connection.execute(
        credentials.delete().where(credentials.c.owner == owner, credentials.c.kind.in_(kinds))
    )


def tokens_of(connection: sa.Connection, owner: str) -> list[Token]:
    query = sa.select(_token_id, credentials.c.label, credentials.c.created_at).where(*_tokens_of(owner))
    return [Token(*row) for row in connection.execute(query.order_by(credentials.c.created_at))]


def revoke(connection: sa.Connection, owner: str, token: str) -> bool:
    return bool(
        connection.execute(credentials.delete().where(*_tokens_of(owner), _token_id == token)).rowcount
    )


def _tokens_of(owner: str) -> list[sa.ColumnElement[bool]]:
    return [credentials.c.owner == owner, credentials.c.kind == Kind.TOKEN]


def hash_password(password: str) -> str:
    if not _MIN_LENGTH <= len(password) <= _MAX_LENGTH:
        raise UsageError(f"A password has {_MIN_LENGTH} to {_MAX_LENGTH:,} characters.")
    with _hashing_slots:
        return _hasher.hash(_as_bytes(password))


def verify_password(password: str, stored: str | None) -> bool:
    """Takes as long with no stored hash, so that timing does not reveal who has an account."""
    with _hashing_slots:
        try:
            return _hasher.verify(stored or _dummy_hash(), _as_bytes(password)) and stored is not None
        except VerifyMismatchError:
            return False


def _as_bytes(password: str) -> bytes:
    """Normalize and encode the password, since keyboards differ in how they compose accents."""
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")


@cache
def _dummy_hash() -> str:
    return _hasher.hash("")
