"""Stores and reads the lines that are logged about each run."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from inlade.state.schema import logs

_LONGEST_MESSAGE = 4000


@dataclass(frozen=True)
class LogLine:
    id: int
    at: datetime
    level: str
    job: str | None
    message: str


def add_line(
    connection: sa.Connection, run: object, at: datetime, level: str, job: object, message: str
) -> None:
    row = {"run": run, "at": at, "level": level.lower(), "job": job, "message": message[:_LONGEST_MESSAGE]}
    connection.execute(logs.insert(), row)


def latest_lines(connection: sa.Connection, run: int, before: int | None, limit: int) -> list[LogLine]:
    """Return the last lines before the one whose id is `before`, oldest first."""
    query = sa.select(logs.c.id, logs.c.at, logs.c.level, logs.c.job, logs.c.message).where(logs.c.run == run)
    if before is not None:
        query = query.where(logs.c.id < before)
    return [LogLine(*row) for row in connection.execute(query.order_by(logs.c.id.desc()).limit(limit))][::-1]
