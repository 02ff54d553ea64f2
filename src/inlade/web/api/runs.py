"""Routes for runs."""

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from inlade.changes.pending import Action
from inlade.model.results import Status
from inlade.state.logs import LogLine
from inlade.web.access import AdminToken, Console, OperatorToken, ViewerToken
from inlade.web.api.bodies import Accepting, Preview
from inlade.web.files import rejects_download
from inlade.web.parameters import Before, ImportName, Limit, Offset, Position, Reason, Start
from inlade.web.responses import json_response
from inlade.web.services import actions, run_list
from inlade.web.services.changes import ChangePage, changes_of
from inlade.web.services.context import ConsoleContext
from inlade.web.services.rejects import RejectPage, rejects_of
from inlade.web.services.run_details import RunRecord, log_of, record_of
from inlade.web.services.run_list import RunSummary

router = APIRouter(prefix="/runs", tags=["runs"])


def accepted(console: ConsoleContext, run: int) -> Response:
    """Answer 202 with the run's record and its location."""
    return json_response(record_of(console, run), 202, {"Location": f"/api/v1/runs/{run}"})


@router.get("", response_model=list[RunSummary])
def list_runs(
    console: Console,
    _: ViewerToken,
    limit: Limit = 100,
    before: Before = None,
    name: str | None = None,
    status: Status | None = None,
) -> Response:
    """The newest first. `name` is that of a plan or an import."""
    return json_response(run_list.list_runs(console, limit, before, name, status))


@router.get("/{run}", response_model=RunRecord)
def get_run(console: Console, _: ViewerToken, run: int) -> Response:
    return json_response(record_of(console, run))


@router.get("/{run}/logs", response_model=list[LogLine])
def get_logs(
    console: Console, _: ViewerToken, run: int, limit: Limit = 100, before: Before = None
) -> Response:
    """The latest lines, in their order."""
    return json_response(log_of(console, run, before, limit))


@router.get("/{run}/changes", response_model=ChangePage)
def get_changes(
    console: Console,
    _: ViewerToken,
    run: int,
    name: ImportName = None,
    action: Action | None = None,
    offset: Offset = 0,
    limit: Limit = 100,
) -> Response:
    return json_response(changes_of(console, run, name, action, offset, limit))


@router.get("/{run}/imports/{position}/rejects", response_model=RejectPage)
def get_rejects(
    console: Console,
    _: ViewerToken,
    run: int,
    position: Position,
    reason: Reason = None,
    start: Start = 0,
    limit: Limit = 100,
) -> Response:
    return json_response(rejects_of(console, run, position, reason, start, limit))


@router.get("/{run}/imports/{position}/rejects.csv", response_class=FileResponse)
def download_rejects(console: Console, _: ViewerToken, run: int, position: Position) -> Response:
    return rejects_download(console, run, position)


@router.post("/{run}/cancel", response_model=RunRecord, status_code=202)
def cancel_run(console: Console, actor: OperatorToken, run: int) -> Response:
    actions.cancel(console, actor, run)
    return accepted(console, run)


@router.post("/{run}/resume", response_model=RunRecord, status_code=202)
def resume_run(
    console: Console, actor: OperatorToken, run: int, options: Accepting | None = None
) -> Response:
    actions.resume(console, actor, run, (options or Accepting()).accept)
    return accepted(console, run)


@router.post("/{run}/undo", response_model=RunRecord, status_code=202)
def undo_run(console: Console, actor: AdminToken, run: int, options: Preview | None = None) -> Response:
    """The answer is the run that undoes."""
    return accepted(console, actions.undo(console, actor, run, (options or Preview()).dry_run))
