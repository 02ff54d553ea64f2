"""Runs a project's imports on the inline executor. Imports run by name are all checked before any loads."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from inlade.errors import FeedError, in_project_terms
from inlade.lake.versions import Lake
from inlade.loading.feeds import SharedFeed
from inlade.loading.pipeline import Import, Loadable
from inlade.messages import Interface, for_project, spell
from inlade.model.child_imports import levels_of
from inlade.model.definitions import NewColumns
from inlade.model.options import parse_size
from inlade.model.plans import PlanDefinition, Request
from inlade.model.results import Progress, RunResult
from inlade.model.sources import FileFeed
from inlade.plans.jobs import Job, Kind, Part
from inlade.project.definitions import ProjectFile, ProjectImport
from inlade.project.run_requests import details_of, pending_results, picks_each
from inlade.runs.assembler import Assembler, Databases
from inlade.runs.feeds import FeedSupplier
from inlade.runs.home import home_of
from inlade.runs.inline_executor import InlineReporter, execute
from inlade.runs.jobs.assignments import Assignment, EarlierJobs, Imports, JobResult, check_usage
from inlade.runs.jobs.execute import perform
from inlade.runs.lakes import open_lake
from inlade.runs.planner import plan_jobs, resolve_hooks
from inlade.runs.recorder import Caller, RunSettings


def check_for_workers(
    project: ProjectFile, plan: PlanDefinition, request: Request, jobs: Sequence[Job]
) -> None:
    """Raise wrong usage before any job writes. A lone import of one feed is left to its own job."""
    has_several = len(plan.names) > 1 or any(
        picks_each(project.runnable[name], request) for name in plan.names
    )
    if has_several and plan.name not in project.duties:
        with (
            open_lake(home_of(project).folder, project.lake, dry_run=True) as lake,
            closing(Databases(project, request.alias)) as databases,
            _checked_imports(project, plan, request, jobs, lake, databases),
        ):
            pass


@contextmanager
def _checked_imports(
    project: ProjectFile,
    plan: PlanDefinition,
    request: Request,
    jobs: Sequence[Job],
    lake: Lake,
    databases: Databases,
) -> Iterator[Imports]:
    """Raise the wrong usage that tables and headers show. Files stay open, so none is fetched twice."""
    home, imports = home_of(project), Imports()
    with closing(FeedSupplier(project, home.folder, lake, request.alias, None)) as supplier:
        assembler = Assembler(project, home.run_files(), request, supplier, databases)
        for entry, part, is_settled in () if plan.name in project.duties else _checkable(project, jobs):
            try:
                files = assembler.files_of(entry)
            except FeedError:
                continue  # the import will meet it too, and report it
            for file in files:
                built = assembler.assemble(entry, part.load, file, part.without)
                assert isinstance(built, Loadable)
                check_usage(built, is_alone=len(plan.names) == 1)
                is_streamed = not isinstance(built, Import) or isinstance(built.feed, SharedFeed)
                # A given file may be a pipe, which can be read only once.
                if is_streamed and (request.files or (is_settled and not built.definition.hooks.before)):
                    imports.made[imports.key_of(part, file)] = built
            if is_settled:
                imports.files[part.name] = files
        yield imports


def _checkable(project: ProjectFile, jobs: Sequence[Job]) -> Iterator[tuple[ProjectImport, Part, bool]]:
    """Yield the imports that can be checked now, each with whether no earlier job may write its files."""
    altering: set[str] = set()  # the jobs after which a table may have other columns
    writing: set[str] = set()  # those after which a file may have been written
    for job in jobs:
        earlier = {edge.job for edge in job.after}
        if not (is_settled := earlier.isdisjoint(writing)):
            writing.add(job.name)
        for part in job.parts if job.kind is Kind.LOAD else ():
            entry = project.imports.get(part.name)
            if not entry or entry.definition.hooks.before or entry.definition.hooks.after:
                writing.add(job.name)
            if not entry or part.fault:
                continue
            if any(
                level.create or level.new_columns is NewColumns.ADD for level in levels_of(entry.definition)
            ):
                altering.add(job.name)
            awaits_file = (
                not is_settled and isinstance(entry.source, FileFeed) and (part.reads or entry.needs)
            )
            if not awaits_file and earlier.isdisjoint(altering):
                yield entry, part, is_settled


def without_upload_folder(text: str, request: Request) -> str:
    """The folder may be spelt from the root, or from the current folder."""
    folder = Path(request.files[0]).parent
    return text.replace(f"{folder}/", "").replace(f"{os.path.relpath(folder)}/", "")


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
        """An upload's sender knows the file by its name alone, and can pass no flag."""
        if request.upload:
            return without_upload_folder(spell(text, Interface.UPLOAD), request)
        return for_project(text)

    settings = RunSettings(
        home=home,
        name=plan.name,
        kind="run",
        dry_run=dry_run,
        memory_limit=parse_size(plan.memory_limit),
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
        ahead = stack.enter_context(_checked_imports(project, plan, request, jobs, lake, databases))
        pending = pending_results(project, plan)
        if plan.name not in project.duties:  # these are reported in the order of their loading
            by_name = {result.name: result for result in pending}
            names = dict.fromkeys(part.name for job in jobs if job.kind is Kind.LOAD for part in job.parts)
            pending = [by_name[name] for name in names for _ in ahead.files.get(name, [None])]

        def do(job: Job, reporter: InlineReporter, earlier: EarlierJobs) -> JobResult:
            assignment = Assignment(
                job=job,
                project=project,
                plan=plan,
                request=request,
                run=reporter.context,
                lake=lake,
                databases=databases,
                reporter=reporter,
                earlier=earlier,
                made_ahead=ahead,
                expect=reporter.expect,
            )
            return perform(assignment)

        creating = [name for name, entry in project.imports.items() if entry.definition.create]
        return execute(jobs, do, pending, settings, creating)
