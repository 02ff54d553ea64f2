"""Random secrets that stand for a user. Only their digests are stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum

import sqlalchemy as sa

from inlade.history.schema import credentials

_ID_LENGTH = 12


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
