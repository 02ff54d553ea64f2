"""Running imports of a project in this process."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from inlade.model.guards import without_flags
from inlade.model.plans import PlanDefinition, Request
from inlade.model.results import Progress, RunResult
from inlade.project.definitions import ProjectFile
from inlade.project.option_keys import with_project_keys
from inlade.project.requests import details_of, written_urls
from inlade.project.selecting import needed_by
from inlade.runs.assembling import Assembler, Databases, reworded
from inlade.runs.home import home_of
from inlade.runs.lakes import open_lake
from inlade.runs.local import run_work
from inlade.runs.recording import Caller, RunSettings
from inlade.runs.supplying import Supplier
from inlade.runs.work import Work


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
    settings = settings_for(path, project, plan, request, dry_run, progress, caller)
    written = written_urls(project, plan, alias)
    with (
        reworded(),
        open_lake(home.folder, project.lake, dry_run) as lake,
        closing(Supplier(project, home.folder, lake, alias, progress, written)) as supplier,
    ):
        assembler = Assembler(project, home.shelf(), request, supplier, Databases(project, alias))
        work, entries = Work(extractor=supplier.extractor), project.runnable
        for member in plan.groups[0].members:
            entry = entries[member.name]
            for file in assembler.files_of(entry):
                job, needs = assembler.assemble(entry, member.load, file)
                needs.imports = needed_by(entry, entries)
                work.add(job, needs)
        return run_work(work, settings, request.atomic)


def settings_for(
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
            text = without_flags(text.replace(f"{Path(request.files[0]).parent}/", ""))
        return with_project_keys(text)

    return RunSettings(
        home_of(project),
        plan.name,
        "run",
        dry_run,
        progress=progress,
        alias=request.alias,
        urls=project.urls(request.alias),
        details=details_of(path, project, plan, request),
        reword=reword,
        run_as=request.run_as,
        caller=caller,
    )
