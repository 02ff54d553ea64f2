"""Handles uploads and downloads, for both the pages and the API."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.datastructures import FormData, UploadFile

from inlade.errors import UsageError
from inlade.model.plans import Request as RunRequest
from inlade.web.access import console_of, settings_of
from inlade.web.accounts.roles import Actor
from inlade.web.security import too_large
from inlade.web.services.context import ConsoleContext
from inlade.web.services.downloads import Format, write_download
from inlade.web.services.rejects import open_rejects_file, rejects_file, without_server_paths
from inlade.web.services.uploads.steps import Step, receive

_CHUNK_BYTES = 2**20
_MEDIA_TYPES = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


async def receive_upload(
    request: Request, actor: Actor, name: str, form: FormData, prune: bool, prune_children: bool, asks: bool
) -> Step:
    """Start the dry run of an uploaded file, or ask about it.

    Routes parse the form themselves, because FastAPI would store the file before it authenticates the sender.
    """
    file = form.get("file")
    if not isinstance(file, UploadFile) or not file.filename:
        raise UsageError("Choose a file. It goes in the field `file` of a multipart form.")
    if (file.size or 0) > settings_of(request).upload_bytes:
        raise too_large(settings_of(request))
    asked = RunRequest((name,), prune=prune, prune_children=prune_children)
    return await run_in_threadpool(receive, console_of(request), actor, asked, file.filename, file.file, asks)


def table_download(
    console: ConsoleContext, actor: Actor, name: str, format: Format, is_template: bool
) -> StreamingResponse:
    def chunks() -> Iterator[bytes]:
        with TemporaryDirectory(dir=console.work) as folder:
            path = write_download(console, actor, name, Path(folder), format, is_template)
            with path.open("rb") as file:
                yield from iter(partial(file.read, _CHUNK_BYTES), b"")

    return _download(chunks(), f"{_stem(name)}{'-template' * is_template}.{format}")


def rejects_download(console: ConsoleContext, number: int, position: int) -> StreamingResponse:
    result, path = rejects_file(console, number, position)
    chunks = without_server_paths(path, console.project.folder, console.config.home.folder)
    return _download(chunks, f"run-{number}-{_stem(result.name)}.rejects.csv")


def open_rejects_download(console: ConsoleContext, name: str, alias: str | None) -> StreamingResponse:
    return _download(open_rejects_file(console, name, alias), f"open-{_stem(name)}.rejects.csv")


def _stem(import_name: str) -> str:
    return "".join(char if char.isalnum() or char in "-." else "_" for char in import_name)[:60]


def _download(chunks: Iterator[bytes], name: str) -> StreamingResponse:
    first = next(chunks, b"")  # before the response starts, so that an error can still be sent instead
    stated = f'filename="{name}"' if name.isascii() else f"filename*=utf-8''{quote(name)}"
    media_type = _MEDIA_TYPES.get(name.rpartition(".")[2], "application/octet-stream")
    return StreamingResponse(
        chain([first], chunks), 200, {"Content-Disposition": f"attachment; {stated}"}, media_type
    )
