"""Does one attempt at a job, inside a helper process."""

import shutil
from contextlib import closing
from dataclasses import replace
from functools import partial

from inlade.errors import InladeError, UsageError
from inlade.loading.context import RunContext
from inlade.loading.partitions.tasks import SetTask, process_set
from inlade.messages import for_project
from inlade.model.options import parse_size
from inlade.model.plans import PlanDefinition
from inlade.model.results import Status
from inlade.model.serialization import from_plain, to_plain
from inlade.plans.jobs import Job, Kind
from inlade.project.definitions import ProjectFile
from inlade.project.run_requests import plan_for
from inlade.project.sections.identities import as_identity
from inlade.runs.assembler import Databases
from inlade.runs.jobs.assignments import Assignment, Checkpoint, JobOutput, JobResult, is_transient
from inlade.runs.jobs.execute import load, perform
from inlade.runs.jobs.takeover import end_sessions_of
from inlade.runs.lakes import open_lake
from inlade.runs.planner import plan_jobs, resolve_hooks
from inlade.runs.project_run import check_for_workers
from inlade.state.schema import jobs
from inlade.state.store import History
from inlade.targets.connect import session_name_of
from inlade.workers import logs
from inlade.workers.helper_pool import TaskContext, die
from inlade.workers.job_endings import Outcome, log_ids, may_retry
from inlade.workers.job_history import earlier_seconds
from inlade.workers.job_reporter import JobReporter, LostJob
from inlade.workers.job_store import JobRow, JobStore, RunRow, autocommit, retry_on_outage
from inlade.workers.set_jobs import JobSets, sets_folder


def attempt_job(attempt_id: str, attempt: int, helper: TaskContext) -> Outcome:
    """`attempt` counts the attempts of all the run's jobs, and names this one's scratch folder."""
    try:
        return _attempt(attempt_id, attempt, helper)
    except LostJob:
        die()
    except InladeError as error:
        return _outcome(JobResult(Status.FAILED, error, is_wrong_usage=isinstance(error, UsageError)))


def _attempt(attempt_id: str, attempt: int, helper: TaskContext) -> Outcome:
    run, row = retry_on_outage(partial(_look_up, helper.history, attempt_id))
    logs.ids |= log_ids(run, row)
    home, alias = helper.config.home, run.spec.request.alias
    project = as_identity(helper.config.project, run.spec.request.run_as)
    project = replace(project, session_name=session_name_of(attempt_id))
    reporter = JobReporter(helper.history, run, row, home.run_files())
    helper.heartbeat = reporter.report  # the helper must notice a takeover even if its worker is paused
    context = RunContext(
        home=home.folder,
        run_files=reporter.run_files,
        number=run.run,
        uuid=run.uuid,
        dry_run=False,
        memory_limit=0,
        progress=reporter.note_progress,
        alias=alias,
        urls=project.urls(alias),
        attempt=attempt,
        execution_context=run.context,
    )
    reporter.folder = context.folder
    try:
        if not row.stop:
            reporter.check_run_files()
        if row.stop and row.job.kind in (Kind.PLAN, Kind.SET):
            return Outcome(Status.SUCCEEDED)  # they leave nothing to clear up
        if row.job.kind is Kind.SET:
            return _work_on_set(project, reporter, context)
        plan = plan_for(helper.config.project, run.spec.request)
        if row.job.kind is Kind.PLAN:
            return _plan(project, plan, reporter, helper)
        return _perform(project, plan, reporter, context)
    finally:
        shutil.rmtree(context.scratch, ignore_errors=True)


def _look_up(history: History, attempt_id: str) -> tuple[RunRow, JobRow]:
    with autocommit(history) as store:
        if (row := store.job_of_attempt(attempt_id)) is None:
            raise LostJob
        return store.run(row.run), row


def _work_on_set(project: ProjectFile, reporter: JobReporter, run: RunContext) -> Outcome:
    task = from_plain(SetTask, reporter.stored("checkpoint"))
    folder = sets_folder(run.run_files, run.number, task.name)
    source, output_folder = run.run_files.pull(folder / task.file), folder / reporter.attempt_id
    definition = project.imports[task.name].definition
    output = process_set(
        task, definition, run, source, output_folder, run.counter(task.name, "mapping", task.rows)
    )
    run.run_files.push(output_folder)
    return Outcome(Status.SUCCEEDED, output=to_plain(output))


def _plan(project: ProjectFile, plan: PlanDefinition, reporter: JobReporter, helper: TaskContext) -> Outcome:
    request = reporter.run.spec.request
    if (arrival := request.arrival) and arrival.grown_from:
        from inlade.workers.partial_loads import undo_partial_load

        undo_partial_load(helper.config.path, project, helper.history, arrival, reporter.run.run)
    seconds = retry_on_outage(partial(earlier_seconds, helper.history, plan.name, request.alias))
    resolve_hooks(plan)
    planned = plan_jobs(project, plan, request, seconds, raises_outages=may_retry(reporter.run, reporter.row))
    if not any(result.read for result in reporter.results()):  # else loaded files may be gone by now
        check_for_workers(project, plan, request, planned)
    return Outcome(Status.SUCCEEDED, jobs=planned)


def _perform(project: ProjectFile, plan: PlanDefinition, reporter: JobReporter, run: RunContext) -> Outcome:
    row, job, request = reporter.row, reporter.row.job, reporter.run.spec.request
    run.memory_limit = parse_size(plan.memory_limit)
    checkpoint = from_plain(Checkpoint, reporter.stored("checkpoint"))
    output = from_plain(JobOutput, reporter.stored("output"))
    earlier = reporter.read(lambda store: _earlier_jobs(store, row))
    with open_lake(run.home, project.lake) as lake, closing(Databases(project, run.alias)) as databases:
        assignment = Assignment(
            job=job,
            project=project,
            plan=plan,
            request=request,
            run=run,
            lake=lake,
            databases=databases,
            reporter=reporter,
            earlier=earlier,
            checkpoint=checkpoint,
            output=output,
            set_pools=partial(JobSets, reporter),
        )
        if row.old_tickets:
            end_sessions_of(assignment, [session_name_of(old_id) for old_id in row.old_tickets])
        if row.stop:
            return _outcome(
                load(assignment, only_settle=True) if job.writes_rows else JobResult(Status.SUCCEEDED)
            )
        ending = perform(assignment)
    run.run_files.push(run.folder)
    for part in job.parts if job.kind is Kind.LOAD and not ending.error else ():
        if (entry := project.imports.get(part.name)) and entry.definition.partitions and not part.without:
            run.run_files.remove(sets_folder(run.run_files, row.run, part.name))
    return _outcome(ending)


def _earlier_jobs(store: JobStore, row: JobRow) -> dict[str, tuple[Job, Status, JobOutput]]:
    if not row.job.writes_rows or not (names := [edge.job for edge in row.job.after]):
        return {}
    outputs = store.stored("output", row.run, names)
    return {
        before.name: (before.job, before.status, from_plain(JobOutput, outputs.get(before.name, {})))
        for before in store.jobs(jobs.c.run == row.run, jobs.c.name.in_(names))
    }


def _outcome(ending: JobResult) -> Outcome:
    error = ending.error
    return Outcome(
        ending.status,
        for_project(str(error)) if error else None,
        is_transient(error),
        ending.is_wrong_usage,
        output=None if error else to_plain(ending.output),
    )
