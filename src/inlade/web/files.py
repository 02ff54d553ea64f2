"""Handles uploads and downloads, for both the pages and the API."""

from collections.abc import Iterator
from itertools import chain
from urllib.parse import quote

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.datastructures import FormData, UploadFile

from inlade.errors import UsageError
from inlade.web.access import console_of, settings_of
from inlade.web.accounts.roles import Actor
from inlade.web.security import too_large
from inlade.web.services import uploads
from inlade.web.services.context import ConsoleContext
from inlade.web.services.rejects import open_rejects_file, rejects_file, without_server_paths


async def preview_upload(
    request: Request, actor: Actor, name: str, form: FormData, prune: bool, prune_children: bool
) -> int:
    """Start the dry run of an uploaded file.

    Routes parse the form themselves, because FastAPI would store the file before it authenticates the sender.
    """
    file = form.get("file")
    if not isinstance(file, UploadFile) or not file.filename:
        raise UsageError("Choose a file. It goes in the field `file` of a multipart form.")
    if (file.size or 0) > settings_of(request).upload_bytes:
        raise too_large(settings_of(request))
    return await run_in_threadpool(
        uploads.preview, console_of(request), actor, name, file.filename, file.file, prune, prune_children
    )


def rejects_download(console: ConsoleContext, number: int, position: int) -> StreamingResponse:
    result, path = rejects_file(console, number, position)
    chunks = without_server_paths(path, console.project.folder, console.config.home.folder)
    return _download(chunks, f"run-{number}", result.name)


def open_rejects_download(console: ConsoleContext, name: str, alias: str | None) -> StreamingResponse:
    chunks = open_rejects_file(console, name, alias)
    first = next(chunks)  # before the response starts, so that an error can still be sent instead
    return _download(chain([first], chunks), "open", name)


def _download(chunks: Iterator[bytes], prefix: str, import_name: str) -> StreamingResponse:
    stem = "".join(char if char.isalnum() or char in "-." else "_" for char in import_name)[:60]
    name = f"{prefix}-{stem}.rejects.csv"
    stated = f'filename="{name}"' if name.isascii() else f"filename*=utf-8''{quote(name)}"
    return StreamingResponse(chunks, 200, {"Content-Disposition": f"attachment; {stated}"}, "text/csv")
