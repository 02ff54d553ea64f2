"""Runs an import's sets as jobs, which any worker may claim."""

import hashlib
from pathlib import Path

import sqlalchemy as sa

from inlade.errors import HookError
from inlade.lake.run_files import RunFiles
from inlade.loading.partitions.tasks import SetOutput, SetState, SetTask
from inlade.model.results import SetResult, Status
from inlade.model.serialization import from_plain, to_plain
from inlade.plans.jobs import Job, Kind, Part
from inlade.state.schema import jobs
from inlade.workers.heartbeat import pool_of
from inlade.workers.job_endings import RESET_JOB
from inlade.workers.job_reporter import JobReporter
from inlade.workers.job_store import JobStore

_STATUSES = sa.select(jobs.c.name, jobs.c.status, jobs.c.started_at).where(
    jobs.c.run == sa.bindparam("run"), jobs.c.name.in_(sa.bindparam("names", expanding=True))
)


def sets_folder(run_files: RunFiles, run: int, name: str) -> Path:
    """The folder is named by a digest, so that imports whose names differ only in case stay apart."""
    return run_files.folder_of(run) / "sets" / hashlib.sha256(name.encode()).hexdigest()[:16]


class JobSets:
    def __init__(self, reporter: JobReporter, name: str) -> None:
        self.folder = sets_folder(reporter.run_files, reporter.run.run, name)
        self._reporter = reporter
        self._run = reporter.run.run
        self._tasks: dict[str, SetTask] = {}
        self._states: dict[str, SetState] = {}

    @property
    def slots(self) -> int:
        workers = self._reporter.read(JobStore.workers)
        pool = pool_of(self._reporter.read(lambda store: store.run(self._run)), workers, is_for_sets=True)
        return max(1, sum(worker.slots for worker in workers if pool in worker.pools))

    def submit(self, task: SetTask) -> None:
        """Add the set's job, unless an earlier attempt at the import has added it and it has not failed."""
        # The name has the project's fingerprint, as edited hooks may map the same rows differently.
        name = f"set {task.number} of {task.name} ({task.file[:16]}{self._reporter.run.fingerprint[:8]})"
        load, parts = self._reporter.row.job, (Part(task.name),)
        job = Job(name, Kind.SET, load.group, parts, remaining=load.remaining, set_number=task.number)
        self._reporter.run_files.push(self.folder / task.file)

        def write(store: JobStore) -> None:
            if not (existing := store.jobs(jobs.c.run == self._run, jobs.c.name == name)):
                store.add_job(self._run, job, checkpoint=to_plain(task))
            elif existing[0].status.is_loss or is_gone:
                store.change_job(existing[0], **RESET_JOB)

        output = self._reporter.read(lambda store: store.stored("output", self._run, [name])).get(name)
        is_gone = output and not self._reporter.run_files.pull(self.folder / output["folder"]).exists()
        self._reporter.write(write)
        self._tasks[name] = task

    def states(self) -> list[SetState]:
        self._reporter.read(self._refresh)
        return [self._states[name] for name in self._tasks]

    def fetch(self, output: SetOutput) -> Path:
        return self._reporter.run_files.pull(self.folder / output.folder)

    def close(self) -> None:
        """Unfinished sets are cancelled when the import's job ends."""

    def _last_seen(self, name: str) -> list[object]:
        return [self._states[name].result.status, self._states[name].result.started_at]

    def _refresh(self, store: JobStore) -> None:
        names = [name for name in self._tasks if name not in self._states or not self._states[name].output]
        statuses = store.connection.execute(_STATUSES, {"run": self._run, "names": names})
        names = [name for name, *now in statuses if name not in self._states or now != self._last_seen(name)]
        if not names:
            return
        rows = store.jobs(jobs.c.run == self._run, jobs.c.name.in_(names))
        succeeded = (row.name for row in rows if row.status is Status.SUCCEEDED)
        outputs = store.stored("output", self._run, succeeded)
        for row in rows:
            task, worker = self._tasks[row.name], None if row.status is Status.PENDING else row.worker
            result = SetResult(task.number, task.rows, row.status, worker, row.started_at, row.finished_at)
            output = from_plain(SetOutput, outputs[row.name]) if row.name in outputs else None
            error = HookError(row.error or f"Set {task.number} was cancelled.")
            self._states[row.name] = SetState(result, output, error if row.status.is_loss else None)
