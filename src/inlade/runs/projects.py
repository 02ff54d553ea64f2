"""Giving the jobs of a project's run to the inline executor."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from inlade.errors import in_project_terms
from inlade.messages import Interface, for_project, spell
from inlade.model.options import parse_size
from inlade.model.plans import PlanDefinition, Request
from inlade.model.results import Progress, RunResult
from inlade.plans.jobs import Job, Kind
from inlade.project.definitions import ProjectFile
from inlade.project.requests import details_of, pending_results
from inlade.runs.assembling import Databases
from inlade.runs.home import home_of
from inlade.runs.inline_executor import InlineDesk, execute
from inlade.runs.jobs.assignments import Assignment, EarlierJobs, Ending
from inlade.runs.jobs.performing import perform
from inlade.runs.lakes import open_lake
from inlade.runs.planning import plan_jobs, resolve_hooks
from inlade.runs.preflight import checked_imports
from inlade.runs.recording import Caller, RunSettings


def run_imports(
    path: Path,
    project: ProjectFile,
    plan: PlanDefinition,
    request: Request,
    dry_run: bool,
    progress: Callable[[Progress], None] | None,
    caller: Caller | None = None,
) -> RunResult:
    home, alias = home_of(project), request.alias

    def for_caller(text: str) -> str:
        """Whoever sent an upload knows it by its name alone, and can pass no flag."""
        if request.upload:
            return spell(text, Interface.UPLOAD).replace(f"{Path(request.files[0]).parent}/", "")
        return for_project(text)

    settings = RunSettings(
        home,
        plan.name,
        "run",
        dry_run,
        parse_size(plan.memory_limit),
        progress=progress,
        alias=alias,
        urls=project.urls(alias),
        details=details_of(path, project, plan, request),
        spell=for_caller,
        run_as=request.run_as,
        caller=caller,
    )
    with ExitStack() as stack:
        stack.enter_context(in_project_terms())
        lake = stack.enter_context(open_lake(home.folder, project.lake, dry_run))
        databases = stack.enter_context(closing(Databases(project, alias)))
        resolve_hooks(plan)
        jobs = plan_jobs(project, plan, request, {}, databases=databases)
        ahead = stack.enter_context(checked_imports(project, plan, request, jobs, lake, databases))
        pending = pending_results(project, plan)
        if plan.name not in project.duties:  # these are reported in the order of their loading
            by_name = {result.name: result for result in pending}
            names = dict.fromkeys(part.name for job in jobs if job.kind is Kind.LOAD for part in job.parts)
            pending = [by_name[name] for name in names for _ in ahead.files.get(name, [None])]

        def do(job: Job, desk: InlineDesk, earlier: EarlierJobs) -> Ending:
            given = Assignment(job, project, plan, request, desk.context, lake, databases, desk, earlier)
            return perform(replace(given, made_ahead=ahead, expect=desk.expect))

        creating = [name for name, entry in project.imports.items() if entry.definition.create]
        return execute(jobs, do, pending, settings, creating)
