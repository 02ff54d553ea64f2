"""Chooses whether a run is done by workers or in this process."""

import time
from collections.abc import Callable
from contextlib import closing, nullcontext
from pathlib import Path

from inlade.errors import UsageError
from inlade.model.plans import Request
from inlade.model.results import Progress, RunResult
from inlade.project.reader import read_valid_project
from inlade.project.run_requests import plan_for
from inlade.project.sections.identities import as_identity
from inlade.workers.temporary_worker import TemporaryWorker


def run(
    path: Path, request: Request, dry_run: bool, detach: bool, progress: Callable[[Progress], None] | None
) -> RunResult:
    """Plans go to workers. Imports that are named directly run here, unless they need a worker."""
    if dry_run and detach:
        raise UsageError("A dry run is done by the command itself, so it cannot be detached.")
    project = read_valid_project(path)
    plan = plan_for(project, request)
    imports = [project.imports[name] for name in plan.names if name in project.imports]
    needs_helpers = any(entry.definition.partitions or entry.timeout for entry in imports)
    is_for_workers = detach or project.state or plan.name in project.duties or needs_helpers
    if dry_run and plan.source:
        raise UsageError("An extract writes only to the lake, so it has no dry run.")
    if dry_run or not is_for_workers:
        from inlade.runs.project_run import run_imports

        return run_imports(path, as_identity(project, request.run_as), plan, request, dry_run, progress)
    began = time.monotonic()
    # On one machine there is seldom a shared worker, so this one's start overlaps with the imports below.
    with nullcontext() if detach or project.state else closing(TemporaryWorker(path)) as early_worker:
        from inlade.workers.control import start

        result = start(path, project, request, detach, progress, early_worker)
    from inlade.runs.home import home_of
    from inlade.runs.retention.automatic import clean_after_run

    clean_after_run(home_of(project), result, time.monotonic() - began)
    return result
