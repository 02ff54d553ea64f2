"""Reads the run history, and gives connections to the state database for all else that it holds."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, replace
from datetime import datetime
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from inlade.errors import NoSuchRunError, StorageError
from inlade.model.results import ImportResult, RunResult, Start, Status, by_table, overall_status
from inlade.state.database import SCHEMA, lock, open_database, open_server, server_errors
from inlade.state.killed_runs import AskLedger, Recovery, Settler, cut_off
from inlade.state.rows import SAME_NAME, from_row, to_row
from inlade.state.run_writer import Execute, Recorder, as_stored
from inlade.state.schema import imports, plan_runs, runs
from inlade.state.sqlite_file import prepare_home, storage_errors
from inlade.targets.connect import address_of, for_libpq

# What a listing reads of an import, in the order of `ImportResult`'s fields.
SUMMARY = tuple(imports.c[name] for name in ("name", "table_name", "status", *SAME_NAME))

PLAN = "plan"  # the kind of a run on workers
_LARGEST_NUMBER = 2**31 - 1
_START = tuple(runs.c[field.name] for field in fields(Start))
_ABOUT = (runs.c.uuid, runs.c.name, runs.c.kind, runs.c.started_at, runs.c.finished_at, runs.c.machine)


def save_import(
    connection: sa.Connection, run: int, position: int, result: ImportResult, details: Mapping[str, Any]
) -> None:
    connection.execute(imports.delete().where(imports.c.run == run, imports.c.position == position))
    connection.execute(imports.insert(), to_row(run, position, result, details))


@dataclass(frozen=True)
class RunInfo:
    """What a run is, apart from its outcome."""

    uuid: str
    name: str
    kind: str
    started_at: datetime
    finished_at: datetime | None
    machine: str | None


def undo_name(number: int) -> str:
    return f"undo of run {number}"


def has_alias(*aliases: str | None) -> sa.ColumnElement[bool]:
    """Return the condition that a run has one of these aliases. None stands for a run without any."""
    return sa.or_(*(runs.c.alias == alias for alias in aliases))


class History(Recorder):
    """The state database, in PostgreSQL if `state` has a URL, and otherwise in the home folder."""

    def __init__(self, home: Path, state: str | None = None, ask_ledger: AskLedger | None = None) -> None:
        super().__init__(home)
        self._settler = Settler(ask_ledger)
        self._state = state and for_libpq(state)
        self._opening = threading.Lock()
        self._engine: sa.Engine | None = None

    def close(self) -> None:
        super().close()
        with self._opening:
            if self._engine is not None:
                self._engine.dispose()
                self._engine = None

    def runs(self, limit: int | None = None, *conditions: sa.ColumnElement[bool]) -> list[RunResult]:
        """Return the latest runs, newest first, without warnings, reject reasons, changes and timings."""
        if not self.exists():
            return []
        limit = limit and min(limit, _LARGEST_NUMBER)
        latest = sa.select(runs.c.number).where(*conditions).order_by(runs.c.number.desc()).limit(limit)
        chosen = runs.c.number.in_(latest) if limit or conditions else sa.true()
        settled = (self._settled(run, reports=False) for run in self._read(chosen, reports=False))
        return [replace(run, imports=by_table(run.imports)) for run in settled]

    def run(self, number: int) -> RunResult:
        """Return one run, with all that was recorded of its imports."""
        self.run_info(number)
        (run,) = self._read(runs.c.number == number, reports=True)
        query = sa.select(plan_runs.c.run).where(plan_runs.c.parent == number).order_by(plan_runs.c.run)
        context = sa.select(plan_runs.c.context).where(plan_runs.c.run == number).scalar_subquery()
        with self.connect() as connection:
            children = list(connection.scalars(query.where(plan_runs.c.context == context)))
        run = self._settled(run, reports=True)
        return replace(run, imports=by_table(run.imports), children=tuple(map(self.run, children)))

    def details(self, number: int) -> list[dict[str, Any]]:
        """Return the details that were given to `record_import`, in order of position."""
        self.run_info(number)
        query = sa.select(imports.c.details).where(imports.c.run == number).order_by(imports.c.position)
        with self.connect() as connection:
            return list(connection.scalars(query))

    def run_info(self, number: int) -> RunInfo:
        if 0 < number <= _LARGEST_NUMBER and (infos := self.run_infos(runs.c.number == number)):
            return infos[number]
        raise NoSuchRunError(number, str(self))

    def run_infos(self, *conditions: sa.ColumnElement[bool]) -> dict[int, RunInfo]:
        """Describe the runs that meet the conditions, by their numbers."""
        if not self.exists():
            return {}
        query = sa.select(runs.c.number, *_ABOUT).where(*conditions)
        with self.connect() as connection:
            return {number: RunInfo(*row) for number, *row in connection.execute(query)}

    def was_undone(self, number: int) -> bool:
        is_undo = (runs.c.kind == "undo") & (runs.c.name == undo_name(number))
        query = sa.select(runs.c.number).where(is_undo, ~runs.c.dry_run, runs.c.status != Status.FAILED)
        with self.connect() as connection:
            return connection.scalar(query) is not None

    def is_alive(self, number: int) -> bool:
        """A plan's run outlives its workers. Of other runs, only their own machine can tell that one died."""
        about = self.run_info(number)
        if about.kind == PLAN or (self._state and about.machine != self._machine):
            return about.finished_at is None
        with storage_errors(self._path):
            return self.locks.is_alive(number)

    @contextmanager
    def exclusive_transaction(self, run: int | None = None) -> Iterator[sa.Connection]:
        """Open a transaction that excludes all like it, on any machine, except those of another run."""
        with self.connect() as connection:
            lock(connection, run)
            yield connection
            connection.commit()

    def __str__(self) -> str:
        return address_of(self._state) if self._state else str(self._home)

    def _read(self, chosen: sa.ColumnElement[bool], *, reports: bool) -> list[RunResult]:
        # A record of several tables has the counts of each in its report, under "tables". The key is sought
        # as text, since PostgreSQL's JSON operators refuse a report that has \u0000 in any value.
        has_tables = sa.cast(imports.c.report, sa.Text).contains('"tables":')
        report = imports.c.report if reports else sa.case((has_tables, imports.c.report))
        # One statement, so that a run and its imports are seen at the same moment.
        query = (
            sa.select(runs.c.number, runs.c.status, runs.c.dry_run, runs.c.name, runs.c.error)
            .add_columns(*_START, report, *SUMMARY)
            .select_from(runs.outerjoin(imports))
            .where(chosen)
            .order_by(runs.c.number.desc(), imports.c.position)
        )
        listed, at = [], 5 + len(_START)  # where the columns of an import begin
        with self.connect() as connection:
            for run_columns, rows in groupby(connection.execute(query), lambda row: row[:at]):
                number, status, dry_run, name, error, *start = run_columns
                results = tuple(from_row(row[at + 1 :], row[at]) for row in rows if row[at + 1] is not None)
                listed.append(
                    RunResult(number, Status(status), dry_run, results, name, error, (), Start(*start))
                )
        return listed

    def _settled(self, run: RunResult, *, reports: bool) -> RunResult:
        """Return the run, or what became of it if it is recorded as running and its process is gone."""
        if run.status is not Status.RUNNING:
            return run
        if self.is_alive(run.run):
            is_pending = {result.status for result in run.imports} == {Status.PENDING}
            is_pending = is_pending and self.run_info(run.run).kind != PLAN
            return replace(run, status=Status.PENDING) if is_pending else run
        in_doubt = self._recover(run.run)
        (run,) = self._read(runs.c.number == run.run, reports=reports)  # it may also have finished just now
        if run.status is not Status.RUNNING:
            return run
        return cut_off(run, self.run_info(run.run).name, in_doubt)

    def _recover(self, number: int) -> set[int]:
        """Record what became of a killed run's imports. Returns the places of those that are in doubt."""
        query = sa.select(imports.c.position, imports.c.details, imports.c.report, *SUMMARY)
        with self.connect() as connection:
            rows = connection.execute(query.where(imports.c.run == number).order_by(imports.c.position)).all()
        if not any("recovery" in row.report for row in rows):
            return set()
        (run,) = self._read(runs.c.number == number, reports=False)
        outcomes, in_doubt, settled = [], set(), []
        for place, (position, details, report, *summary) in enumerate(rows):
            outcome: ImportResult | None = from_row(summary, report)
            if outcome and "recovery" in report:
                recovery = Recovery.from_stored(report["recovery"])
                if outcome := self._settler.outcome(run, outcome, recovery, details):
                    settled.append((position, outcome, details))
                elif all(origin["ledger"] for origin in recovery.origins):
                    in_doubt.add(place)
            outcomes.append(outcome)
        ended = [outcome for outcome in outcomes if outcome and outcome.status.has_ended]
        with suppress(StorageError):  # the state database may be read-only
            self._save_settled(number, settled, ended if len(ended) == len(outcomes) else [])
        return in_doubt

    def _save_settled(
        self,
        number: int,
        settled: Sequence[tuple[int, ImportResult, Mapping[str, Any]]],
        whole: Sequence[ImportResult],
    ) -> None:
        """`whole` has all of the run's imports if all have ended, which ends the run."""
        is_cut_off = (runs.c.number == number) & (runs.c.status == Status.RUNNING) & (runs.c.kind != PLAN)
        if not settled:
            return
        with self.exclusive_transaction() as connection:
            started_at = connection.scalar(sa.select(runs.c.started_at).where(is_cut_off))
            if started_at is None:  # another reader has settled it, or it has been resumed
                return
            for position, result, details in settled:
                save_import(connection, number, position, result, details)
            if whole:
                status = overall_status(result.status for result in whole)
                last = max(result.finished_at or started_at for result in whole)
                connection.execute(runs.update().where(is_cut_off).values(status=status, finished_at=last))

    def exists(self) -> bool:
        with storage_errors(self._path):
            return bool(self._state) or self._path.exists()

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        with server_errors(self._state) if self._state else storage_errors(self._path):
            with self._opening:
                if self._engine is None:
                    prepare_home(self._home)
                    self._engine = open_server(self._state) if self._state else open_database(self._path)
                engine = self._engine
            with engine.connect() as connection:
                yield connection

    @contextmanager
    def _transaction(self) -> Iterator[Execute]:
        if not self._state:
            with super()._transaction() as execute:
                yield execute
            return
        with self.connect() as connection:
            connection.exec_driver_sql(f"set local search_path = {SCHEMA}")
            yield partial(_execute, connection)
            connection.commit()


def _execute(connection: sa.Connection, sql: str, values: Mapping[str, Any]) -> Sequence[Sequence[Any]]:
    result = connection.execute(sa.text(sql), as_stored(values))
    return result.all() if result.returns_rows else []
