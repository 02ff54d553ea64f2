"""Records runs and their imports, and reads them back."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from inlade.errors import UsageError
from inlade.history import records
from inlade.history.database import open_database, storage_errors
from inlade.history.folder import prepare_home
from inlade.history.liveness import RunLocks, cut_off
from inlade.history.schema import imports, runs
from inlade.model.results import ImportResult, RunResult, Status

_LARGEST_NUMBER = 2**31 - 1
_ABOUT = (runs.c.uuid, runs.c.name, runs.c.kind, runs.c.started_at, runs.c.finished_at)


@dataclass(frozen=True)
class About:
    """What a run is, apart from its outcome."""

    uuid: str
    name: str
    kind: str
    started_at: datetime
    finished_at: datetime | None


class History:
    """The history under one home folder. Nothing is created before the first run starts.

    Any thread may call any method, and several processes may share the folder.
    """

    def __init__(self, home: Path) -> None:
        self._home = home.absolute()
        self._path = self._home / "history.db"
        self._locks = RunLocks(self._home / "running")
        self._opening = threading.Lock()
        self._engine: sa.Engine | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the database. A run that was started here and not finished now reads as cut off."""
        self._locks.release_all()
        with self._opening:
            if self._engine is not None:
                self._engine.dispose()
                self._engine = None

    def start_run(self, *, uuid: str, name: str, kind: str, dry_run: bool) -> int:
        """Record a new run as running, and return its number."""
        row = {"uuid": uuid, "name": name, "kind": kind, "dry_run": dry_run, "status": str(Status.RUNNING)}
        with self._connect() as connection:
            inserted = connection.execute(runs.insert(), {**row, "started_at": datetime.now(UTC)})
            assert inserted.inserted_primary_key is not None
            number: int = inserted.inserted_primary_key[0]
            self._locks.hold(number)  # before any reader can see the run
            try:
                connection.commit()
            except BaseException:
                self._locks.release(number)
                raise
        return number

    def record_import(
        self, run: int, position: int, result: ImportResult, details: Mapping[str, Any]
    ) -> None:
        """Record an import, in place of any earlier record at that position."""
        row = {"run": run, "position": position, "details": dict(details), **records.to_row(result)}
        with self._connect() as connection:
            connection.execute(imports.delete().where(imports.c.run == run, imports.c.position == position))
            connection.execute(imports.insert(), row)
            connection.commit()

    def finish_run(self, run: int, status: Status) -> None:
        ending = {"status": str(status), "finished_at": datetime.now(UTC)}
        try:
            with self._connect() as connection:
                connection.execute(runs.update().where(runs.c.number == run), ending)
                connection.commit()
        finally:
            self._locks.release(run)

    def runs(self, limit: int | None = None) -> list[RunResult]:
        """The latest runs, newest first, without their warnings, reject reasons, changes and timings."""
        if not self._exists():
            return []
        limit = limit and min(limit, _LARGEST_NUMBER)
        latest = sa.select(runs.c.number).order_by(runs.c.number.desc()).limit(limit)
        chosen = sa.true() if limit is None else runs.c.number.in_(latest)
        return [self._settled(run, reports=False) for run in self._read(chosen, reports=False)]

    def run(self, number: int) -> RunResult:
        """One run, with all that was recorded of its imports."""
        self.about(number)
        (run,) = self._read(runs.c.number == number, reports=True)
        return self._settled(run, reports=True)

    def details(self, number: int) -> list[dict[str, Any]]:
        """The details given to `record_import`, in order of position."""
        self.about(number)
        query = sa.select(imports.c.details).where(imports.c.run == number).order_by(imports.c.position)
        with self._connect() as connection:
            return list(connection.scalars(query))

    def about(self, number: int) -> About:
        if self._exists() and 0 < number <= _LARGEST_NUMBER:
            query = sa.select(*_ABOUT)
            with self._connect() as connection:
                if row := connection.execute(query.where(runs.c.number == number)).first():
                    return About(*row)
        raise UsageError(f"There is no run {number} in {self._home}. `inlade runs` lists the runs.")

    def abouts(self) -> dict[int, About]:
        """Every run, by its number."""
        if not self._exists():
            return {}
        with self._connect() as connection:
            return {
                number: About(*row) for number, *row in connection.execute(sa.select(runs.c.number, *_ABOUT))
            }

    def is_alive(self, number: int) -> bool:
        with storage_errors(self._path):
            return self._locks.is_alive(number)

    def _read(self, chosen: sa.ColumnElement[bool], *, reports: bool) -> list[RunResult]:
        report = imports.c.report if reports else sa.null()
        # One statement, so that a run and its imports are seen at the same moment.
        query = (
            sa.select(runs.c.number, runs.c.status, runs.c.dry_run, report, *records.SUMMARY)
            .select_from(runs.outerjoin(imports))
            .where(chosen)
            .order_by(runs.c.number.desc(), imports.c.position)
        )
        found = []
        with self._connect() as connection:
            for (number, status, dry_run), rows in groupby(connection.execute(query), itemgetter(0, 1, 2)):
                results = tuple(records.from_row(row[4:], row[3]) for row in rows if row[4] is not None)
                found.append(RunResult(number, Status(status), dry_run, results))
        return found

    def _settled(self, run: RunResult, *, reports: bool) -> RunResult:
        """The run, or what became of it if it is recorded as running and its process is gone."""
        if run.status is not Status.RUNNING:
            return run
        if self.is_alive(run.run):
            is_waiting = {each.status for each in run.imports} == {Status.PENDING}
            return replace(run, status=Status.PENDING) if is_waiting else run
        (run,) = self._read(runs.c.number == run.run, reports=reports)  # it may have finished just now
        return cut_off(run, self.about(run.run).name) if run.status is Status.RUNNING else run

    def _exists(self) -> bool:
        with storage_errors(self._path):
            return self._path.exists()

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        with storage_errors(self._path):
            with self._opening:
                if self._engine is None:
                    prepare_home(self._home)
                    self._engine = open_database(self._path)
                engine = self._engine
            with engine.connect() as connection:
                yield connection
