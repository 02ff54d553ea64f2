"""Writes and reads the audit log, which records who did what."""

from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from inlade.state.schema import audit
from inlade.web.accounts.roles import Actor


@dataclass(frozen=True)
class Deed:
    id: int
    at: datetime
    actor: str
    via: str
    address: str | None
    action: str
    subject: str
    run: int | None


@dataclass(frozen=True)
class Act:
    """What anyone who may see a run may know of a deed."""

    at: datetime
    actor: str
    action: str
    subject: str


def acts_on(connection: sa.Connection, run: int) -> list[Act]:
    query = sa.select(audit.c.at, audit.c.actor, audit.c.action, audit.c.subject).where(audit.c.run == run)
    return [Act(*row) for row in connection.execute(query.order_by(audit.c.id))]


def record(
    connection: sa.Connection, actor: Actor, action: str, subject: str = "", run: int | None = None
) -> None:
    who = {"actor": actor.name, "via": actor.via, "address": actor.address}
    connection.execute(
        audit.insert().values(at=datetime.now(UTC), action=action, subject=subject, run=run, **who)
    )


def latest(connection: sa.Connection, before: int | None, limit: int) -> list[Deed]:
    query = sa.select(audit).order_by(audit.c.id.desc()).limit(limit)
    return [Deed(*row) for row in connection.execute(query.where(audit.c.id < before) if before else query)]
