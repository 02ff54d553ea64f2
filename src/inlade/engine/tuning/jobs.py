"""What a trial's processes do: a job of the plan, or an import set."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from inlade.engine.helpers import Briefing, TaskContext
from inlade.lake.shelf import Shelf
from inlade.loading.context import RunContext
from inlade.loading.sets.pools import SetState
from inlade.loading.sets.tasks import SetOutput, SetTask, work_on
from inlade.mapping.snapshots import Rehearsed
from inlade.model.options import parse_size
from inlade.model.plans import PlanDefinition, Request
from inlade.model.results import ImportResult, Status
from inlade.plans.jobs import Job
from inlade.runs.assembling import Databases
from inlade.runs.jobs.assignments import Assignment, Checkpoint, Output
from inlade.runs.jobs.performing import perform
from inlade.runs.lakes import open_lake


@dataclass(frozen=True)
class Trial:
    """One dry run. All that it writes is in `folder`, or else in the home under its `uuid`."""

    briefing: Briefing
    plan: PlanDefinition
    request: Request
    slots: int
    uuid: str

    @property
    def folder(self) -> Path:
        return self.briefing.home.folder / "work" / self.uuid

    def context(self, attempt: int) -> RunContext:
        alias, limit = self.request.alias, parse_size(self.plan.memory_limit)
        return RunContext(
            self.briefing.home.folder,
            Shelf(self.folder),
            0,
            self.uuid,
            dry_run=True,
            memory_limit=limit,
            alias=alias,
            urls=self.briefing.project.urls(alias),
            attempt=attempt,
        )


@dataclass(frozen=True)
class Done:
    status: Status
    error: str | None
    output: Output
    rehearsed: dict[str, list[Rehearsed]]  # what this job would have written, by connection
    results: dict[tuple[str, int], ImportResult]


def do_job(
    trial: Trial, job: Job, attempt: int, earlier: Mapping[str, tuple[Job, Done]], helper: TaskContext
) -> Done:
    """`earlier` has all jobs that have ended, in that order."""
    run, desk, project = trial.context(attempt), _Desk(), trial.briefing.project
    run.set_pool = partial(_Sets, run, trial.slots, helper.ask)
    written = {project.imports[name].connection for name in trial.plan.names if name in project.imports}
    with (
        open_lake(
            helper.briefing.home.folder, project.lake, dry_run=True, overlay=trial.folder / "lake"
        ) as lake,
        closing(Databases(project, run.alias)) as databases,
    ):
        for _, done in earlier.values():
            for name, parts in done.rehearsed.items():
                databases.of(name).rehearsed += parts
        known = {name: len(databases.of(name).rehearsed) for name in written}
        followed = {
            own.name: (own, done.status, done.output) for own, done in (earlier[e.job] for e in job.after)
        }
        ending = perform(
            Assignment(job, project, trial.plan, trial.request, run, lake, databases, desk, followed)
        )
        rehearsed = {name: databases.of(name).rehearsed[count:] for name, count in known.items()}
    error = str(ending.error) if ending.error else None
    return Done(ending.status, error, ending.output, rehearsed, desk.recorded)


def do_set(trial: Trial, folder: Path, task: SetTask, _: TaskContext) -> SetOutput:
    definition, own = trial.briefing.project.imports[task.name].definition, folder / str(task.number)
    return work_on(task, definition, trial.context(0), folder / task.file, own, lambda _: None)


class _Desk:
    def __init__(self) -> None:
        self.recorded: dict[tuple[str, int], ImportResult] = {}

    def record(self, result: ImportResult, nth: int) -> None:
        self.recorded[result.name, nth] = result

    def save(self, checkpoint: Checkpoint) -> None:
        """Nothing is committed, so there is nothing to take up."""

    def results(self) -> tuple[ImportResult, ...]:
        return tuple(self.recorded.values())


class _Sets:
    """The slots are the whole trial's, so the command hands the sets out."""

    def __init__(self, run: RunContext, slots: int, ask: Callable[..., list[SetState]], _name: str) -> None:
        self.folder = run.scratch / f"sets-{run.serial('sets')}"
        self.slots = slots
        self._ask = ask

    def submit(self, task: SetTask) -> None:
        self._ask(self.folder, task)

    def states(self) -> list[SetState]:
        return self._ask(self.folder, None)

    def fetch(self, output: SetOutput) -> Path:
        return self.folder / output.folder

    def close(self) -> None:
        """Sets that are left end with the trial."""
