"""Imports that are run by name are checked before any loads, so that wrong usage writes nothing."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from inlade.errors import FeedError
from inlade.lake.versions import Lake
from inlade.loading.feeds import SharedFeed
from inlade.loading.importing import Import
from inlade.model.definitions import NewColumns
from inlade.model.plans import PlanDefinition, Request
from inlade.model.sources import FileFeed
from inlade.plans.jobs import Job, Kind, Part
from inlade.project.definitions import ProjectFile, ProjectImport
from inlade.project.requests import picks_each
from inlade.runs.assembling import Assembler, Databases
from inlade.runs.home import home_of
from inlade.runs.impex_entries import AnyImport
from inlade.runs.jobs.loader import Imports
from inlade.runs.lakes import open_lake
from inlade.runs.supplying import Supplier


def check_for_workers(
    project: ProjectFile, plan: PlanDefinition, request: Request, jobs: Sequence[Job]
) -> None:
    """One import of one feed is spared, as its own job finds the same before it writes."""
    has_several = len(plan.names) > 1 or any(
        picks_each(project.runnable[name], request) for name in plan.names
    )
    if has_several and plan.name not in project.duties:
        with (
            open_lake(home_of(project).folder, project.lake, dry_run=True) as lake,
            closing(Databases(project, request.alias)) as databases,
            checked_imports(project, plan, request, jobs, lake, databases),
        ):
            pass


@contextmanager
def checked_imports(
    project: ProjectFile,
    plan: PlanDefinition,
    request: Request,
    jobs: Sequence[Job],
    lake: Lake,
    databases: Databases,
) -> Iterator[Imports]:
    """Raises the wrong usage that shows in tables and headers. Files stay open, so none is fetched twice."""
    home, imports = home_of(project), Imports()
    with closing(Supplier(project, home.folder, lake, request.alias, None)) as supplier:
        assembler = Assembler(project, home.shelf(), request, supplier, databases)
        for entry, part, is_settled in () if plan.name in project.duties else _checkable(project, jobs):
            try:
                files = assembler.files_of(entry)
            except FeedError:
                continue  # the import will meet it too, and report it
            for file in files:
                built = assembler.assemble(entry, part.load, file, part.without)
                assert isinstance(built, AnyImport)
                imports.check_ahead(built, is_alone=len(plan.names) == 1)
                is_streamed = not isinstance(built, Import) or isinstance(built.feed, SharedFeed)
                # A given file may be a pipe, which can be read only once.
                if is_streamed and (request.files or (is_settled and not built.hooks.before)):
                    imports.made[imports.key_of(part, file)] = built
            if is_settled:
                imports.files[part.name] = files
        yield imports


def _checkable(project: ProjectFile, jobs: Sequence[Job]) -> Iterator[tuple[ProjectImport, Part, bool]]:
    """With each import comes whether its files are settled, as no earlier job may write them."""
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
            if entry.definition.create or entry.definition.new_columns is NewColumns.ADD:
                altering.add(job.name)
            awaits_file = (
                not is_settled and isinstance(entry.source, FileFeed) and (part.reads or entry.needs)
            )
            if not awaits_file and earlier.isdisjoint(altering):
                yield entry, part, is_settled
