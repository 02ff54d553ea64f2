"""Finds the runs that are past retention, removes their details, and lets one machine clean at a time."""

import socket
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from inlade.errors import StorageError
from inlade.model.results import Status
from inlade.state.schema import cleaning, events, imports, jobs, logs, runs
from inlade.state.store import PLAN, History

_RUNS_AT_A_TIME = 200  # so that workers do not wait long for the lock
_LATEST_KEPT = 5  # of each plan: runs whose jobs' times decide which job starts first, and runs to resume
_FINAL = (Status.SUCCEEDED, Status.PARTIAL, Status.SKIPPED)  # any other run can be resumed, from its jobs
_LEASE = timedelta(hours=1)
_ENDED_AT = sa.func.coalesce(runs.c.finished_at, runs.c.started_at)


class CleaningBusyError(StorageError):
    """Another machine is applying retention."""


def cleaning_record(history: History, since: datetime) -> sa.Row[Any]:
    """Return the one row of `cleaning`. The first caller creates it, with `since`."""
    with history.exclusive_transaction() as connection:
        if not connection.scalar(sa.select(cleaning.c.id)):
            connection.execute(cleaning.insert().values(id=1, since=since, readers=[]))
        return connection.execute(cleaning.select()).one()


def stored_readers(history: History) -> list[dict[str, Any]]:
    if not history.exists():
        return []
    with history.connect() as connection:
        return connection.scalar(sa.select(cleaning.c.readers)) or []


def update_cleaning_record(history: History, **values: object) -> None:
    with history.exclusive_transaction() as connection:
        connection.execute(cleaning.update().values(**values))


@contextmanager
def cleaning_lease(history: History) -> Iterator[None]:
    """Keep other machines from cleaning. A lease left by a killed process of this machine is taken over."""
    now, machine = datetime.now(UTC), socket.gethostname()
    with history.exclusive_transaction() as connection:
        holder = connection.scalar(sa.select(cleaning.c.machine).where(cleaning.c.held_until > now))
        if holder not in (None, machine):
            raise CleaningBusyError(f"The machine {holder} is cleaning. Try again when it has finished.")
        connection.execute(cleaning.update().values(machine=machine, held_until=now + _LEASE))
    try:
        yield
    finally:
        update_cleaning_record(history, machine=None, held_until=None)


def runs_since(history: History, limit: datetime, among: Collection[int] | None = None) -> set[int]:
    """Return the runs that ended at or after the limit or, if they have not ended, began then."""
    query = sa.select(runs.c.number).where(limit <= _ENDED_AT)
    with history.connect() as connection:
        return set(connection.scalars(query if among is None else query.where(runs.c.number.in_(among))))


def runs_among(history: History, uuids: Collection[str]) -> dict[str, int]:
    """Return the number of each of these runs that the run history has."""
    numbers: dict[str, int] = {}
    listed = list(uuids)
    with history.connect() as connection:
        for start in range(0, len(listed), _RUNS_AT_A_TIME):
            is_chosen = runs.c.uuid.in_(listed[start : start + _RUNS_AT_A_TIME])
            rows = connection.execute(sa.select(runs.c.uuid, runs.c.number).where(is_chosen))
            numbers |= {row.uuid: row.number for row in rows}
    return numbers


def resumable_runs(history: History) -> set[int]:
    """Return the runs that can be resumed, and so may ask the ledger what their jobs have committed."""
    has_jobs = runs.c.number.in_(sa.select(jobs.c.run))
    with history.connect() as connection:
        return set(connection.scalars(sa.select(runs.c.number).where(runs.c.status.not_in(_FINAL), has_jobs)))


def project_files(history: History) -> set[str]:
    """Return the project files that any recorded run has used."""
    with history.connect() as connection:
        return set(
            filter(None, connection.scalars(sa.select(imports.c.details["project"].as_string()).distinct()))
        )


def forget_details(history: History, limit: datetime, is_time_up: Callable[[], bool]) -> None:
    """Remove the logs, jobs and events of the runs that ended before `limit`."""
    is_final = runs.c.status.in_(_FINAL)
    alike = runs.c.name, runs.c.alias, is_final
    place = sa.func.row_number().over(partition_by=alike, order_by=runs.c.number.desc())
    has_jobs = runs.c.number.in_(sa.select(jobs.c.run)) & (runs.c.status != Status.SKIPPED)
    ranked = sa.select(runs.c.number, place.label("place")).where(runs.c.kind == PLAN, has_jobs).subquery()
    with history.connect() as connection:
        kept = set(connection.scalars(sa.select(ranked.c.number).where(ranked.c.place <= _LATEST_KEPT)))
    for table, spared in ((logs, set()), (events, kept), (jobs, kept)):
        past = sa.select(runs.c.number).where(runs.c.number.in_(sa.select(table.c.run)), limit > _ENDED_AT)
        with history.connect() as connection:
            numbers = sorted(set(connection.scalars(past)) - spared)
        for start in range(0, len(numbers), _RUNS_AT_A_TIME):
            # One of them may have been resumed meanwhile.
            is_chosen = runs.c.number.in_(numbers[start : start + _RUNS_AT_A_TIME])
            is_open = runs.c.finished_at.is_(None) & (runs.c.kind == PLAN)
            with history.exclusive_transaction() as connection:
                closed = sa.select(runs.c.number).where(is_chosen, ~is_open)
                connection.execute(table.delete().where(table.c.run.in_(closed)))
            if is_time_up():
                break
