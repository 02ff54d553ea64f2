"""Reads and writes the rows of runs, jobs and workers in the state database."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Any, TypeVar
from uuid import uuid4

import sqlalchemy as sa

from inlade.errors import StorageError
from inlade.model.results import ImportResult, Start, Status
from inlade.model.retry import pauses_for, retry
from inlade.model.serialization import from_plain, to_plain
from inlade.plans.jobs import PLANNING, Job, Kind
from inlade.state.database import StateUnreachableError
from inlade.state.logs import add_line
from inlade.state.rows import from_row
from inlade.state.schema import imports, jobs, plan_runs, runs, workers
from inlade.state.store import PLAN, SUMMARY, History, save_import
from inlade.workers.logs import journal
from inlade.workers.run_spec import FORMAT, RunSpec

Result = TypeVar("Result")


@dataclass
class RunRow:
    """A row of `plan_runs`. `state.schema` explains the columns."""

    run: int
    context: int
    fingerprint: str
    host: str | None
    turn_at: datetime | None
    workflow: str | None
    stop: str | None
    attempts: int
    is_open: bool
    uuid: str
    error: str | None
    spec: RunSpec


@dataclass
class JobRow:
    """A row of `jobs`. `ticket` is the id of the current attempt; `state.schema` explains the rest."""

    run: int
    name: str
    status: Status
    ticket: str | None
    queue: str | None
    workflow: str | None
    worker: str | None
    old_tickets: list[str]
    stop: str | None
    failures: int
    losses: int
    not_before: datetime | None
    started_at: datetime | None
    finished_at: datetime | None
    error: str | None
    job: Job


@dataclass(frozen=True)
class WorkerRow:
    name: str
    fingerprint: str
    slots: int
    is_shared: bool
    is_draining: bool
    expires_at: datetime
    former: list[str] | None  # fingerprints from before edits, which it keeps for open runs

    @property
    def pools(self) -> list[str]:
        """A shared worker takes jobs by their project's fingerprint, and another by its own name."""
        return [self.fingerprint, *(self.former or ())] if self.is_shared else [self.name]


class JobStore:
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.log_lines: list[tuple[int, str, dict[str, object]]] = []

    def log(self, level: int, message: str, **ids: object) -> None:
        """Write to the run's stored log now, and to the worker's log once the transaction has committed."""
        self.log_lines.append((level, message, ids))
        if run := ids.get("run"):
            add_line(self.connection, run, self.now, logging.getLevelName(level), ids.get("job"), message)

    @cached_property
    def now(self) -> datetime:
        """The time by the database's clock, which all machines share."""
        if self.connection.dialect.name == "sqlite":
            return datetime.now(UTC)
        timestamp: datetime = self.connection.execute(sa.select(sa.func.clock_timestamp())).scalar_one()
        return timestamp

    def runs(self, *conditions: sa.ColumnElement[bool]) -> list[RunRow]:
        columns = [plan_runs.c[field.name] for field in fields(RunRow)[:-3]]
        query = sa.select(*columns, runs.c.uuid, runs.c.error, sa.cast(plan_runs.c.request, sa.Text))
        rows = self.connection.execute(
            query.select_from(plan_runs.join(runs)).where(*conditions).order_by(plan_runs.c.run)
        )
        return [RunRow(*values, _parse_spec(text)) for *values, text in rows]  # type: ignore[call-arg]

    def open_runs(self) -> list[RunRow]:
        return self.runs(plan_runs.c.is_open)

    def run(self, number: int) -> RunRow:
        return self.runs(plan_runs.c.run == number)[0]

    def open_tree(self, number: int) -> list[RunRow]:
        """The open runs among this one and those of its child plans, to any depth."""
        root = self.run(number)
        runs = self.runs(plan_runs.c.is_open, plan_runs.c.context == root.context)
        return [run for run in runs if run.spec.path[: len(root.spec.path)] == root.spec.path]

    def jobs(self, *conditions: sa.ColumnElement[bool]) -> list[JobRow]:
        columns = [jobs.c[field.name] for field in fields(JobRow)[:-1]]
        query = sa.select(*columns, sa.cast(jobs.c.definition, sa.Text)).where(*conditions)
        records = self.connection.execute(query.order_by(jobs.c.run, jobs.c.position))
        rows = [JobRow(*row[:-1], job=_job_parser(row.name)(row[-1])) for row in records]  # type: ignore[misc]
        for row in rows:
            row.status = Status(row.status)
        return rows

    def jobs_of(self, run: int) -> list[JobRow]:
        return self.jobs(jobs.c.run == run)

    def job_of_attempt(self, attempt_id: str) -> JobRow | None:
        return next(iter(self.jobs(jobs.c.ticket == attempt_id)), None)

    def stored(self, column: str, run: int, names: Iterable[str]) -> dict[str, Any]:
        """The checkpoints or the outputs of these jobs."""
        query = sa.select(jobs.c.name, jobs.c[column]).where(jobs.c.run == run, jobs.c.name.in_(list(names)))
        return {name: value for name, value in self.connection.execute(query) if value is not None}

    def workers(self) -> list[WorkerRow]:
        rows = self.connection.execute(sa.select(workers).order_by(workers.c.name))
        return [WorkerRow(*row) for row in rows]

    def start_of(self, run: RunRow) -> Start:
        query = sa.select(*(runs.c[field.name] for field in fields(Start))).where(runs.c.number == run.run)
        return Start(*self.connection.execute(query).one())

    def add_run(self, spec: RunSpec, fingerprint: str, start: Start, parent: RunRow | None = None) -> int:
        number = self._add_record(spec, start, status=Status.PENDING)
        self.open_run(number, spec, fingerprint, parent)
        for position, result in enumerate(spec.imports):
            save_import(self.connection, number, position, result, spec.details)
        self.log(logging.INFO, f"{spec.name} is started by {start.started_by}.", plan=spec.name, run=number)
        return number

    def add_skipped(self, spec: RunSpec, start: Start, reason: str, parent: RunRow | None = None) -> int:
        number = self._add_record(spec, start, status=Status.SKIPPED, error=reason, finished_at=self.now)
        bare = replace(spec, imports=(), children=())
        self._add_plan_run(number, bare, parent, is_open=False, fingerprint="")
        text = f"{spec.name} is skipped. {reason}"
        self.log(logging.WARNING, text, plan=spec.name, run=number, status=Status.SKIPPED)
        return number

    def open_run(self, number: int, spec: RunSpec, fingerprint: str, parent: RunRow | None = None) -> None:
        self._add_plan_run(
            number, spec, parent, is_open=True, fingerprint=fingerprint, host=parent and parent.host
        )
        self.add_job(number, PLANNING)

    def _add_record(self, spec: RunSpec, start: Start, **values: Any) -> int:
        start = replace(start, alias=spec.request.alias)
        row = {"uuid": str(uuid4()), "name": spec.name, "kind": PLAN, "dry_run": False, **vars(start)}
        inserting = runs.insert().values(**row, started_at=self.now, **values).returning(runs.c.number)
        number: int = self.connection.execute(inserting).scalar_one()
        return number

    def _add_plan_run(self, number: int, spec: RunSpec, parent: RunRow | None, **values: Any) -> None:
        place = {"context": parent.context, "parent": parent.run} if parent else {"context": number}
        state = {"is_wrong_usage": False, "attempts": 0, "request": to_plain(spec)}
        self.connection.execute(plan_runs.insert().values(run=number, **place, **state, **values))

    def change_run(self, run: RunRow, **values: Any) -> None:
        for table, key in ((plan_runs, plan_runs.c.run), (runs, runs.c.number)):
            if changes := {name: value for name, value in values.items() if name in table.c}:
                self.connection.execute(table.update().where(key == run.run).values(changes))
        vars(run).update(values)

    def add_job(self, run: int, job: Job, **values: Any) -> None:
        last = sa.select(sa.func.coalesce(sa.func.max(jobs.c.position), 0) + 1).where(jobs.c.run == run)
        row = {"run": run, "name": job.name, "kind": job.kind, "definition": to_plain(job), "old_tickets": []}
        row |= {"status": Status.PENDING, "failures": 0, "losses": 0, "position": last.scalar_subquery()}
        self.connection.execute(jobs.insert().values(row | values))

    def change_job(self, row: JobRow, **values: Any) -> None:
        self.connection.execute(
            jobs.update().where(jobs.c.run == row.run, jobs.c.name == row.name).values(values)
        )
        vars(row).update(values)

    def remove_job(self, row: JobRow) -> None:
        self.connection.execute(jobs.delete().where(jobs.c.run == row.run, jobs.c.name == row.name))

    def results(self, run: int, names: Iterable[str] | None = None) -> dict[int, ImportResult]:
        """The run's results, keyed by position."""
        query = sa.select(imports.c.position, imports.c.report, *SUMMARY).where(imports.c.run == run)
        if names is not None:
            query = query.where(imports.c.name.in_(list(names)))
        rows = self.connection.execute(query.order_by(imports.c.position))
        return {position: from_row(summary, report) for position, report, *summary in rows}

    def record(self, run: RunRow, result: ImportResult, position: int | None) -> None:
        """Save a result at its position or, without one, after all others."""
        if position is None:
            last = sa.select(sa.func.max(imports.c.position)).where(imports.c.run == run.run)
            position = (self.connection.scalar(last) or 0) + 1
        save_import(self.connection, run.run, position, result, run.spec.details)

    def remove_result(self, run: int, position: int) -> None:
        self.connection.execute(imports.delete().where(imports.c.run == run, imports.c.position == position))


@contextmanager
def transaction(history: History, run: int | None = None) -> Iterator[JobStore]:
    """Lock the state. With `run`, lock only that run, so that others go on meanwhile."""
    with history.exclusive_transaction(run) as connection:
        yield (store := JobStore(connection))
    for level, message, ids in store.log_lines:
        journal.log(level, "%s", message, extra=ids)


@contextmanager
def autocommit(history: History) -> Iterator[JobStore]:
    """Each statement commits by itself, so that a process which is paused here holds no lock."""
    with history.connect() as connection:
        yield JobStore(connection.execution_options(isolation_level="AUTOCOMMIT"))


def retry_on_outage(work: Callable[[], Result], seconds: float = 120) -> Result:
    """Retry while the state database is unreachable, as in a restart. `work` must be safe to repeat."""
    return retry(work, StateUnreachableError, pauses_for(seconds, every=0.5))


@lru_cache(maxsize=256)
def _parse_spec(text: str) -> RunSpec:
    stored = json.loads(text)
    if stored["format"] > FORMAT:
        raise StorageError(
            f"A run has format {stored['format']}, and this Inlade knows {FORMAT}. Upgrade Inlade."
        )
    return from_plain(RunSpec, stored)


@lru_cache(maxsize=30_000)
def _job_parser(name: str) -> Callable[[str], Job]:
    """A cache for each job name. A job's JSON differs in every run, so only the latest few are kept."""
    return lru_cache(maxsize=8)(_parse_job)


def _parse_job(text: str) -> Job:
    job = from_plain(Job, json.loads(text))
    if job.kind is Kind.SET and job.set_number is None:  # older runs stored it only in "set 3 of orders (…)"
        return replace(job, set_number=int(job.name.split()[1]))
    return job
