"""A dry run of a plan: its jobs in turn in this process, each seeing what the others would write."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from inlade.errors import GuardError, UsageError
from inlade.mapping.names import listed
from inlade.model.options import parse_size
from inlade.model.plans import PlanDefinition, Request
from inlade.model.results import ImportResult, Interrupted, Progress, RunResult, Status
from inlade.plans.jobs import Job, Kind
from inlade.plans.losses import after_loss, blocked_by
from inlade.project.definitions import ProjectFile
from inlade.project.requests import pending_results
from inlade.runs.assembling import Databases, reworded
from inlade.runs.jobs.assignments import Assignment, Checkpoint, Ending, Output
from inlade.runs.jobs.performing import perform
from inlade.runs.lakes import open_lake
from inlade.runs.planning import plan_jobs
from inlade.runs.projects import settings_for
from inlade.runs.recording import Caller, RecordedRun, recorded_run


def rehearse(
    path: Path,
    project: ProjectFile,
    plan: PlanDefinition,
    request: Request,
    progress: Callable[[Progress], None] | None,
    caller: Caller | None = None,
) -> RunResult:
    settings = settings_for(path, project, plan, request, True, progress, caller)
    with reworded():
        jobs = plan_jobs(project, plan, request, {})
    with (
        open_lake(settings.home.folder, project.lake, dry_run=True) as lake,
        closing(Databases(project, request.alias)) as databases,
        recorded_run(settings) as run,
    ):
        run.context.memory_limit = parse_size(plan.memory_limit)
        desk = _Desk(run)
        for result in pending_results(project, plan):
            desk.record(result, 0)
        ended: dict[str, tuple[Job, Status, Output]] = {}
        created = {
            name for name in plan.names if name in project.imports and project.imports[name].definition.create
        }
        for job in jobs:
            earlier = {edge.job: ended[edge.job] for edge in job.after}
            if blocker := job.blocker({name: status for name, (_, status, _) in earlier.items()}):
                ending, reason = Ending(Status.BLOCKED), blocked_by(ended[blocker][0])
            else:
                try:
                    ending = perform(
                        Assignment(job, project, plan, request, run.context, lake, databases, desk, earlier)
                    )
                except KeyboardInterrupt:
                    desk.end_all(Status.CANCELLED)
                    raise Interrupted(run.result) from None
                reason = str(ending.error or "")
                ending = desk.allow_for_unseen_changes(job, ending, created)
            ended[job.name] = job, ending.status, ending.output
            if ending.status is Status.SKIPPED:
                desk.end_all(Status.SKIPPED)
                break
            if ending.status.is_loss and job.kind is Kind.LOAD:
                desk.lose(job, ending.status, reason)
            elif ending.error and job.kind is not Kind.PRUNE:
                run.error = run.error or f"{job.name}: {ending.error}"
        return run.result


class _Desk:
    def __init__(self, run: RecordedRun) -> None:
        self._run = run
        self._positions: dict[tuple[str, int], int] = {}

    def record(self, result: ImportResult, nth: int) -> None:
        self._run.record(self._positions.setdefault((result.name, nth), len(self._positions)), result)

    def save(self, checkpoint: Checkpoint) -> None:
        """Nothing is committed, so there is nothing to take up."""

    def results(self) -> tuple[ImportResult, ...]:
        return self._run.result.imports

    def allow_for_unseen_changes(self, job: Job, ending: Ending, created: set[str]) -> Ending:
        """A query runs in the database, which does not have what the dry run would have written."""
        results = self.results()
        changing = {
            each.name
            for each in results
            if each.inserted + each.updated + each.deleted + each.pruned or each.status is Status.SKIPPED
        }
        # A table that a dry run creates is gone again when its import ends.
        missing = [
            name for name in created if ending.error and any(e.job == f"load {name}" for e in job.after)
        ]
        for part in (each for each in job.parts if missing or changing.intersection(each.reads)):
            unseen = listed(missing or (name for name in part.reads if name in changing))
            warning = f"It lacks what {unseen} would write, so a real run may count otherwise."
            position = self._positions[part.name, 0]
            result = replace(results[position], warnings=(*results[position].warnings, warning))
            if (missing or isinstance(ending.error, GuardError | UsageError)) and len(job.parts) == 1:
                warnings = (*result.warnings, f"As things are now: {result.error}")
                result, ending = (
                    replace(result, status=Status.SKIPPED, error=None, warnings=warnings),
                    Ending(Status.SUCCEEDED),
                )
            self._run.record(position, result)
        return ending

    def lose(self, job: Job, status: Status, error: str) -> None:
        for position, result in enumerate(self.results()):
            if any(part.name == result.name for part in job.parts):
                self._run.record(position, after_loss(result, job, status, error))

    def end_all(self, status: Status) -> None:
        for position, result in enumerate(self.results()):
            self._run.record(position, after_loss(result, Job("", Kind.LOAD), status, None))
