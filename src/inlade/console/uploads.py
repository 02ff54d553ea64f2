"""Files that are sent to the console: previewed first, and then loaded as shown, once.

An upload's folder has one *turn*, a file that is named in the request of its latest run. Each step
renames it, so of two people who confirm at once, one is refused.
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

from inlade.accounts.roles import Actor
from inlade.console import errands
from inlade.console.acceptances import Acceptance, acceptances_among, with_acceptances
from inlade.console.actions import require_import
from inlade.console.station import Station
from inlade.engine.helpers import Briefing
from inlade.errors import InladeError, UsageError
from inlade.mapping.workspace import storage_errors
from inlade.model.guards import holding
from inlade.model.plain import from_plain
from inlade.model.plans import Request
from inlade.model.results import RunResult, Status
from inlade.runs.recording import Caller

_LIFE = 24 * 3600  # seconds
_LONGEST_NAME = 200  # bytes
_REVIEW = "review.parquet"
_GONE = "This upload has been loaded, previewed again, or left for a day. Look at the runs, or send it again."


@dataclass(frozen=True)
class Upload:
    file: str
    can_confirm: bool
    can_preview_again: bool


def preview(
    station: Station, actor: Actor, name: str, file_name: str, content: IO[bytes], prune: bool
) -> int:
    require_import(station.project, name)
    if name not in station.project.imports:
        raise UsageError(f"{name} is an export, so it takes no file.")
    if station.project.imports[name].impex:
        raise UsageError(f"{name} is ImpEx, which takes no upload. Use a hot folder, or `inlade run --from`.")
    work = station.briefing.home.folder / "work"
    _remove_old(work)
    turn = f"upload-{uuid4().hex}/{uuid4().hex}"
    file = (folder := (work / turn).parent) / "sent" / _harmless(file_name)
    try:
        with storage_errors():
            file.parent.mkdir(parents=True)
            with file.open("wb") as kept:
                shutil.copyfileobj(content, kept)
            (work / turn).touch()
        request = Request((name,), files=(str(file),), prune=prune, upload=turn)
        return _take_turn(station, station.briefing, actor, request, is_preview=True)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def confirm(station: Station, actor: Actor, number: int, accept: Sequence[str] = ()) -> int:
    (upload, request), briefing = _upload_in(station, number), station.briefing
    if not upload.can_confirm:
        raise UsageError(f"Run {number} is no preview that has succeeded. Preview the file again.")
    results = station.history.run(number).imports
    request = with_acceptances(request, acceptances := acceptances_among(results, accept))
    for trip in (trip for result in results for trip in result.trips if trip.id not in request.accept):
        raise UsageError(
            f"The guard `{trip.guard}` has stopped this upload. Accept it, or send another file."
        )
    with storage_errors(), suppress(FileNotFoundError):  # someone else has just taken the turn
        if _turn_of(station, request).read_text() != briefing.fingerprint:
            raise UsageError("The project has been edited since the preview. Preview the file again.")
    return _take_turn(station, briefing, actor, request, is_preview=False, acceptances=acceptances)


def preview_again(station: Station, actor: Actor, number: int) -> int:
    _, request = _upload_in(station, number)
    require_import(station.project, request.names[0])
    return _take_turn(station, station.briefing, actor, replace(request, accept=()), is_preview=True)


def upload_of(station: Station, run: RunResult, details: Mapping[str, Any]) -> Upload | None:
    if "undoes" in details or not details.get("request", {}).get("upload"):
        return None
    request = from_plain(Request, details["request"])
    turn = _turn_of(station, request)
    has_loaded = run.status in (Status.SUCCEEDED, Status.PARTIAL)
    has_written = any(each.written for each in run.imports)
    is_open = run.status.has_ended and turn.exists() and (run.dry_run or not (has_loaded or has_written))
    # A preview goes on past its guards, and has failed only by them if it has come to write its review.
    is_stopped = run.dry_run and any(result.guard and holding(result.trips) for result in run.imports)
    can_confirm = is_open and (has_loaded or is_stopped) and turn.with_name(_REVIEW).exists()
    return Upload(Path(request.files[0]).name, can_confirm, is_open)


def _upload_in(station: Station, number: int) -> tuple[Upload, Request]:
    run, details = station.history.run(number), next(iter(station.history.details(number)), {})
    if not run.status.has_ended:
        raise UsageError(f"Run {number} has not ended. Wait for it.")
    if (upload := upload_of(station, run, details)) is None:
        raise UsageError(f"Run {number} is not of an upload.")
    if not upload.can_preview_again:
        raise UsageError(_GONE)
    return upload, from_plain(Request, details["request"])


def _turn_of(station: Station, request: Request) -> Path:
    return station.briefing.home.folder / "work" / str(request.upload)


def _take_turn(
    station: Station,
    briefing: Briefing,
    actor: Actor,
    request: Request,
    is_preview: bool,
    acceptances: Sequence[Acceptance] = (),
) -> int:
    old = _turn_of(station, request)
    new = old.with_name(uuid4().hex)
    request = replace(request, upload=f"{new.parent.name}/{new.name}")
    with storage_errors():
        try:
            old.rename(new)
        except FileNotFoundError:
            raise UsageError(_GONE) from None
        if is_preview:
            new.with_name(_REVIEW).unlink(missing_ok=True)
            new.write_text(briefing.fingerprint)
    try:
        into = briefing.project.imports.get(request.names[0])
        number = station.send(partial(_load, request, new.parent, is_preview), actor, briefing, into)
    except InladeError:  # nothing has begun
        new.rename(old)
        raise
    subject = f"{Path(request.files[0]).name} for {request.names[0]}"
    station.record(actor, "preview upload" if is_preview else "confirm upload", subject, number, acceptances)
    return number


def _load(request: Request, folder: Path, is_preview: bool, briefing: Briefing, caller: Caller) -> None:
    result = errands.load_upload(request, folder / _REVIEW, is_preview, briefing, caller)
    if not is_preview and result.status in (Status.SUCCEEDED, Status.PARTIAL):
        shutil.rmtree(folder, ignore_errors=True)


def _harmless(name: str) -> str:
    """No path and no pattern. The rest stays, as its ending tells the format and imports read parts of it."""
    name = re.split(r"[/\\]", name)[-1]
    name = "".join(each if each.isprintable() and each not in "*?[]" else "_" for each in name)
    return name.encode()[-_LONGEST_NAME:].decode(errors="ignore").lstrip(". ") or "upload"


def _remove_old(work: Path) -> None:
    for folder in work.glob("upload-*"):
        with suppress(OSError):
            if folder.stat().st_mtime < time.time() - _LIFE:
                shutil.rmtree(folder)
