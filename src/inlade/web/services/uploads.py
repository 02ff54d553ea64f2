"""Takes files that are sent to the console: each is previewed, and then loaded as shown, at most once.

An upload's folder holds one token file, which the request of its latest run names. Each step renames the
token, so if two people confirm at once, one of them is refused.
"""

import re
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from inlade.errors import InladeError, UsageError
from inlade.mapping.workspace import storage_errors
from inlade.model.guards import unaccepted
from inlade.model.plans import Request
from inlade.model.results import RunResult, Status
from inlade.model.serialization import from_plain
from inlade.project.run_requests import plan_for
from inlade.runs.recorder import Caller
from inlade.web.accounts.roles import Actor
from inlade.web.services.accepted_guards import Acceptance, acceptances_among, with_acceptances
from inlade.web.services.actions import require_import
from inlade.web.services.context import ConsoleContext
from inlade.workers.helper_pool import WorkerConfig

_LIFETIME = 24 * 3600  # seconds
_LONGEST_NAME = 200  # bytes
_REVIEW = "review.parquet"
_GONE = "This upload has been loaded, previewed again, or left for a day. Look at the runs, or send it again."


@dataclass(frozen=True)
class Upload:
    file: str
    can_confirm: bool
    can_preview_again: bool


def preview(
    console: ConsoleContext,
    actor: Actor,
    name: str,
    file_name: str,
    content: IO[bytes],
    prune: bool,
    prune_children: bool,
) -> int:
    require_import(console.project, name)
    if name not in console.project.imports:
        raise UsageError(f"{name} is an export, so it takes no file.")
    if console.project.imports[name].impex:
        raise UsageError(f"{name} is ImpEx, which takes no upload. Use a hot folder, or `inlade run --from`.")
    work = console.config.home.folder / "work"
    _remove_old(work)
    token = f"upload-{uuid4().hex}/{uuid4().hex}"
    file = (folder := (work / token).parent) / "sent" / _safe_name(file_name)
    try:
        with storage_errors():
            file.parent.mkdir(parents=True)
            with file.open("wb") as kept:
                shutil.copyfileobj(content, kept)
            (work / token).touch()
        request = Request(
            (name,), files=(str(file),), prune=prune, prune_children=prune_children, upload=token
        )
        return _start_step(console, console.config, actor, request, is_preview=True)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def confirm(console: ConsoleContext, actor: Actor, number: int, accept: Sequence[str] = ()) -> int:
    (upload, request), config = _upload_in(console, number), console.config
    if not upload.can_confirm:
        raise UsageError(f"Run {number} is no preview that has succeeded. Preview the file again.")
    results = console.history.run(number).imports
    request = with_acceptances(request, acceptances := acceptances_among(results, accept))
    for trip in (trip for result in results for trip in result.trips if trip.id not in request.accept):
        raise UsageError(
            f"The guard `{trip.guard}` has stopped this upload. Accept it, or send another file."
        )
    with storage_errors(), suppress(FileNotFoundError):  # someone else has just taken the token
        if _token_of(console, request).read_text() != config.fingerprint:
            raise UsageError("The project has been edited since the preview. Preview the file again.")
    return _start_step(console, config, actor, request, is_preview=False, acceptances=acceptances)


def preview_again(console: ConsoleContext, actor: Actor, number: int) -> int:
    _, request = _upload_in(console, number)
    require_import(console.project, request.names[0])
    return _start_step(console, console.config, actor, replace(request, accept=()), is_preview=True)


def upload_of(console: ConsoleContext, run: RunResult, details: Mapping[str, Any]) -> Upload | None:
    if "undoes" in details or not details.get("request", {}).get("upload"):
        return None
    request = from_plain(Request, details["request"])
    token = _token_of(console, request)
    has_loaded = run.status in (Status.SUCCEEDED, Status.PARTIAL)
    has_written = any(result.written for result in run.imports)
    is_open = run.status.has_ended and token.exists() and (run.dry_run or not (has_loaded or has_written))
    # A preview continues past its guards. So if it wrote its review, only the guards made it fail.
    is_stopped = run.dry_run and any(result.guard and unaccepted(result.trips) for result in run.imports)
    can_confirm = is_open and (has_loaded or is_stopped) and token.with_name(_REVIEW).exists()
    return Upload(Path(request.files[0]).name, can_confirm, is_open)


def _upload_in(console: ConsoleContext, number: int) -> tuple[Upload, Request]:
    run, details = console.history.run(number), next(iter(console.history.details(number)), {})
    if not run.status.has_ended:
        raise UsageError(f"Run {number} has not ended. Wait for it.")
    if (upload := upload_of(console, run, details)) is None:
        raise UsageError(f"Run {number} is not of an upload.")
    if not upload.can_preview_again:
        raise UsageError(_GONE)
    return upload, from_plain(Request, details["request"])


def _token_of(console: ConsoleContext, request: Request) -> Path:
    return console.config.home.folder / "work" / str(request.upload)


def _start_step(
    console: ConsoleContext,
    config: WorkerConfig,
    actor: Actor,
    request: Request,
    is_preview: bool,
    acceptances: Sequence[Acceptance] = (),
) -> int:
    """Take the upload's token by renaming it, and start the preview or the load."""
    old = _token_of(console, request)
    new = old.with_name(uuid4().hex)
    request = replace(request, upload=f"{new.parent.name}/{new.name}")
    with storage_errors():
        try:
            old.rename(new)
        except FileNotFoundError:
            raise UsageError(_GONE) from None
        if is_preview:
            new.with_name(_REVIEW).unlink(missing_ok=True)
            new.write_text(config.fingerprint)
    try:
        into = config.project.imports.get(request.names[0])
        number = console.start_task(partial(_load, request, new.parent, is_preview), actor, config, into)
    except InladeError:  # nothing has begun
        new.rename(old)
        raise
    subject = f"{Path(request.files[0]).name} for {request.names[0]}"
    console.record(actor, "preview upload" if is_preview else "confirm upload", subject, number, acceptances)
    return number


def _load(request: Request, folder: Path, is_preview: bool, config: WorkerConfig, caller: Caller) -> None:
    from inlade.loading.preview_check import PreviewCheck
    from inlade.runs.project_run import run_imports

    (name,), project = request.names, config.project
    # The import's rejects file belongs to its usual feed, so an upload must not overwrite it.
    definition = replace(project.imports[name].definition, rejects_file=None)
    entry = replace(project.imports[name], definition=definition)
    project = replace(project, imports={**project.imports, name: entry})
    caller = replace(caller, review=PreviewCheck(definition, folder / _REVIEW, is_preview))
    result = run_imports(config.path, project, plan_for(project, request), request, is_preview, None, caller)
    if not is_preview and result.status in (Status.SUCCEEDED, Status.PARTIAL):
        shutil.rmtree(folder, ignore_errors=True)


def _safe_name(name: str) -> str:
    """Remove any path and wildcards. The rest stays, as it tells the format and imports read parts of it."""
    name = re.split(r"[/\\]", name)[-1]
    name = "".join(char if char.isprintable() and char not in "*?[]" else "_" for char in name)
    return name.encode()[-_LONGEST_NAME:].decode(errors="ignore").lstrip(". ") or "upload"


def _remove_old(work: Path) -> None:
    for folder in work.glob("upload-*"):
        with suppress(OSError):
            if folder.stat().st_mtime < time.time() - _LIFETIME:
                shutil.rmtree(folder)
