"""`inlade tune`: times dry runs with several numbers of `threads` or `partitions`, and recommends one."""

import json
import logging
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median
from uuid import uuid4

from inlade.errors import InladeError, UsageError, in_project_terms
from inlade.loading.context import RunContext
from inlade.loading.partitions.tasks import SetOutput, SetState, SetTask, process_set
from inlade.mapping.snapshots import DryRunWrite
from inlade.model.child_imports import with_partitions
from inlade.model.definitions import Partitions
from inlade.model.plans import PlanDefinition, Request
from inlade.model.results import ImportResult, SetResult, Status
from inlade.plans.forecast import fits
from inlade.plans.jobs import Job, Kind
from inlade.project.definitions import ProjectFile
from inlade.project.reader import read_valid_project
from inlade.project.run_requests import plan_for
from inlade.runs.assembler import Databases, unrecorded_run
from inlade.runs.home import home_of
from inlade.runs.jobs.assignments import Assignment, Checkpoint, JobOutput
from inlade.runs.jobs.execute import perform
from inlade.runs.lakes import open_lake
from inlade.runs.planner import plan_jobs
from inlade.state.sqlite_file import prepare_home
from inlade.workers.helper_pool import HelperPool, TaskContext, WorkerConfig, warm_up
from inlade.workers.job_history import earlier_seconds
from inlade.workers.process import usual_slots

logger = logging.getLogger("inlade")

COUNTS = (1, 2, 6, 10)

# A real run also starts a worker and hands its jobs out, which eats up a gain of less than a second.
_NOISE_SHARE, _NOISE_SECONDS = 0.1, 1.0
_ROWS_IN_A_SECOND = 50_000  # that one connection writes


@dataclass(frozen=True)
class _Trial:
    """One dry run. It writes only to `folder`, and to other folders in the home that carry its `uuid`."""

    config: WorkerConfig
    plan: PlanDefinition
    request: Request
    slots: int
    uuid: str

    @property
    def folder(self) -> Path:
        return self.config.home.folder / "work" / self.uuid

    def context(self, attempt: int) -> RunContext:
        home, project = self.config.home.folder, self.config.project
        run = unrecorded_run(home, project, self.plan, self.request.alias, self.uuid)
        return replace(run, attempt=attempt)


@dataclass(frozen=True)
class _JobResult:
    status: Status
    error: str | None
    output: JobOutput
    rehearsed: dict[str, list[DryRunWrite]]  # what this job would have written, by connection
    results: dict[tuple[str, int], ImportResult]


def _do_job(
    trial: _Trial, job: Job, attempt: int, earlier: Mapping[str, tuple[Job, _JobResult]], helper: TaskContext
) -> _JobResult:
    """`earlier` has all jobs that have ended, in the order of their ends."""
    run, reporter, project = trial.context(attempt), _Reporter(), trial.config.project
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
            before.name: (before, done.status, done.output)
            for before, done in (earlier[edge.job] for edge in job.after)
        }
        assignment = Assignment(
            job=job,
            project=project,
            plan=trial.plan,
            request=trial.request,
            run=run,
            lake=lake,
            databases=databases,
            reporter=reporter,
            earlier=followed,
            set_pools=partial(_Sets, run, trial.slots, helper.ask),
        )
        ending = perform(assignment)
        rehearsed = {name: databases.of(name).rehearsed[count:] for name, count in known.items()}
    error = str(ending.error) if ending.error else None
    return _JobResult(ending.status, error, ending.output, rehearsed, reporter.recorded)


def _do_set(trial: _Trial, folder: Path, task: SetTask, _: TaskContext) -> SetOutput:
    definition, output = trial.config.project.imports[task.name].definition, folder / str(task.number)
    return process_set(task, definition, trial.context(0), folder / task.file, output, lambda _: None)


class _Reporter:
    def __init__(self) -> None:
        self.recorded: dict[tuple[str, int], ImportResult] = {}

    def record(self, result: ImportResult, nth: int) -> None:
        self.recorded[result.name, nth] = result

    def save(self, checkpoint: Checkpoint) -> None:
        """A trial commits nothing, so it needs no checkpoint."""

    def results(self) -> tuple[ImportResult, ...]:
        return tuple(self.recorded.values())


class _Sets:
    """Passes sets to the parent process, which shares the trial's slots among all its jobs."""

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
        """Unfinished sets end with the trial."""


@dataclass(frozen=True)
class _Timing:
    seconds: float
    results: list[ImportResult]
    untimed: list[str]  # the jobs that fail without the rows that a real run would write


def _time_trial(trial: _Trial, jobs: Sequence[Job]) -> _Timing:
    """Each trial has new processes, so that none gains from what hooks have cached in another."""
    try:
        with closing(_TrialRun(trial)) as running:
            return running.run(jobs)
    finally:
        for folder in trial.folder.parent.glob(f"{trial.uuid}*"):
            shutil.rmtree(folder, ignore_errors=True)


class _TrialRun:
    def __init__(self, trial: _Trial) -> None:
        self._trial = trial
        self._threads = min(trial.plan.threads, trial.slots)
        self._helpers, self._stop = HelperPool(trial.config), threading.Event()
        self._run_task = partial(self._helpers.run, stop=self._stop, answer=self._serve_sets)
        self._for_jobs = ThreadPoolExecutor(self._threads)
        self._for_sets = ThreadPoolExecutor(trial.slots)
        self._sets: dict[Path, list[tuple[SetTask, Future[SetOutput]]]] = defaultdict(list)

    def run(self, jobs: Sequence[Job]) -> _Timing:
        start, untimed = time.perf_counter(), []
        waiting = dict(sorted(enumerate(jobs, 1), key=lambda numbered: -numbered[1].remaining))
        running: dict[Future[_JobResult], Job] = {}
        ended: dict[str, tuple[Job, _JobResult]] = {}
        while waiting or running:
            for number, job in list(waiting.items()):
                is_due = all(edge.job in ended for edge in job.after)
                if is_due and len(running) < self._threads and fits(job, list(running.values())):
                    work = partial(_do_job, self._trial, waiting.pop(number), number, dict(ended))
                    running[self._for_jobs.submit(self._run_task, work)] = job
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, done = running.pop(future), future.result()
                if done.error:
                    if not self._needs_writes(job, (ended[edge.job][0] for edge in job.after)):
                        raise InladeError(f"The dry run failed at {job.name}. " + done.error)
                    untimed.append(job.name)
                ended[job.name] = job, replace(done, status=Status.SUCCEEDED) if done.error else done
        results = {key: result for _, done in ended.values() for key, result in done.results.items()}
        return _Timing(time.perf_counter() - start, list(results.values()), untimed)

    def close(self) -> None:
        self._stop.set()
        self._helpers.close()
        for threads in (self._for_jobs, self._for_sets):
            threads.shutdown(cancel_futures=True)

    def _needs_writes(self, job: Job, earlier: Iterable[Job]) -> bool:
        """A query does not see a dry run's rows, and a table that a dry run creates is gone again."""
        imports = self._trial.config.project.imports
        loaded = (part.name for before in earlier if before.kind is Kind.LOAD for part in before.parts)
        needs_new_table = any(name in imports and imports[name].definition.create for name in loaded)
        return needs_new_table or any(part.reads for part in job.parts)

    def _serve_sets(self, folder: Path, task: SetTask | None) -> list[SetState]:
        """Start the task or, without one, return the states of the folder's sets."""
        if task is None:
            return [_state(submitted, future) for submitted, future in self._sets[folder]]
        work = partial(_do_set, self._trial, folder, task)
        self._sets[folder].append((task, self._for_sets.submit(self._run_task, work)))
        return []


def _state(task: SetTask, future: Future[SetOutput]) -> SetState:
    result = partial(SetResult, task.number, task.rows)
    if not future.done():
        return SetState(result(Status.PENDING))
    if error := future.exception():
        return SetState(result(Status.FAILED), error=error)
    return SetState(result(Status.SUCCEEDED), future.result())


@dataclass(frozen=True)
class TrialTime:
    count: int
    slots: int
    seconds: float


@dataclass(frozen=True)
class Tuning:
    name: str
    setting: str
    rows: int
    heavy_writers: int  # imports that would write for a second or more, which is not timed
    trials: list[TrialTime]
    recommended: int
    lines: list[str]  # for the project file; none if the setting is best left out


def tune(path: Path, request: Request, slots: int | None, rounds: int) -> Tuning:
    """Without `slots`, there are as many as `inlade run` gives its own worker."""
    warm_up()
    project = read_valid_project(path)
    plan, home = _plan_to_tune(project, request), home_of(project)
    is_plan = plan.name in project.plans
    setting = "threads" if is_plan else "partitions"
    with home.history() as history, in_project_terms():
        jobs = plan_jobs(project, plan, request, earlier_seconds(history, plan.name, request.alias))
    prepare_home(home.folder)
    rule = None if is_plan else project.imports[plan.name].definition.partitions

    def trial_of(count: int) -> _Trial:
        tried = replace(plan, threads=count) if is_plan else plan
        rules = {} if is_plan else {plan.name: dealt_into(rule, count)}
        trial_slots = slots or max(usual_slots(), tried.threads)
        config = WorkerConfig(path, _for_trial(project, rules), {}, "", home, "tune")
        return _Trial(config, tried, request, trial_slots, str(uuid4()))

    logger.info("Warming up.")
    first = _time_trial(trial_of(COUNTS[-1]), jobs)
    _warn_of_gaps(first)
    times: dict[int, list[float]] = {count: [] for count in COUNTS}
    for count in COUNTS * rounds:  # interleaved, so that a busy spell does not fall on one count alone
        logger.info("Timing %s: %d.", setting, count)
        times[count].append(_time_trial(trial_of(count), jobs).seconds)
    seconds = {count: round(median(timings), 3) for count, timings in times.items()}
    rows, writers = sum(result.read for result in first.results), heavy_writers(first.results)
    count = recommended(seconds, writers if is_plan else 1)
    if is_plan:
        lines = ["plans:", f"  {plan.name}:", f"    threads: {count}"]
    else:
        lines = import_lines(plan.name, dealt_into(rule, count))
    trials = [TrialTime(number, trial_of(number).slots, taken) for number, taken in seconds.items()]
    return Tuning(plan.name, setting, rows, writers, trials, count, lines)


def _plan_to_tune(project: ProjectFile, request: Request) -> PlanDefinition:
    """The plan without its `when`, so that it can be timed on any day."""
    plan, (name,) = plan_for(project, request), request.names
    if plan.source:
        raise UsageError("An extract writes only to the lake, so it has no dry run to time.")
    if name in project.exports or (name in project.imports and project.imports[name].impex):
        what = "an export" if name in project.exports else "ImpEx"
        raise UsageError(f"{name} is {what}, which has no `partitions`. Tune a plan that has it.")
    if name not in project.plans and name not in project.imports:
        raise UsageError(f"Name one plan or one import, such as {plan.names[0]}.")
    return replace(plan, when=())


def _for_trial(project: ProjectFile, rules: dict[str, Partitions | None]) -> ProjectFile:
    """Apply the rules, and turn rejects files off, as those belong to the last real run."""
    imports = {}
    for name, entry in project.imports.items():
        rule = rules.get(name, entry.definition.partitions)
        definition = replace(with_partitions(entry.definition, rule), rejects_file=None)
        imports[name] = replace(entry, definition=definition)
    return replace(project, imports=imports)


def _warn_of_gaps(timing: _Timing) -> None:
    if not any(result.read for result in timing.results):
        raise UsageError(
            "The dry run read no rows, so there is nothing to time. For an incremental feed, try --load full."
        )
    for name in timing.untimed:
        logger.warning(
            "The job %s fails without what the plan would write, so its time is not counted.", name
        )


def recommended(seconds: Mapping[int, float], wanted: int = 1) -> int:
    """The smallest count within noise of the fastest that is at least `wanted`, or comes nearest to that."""
    least = min(seconds.values())
    bound = least + max(least * _NOISE_SHARE, _NOISE_SECONDS)
    fast = [count for count, taken in seconds.items() if taken <= bound]
    return min((count for count in fast if count >= wanted), default=max(fast))


def heavy_writers(results: Iterable[ImportResult]) -> int:
    """Count the imports that write many rows. Each is worth a thread, though a dry run does not show it."""
    written = (result.written for result in results)
    return sum(rows >= _ROWS_IN_A_SECOND for rows in written)


def dealt_into(rule: Partitions | None, count: int) -> Partitions | None:
    """The rule with another count. Its grouping stays, as hooks may rely on it; a `size` is dropped."""
    by = rule or Partitions()
    return None if count == 1 else Partitions(count, key=by.key, sql=by.sql, function=by.function)


def import_lines(name: str, rule: Partitions | None) -> list[str]:
    """The project file's lines for the rule, or none if the import is best without sets."""
    if rule is None:
        return []
    ways = {"key": list(rule.key), "sql": rule.sql, "python": rule.function and str(rule.function)}
    by = [f"{way}: {json.dumps(value, ensure_ascii=False)}" for way, value in ways.items() if value]
    stated = f"{{count: {rule.count}, by: {{{by[0]}}}}}" if by else rule.count
    return ["imports:", f"  {name}:", f"    partitions: {stated}"]
