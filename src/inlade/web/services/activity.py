"""Describes what the workers are doing now, and what each run and job is waiting for."""

from collections import Counter
from dataclasses import dataclass

import sqlalchemy as sa

from inlade.model.results import Status
from inlade.plans.jobs import Kind
from inlade.state.run_locks import RunLocks
from inlade.state.schema import jobs
from inlade.workers.dispatcher import limits_of, run_ahead
from inlade.workers.heartbeat import live_workers, pool_of
from inlade.workers.job_store import JobRow, JobStore, RunRow

_MAX_NAMED = 3


@dataclass(frozen=True)
class WorkerLoad:
    """It has `slots` for jobs, and as many again for import sets."""

    name: str
    slots: int
    jobs: int
    sets: int
    is_draining: bool
    has_other_project: bool


class Activity:
    def __init__(self, store: JobStore, locks: RunLocks) -> None:
        self.now = store.now
        self.runs = {run.run: run for run in store.open_runs()}
        self._workers = live_workers(store, locks)
        self._jobs: dict[int, dict[str, JobRow]] = {number: {} for number in self.runs}
        self._held: Counter[str] = Counter()
        for row in store.jobs(jobs.c.run.in_(self.runs)):
            self._jobs[row.run][row.name] = row
            if row.queue:
                self._held.update({hold.name: hold.units for hold in limits_of(self.runs[row.run], row)})
        query = sa.select(jobs.c.ticket, jobs.c.progress).where(jobs.c.run.in_(self.runs))
        self._progress = {
            attempt: progress for attempt, progress in store.connection.execute(query) if attempt
        }

    def workers(self, fingerprint: str) -> list[WorkerLoad]:
        rows = (row for by_name in self._jobs.values() for row in by_name.values())
        busy = Counter((row.worker, row.job.kind is Kind.SET) for row in rows if row.status is Status.RUNNING)
        return [
            WorkerLoad(
                name=worker.name,
                slots=worker.slots,
                jobs=busy[worker.name, False],
                sets=busy[worker.name, True],
                is_draining=worker.is_draining,
                has_other_project=worker.fingerprint != fingerprint,
            )
            for worker in self._workers
        ]

    def of_run(self, number: int) -> str | None:
        """Say in a few words what the run is doing, or return None if it has ended."""
        if (run := self.runs.get(number)) is None:
            return None
        rows = [row for row in self._jobs[number].values() if row.job.kind is not Kind.SET]
        if obstacle := self._obstacle(run):
            return obstacle
        if running := [row.name for row in rows if row.status is Status.RUNNING]:
            return _first_few(running)
        due = (row for row in rows if row.status is Status.PENDING and not self._awaited(row))
        return next((f"{row.name}: {self.of_job(row)}" for row in due), "ending")

    def of_job(self, row: JobRow) -> str | None:
        if row.status.has_ended or (run := self.runs.get(row.run)) is None:
            return None
        if row.status is Status.RUNNING:
            if not (progress := self._progress.get(row.ticket)):
                return None
            total = f" of {progress['total']:,}" if progress["total"] else ""
            return f"{progress['step']} {progress['done']:,}{total}"
        if awaited := self._awaited(row):
            return f"waiting for {_first_few(awaited)}"
        if obstacle := self._obstacle(run):
            return obstacle
        if row.not_before and row.not_before > self.now:
            return f"trying again in {(row.not_before - self.now).total_seconds():.0f} s"
        for hold in () if row.queue else limits_of(run, row):
            if self._held[hold.name] + hold.units > hold.limit:
                return f"waiting for {hold.name}, which allows {hold.limit} at once"
        return "waiting for a free slot"

    def _obstacle(self, run: RunRow) -> str | None:
        if run.stop:
            return "stopping"
        if ahead := run_ahead(run, self.runs.values()):
            return f"waiting for run {ahead.run}"
        if pool_of(run, self._workers, is_for_sets=True) is None:
            return "waiting for a worker that has its project"
        return None

    def _awaited(self, row: JobRow) -> list[str]:
        by_name = self._jobs[row.run]
        names = dict.fromkeys(edge.job for edge in row.job.after)
        return [name for name in names if name in by_name and not by_name[name].status.has_ended]


def _first_few(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more
