"""Running one trial: as many jobs and sets at once as a worker would, each in a helper process."""

import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from inlade.engine.helpers import Briefing, Helpers, TaskContext
from inlade.errors import InladeError
from inlade.loading.context import RunContext
from inlade.loading.sets.pools import SetState
from inlade.loading.sets.tasks import SetOutput, SetTask, work_on
from inlade.mapping.snapshots import Rehearsed
from inlade.model.plans import PlanDefinition, Request
from inlade.model.results import ImportResult, SetResult, Status
from inlade.plans.forecasting import fits
from inlade.plans.jobs import Job
from inlade.runs.assembling import Databases, unrecorded_run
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
        home, project = self.briefing.home.folder, self.briefing.project
        return replace(
            unrecorded_run(home, project, self.plan, self.request.alias, self.uuid), attempt=attempt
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
        open_lake(run.home, project.lake, dry_run=True, overlay=trial.folder / "lake") as lake,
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


@dataclass(frozen=True)
class Timing:
    seconds: float
    results: list[ImportResult]
    untimed: list[str]  # the jobs that cannot do without what the plan writes


def timed(trial: Trial, jobs: Sequence[Job]) -> Timing:
    """Each trial has new processes, so that none gains from what hooks have cached in another."""
    try:
        with closing(_Running(trial)) as running:
            return running.run(jobs)
    finally:
        for folder in trial.folder.parent.glob(f"{trial.uuid}*"):
            shutil.rmtree(folder, ignore_errors=True)


class _Running:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._threads = min(trial.plan.threads, trial.slots)
        self._helpers, self._stop = Helpers(trial.briefing), threading.Event()
        self._run_task = partial(self._helpers.run, stop=self._stop, answer=self._see_to_sets)
        self._for_jobs = ThreadPoolExecutor(self._threads)
        self._for_sets = ThreadPoolExecutor(trial.slots)
        self._sets: dict[Path, list[tuple[SetTask, Future[SetOutput]]]] = defaultdict(list)

    def run(self, jobs: Sequence[Job]) -> Timing:
        start, untimed = time.perf_counter(), []
        waiting = dict(sorted(enumerate(jobs, 1), key=lambda each: -each[1].remaining))
        running: dict[Future[Done], Job] = {}
        ended: dict[str, tuple[Job, Done]] = {}
        while waiting or running:
            for number, job in list(waiting.items()):
                is_due = all(edge.job in ended for edge in job.after)
                if is_due and len(running) < self._threads and fits(job, list(running.values())):
                    work = partial(do_job, self._trial, waiting.pop(number), number, dict(ended))
                    running[self._for_jobs.submit(self._run_task, work)] = job
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, done = running.pop(future), future.result()
                if done.error:
                    if not self._needs_writes(job):
                        raise InladeError(f"The dry run failed at {job.name}. " + done.error)
                    untimed.append(job.name)
                ended[job.name] = job, replace(done, status=Status.SUCCEEDED) if done.error else done
        results = {key: each for _, done in ended.values() for key, each in done.results.items()}
        return Timing(time.perf_counter() - start, list(results.values()), untimed)

    def close(self) -> None:
        self._stop.set()
        self._helpers.close()
        for threads in (self._for_jobs, self._for_sets):
            threads.shutdown(cancel_futures=True)

    def _needs_writes(self, job: Job) -> bool:
        """A query does not see a dry run's rows, and a table that a dry run creates is gone again."""
        creating = {
            f"load {name}" for name, e in self._trial.briefing.project.imports.items() if e.definition.create
        }
        return any(part.reads for part in job.parts) or any(edge.job in creating for edge in job.after)

    def _see_to_sets(self, folder: Path, task: SetTask | None) -> list[SetState]:
        """Takes a new set on, or else tells how those of the folder are doing."""
        if task is None:
            return [_state(*each) for each in self._sets[folder]]
        work = partial(do_set, self._trial, folder, task)
        self._sets[folder].append((task, self._for_sets.submit(self._run_task, work)))
        return []


def _state(task: SetTask, future: Future[SetOutput]) -> SetState:
    result = partial(SetResult, task.number, task.rows)
    if not future.done():
        return SetState(result(Status.PENDING))
    if error := future.exception():
        return SetState(result(Status.FAILED), error=error)
    return SetState(result(Status.SUCCEEDED), future.result())
