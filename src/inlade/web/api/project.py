"""Routes for plans, imports, their open rejects, and tables."""

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from inlade.model.results import OpenRejectPage
from inlade.runs.open_rejects import list_rejects
from inlade.web.access import Console, OperatorToken, SchedulerToken, ViewerToken
from inlade.web.accounts.roles import Actor
from inlade.web.api.bodies import Dismissal, RunOptions
from inlade.web.api.runs import accepted
from inlade.web.files import open_rejects_download
from inlade.web.parameters import Before, Key, Limit, Offset
from inlade.web.responses import json_response
from inlade.web.services import actions, rejects
from inlade.web.services.activity import WorkerLoad
from inlade.web.services.overview import Overview, PlanState, dismiss_matter_by_id, overview_of, plan_states
from inlade.web.services.project import (
    PlanGraph,
    Writer,
    WrittenTable,
    graph_of,
    table_named,
    tables_of,
    writers_of,
)
from inlade.web.services.run_details import RunRecord
from inlade.web.services.search import Findings, history_of_row, search

router = APIRouter(tags=["project"])


def _start(console: Console, actor: Actor, name: str, options: RunOptions) -> Response:
    number = actions.start(console, actor, name, options.load, options.dry_run, options.accept)
    return accepted(console, number)


@router.get("/overview", response_model=Overview)
def get_overview(console: Console, _: ViewerToken) -> Response:
    return json_response(overview_of(console))


@router.post("/attention/{matter}/dismiss", status_code=204)
def dismiss_matter(console: Console, actor: OperatorToken, matter: str) -> None:
    """`matter` is the `id` of an entry in the overview's `attention`."""
    dismiss_matter_by_id(console, actor, matter)


@router.get("/workers", response_model=list[WorkerLoad])
def list_workers(console: Console, _: ViewerToken) -> Response:
    return json_response(overview_of(console).workers)


@router.get("/plans", response_model=list[PlanState])
def list_plans(console: Console, _: ViewerToken) -> Response:
    return json_response(plan_states(console))


@router.get("/plans/{name}", response_model=PlanGraph)
def get_plan(console: Console, _: ViewerToken, name: str) -> Response:
    return json_response(graph_of(console, name))


@router.post("/plans/{name}/runs", response_model=RunRecord, status_code=202)
def run_plan(
    console: Console, actor: OperatorToken, name: str, options: RunOptions | None = None
) -> Response:
    actions.require_plan(console.project, name)
    return _start(console, actor, name, options or RunOptions())


@router.post("/plans/{name}/pause", status_code=204)
def pause_plan(console: Console, actor: SchedulerToken, name: str) -> None:
    actions.set_paused(console, actor, name, True)


@router.post("/plans/{name}/resume", status_code=204)
def resume_plan(console: Console, actor: SchedulerToken, name: str) -> None:
    actions.set_paused(console, actor, name, False)


@router.post("/schedules/pause", status_code=204)
def pause_all(console: Console, actor: SchedulerToken) -> None:
    actions.set_paused(console, actor, None, True)


@router.post("/schedules/resume", status_code=204)
def resume_all(console: Console, actor: SchedulerToken) -> None:
    actions.set_paused(console, actor, None, False)


@router.get("/imports", response_model=list[Writer])
def list_imports(console: Console, _: ViewerToken) -> Response:
    return json_response(writers_of(console))


@router.post("/imports/{name}/runs", response_model=RunRecord, status_code=202)
def run_import(
    console: Console, actor: OperatorToken, name: str, options: RunOptions | None = None
) -> Response:
    actions.require_import(console.project, name)
    return _start(console, actor, name, options or RunOptions())


@router.get("/tables", response_model=list[WrittenTable])
def list_tables(console: Console, _: ViewerToken) -> Response:
    return json_response(tables_of(console))


@router.get("/tables/{name:path}", response_model=WrittenTable)
def get_table(console: Console, _: ViewerToken, name: str) -> Response:
    return json_response(table_named(console, name))


@router.get("/search", response_model=Findings)
def search_by_key(
    console: Console, _: ViewerToken, key: Key, table: str | None = None, before: Before = None
) -> Response:
    """Which runs changed a row, and from which line. Ask again with `before` until that is null."""
    return json_response(search(console, [key], table, before))


@router.get("/rows", response_model=Findings)
def get_row_history(
    console: Console, _: ViewerToken, table: str, key: Key, before: Before = None
) -> Response:
    """Like `/search`, but it follows one row through all the keys that imports know it by."""
    return json_response(history_of_row(console, table, key, before))


@router.get("/imports/{name}/rejects", response_model=OpenRejectPage)
def get_open_rejects(
    console: Console,
    _: ViewerToken,
    name: str,
    offset: Offset = 0,
    limit: Limit = 100,
    alias: str | None = None,
) -> Response:
    return json_response(list_rejects(console.project, name, alias, offset, limit))


@router.get("/imports/{name}/rejects.csv", response_class=FileResponse)
def download_open_rejects(console: Console, _: ViewerToken, name: str, alias: str | None = None) -> Response:
    return open_rejects_download(console, name, alias)


@router.post("/imports/{name}/rejects/dismiss", response_model=RunRecord, status_code=202)
def dismiss_rejects(
    console: Console, actor: OperatorToken, name: str, chosen: Dismissal, alias: str | None = None
) -> Response:
    return accepted(console, rejects.dismiss(console, actor, name, alias, chosen.ids))
