"""Routes for the round trip: downloading a table, uploading a file, its questions, and mending rejects."""

from typing import Any, Literal

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from inlade.model.definitions import Mend
from inlade.web.access import Console, OperatorToken
from inlade.web.api.bodies import Accepting, AnswerBody, Mends
from inlade.web.api.runs import accepted
from inlade.web.files import receive_upload, table_download
from inlade.web.parameters import Position
from inlade.web.responses import json_response
from inlade.web.services.context import ConsoleContext
from inlade.web.services.downloads import Format
from inlade.web.services.run_details import RunRecord
from inlade.web.services.uploads import mends, steps
from inlade.web.services.uploads.expected import expected_columns
from inlade.web.services.uploads.mends import MendAdvice
from inlade.web.services.uploads.questions import ExpectedColumn
from inlade.web.services.uploads.steps import OpenQuestion, Step

router = APIRouter(tags=["uploads"])

_FILE = {
    "type": "object",
    "required": ["file"],
    "properties": {"file": {"type": "string", "format": "binary"}},
}
_UPLOAD = {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FILE}}}}
_PREVIEW: dict[str, Any] = {"response_model": RunRecord, "status_code": 202}
_STEP: dict[str, Any] = _PREVIEW | {
    "responses": {200: {"model": OpenQuestion, "description": "A question comes first."}}
}


def _next_step(console: ConsoleContext, step: Step) -> Response:
    return accepted(console, step) if isinstance(step, int) else json_response(step)


@router.get("/imports/{name}/columns", response_model=list[ExpectedColumn])
def list_expected_columns(console: Console, _: OperatorToken, name: str) -> Response:
    """The headers that a file may have. None are listed for documents."""
    entry = steps.import_for_upload(console, name)
    with console.reading(console.project.connection(entry.connection)) as catalog:
        return json_response(expected_columns(entry.definition, catalog))


@router.get("/imports/{name}/export", response_class=FileResponse)
def download_table(
    console: Console, actor: OperatorToken, name: str, format: Format = "xlsx", template: bool = False
) -> Response:
    """The import's table, to edit and upload. With `template`, only its headers."""
    return table_download(console, actor, name, format, template)


@router.post("/imports/{name}/uploads", **_STEP, openapi_extra=_UPLOAD)
async def upload(
    request: Request,
    console: Console,
    actor: OperatorToken,
    name: str,
    prune: bool | Literal["children"] = True,
    ask: bool = False,
) -> Response:
    """Start a dry run of the import on this file. `/runs/{run}/confirm` then loads what it has shown.

    `prune=false` prunes nothing. `prune=children` prunes only within the documents that the file has.
    With `ask`, a file that can be read in several ways gets a question instead of a failed preview.
    """
    if "json" in request.headers.get("content-type", "").partition(";")[0]:
        raise HTTPException(
            422, "body: Send a multipart form with the field `file`. `prune` goes in the query."
        )
    async with request.form(max_files=1) as form:
        for field in form.keys() - {"file"}:
            raise HTTPException(
                422, f"{field}: The form has only the field `file`. `prune` goes in the query."
            )
        step = await receive_upload(request, actor, name, form, prune is True, bool(prune), ask)
    return await run_in_threadpool(_next_step, console, step)


@router.get("/uploads/{upload}", response_model=OpenQuestion)
def get_question(console: Console, _: OperatorToken, upload: str) -> Response:
    return json_response(steps.open_question(console, upload))


@router.post("/uploads/{upload}/answers", **_STEP)
def answer_question(console: Console, actor: OperatorToken, upload: str, given: AnswerBody) -> Response:
    return _next_step(console, steps.answer(console, actor, upload, given.topic, given.value, given.columns))


@router.post("/runs/{run}/questions", **_STEP)
def ask_again(console: Console, actor: OperatorToken, run: int) -> Response:
    """Forget the answers about a previewed upload, and its mends."""
    return _next_step(console, steps.ask_again(console, actor, run))


@router.post("/runs/{run}/confirm", **_PREVIEW)
def confirm_upload(
    console: Console, actor: OperatorToken, run: int, options: Accepting | None = None
) -> Response:
    """Load the upload that this run has previewed. The new run fails unless it makes the same changes."""
    return accepted(console, steps.confirm(console, actor, run, (options or Accepting()).accept))


@router.post("/runs/{run}/preview", **_PREVIEW)
def preview_upload_again(console: Console, actor: OperatorToken, run: int) -> Response:
    return accepted(console, steps.preview(console, actor, steps.open_draft(console, run)))


@router.get("/runs/{run}/imports/{position}/mends", response_model=MendAdvice)
def get_mend_advice(console: Console, _: OperatorToken, run: int, position: Position) -> Response:
    """The values that are worth replacing in all their rows, with the nearest codes that exist."""
    return json_response(mends.advice_for(console, run, position))


@router.post("/runs/{run}/imports/{position}/mends", **_PREVIEW)
def mend_rejects(
    console: Console, actor: OperatorToken, run: int, position: Position, given: Mends
) -> Response:
    """Preview the rejects, or the upload that they are of, with these corrections."""
    changes = [Mend(**change.model_dump()) for change in given.mends]
    return accepted(console, mends.mend(console, actor, run, position, changes))


@router.post("/imports/{name}/rejects/preview", **_PREVIEW)
def preview_open_rejects(console: Console, actor: OperatorToken, name: str) -> Response:
    """Preview the open rejects as an upload, whose rejects can then be mended."""
    return accepted(console, mends.preview_open_rejects(console, actor, name))
