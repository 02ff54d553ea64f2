"""The inline executor: it does a run's jobs one after another, in the caller's process."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from inlade.changes.store import Origin
from inlade.errors import GuardError, UsageError
from inlade.history.recovery import NOT_PRUNED, ONLY_FIRST_PASS
from inlade.mapping.names import listed
from inlade.model.results import ImportResult, Interrupted, RunResult, Status
from inlade.plans.jobs import Job, Kind, after_loss, blocked_by
from inlade.runs.jobs.assignments import Checkpoint, EarlierJobs, Ending, Output
from inlade.runs.recording import RecordedRun, RunSettings, recorded_run, uninterrupted

Perform = Callable[[Job, "InlineDesk", EarlierJobs], Ending]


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
        desk = InlineDesk(run)
        try:
            desk.announce(pending)
            _do_jobs(jobs, perform, desk, creating)
        except KeyboardInterrupt:
            with uninterrupted():
                desk.end_all(Status.CANCELLED, "Cancelled. Nothing of this import was written.")
            raise Interrupted(run.result) from None
        except Exception as error:
            desk.end_all(Status.FAILED, f"Unexpected {type(error).__name__}; nothing was written.")
            raise
        return run.result


def _do_jobs(jobs: Sequence[Job], perform: Perform, desk: "InlineDesk", creating: Collection[str]) -> None:
    ended: dict[str, tuple[Job, Status, Output]] = {}
    for job in (job for job in jobs if job.name not in ended):
        earlier, done = {edge.job: ended[edge.job] for edge in job.after}, [job]
        if blocker := job.blocker({name: status for name, (_, status, _) in earlier.items()}):
            ending = Ending(Status.BLOCKED)
            desk.lose(job, Status.BLOCKED, blocked_by(ended[blocker][0]))
        else:
            if job.kind is Kind.EXTRACT:  # as one job, a group's sources are extracted side by side
                done = [other for other in jobs if other.kind is Kind.EXTRACT and other.group == job.group]
            ending = desk.follow(_merged(done), perform, earlier, creating)
        if ending.status is Status.SKIPPED:
            desk.end_all(Status.SKIPPED)
            return
        ended |= {own.name: (own, ending.status, ending.output) for own in done}
    desk.end_all(Status.BLOCKED)  # files that a hook took away before their turn


def _merged(jobs: Sequence[Job]) -> Job:
    parts = dict.fromkeys(part for job in jobs for part in job.parts)
    return replace(jobs[0], parts=tuple(parts), feeds=tuple(feed for job in jobs for feed in job.feeds))


class InlineDesk:
    """Keeps the record of an inline run, with what a kill would leave undone, as no worker takes over."""

    def __init__(self, run: RecordedRun) -> None:
        self.context = run.context
        self._run = run
        self._results: list[ImportResult] = []
        self._positions: dict[str, list[int]] = {}  # an import has a result for each file that it loads apart
        self._unfinished: dict[int, str | None] = {}  # the error that a kill would leave each with
        self._expected: dict[int, str | None] = {}  # the same, once the COMMIT in hand has taken effect
        self._latest = 0  # the position of the last import to commit

    def announce(self, pending: Sequence[ImportResult]) -> None:
        for result in pending:
            self.record(result, len(self._positions.get(result.name, ())))

    def follow(self, job: Job, perform: Perform, earlier: EarlierJobs, creating: Collection[str]) -> Ending:
        """Have a job done, and record what it has not recorded itself."""
        for position in self._positions_of(job) if job.kind is Kind.EXTRACT else ():
            self._store(
                position,
                replace(self._results[position], status=Status.RUNNING, started_at=datetime.now(UTC)),
            )
        ending = perform(job, self, earlier)
        if self.context.dry_run and job.kind is Kind.LOAD:
            ending = self._allow_for_unseen_changes(job, ending, creating)
        if not job.writes_rows:
            if ending.error and not self._run.error:
                self._run.error = f"{job.name}: " + str(ending.error)
            return ending
        if ending.error:
            self.lose(job, Status.FAILED, str(ending.error))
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
        self, origins: Sequence[Origin], result: ImportResult, nth: int, unfinished: str | None
    ) -> None:
        position = self._positions[result.name][nth]
        self._expected[position], self._latest = unfinished, position
        self._run.expect(origins, position, result, unfinished)

    def save(self, checkpoint: Checkpoint) -> None:
        """No other attempt will take it up, but it tells that a file's `after` hook has ended."""
        if checkpoint.done:
            self._note_unfinished(self._latest, None)

    def results(self) -> tuple[ImportResult, ...]:
        return tuple(self._results)

    def lose(self, job: Job, status: Status, error: str | None) -> None:
        for position in self._positions_of(job) if job.writes_rows else ():
            if job.kind is Kind.LOAD or self._unfinished.get(position) == NOT_PRUNED:
                self._store(position, after_loss(self._results[position], job, status, error))

    def end_all(self, status: Status, error: str | None = None) -> None:
        """The error is for the imports that were being loaded."""
        for position, result in enumerate(self._results):
            unfinished = self._unfinished.get(position)
            if unfinished == NOT_PRUNED:
                self._store(position, after_loss(result, Job("", Kind.PRUNE), status, None))
            elif not result.status.has_ended:
                own = ONLY_FIRST_PASS if unfinished else error if result.status is Status.RUNNING else None
                self._store(position, after_loss(result, Job("", Kind.LOAD), status, own))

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

    def _allow_for_unseen_changes(self, job: Job, ending: Ending, creating: Collection[str]) -> Ending:
        """A query runs in the database, which does not have what a dry run would have written."""
        # A table that a dry run creates is gone again when its import ends.
        missing = [
            name for name in creating if ending.error and any(e.job == f"load {name}" for e in job.after)
        ]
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
                ending = Ending(Status.SUCCEEDED)
            self._store(position, result)
        return ending

    def _would_change(self, name: str) -> bool:
        return any(
            result.written or result.status is Status.SKIPPED
            for result in map(self._results.__getitem__, self._positions[name])
        )
