"""What a helper tells the state database of its job. It is heard only while it holds the job's ticket."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from inlade.errors import StorageError
from inlade.lake.run_files import Shelf
from inlade.mapping.workspace import storage_errors
from inlade.messages import for_project
from inlade.model.results import ImportResult, Progress
from inlade.model.serialization import to_plain
from inlade.plans.jobs import Kind
from inlade.runs.jobs.assignments import Checkpoint
from inlade.state.schema import jobs
from inlade.state.store import History
from inlade.workers.job_store import Board, JobRow, RunRow, changing, looking, patiently

Result = TypeVar("Result")


class LostJob(BaseException):
    """The job has been cancelled, or given to another worker."""


class JobDesk:
    def __init__(self, history: History, run: RunRow, row: JobRow, shelf: Shelf) -> None:
        self.run = run
        self.row = row
        self.shelf = shelf
        self.ticket = str(row.ticket)
        self.folder: Path | None = None
        self._history = history
        self._progress: Progress | None = None

    def look(self, read: Callable[[Board], Result]) -> Result:
        def work() -> Result:
            with looking(self._history) as board:
                return read(board)

        return patiently(work)

    def change(self, write: Callable[[Board], None]) -> None:
        def work() -> None:
            with changing(self._history, self.run.run) as board:
                if board.job_with(self.ticket) is None:
                    raise LostJob
                write(board)

        patiently(work)

    def stored(self, column: str) -> Any:
        return self.look(lambda board: board.stored(column, self.row.run, [self.row.name])).get(
            self.row.name, {}
        )

    def record(self, result: ImportResult, nth: int) -> None:
        worded = result.spelt(for_project)
        if result.rejects_file and self.folder:
            self.shelf.push(self.folder)

        def write(board: Board) -> None:
            known = list(board.results(self.run.run, [result.name]).items())
            position, earlier = known[nth] if nth < len(known) else (None, worded)
            board.record(
                self.run, replace(worded, started_at=earlier.started_at or worded.started_at), position
            )

        self.change(write)

    def save(self, checkpoint: Checkpoint) -> None:
        if self.folder:
            self.shelf.push(self.folder)

        def write(board: Board) -> None:
            if board.run(self.run.run).stop and checkpoint.origins:
                raise LostJob
            board.change_job(self.row, checkpoint=to_plain(checkpoint))

        self.change(write)

    def results(self) -> tuple[ImportResult, ...]:
        return tuple(self.look(lambda board: board.results(self.run.run)).values())

    def note(self, progress: Progress) -> None:
        self._progress = progress

    def report(self) -> bool:
        """Store the latest progress. False if the job is no longer this helper's."""
        with looking(self._history) as board:
            update = (
                jobs.update().where(jobs.c.ticket == self.ticket).values(progress=to_plain(self._progress))
            )
            return bool(board.connection.execute(update).rowcount)

    def check_shelf(self) -> None:
        """Planning leaves a file, by which the other jobs see that they share its lake."""
        mark = self.shelf.folder_of(self.run.run) / f"{self.run.uuid}.run"
        if self.row.job.kind is Kind.PLAN:
            with storage_errors():
                if self.run.attempts == 1:
                    self.shelf.make_way(self.run.run, self.run.uuid)
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
            self.shelf.push(mark)
        elif self.row.job.kind is not Kind.EVENT and not mark.exists() and not self.shelf.pull(mark).exists():
            raise StorageError(
                f"This worker does not find {self.shelf.address_of(mark.parent)}, which another has made. "
                "Give the project a `lake` that all machines can reach."
            )
