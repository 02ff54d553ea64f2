"""The open runs, their jobs and the workers, as one transaction reads and changes them."""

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
from inlade.state.logs import keep
from inlade.state.rows import from_row
from inlade.state.schema import imports, jobs, plan_runs, runs, workers
from inlade.state.store import PLAN, SUMMARY, History, save
from inlade.workers.logs import journal
from inlade.workers.run_request import FORMAT, RunRequest

Result = TypeVar("Result")


@dataclass
class RunRow:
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
    order: RunRequest


@dataclass
class JobRow:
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
    former: list[str] | None

    @property
    def pools(self) -> list[str]:
        """A shared worker takes jobs by their project's fingerprint, and another by its own name."""
        return [self.fingerprint, *(self.former or ())] if self.is_shared else [self.name]


class JobStore:
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.said: list[tuple[int, str, dict[str, object]]] = []

    def say(self, level: int, message: str, **about: object) -> None:
        """For the run's own log and, once the transaction has committed, the worker's."""
        self.said.append((level, message, about))
        if run := about.get("run"):
            keep(self.connection, run, self.now, logging.getLevelName(level), about.get("job"), message)

    @cached_property
    def now(self) -> datetime:
        """By one clock for all machines."""
        if self.connection.dialect.name == "sqlite":
            return datetime.now(UTC)
        moment: datetime = self.connection.execute(sa.select(sa.func.clock_timestamp())).scalar_one()
        return moment

    def runs(self, *conditions: sa.ColumnElement[bool]) -> list[RunRow]:
        own = [plan_runs.c[each.name] for each in fields(RunRow)[:-3]]
        query = sa.select(*own, runs.c.uuid, runs.c.error, sa.cast(plan_runs.c.request, sa.Text))
        found = self.connection.execute(
            query.select_from(plan_runs.join(runs)).where(*conditions).order_by(plan_runs.c.run)
        )
        return [RunRow(*values, order=_order(order)) for *values, order in found]  # type: ignore[misc]

    def open_runs(self) -> list[RunRow]:
        return self.runs(plan_runs.c.is_open)

    def run(self, number: int) -> RunRow:
        return self.runs(plan_runs.c.run == number)[0]

    def open_tree(self, number: int) -> list[RunRow]:
        """The open ones among a run and those of its child plans, to any depth."""
        own = self.run(number)
        runs = self.runs(plan_runs.c.is_open, plan_runs.c.context == own.context)
        return [run for run in runs if run.order.path[: len(own.order.path)] == own.order.path]

    def jobs(self, *conditions: sa.ColumnElement[bool]) -> list[JobRow]:
        own = [jobs.c[each.name] for each in fields(JobRow)[:-1]]
        query = sa.select(*own, sa.cast(jobs.c.definition, sa.Text)).where(*conditions)
        found = self.connection.execute(query.order_by(jobs.c.run, jobs.c.position))
        rows = [JobRow(*row[:-1], job=_job_parser(row.name)(row[-1])) for row in found]  # type: ignore[misc]
        for row in rows:
            row.status = Status(row.status)
        return rows

    def jobs_of(self, run: int) -> list[JobRow]:
        return self.jobs(jobs.c.run == run)

    def job_with(self, ticket: str) -> JobRow | None:
        return next(iter(self.jobs(jobs.c.ticket == ticket)), None)

    def stored(self, column: str, run: int, names: Iterable[str]) -> dict[str, Any]:
        """The checkpoints or the outputs of these jobs."""
        query = sa.select(jobs.c.name, jobs.c[column]).where(jobs.c.run == run, jobs.c.name.in_(list(names)))
        return {name: value for name, value in self.connection.execute(query) if value is not None}

    def workers(self) -> list[WorkerRow]:
        return [
            WorkerRow(*row) for row in self.connection.execute(sa.select(workers).order_by(workers.c.name))
        ]

    def start_of(self, run: RunRow) -> Start:
        query = sa.select(*(runs.c[each.name] for each in fields(Start))).where(runs.c.number == run.run)
        return Start(*self.connection.execute(query).one())

    def add_run(self, order: RunRequest, fingerprint: str, start: Start, parent: RunRow | None = None) -> int:
        number = self._add_record(order, start, status=Status.PENDING)
        self.open_run(number, order, fingerprint, parent)
        for position, result in enumerate(order.imports):
            save(self.connection, number, position, result, order.details)
        self.say(logging.INFO, f"{order.name} is started by {start.started_by}.", plan=order.name, run=number)
        return number

    def add_skipped(self, order: RunRequest, start: Start, reason: str, parent: RunRow | None = None) -> int:
        number = self._add_record(order, start, status=Status.SKIPPED, error=reason, finished_at=self.now)
        self._place(number, replace(order, imports=(), children=()), parent, is_open=False, fingerprint="")
        self.say(
            logging.WARNING,
            f"{order.name} is skipped. {reason}",
            plan=order.name,
            run=number,
            status=Status.SKIPPED,
        )
        return number

    def open_run(
        self, number: int, order: RunRequest, fingerprint: str, parent: RunRow | None = None
    ) -> None:
        self._place(number, order, parent, is_open=True, fingerprint=fingerprint, host=parent and parent.host)
        self.add_job(number, PLANNING)

    def _add_record(self, order: RunRequest, start: Start, **values: Any) -> int:
        row = {
            "uuid": str(uuid4()),
            "name": order.name,
            "kind": PLAN,
            "dry_run": False,
            "started_at": self.now,
        }
        start = replace(start, alias=order.request.alias)
        inserting = runs.insert().values(**row, **vars(start), **values).returning(runs.c.number)
        number: int = self.connection.execute(inserting).scalar_one()
        return number

    def _place(self, number: int, order: RunRequest, parent: RunRow | None, **values: Any) -> None:
        place = {
            "run": number,
            "context": parent.context if parent else number,
            "parent": parent and parent.run,
        }
        state = {"is_wrong_usage": False, "attempts": 0, "request": to_plain(order)}
        self.connection.execute(plan_runs.insert().values(**place, **state, **values))

    def change_run(self, run: RunRow, **values: Any) -> None:
        for table, key in ((plan_runs, plan_runs.c.run), (runs, runs.c.number)):
            if own := {name: value for name, value in values.items() if name in table.c}:
                self.connection.execute(table.update().where(key == run.run).values(own))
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
        """By their positions."""
        query = sa.select(imports.c.position, imports.c.report, *SUMMARY).where(imports.c.run == run)
        if names is not None:
            query = query.where(imports.c.name.in_(list(names)))
        found = self.connection.execute(query.order_by(imports.c.position))
        return {position: from_row(summary, report) for position, report, *summary in found}

    def record(self, run: RunRow, result: ImportResult, position: int | None) -> None:
        """Without a position, after all others."""
        if position is None:
            last = sa.select(sa.func.max(imports.c.position)).where(imports.c.run == run.run)
            position = (self.connection.scalar(last) or 0) + 1
        save(self.connection, run.run, position, result, run.order.details)

    def remove_result(self, run: int, position: int) -> None:
        self.connection.execute(imports.delete().where(imports.c.run == run, imports.c.position == position))


@contextmanager
def transaction(history: History, run: int | None = None) -> Iterator[JobStore]:
    """With `run`, it changes only that run, and others go on meanwhile."""
    with history.in_turn(run) as connection:
        yield (store := JobStore(connection))
    for level, message, about in store.said:
        journal.log(level, "%s", message, extra=about)


@contextmanager
def autocommit(history: History) -> Iterator[JobStore]:
    """Each statement stands alone, so that a process that is paused here holds no lock."""
    with history.connect() as connection:
        yield JobStore(connection.execution_options(isolation_level="AUTOCOMMIT"))


def retry_on_outage(work: Callable[[], Result], seconds: float = 120) -> Result:
    """Outlast a restart of the state database. The work must bear repeating."""
    return retry(work, StateUnreachableError, pauses_for(seconds, every=0.5))


@lru_cache(maxsize=256)
def _order(text: str) -> RunRequest:
    stored = json.loads(text)
    if stored["format"] > FORMAT:
        raise StorageError(
            f"A run has format {stored['format']}, and this Inlade knows {FORMAT}. Upgrade Inlade."
        )
    return from_plain(RunRequest, stored)


@lru_cache(maxsize=30_000)
def _job_parser(name: str) -> Callable[[str], Job]:
    """A job has another text in each run, with new estimates, so each name remembers only its latest."""
    return lru_cache(maxsize=8)(_parse_job)


def _parse_job(text: str) -> Job:
    job = from_plain(Job, json.loads(text))
    if job.kind is Kind.SET and job.set_number is None:  # older runs stored it only in "set 3 of orders (…)"
        return replace(job, set_number=int(job.name.split()[1]))
    return job
