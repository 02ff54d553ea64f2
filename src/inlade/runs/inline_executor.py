"""The inline executor: it does a run's jobs one after another, in the caller's process."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from inlade.changes.change_set import Origin
from inlade.errors import GuardError, UsageError
from inlade.mapping.names import listed
from inlade.model.results import ImportResult, Interrupted, RunResult, Status
from inlade.plans.jobs import Job, Kind, blocked_by, result_after_failure
from inlade.runs.jobs.assignments import Checkpoint, EarlierJobs, JobOutput, JobResult
from inlade.runs.recorder import RecordedRun, RunSettings, recorded_run, uninterrupted
from inlade.state.killed_runs import NOT_PRUNED, ONLY_FIRST_PASS

Perform = Callable[[Job, "InlineReporter", EarlierJobs], JobResult]


def execute(
    jobs: Sequence[Job],
    perform: Perform,
    pending: Sequence[ImportResult],
    settings: RunSettings,
    creating: Collection[str] = (),
) -> RunResult:
    """A job's failure is in the result. Ctrl-C raises `Interrupted`, which has the result.

    The results are in the order of `pending`. `creating` names the imports that may create their tables.
    """
    with recorded_run(settings) as run:
        reporter = InlineReporter(run, creating)
        try:
            reporter.record_pending(pending)
            _do_jobs(jobs, perform, reporter)
        except KeyboardInterrupt:
            with uninterrupted():
                reporter.end_all(Status.CANCELLED, "Cancelled. Nothing of this import was written.")
            raise Interrupted(run.result) from None
        except Exception as error:
            reporter.end_all(Status.FAILED, f"Unexpected {type(error).__name__}; nothing was written.")
            raise
        return run.result


def _do_jobs(jobs: Sequence[Job], perform: Perform, reporter: "InlineReporter") -> None:
    ended: dict[str, tuple[Job, Status, JobOutput]] = {}
    for job in (job for job in jobs if job.name not in ended):
        earlier, done = {edge.job: ended[edge.job] for edge in job.after}, [job]
        if blocker := job.blocker({name: status for name, (_, status, _) in earlier.items()}):
            ending = JobResult(Status.BLOCKED)
            reporter.record_loss(job, Status.BLOCKED, blocked_by(ended[blocker][0]))
        else:
            if job.kind is Kind.EXTRACT:  # as one job, a group's sources are extracted side by side
                done = [other for other in jobs if other.kind is Kind.EXTRACT and other.group == job.group]
            ending = reporter.do_job(_merged(done), perform, earlier)
        if ending.status is Status.SKIPPED:
            reporter.end_all(Status.SKIPPED)
            return
        ended |= {merged.name: (merged, ending.status, ending.output) for merged in done}
    reporter.end_all(Status.BLOCKED)  # files that a hook took away before they were loaded


def _merged(jobs: Sequence[Job]) -> Job:
    parts = dict.fromkeys(part for job in jobs for part in job.parts)
    return replace(jobs[0], parts=tuple(parts), feeds=tuple(feed for job in jobs for feed in job.feeds))


class InlineReporter:
    """Keeps the record of an inline run. No worker takes over, so it also notes what a kill would leave."""

    def __init__(self, run: RecordedRun, creating: Collection[str]) -> None:
        self.context = run.context
        self._run = run
        self._creating = creating
        self._results: list[ImportResult] = []
        self._positions: dict[str, list[int]] = {}  # an import has a result for each file that it loads apart
        self._unfinished: dict[int, str | None] = {}  # the error that a kill would leave each with
        self._expected: dict[int, str | None] = {}  # the same, once the pending COMMIT has taken effect
        self._latest = 0  # the position of the last import to commit

    def record_pending(self, pending: Sequence[ImportResult]) -> None:
        for result in pending:
            self.record(result, len(self._positions.get(result.name, ())))

    def do_job(self, job: Job, perform: Perform, earlier: EarlierJobs) -> JobResult:
        """Do a job, and record what it has not recorded itself."""
        for position in self._positions_of(job) if job.kind is Kind.EXTRACT else ():
            running = replace(self._results[position], status=Status.RUNNING, started_at=datetime.now(UTC))
            self._store(position, running)
        ending = perform(job, self, earlier)
        if self.context.dry_run and job.kind is Kind.LOAD:
            ending = self._allow_for_unseen_changes(job, ending, earlier)
        if not job.writes_rows:
            if ending.error and not self._run.error:
                self._run.error = f"{job.name}: " + str(ending.error)
            return ending
        if ending.error:
            self.record_loss(job, Status.FAILED, str(ending.error))
        for position in self._positions_of(job):
            state = ending.output.imports.get(self._results[position].name)
            unfinished = (NOT_PRUNED if state.pruning else ONLY_FIRST_PASS) if state else None
            self._note_unfinished(position, unfinished)
        return ending

    def record(self, result: ImportResult, nth: int) -> None:
        positions = self._positions.setdefault(result.name, [])
        if nth >= len(positions):
            positions.append(len(self._results))
            self._results.append(result)
        position = positions[nth]
        if result.status in (Status.SUCCEEDED, Status.PARTIAL) and position in self._expected:
            self._unfinished[position] = self._expected.pop(position)
        self._store(
            position, replace(result, started_at=self._results[position].started_at or result.started_at)
        )

    def expect(
        self,
        origins: Sequence[Origin],
        result: ImportResult,
        nth: int,
        unfinished: str | None,
        parts: str | None,
    ) -> None:
        position = self._positions[result.name][nth]
        self._expected[position], self._latest = unfinished, position
        self._run.expect(origins, position, result, unfinished, parts)

    def save(self, checkpoint: Checkpoint) -> None:
        """No other attempt will read the checkpoint, but it shows that a file's `after` hook has ended."""
        if checkpoint.done:
            self._note_unfinished(self._latest, None)

    def results(self) -> tuple[ImportResult, ...]:
        return tuple(self._results)

    def record_loss(self, job: Job, status: Status, error: str | None) -> None:
        for position in self._positions_of(job) if job.writes_rows else ():
            if job.kind is Kind.LOAD or self._unfinished.get(position) == NOT_PRUNED:
                self._store(position, result_after_failure(self._results[position], job, status, error))

    def end_all(self, status: Status, error: str | None = None) -> None:
        """End every import that is still open. Those that were being loaded get the error."""
        for position, result in enumerate(self._results):
            unfinished = self._unfinished.get(position)
            if unfinished == NOT_PRUNED:
                self._store(position, result_after_failure(result, Job("", Kind.PRUNE), status, None))
            elif not result.status.has_ended:
                reason = ONLY_FIRST_PASS if unfinished else error if result.status is Status.RUNNING else None
                self._store(position, result_after_failure(result, Job("", Kind.LOAD), status, reason))

    def _positions_of(self, job: Job) -> list[int]:
        return [position for part in job.parts for position in self._positions[part.name]]

    def _note_unfinished(self, position: int, unfinished: str | None) -> None:
        if self._unfinished.get(position) != unfinished:
            self._unfinished[position] = unfinished
            self._store(position, self._results[position])

    def _store(self, position: int, result: ImportResult) -> None:
        if result.status.is_loss:
            self._unfinished.pop(position, None)
        self._results[position] = result
        self._run.record(position, result, self._unfinished.get(position))

    def _allow_for_unseen_changes(self, job: Job, ending: JobResult, earlier: EarlierJobs) -> JobResult:
        """A query runs in the database, which does not have what a dry run would have written."""
        # A table that a dry run creates is gone again when its import ends.
        loads = (other for other, _, _ in earlier.values() if other.kind is Kind.LOAD)
        loaded = {part.name for load in loads for part in load.parts if not part.without}
        missing = [name for name in self._creating if ending.error and name in loaded]
        for part in job.parts:
            if not (unseen := missing or [name for name in part.reads if self._would_change(name)]):
                continue
            warning = f"It lacks what {listed(unseen)} would write, so a real run may count otherwise."
            position = self._positions[part.name][0]
            result = self._results[position]
            result = replace(result, warnings=(*result.warnings, warning))
            if (missing or isinstance(ending.error, GuardError | UsageError)) and len(job.parts) == 1:
                warnings = (*result.warnings, "As things are now: " + str(ending.error))
                result = replace(result, status=Status.SKIPPED, error=None, warnings=warnings)
                ending = JobResult(Status.SUCCEEDED)
            self._store(position, result)
        return ending

    def _would_change(self, name: str) -> bool:
        return any(
            result.written or result.status is Status.SKIPPED
            for result in map(self._results.__getitem__, self._positions[name])
        )
