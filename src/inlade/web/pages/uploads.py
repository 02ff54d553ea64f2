"""The pages of the round trip: downloading a table, uploading a file, its questions, and mending rejects."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import FormData

from inlade.errors import InladeError, NotFoundError, UsageError
from inlade.model.definitions import Mend
from inlade.model.documents import RECORD
from inlade.tools.export.table import obstacle_to_loading
from inlade.web.access import Console, Operator, settings_of
from inlade.web.accounts.roles import Actor
from inlade.web.files import receive_upload, table_download
from inlade.web.parameters import ImportName, Position, Start
from inlade.web.responses import link, page, redirect
from inlade.web.services.context import ConsoleContext
from inlade.web.services.downloads import Format
from inlade.web.services.project import writers_of
from inlade.web.services.rejects import RejectPage, rejects_of
from inlade.web.services.uploads import mends, steps
from inlade.web.services.uploads.expected import expected_columns
from inlade.web.services.uploads.questions import Topic
from inlade.web.services.uploads.steps import Step

router = APIRouter()

_ROWS = 20  # with 40 columns each, they stay within the fields that a form may have


def _next_step(step: Step) -> Response:
    return redirect(link("runs", step) if isinstance(step, int) else link("uploads", step.upload))


@router.get("/imports/{name}/export")
def download_table(
    console: Console, actor: Operator, name: str, format: Format = "xlsx", template: bool = False
) -> Response:
    return table_download(console, actor, name, format, template)


@router.get("/uploads")
def upload_page(request: Request, console: Console, _: Operator, chosen: ImportName = None) -> Response:
    writers = [writer for writer in writers_of(console) if writer.mode not in ("export", "impex")]
    chosen = writers[0].name if len(writers) == 1 else chosen
    columns, obstacle = [], None
    if entry := console.project.imports.get(chosen or ""):
        with suppress(InladeError), console.reading(console.project.connection(entry.connection)) as catalog:
            columns = expected_columns(entry.definition, catalog)
            obstacle = obstacle_to_loading(entry.definition, catalog)
    expects = {"columns": columns, "obstacle": obstacle}
    return page(request, "upload", writers=writers, chosen=chosen, settings=settings_of(request), **expects)


@router.post("/uploads")
async def upload(request: Request, actor: Operator) -> Response:
    form = await request.form()
    prune_children = "no_prune_children" not in form
    prune = prune_children and "no_prune" not in form
    name = str(form.get("import", ""))
    return _next_step(await receive_upload(request, actor, name, form, prune, prune_children, asks=True))


@router.get("/uploads/{upload}")
def question_page(request: Request, console: Console, _: Operator, upload: str) -> Response:
    return page(request, "question", asked=steps.open_question(console, upload), picked=None)


@router.post("/uploads/{upload}/answers")
async def answer_question(
    request: Request, console: Console, actor: Operator, upload: str, topic: Annotated[Topic, Form()]
) -> Response:
    return await run_in_threadpool(_answer, request, console, actor, upload, topic, await request.form())


def _answer(
    request: Request, console: ConsoleContext, actor: Actor, upload: str, topic: Topic, form: FormData
) -> Response:
    asked = steps.open_question(console, upload)
    if asked.question.topic is not topic:
        return _next_step(asked)
    picked = {
        unknown.header: str(form.get(f"header-{n}", "")) for n, unknown in enumerate(asked.question.headers)
    }
    try:
        return _next_step(steps.answer(console, actor, upload, topic, str(form.get("value")), picked))
    except NotFoundError:
        raise
    except UsageError as error:
        return page(request, "question", 409, asked=asked, picked=picked, problem=str(error))


@router.post("/runs/{number}/questions")
def ask_again(console: Console, actor: Operator, number: int) -> Response:
    return _next_step(steps.ask_again(console, actor, number))


@router.post("/runs/{number}/confirm")
def confirm_upload(
    console: Console, actor: Operator, number: int, accept: Annotated[tuple[str, ...], Form()] = ()
) -> Response:
    return _next_step(steps.confirm(console, actor, number, accept))


@router.post("/runs/{number}/preview")
def preview_upload_again(console: Console, actor: Operator, number: int) -> Response:
    return _next_step(steps.preview(console, actor, steps.open_draft(console, number)))


@router.post("/imports/{name}/rejects/preview")
def preview_open_rejects(console: Console, actor: Operator, name: str) -> Response:
    return _next_step(mends.preview_open_rejects(console, actor, name))


@router.get("/runs/{number}/imports/{position}/mends")
def mend_page(
    request: Request, console: Console, _: Operator, number: int, position: Position, start: Start = 0
) -> Response:
    advice = mends.advice_for(console, number, position)
    listing, run = rejects_of(console, number, position, None, start, _ROWS), console.history.run(number)
    return page(request, "mend", run=run, position=position, listing=listing, advice=advice, start=start)


@router.post("/runs/{number}/imports/{position}/mends")
async def mend_rejects(
    request: Request, console: Console, actor: Operator, number: int, position: Position, start: Start = 0
) -> Response:
    form = await request.form()

    def preview() -> int:
        listing = rejects_of(console, number, position, None, start, _ROWS)
        return mends.mend(console, actor, number, position, [*_edits(listing, form), *_replacements(form)])

    return _next_step(await run_in_threadpool(preview))


def _edits(listing: RejectPage, form: FormData) -> Iterator[Mend]:
    for row, reject in enumerate(listing.rejects):
        cells = dict(zip(listing.headers, reject.cells, strict=False))
        for place, (header, old) in enumerate(zip(listing.headers, reject.cells, strict=False)):
            new = form.get(f"cell-{row}-{place}")
            if isinstance(new, str) and new.splitlines() != old.splitlines():  # a browser rewrites line ends
                yield Mend(
                    header, old, new.replace("\r\n", "\n"), reject.line, reject.file, cells.get(RECORD)
                )


def _replacements(form: FormData) -> Iterator[Mend]:
    for header, old, new in zip(*(form.getlist(name) for name in ("header", "old", "new")), strict=False):
        if str(new).strip():
            yield Mend(str(header), str(old), str(new).strip())
