"""Keeps an upload in a folder: its file, what has been said about it, and a token.

The request of the upload's latest run names the token. Each step renames it, so if two people confirm at
once, one of them is refused.
"""

import json
import re
import shutil
import time
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path
from typing import IO
from uuid import uuid4

from inlade.errors import NotFoundError, UsageError
from inlade.formats.atomic_files import atomic_write
from inlade.mapping.workspace import storage_errors
from inlade.model.definitions import Mend
from inlade.model.frozen import frozen
from inlade.model.plans import Request
from inlade.model.serialization import from_plain, to_plain
from inlade.web.services.uploads.questions import Answer, Question

GONE = "This upload has been loaded, previewed again, or left for a day. Look at the runs, or send it again."
REVIEW = "review.parquet"

_LIFETIME = 24 * 3600  # seconds
_LONGEST_NAME = 200  # bytes
_DRAFT = "draft.json"


@frozen
class Draft:
    """An upload that has not been loaded yet."""

    request: Request
    answers: list[Answer] = field(default_factory=list)
    question: Question | None = None  # that it waits for
    recalls: bool = True  # answers about earlier files count
    mends: list[Mend] = field(default_factory=list)
    mends_run: int | None = None  # the run whose rejects the file holds

    @property
    def id(self) -> str:
        return str(self.request.upload).partition("/")[0].removeprefix("upload-")

    @property
    def file(self) -> Path:
        return Path(self.request.files[0])

    @property
    def folder(self) -> Path:
        return self.file.parent.parent

    @property
    def token(self) -> Path:
        return self.folder.parent / str(self.request.upload)


def new_draft(work: Path, request: Request, file_name: str, content: IO[bytes]) -> Draft:
    _remove_old(work)
    token = f"upload-{uuid4().hex}/{uuid4().hex}"
    file = (work / token).parent / "sent" / _safe_name(file_name)
    draft = Draft(replace(request, files=(str(file),), upload=token))
    try:
        with storage_errors():
            file.parent.mkdir(parents=True)
            with file.open("wb") as kept:
                shutil.copyfileobj(content, kept)
            draft.token.touch()
    except BaseException:
        remove(draft)
        raise
    return draft


def draft_of(request: Request) -> Draft:
    """Return the upload of a run, with that run's token, which may be out of date."""
    with suppress(OSError):
        return replace(_read(Draft(request).folder), request=request)
    return Draft(request)


def waiting_draft(work: Path, upload_id: str) -> Draft:
    with suppress(OSError):
        if (
            re.fullmatch("[0-9a-f]{32}", upload_id)
            and (draft := _read(work / f"upload-{upload_id}")).question
        ):
            return draft
    raise NotFoundError("This upload has no open question. Look at the runs, or send the file again.")


def _read(folder: Path) -> Draft:
    return from_plain(Draft, json.loads((folder / _DRAFT).read_bytes()))


def claimed(draft: Draft) -> Draft:
    """Take the token, which voids every earlier page of the upload."""
    taken = replace(draft, request=replace(draft.request, upload=f"{draft.folder.name}/{uuid4().hex}"))
    with storage_errors():
        try:
            draft.token.rename(taken.token)
        except FileNotFoundError:
            raise UsageError(GONE) from None
    return taken


def save(draft: Draft) -> None:
    with storage_errors(), atomic_write(draft.folder / _DRAFT) as file:
        file.write(json.dumps(to_plain(draft)).encode())


def remove(draft: Draft) -> None:
    shutil.rmtree(draft.folder, ignore_errors=True)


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
