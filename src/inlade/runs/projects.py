"""Giving the jobs of a project's run to the inline executor."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from inlade.errors import in_project_terms
from inlade.loading.feeds import SharedFeed
from inlade.loading.importing import Import
from inlade.messages import Interface, spell
from inlade.model.definitions import NewColumns
from inlade.model.options import parse_size
from inlade.model.plans import PlanDefinition, Request
from inlade.model.results import Progress, RunResult
from inlade.plans.jobs import Job, Kind
from inlade.project.definitions import ProjectFile
from inlade.project.requests import details_of, pending_results, written_urls
from inlade.project.selecting import needed_by
from inlade.runs.assembling import Assembler, Databases
from inlade.runs.home import home_of
from inlade.runs.impex_entries import AnyImport
from inlade.runs.inline_executor import InlineDesk, execute
from inlade.runs.jobs.assignments import Assignment, EarlierJobs, Ending
from inlade.runs.jobs.loader import Imports
from inlade.runs.jobs.performing import perform
from inlade.runs.lakes import open_lake
from inlade.runs.planning import plan_jobs
from inlade.runs.recording import Caller, RunSettings
from inlade.runs.supplying import Supplier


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
    settings = _settings_for(path, project, plan, request, dry_run, progress, caller)
    written = written_urls(project, plan, alias)
    with (
        in_project_terms(),
        open_lake(home.folder, project.lake, dry_run) as lake,
        closing(Databases(project, alias)) as databases,
        closing(Supplier(project, home.folder, lake, alias, progress, written)) as supplier,
    ):
        jobs = plan_jobs(project, plan, request, {}, databases=databases)
        ahead, pending = Imports(), pending_results(project, plan)
        if plan.name not in project.duties:
            ahead = check_ahead(project, jobs, Assembler(project, home.shelf(), request, supplier, databases))
            by_name = {result.name: result for result in pending}
            names = dict.fromkeys(part.name for job in jobs if job.kind is Kind.LOAD for part in job.parts)
            pending = [by_name[name] for name in names for _ in ahead.files.get(name, [None])]

        def do(job: Job, desk: InlineDesk, earlier: EarlierJobs) -> Ending:
            given = Assignment(job, project, plan, request, desk.context, lake, databases, desk, earlier)
            return perform(replace(given, made_ahead=ahead, expect=desk.expect))

        creating = [name for name, entry in project.imports.items() if entry.definition.create]
        return execute(jobs, do, pending, settings, creating)


def check_ahead(project: ProjectFile, jobs: Sequence[Job], assembler: Assembler) -> Imports:
    """Raise the wrong usage that shows in the tables and headers of imports that are run by name.

    Returns those whose files it has opened, so that none is fetched twice.
    """
    ahead, entries = Imports(), project.runnable
    loads = [job for job in jobs if job.kind is Kind.LOAD]
    names = {part.name for job in loads for part in job.parts}
    altering: set[str] = set()  # the jobs after which the tables may have other columns
    for job in loads:
        is_after_altering = any(edge.job in altering for edge in job.after)
        for part in (part for part in job.parts if part.name in project.imports and not part.fault):
            entry = project.imports[part.name]
            if entry.definition.create or entry.definition.new_columns is NewColumns.ADD:
                altering.add(job.name)
            if is_after_altering or part.reads or names.intersection(needed_by(entry, entries)):
                continue  # its table or its feed is known only in its turn
            ahead.files[part.name] = assembler.files_of(entry)
            for file in ahead.files[part.name]:
                built = assembler.assemble(entry, part.load, file, part.without)
                assert isinstance(built, AnyImport)
                ahead.check_ahead(built, is_alone=len(names) == 1)
                if not built.hooks.before and (
                    not isinstance(built, Import) or isinstance(built.feed, SharedFeed)
                ):
                    ahead.made[ahead.key_of(part, file)] = built
    return ahead


def _settings_for(
    path: Path,
    project: ProjectFile,
    plan: PlanDefinition,
    request: Request,
    dry_run: bool,
    progress: Callable[[Progress], None] | None,
    caller: Caller | None = None,
) -> RunSettings:
    def reword(text: str) -> str:
        """Whoever sent an upload knows it by its name alone, and can pass no flag."""
        if request.upload:
            return spell(text, Interface.UPLOAD).replace(f"{Path(request.files[0]).parent}/", "")
        return spell(text, Interface.PROJECT)

    return RunSettings(
        home_of(project),
        plan.name,
        "run",
        dry_run,
        parse_size(plan.memory_limit),
        progress=progress,
        alias=request.alias,
        urls=project.urls(request.alias),
        details=details_of(path, project, plan, request),
        reword=reword,
        run_as=request.run_as,
        caller=caller,
    )
