"""The page of an import's open rejects."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from inlade.runs.open_rejects import list_rejects
from inlade.web.access import Console, Operator, Viewer
from inlade.web.files import open_rejects_download
from inlade.web.parameters import Offset
from inlade.web.responses import link, page, redirect
from inlade.web.services import rejects

router = APIRouter(prefix="/imports/{name}")

_PAGE = 100


@router.get("/rejects")
def open_rejects_page(
    request: Request, console: Console, _: Viewer, name: str, offset: Offset = 0, alias: str | None = None
) -> Response:
    listing = list_rejects(console.project, name, alias, offset, _PAGE)
    return page(request, "open_rejects", listing=listing, offset=offset, alias=alias)


@router.get("/rejects.csv")
def download_open_rejects(console: Console, _: Viewer, name: str, alias: str | None = None) -> Response:
    return open_rejects_download(console, name, alias)


@router.post("/rejects/dismiss")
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
