"""The pages of runs."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response

from inlade.changes.pending import Action
from inlade.model.results import Status
from inlade.web.access import Admin, Console, Operator, Viewer
from inlade.web.charts import chart_of
from inlade.web.files import rejects_download
from inlade.web.parameters import Before, ImportName, Position, Reason, Start
from inlade.web.responses import link, page, redirect
from inlade.web.services import actions
from inlade.web.services.changes import changes_of
from inlade.web.services.offers import offers_for
from inlade.web.services.rejects import rejects_of
from inlade.web.services.run_details import log_of, record_of
from inlade.web.services.run_list import list_runs
from inlade.web.services.uploads.mends import obstacle_to_mending

router = APIRouter(prefix="/runs")

Accept = Annotated[tuple[str, ...], Form()]

_PAGE = 50
_LINES = 200


@router.get("")
def runs_page(
    request: Request,
    console: Console,
    _: Viewer,
    name: str = "",
    status: Status | Literal[""] = "",
    before: Before = None,
) -> Response:
    runs = list_runs(console, _PAGE + 1, before, name.strip(), status or None)
    older = runs[_PAGE - 1].run if len(runs) > _PAGE else None
    names = [*console.project.plans, *console.project.runnable]
    return page(
        request, "runs", runs=runs[:_PAGE], older=older, before=before, name=name, chosen=status, names=names
    )


@router.get("/{number}")
def run_page(request: Request, console: Console, _: Viewer, number: int, before: Before = None) -> Response:
    run, lines = record_of(console, number), log_of(console, number, before, _LINES + 1)
    earlier = lines[1].id if len(lines) > _LINES else None
    return page(
        request,
        "run",
        run=run,
        chart=chart_of(run),
        lines=lines[-_LINES:],
        earlier=earlier,
        is_plan=run.name in console.project.duties,
        offers=offers_for(console, run),
        is_upload=run.upload is not None,
    )


@router.get("/{number}/changes")
def changes_page(
    request: Request,
    console: Console,
    _: Viewer,
    number: int,
    name: ImportName = None,
    action: Action | None = None,
    at: Annotated[int, Query(alias="page", ge=1)] = 1,
) -> Response:
    listing = changes_of(console, number, name, action, (at - 1) * _PAGE, _PAGE)
    pages, run = -(-listing.total // _PAGE), console.history.run(number)
    return page(request, "changes", run=run, listing=listing, name=name, action=action, at=at, pages=pages)


@router.get("/{number}/imports/{position}/rejects")
def rejects_page(
    request: Request,
    console: Console,
    _: Viewer,
    number: int,
    position: Position,
    reason: Reason = None,
    start: Start = 0,
) -> Response:
    listing = rejects_of(console, number, position, reason, start, _PAGE)
    run = console.history.run(number)
    can_mend = not obstacle_to_mending(console, run, run.imports[position])
    place = {"number": number, "position": position, "reason": reason, "start": start}
    return page(request, "rejects", listing=listing, can_mend=can_mend, **place)


@router.get("/{number}/imports/{position}/rejects.csv")
def download_rejects(console: Console, _: Viewer, number: int, position: Position) -> Response:
    return rejects_download(console, number, position)


@router.post("/{number}/cancel")
def cancel_run(console: Console, actor: Operator, number: int) -> Response:
    actions.cancel(console, actor, number)
    return redirect(link("runs", number))


@router.post("/{number}/resume")
def resume_run(console: Console, actor: Operator, number: int, accept: Accept = ()) -> Response:
    actions.resume(console, actor, number, accept)
    return redirect(link("runs", number))


@router.post("/{number}/undo")
def undo_run(
    console: Console, actor: Admin, number: int, dry_run: Annotated[bool, Form()] = False
) -> Response:
    return redirect(link("runs", actions.undo(console, actor, number, dry_run)))
