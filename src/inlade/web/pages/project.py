"""The pages of plans, tables, rows and open rejects."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from inlade.errors import NotFoundError
from inlade.model.child_imports import levels_of
from inlade.model.sources import Load
from inlade.runs.open_rejects import list_rejects
from inlade.web.access import Console, Operator, Scheduler, Viewer
from inlade.web.charts import drawings_of
from inlade.web.files import open_rejects_download
from inlade.web.parameters import Before, Key, Offset
from inlade.web.responses import link, page, redirect
from inlade.web.services import actions, rejects
from inlade.web.services.overview import dismiss_matter_by_id, overview_of
from inlade.web.services.project import graph_of, loads_of, table_named, writers_of
from inlade.web.services.run_list import list_runs
from inlade.web.services.search import history_of_row, search

router = APIRouter()

Switch = Annotated[bool, Form()]
LoadType = Annotated[Load | None, Form()]

_RECENT = 10
_PAGE = 100


@router.get("/")
def overview_page(request: Request, console: Console, _: Viewer) -> Response:
    return page(request, "overview", overview=overview_of(console), runs=list_runs(console, _RECENT))


@router.post("/attention/{matter}/dismiss")
def dismiss_matter(console: Console, actor: Operator, matter: str) -> Response:
    with suppress(NotFoundError):  # someone else has been quicker
        dismiss_matter_by_id(console, actor, matter)
    return redirect("/")


@router.get("/plans/{name}")
def plan_page(request: Request, console: Console, _: Viewer, name: str) -> Response:
    plan, runs = graph_of(console, name), list_runs(console, _RECENT, name=name)
    return page(request, "plan", plan=plan, drawings=drawings_of(plan.jobs), runs=runs)


@router.post("/plans/{name}/runs")
def run_plan(
    console: Console, actor: Operator, name: str, load: LoadType = None, dry_run: Switch = False
) -> Response:
    actions.require_plan(console.project, name)
    return redirect(link("runs", actions.start(console, actor, name, load, dry_run)))


@router.post("/plans/{name}/pause")
def pause_plan(
    console: Console, actor: Scheduler, name: str, paused: Switch, stay: Switch = False
) -> Response:
    actions.set_paused(console, actor, name, paused)
    return redirect(link("plans", name) if stay else "/")


@router.post("/schedules/pause")
def pause_all(console: Console, actor: Scheduler, paused: Switch) -> Response:
    actions.set_paused(console, actor, None, paused)
    return redirect("/")


@router.post("/imports/{name}/runs")
def run_import(console: Console, actor: Operator, name: str, dry_run: Switch = False) -> Response:
    actions.require_import(console.project, name)
    return redirect(link("runs", actions.start(console, actor, name, None, dry_run)))


@router.get("/tables")
def tables_page(request: Request, console: Console, _: Viewer) -> Response:
    return page(request, "tables", writers=writers_of(console))


@router.get("/tables/{name:path}")
def table_page(request: Request, console: Console, _: Viewer, name: str) -> Response:
    table = table_named(console, name)
    return page(request, "table", table=table, runs=loads_of(console, table, _RECENT))


@router.get("/search")
def search_page(
    request: Request, console: Console, _: Viewer, key: Key = "", table: str = "", before: Before = None
) -> Response:
    entries = (entry for entry in console.project.imports.values() if not entry.impex)
    tables = sorted(
        {f"{entry.connection}.{level.table}" for entry in entries for level in levels_of(entry.definition)}
    )
    findings = search(console, [key], table.strip(), before) if key.strip() else None
    return page(request, "search", key=key, table=table, tables=tables, findings=findings, before=before)


@router.get("/rows")
def row_page(
    request: Request, console: Console, _: Viewer, table: str, key: Key, before: Before = None
) -> Response:
    findings = history_of_row(console, table, key, before)
    return page(request, "row", table=table, key=key, findings=findings, before=before)


@router.get("/imports/{name}/rejects")
def open_rejects_page(
    request: Request, console: Console, _: Viewer, name: str, offset: Offset = 0, alias: str | None = None
) -> Response:
    listing = list_rejects(console.project, name, alias, offset, _PAGE)
    return page(request, "open_rejects", listing=listing, offset=offset, alias=alias)


@router.get("/imports/{name}/rejects.csv")
def download_open_rejects(console: Console, _: Viewer, name: str, alias: str | None = None) -> Response:
    return open_rejects_download(console, name, alias)


@router.post("/imports/{name}/rejects/dismiss")
def dismiss_rejects(
    console: Console,
    actor: Operator,
    name: str,
    ids: Annotated[list[str] | None, Form()] = None,
    up_to_run: Annotated[int | None, Form()] = None,
    alias: str | None = None,
) -> Response:
    chosen = (ids or []) if up_to_run is None else None
    return redirect(link("runs", rejects.dismiss(console, actor, name, alias, chosen, up_to_run)))
