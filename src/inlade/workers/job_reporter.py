"""Stores a running job's progress, results and checkpoints.

Writes are refused once the job has been cancelled or given to another attempt.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from inlade.errors import StorageError
from inlade.lake.run_files import RunFiles
from inlade.mapping.workspace import storage_errors
from inlade.messages import for_project
from inlade.model.results import ImportResult, Progress
from inlade.model.serialization import to_plain
from inlade.plans.jobs import Kind
from inlade.runs.jobs.assignments import Checkpoint
from inlade.state.schema import jobs
from inlade.state.store import History
from inlade.workers.job_store import JobRow, JobStore, RunRow, autocommit, retry_on_outage, transaction

Result = TypeVar("Result")


class LostJob(BaseException):
    """The job has been cancelled, or given to another worker."""


class JobReporter:
    def __init__(self, history: History, run: RunRow, row: JobRow, run_files: RunFiles) -> None:
        self.run = run
        self.row = row
        self.run_files = run_files
        self.attempt_id = str(row.ticket)
        self.folder: Path | None = None
        self._history = history
        self._progress: Progress | None = None

    def read(self, query: Callable[[JobStore], Result]) -> Result:
        def work() -> Result:
            with autocommit(self._history) as store:
                return query(store)

        return retry_on_outage(work)

    def write(self, update: Callable[[JobStore], None]) -> None:
        def work() -> None:
            with transaction(self._history, self.run.run) as store:
                if store.job_of_attempt(self.attempt_id) is None:
                    raise LostJob
                update(store)

        retry_on_outage(work)

    def stored(self, column: str) -> Any:
        values = self.read(lambda store: store.stored(column, self.row.run, [self.row.name]))
        return values.get(self.row.name, {})

    def record(self, result: ImportResult, nth: int) -> None:
        worded = result.spelt(for_project)
        if result.rejects_file and self.folder:
            self.run_files.push(self.folder)

        def write(store: JobStore) -> None:
            known = list(store.results(self.run.run, [result.name]).items())
            position, earlier = known[nth] if nth < len(known) else (None, worded)
            started_at = earlier.started_at or worded.started_at
            store.record(self.run, replace(worded, started_at=started_at), position)

        self.write(write)

    def save(self, checkpoint: Checkpoint) -> None:
        if self.folder:
            self.run_files.push(self.folder)

        def write(store: JobStore) -> None:
            if store.run(self.run.run).stop and (checkpoint.origins or checkpoint.in_parts):
                raise LostJob
            store.change_job(self.row, checkpoint=to_plain(checkpoint))

        self.write(write)

    def results(self) -> tuple[ImportResult, ...]:
        return tuple(self.read(lambda store: store.results(self.run.run)).values())

    def note_progress(self, progress: Progress) -> None:
        self._progress = progress

    def report(self) -> bool:
        """Store the latest progress. False if the job is no longer this helper's."""
        update = jobs.update().where(jobs.c.ticket == self.attempt_id)
        with autocommit(self._history) as store:
            return bool(store.connection.execute(update.values(progress=to_plain(self._progress))).rowcount)

    def check_run_files(self) -> None:
        """Check that this worker shares the run's lake, by a marker file that the planning job leaves."""
        marker = self.run_files.folder_of(self.run.run) / f"{self.run.uuid}.run"
        if (kind := self.row.job.kind) is Kind.PLAN:
            with storage_errors():
                if self.run.attempts == 1:
                    self.run_files.move_old_run_aside(self.run.run, self.run.uuid)
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.touch()
            self.run_files.push(marker)
        elif kind is not Kind.EVENT and not marker.exists() and not self.run_files.pull(marker).exists():
            raise StorageError(
                f"This worker does not find {self.run_files.address_of(marker.parent)}, which another made. "
                "Give the project a `lake` that all machines can reach."
            )
