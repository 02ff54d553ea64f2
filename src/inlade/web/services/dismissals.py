"""Names the matters that need attention, and notes which of them have been dismissed."""

import hashlib
from datetime import UTC, datetime

import sqlalchemy as sa

from inlade.state.schema import dismissals


def matter_id(*facts: object) -> str:
    """The facts tell one occurrence from the next, so that dismissing one does not hide another."""
    return hashlib.sha256(repr(tuple(map(str, facts))).encode(errors="replace")).hexdigest()[:24]


def rejects_matter(name: str, run: int) -> str:
    return matter_id("rejects", name, run)


def dismissed_among(connection: sa.Connection, matters: list[str]) -> set[str]:
    return set(connection.scalars(sa.select(dismissals.c.matter).where(dismissals.c.matter.in_(matters))))


def dismiss(connection: sa.Connection, matter: str) -> None:
    if not dismissed_among(connection, [matter]):
        connection.execute(dismissals.insert().values(matter=matter, at=datetime.now(UTC)))
