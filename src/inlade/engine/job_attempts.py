"""One attempt at a job, as a task for a helper process."""

import os
import shutil
from contextlib import closing, suppress
from functools import partial

from inlade.engine import logs
from inlade.engine.board import Board, JobRow, RunRow, looking, patiently
from inlade.engine.desks import JobDesk, LostJob
from inlade.engine.ending import Outcome, about, may_retry
from inlade.engine.helpers import TaskContext, die
from inlade.engine.reports import earlier_seconds
from inlade.engine.set_jobs import JobSets, sets_folder
from inlade.errors import InladeError, UsageError
from inlade.history.schema import jobs
from inlade.loading.context import RunContext
from inlade.loading.sets.tasks import SetTask, work_on
from inlade.mapping.workspace import Workspace
from inlade.messages import for_project
from inlade.model.options import parse_size
from inlade.model.plain import from_plain, to_plain
from inlade.model.plans import PlanDefinition
from inlade.model.results import Status
from inlade.plans.jobs import Job, Kind
from inlade.project.identities import as_identity
from inlade.project.requests import plan_for
from inlade.runs.assembling import Databases
from inlade.runs.jobs.assignments import Assignment, Checkpoint, Ending, Output, may_pass
from inlade.runs.jobs.loading import load
from inlade.runs.jobs.performing import perform
from inlade.runs.jobs.recovering import end_sessions_of
from inlade.runs.lakes import open_lake
from inlade.runs.planning import plan_jobs, resolve_hooks
from inlade.runs.preflight import check_for_workers
from inlade.targets.protocol import JOB_PREFIX


def get_ready(helper: TaskContext) -> None:
    """Do what is slow only the first time, while a new helper has no task."""
    with suppress(InladeError), looking(helper.history) as board:
        board.job_with("")
        board.open_runs()
    for kind in (Checkpoint, Output):
        from_plain(kind, {})
    unused = helper.briefing.home.folder / "work" / "unused"
    Workspace(unused, parse_size(PlanDefinition.memory_limit)).close()


def attempt_job(ticket: str, attempt: int, helper: TaskContext) -> Outcome:
    os.environ["PGAPPNAME"] = JOB_PREFIX + ticket
    try:
        return _Attempt(helper).run(ticket, attempt)
    except LostJob:
        die()
    except InladeError as error:
        return _outcome(Ending(Status.FAILED, error, is_wrong_usage=isinstance(error, UsageError)))


class _Attempt:
    def __init__(self, helper: TaskContext) -> None:
        self._helper = helper
        self._briefing = helper.briefing
        self._project = helper.briefing.project
        self._history = helper.history

    def run(self, ticket: str, attempt: int) -> Outcome:
        run, row = patiently(partial(self._look_up, ticket))
        logs.ids |= about(run, row)
        self._project = as_identity(self._briefing.project, run.order.request.run_as)
        desk = JobDesk(self._history, run, row, self._briefing.home.shelf())
        self._helper.heartbeat = desk.report  # a paused worker cannot tell it that another has taken over
        alias, home = run.order.request.alias, self._briefing.home.folder
        context = RunContext(
            home,
            desk.shelf,
            run.run,
            run.uuid,
            False,
            0,
            desk.note,
            False,
            alias,
            self._project.urls(alias),
            attempt,
            run.context,
        )
        context.set_pool = partial(JobSets, desk)
        desk.folder = context.folder
        try:
            if not row.stop:
                desk.check_shelf()
            if row.stop and row.job.kind in (Kind.PLAN, Kind.SET):
                return Outcome(Status.SUCCEEDED)  # they leave nothing to clear up
            if row.job.kind is Kind.SET:
                return self._work_on_set(desk, context)
            return self._do(desk, context)
        finally:
            shutil.rmtree(context.scratch, ignore_errors=True)

    def _look_up(self, ticket: str) -> tuple[RunRow, JobRow]:
        with looking(self._history) as board:
            if (row := board.job_with(ticket)) is None:
                raise LostJob
            return board.run(row.run), row

    def _work_on_set(self, desk: JobDesk, run: RunContext) -> Outcome:
        task = from_plain(SetTask, desk.stored("checkpoint"))
        folder = sets_folder(run.shelf, run.number, task.name)
        source, own = run.shelf.pull(folder / task.file), folder / desk.ticket
        definition = self._project.imports[task.name].definition
        output = work_on(task, definition, run, source, own, run.counter(task.name, "mapping", task.rows))
        run.shelf.push(own)
        return Outcome(Status.SUCCEEDED, output=to_plain(output))

    def _do(self, desk: JobDesk, context: RunContext) -> Outcome:
        project, row, order = self._project, desk.row, desk.run.order
        plan = plan_for(self._briefing.project, order.request)
        if row.job.kind is Kind.PLAN:
            if (arrival := order.request.arrival) and arrival.grown_from:
                from inlade.engine.partial_loads import undo_partial_load

                undo_partial_load(self._briefing.path, project, self._history, arrival, context.number)
            seconds = patiently(partial(earlier_seconds, self._history, plan.name, context.alias))
            is_patient = may_retry(desk.run, row)
            resolve_hooks(plan)
            planned = plan_jobs(project, plan, order.request, seconds, is_patient)
            if not any(result.read for result in desk.results()):  # else loaded files may be gone by now
                check_for_workers(project, plan, order.request, planned)
            return Outcome(Status.SUCCEEDED, jobs=planned)
        context.memory_limit = parse_size(plan.memory_limit)
        with (
            open_lake(context.home, project.lake) as lake,
            closing(Databases(project, context.alias)) as databases,
        ):
            checkpoint, output = (
                from_plain(Checkpoint, desk.stored("checkpoint")),
                from_plain(Output, desk.stored("output")),
            )
            given = Assignment(
                row.job,
                project,
                plan,
                order.request,
                context,
                lake,
                databases,
                desk,
                desk.look(lambda board: _earlier(board, row)),
                checkpoint,
                output,
            )
            if row.old_tickets:
                end_sessions_of(given, [JOB_PREFIX + each for each in row.old_tickets])
            if row.stop:
                has_rows = row.job.kind in (Kind.LOAD, Kind.PRUNE)
                return _outcome(load(given, only_settle=True) if has_rows else Ending(Status.SUCCEEDED))
            ending = perform(given)
        context.shelf.push(context.folder)
        for part in row.job.parts if row.job.kind is Kind.LOAD and not ending.error else ():
            if (
                part.name in project.imports
                and project.imports[part.name].definition.partitions
                and not part.without
            ):
                context.shelf.remove(sets_folder(context.shelf, row.run, part.name))
        return _outcome(ending)


def _earlier(board: Board, row: JobRow) -> dict[str, tuple[Job, Status, Output]]:
    if row.job.kind not in (Kind.LOAD, Kind.PRUNE) or not (names := [edge.job for edge in row.job.after]):
        return {}
    outputs = board.stored("output", row.run, names)
    return {
        each.name: (each.job, each.status, from_plain(Output, outputs.get(each.name, {})))
        for each in board.jobs(jobs.c.run == row.run, jobs.c.name.in_(names))
    }


def _outcome(ending: Ending) -> Outcome:
    error = ending.error
    return Outcome(
        ending.status,
        for_project(str(error)) if error else None,
        may_pass(error),
        ending.is_wrong_usage,
        output=None if error else to_plain(ending.output),
    )
