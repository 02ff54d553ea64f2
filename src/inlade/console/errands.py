"""The runs that a console has done in processes of their own. These functions run there."""

from dataclasses import replace
from pathlib import Path

from inlade.engine.helpers import Briefing
from inlade.model.plans import Request
from inlade.model.results import RunResult
from inlade.project.identities import as_identity
from inlade.project.requests import plan_for
from inlade.runs.recording import Caller


def preview(request: Request, briefing: Briefing, caller: Caller) -> None:
    from inlade.runs.rehearsing import rehearse

    plan = plan_for(briefing.project, request)
    rehearse(briefing.path, as_identity(briefing.project, request.run_as), plan, request, None, caller)


def take_back(number: int, dry_run: bool, briefing: Briefing, caller: Caller) -> None:
    from inlade.runs.undo import undo

    undo(number, briefing.path, None, dry_run, None, caller)


def load_upload(
    request: Request, review: Path, is_preview: bool, briefing: Briefing, caller: Caller
) -> RunResult:
    from inlade.loading.reviewing import Review
    from inlade.runs.projects import run_imports

    (name,), project = request.names, briefing.project
    # The import's own rejects file is that of its feed.
    entry = replace(
        project.imports[name], definition=replace(project.imports[name].definition, rejects_file=None)
    )
    project = replace(project, imports={**project.imports, name: entry})
    caller = replace(caller, review=Review(entry.definition, review, is_preview))
    return run_imports(briefing.path, project, plan_for(project, request), request, is_preview, None, caller)
