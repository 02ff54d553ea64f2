"""Pages through an import's rejects, and downloads and dismisses its open rejects."""

import csv
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from inlade.errors import NotFoundError, UsageError
from inlade.formats.rejects.file import raw_records, records_from, written_delimiter
from inlade.mapping.names import listed
from inlade.mapping.workspace import storage_errors
from inlade.model.documents import HELD_BACK, NOT_REJECTED, RECORD
from inlade.model.results import ImportResult, RejectedDocuments, RejectReason
from inlade.runs import open_rejects
from inlade.runs.recorder import Caller
from inlade.web.accounts.roles import Actor
from inlade.web.services.context import ConsoleContext
from inlade.workers.helper_pool import WorkerConfig

_SECONDS = 2.0  # the longest that one page scans for a rare reason
_CLOCK_TOLERANCE = timedelta(milliseconds=50)
_CHUNK_BYTES = 2**20
# The folders in a record's first cell, `_file`, which `_line` follows. SEP is the file's delimiter.
_FOLDERS = (
    rb"""^(?:(")(/(?:[^"\n]|"")*/)(?=(?:[^"\n]|"")*"[SEP]\d*[SEP])"""
    rb"""|(/[^"SEP\n]*/)(?=[^"SEP\n]*[SEP]\d*[SEP]))(.)"""
)

_DocumentReader = Callable[[list[str]], str | None]


@dataclass(frozen=True)
class RejectedLine:
    file: str
    line: int | None
    column: str | None
    reason: str  # with the value
    cells: list[str]  # as they were sent
    document: str | None = None  # its `_record` or the values of its group, if the import has children
    is_at_fault: bool = True  # false if it only shares a document with a row that is


@dataclass(frozen=True)
class RejectPage:
    name: str
    rejected: int  # rows of the file
    reasons: list[RejectReason]  # the commonest
    headers: list[str]
    rejects: list[RejectedLine]
    next: int | None  # the `start` of the page after this
    documents: int | None = None  # how many the file holds, if the import has children

    def place_at_fault(self, reject: RejectedLine) -> int | None:
        """Find the one cell that a reject blames. A child's header may start with the name of its list."""
        if not reject.column or not reject.is_at_fault or len(reject.cells) != len(self.headers):
            return None
        names = [header.strip() for header in self.headers]
        ending = [place for place, name in enumerate(names) if f"/{name}".endswith(f"/{reject.column}")]
        return max(ending, key=lambda place: bool(reject.cells[place]), default=None)


def rejects_of(
    console: ConsoleContext, number: int, position: int, reason: int | None, start: int, limit: int
) -> RejectPage:
    """Read one page of a rejects file. `reason` is an index into the page's `reasons`.

    A reason chooses whole documents, and a page divides only a document that is longer than `limit`.
    """
    result, path = rejects_file(console, number, position)
    documents = result.rejected_documents
    reasons = documents.reasons if documents else result.reject_reasons
    if reason is not None and reason >= len(reasons):
        raise NotFoundError(f"The rejects of {result.name} have no reason {reason}.")
    wanted = None if reason is None else reasons[reason]
    rejects: list[RejectedLine] = []
    following, deadline = None, time.monotonic() + _SECONDS
    with storage_errors(), path.open("rb") as file:
        try:
            records = records_from(file, start)
            headers, place = next(records)
            for lines, end in _blocks(records, _document_reader(headers[4:], documents), limit):
                if wanted is None or any(_has_reason(line, wanted) for line in lines):
                    if len(rejects) + len(lines) > limit:
                        following = max(place, start)
                        break
                    rejects += lines
                elif time.monotonic() > deadline:
                    following = end
                    break
                place = end
        except csv.Error as error:
            raise UsageError("No page of these rejects starts there. Go back to the first.") from error
    page = RejectPage(result.name, result.rejected, list(reasons), headers[4:], rejects, following)
    return replace(page, rejected=documents.rows, documents=documents.count) if documents else page


def _document_reader(headers: list[str], documents: RejectedDocuments | None) -> _DocumentReader:
    if documents is None:
        return lambda cells: None
    places = [headers.index(name) for name in documents.group_by or [RECORD] if name in headers]

    def read(cells: list[str]) -> str:
        text = ", ".join(cells[place] for place in places if place < len(cells))
        return text if documents.group_by else text.partition("/")[0]

    return read


def _blocks(
    records: Iterator[tuple[list[str], int]], document_of: _DocumentReader, most: int
) -> Iterator[tuple[list[RejectedLine], int]]:
    """Yield the adjacent rows of each document, or else each row, with the offset after them."""
    block: list[RejectedLine] = []
    block_end = 0
    for cells, end in records:
        if len(cells) < 4:
            continue
        (file, number, column, reason), sent = cells[:4], cells[4:]
        document = document_of(sent)
        if block and (not document or document != block[0].document or len(block) == most):
            yield block, block_end
            block = []
        line = int(number) if number.isdecimal() else None
        is_at_fault = not reason.startswith((HELD_BACK, NOT_REJECTED))
        block.append(RejectedLine(file, line, column or None, reason, sent, document, is_at_fault))
        block_end = end
    if block:
        yield block, block_end


def rejects_file(console: ConsoleContext, number: int, position: int) -> tuple[ImportResult, Path]:
    """Find the rejects file of the import at this position among the run's imports, or of its documents."""
    results = console.history.run(number).imports
    tops = [result for result in results[: position + 1] if not result.part_of]
    if position >= len(results) or not (address := tops[-1].rejects_file):
        raise NotFoundError(f"Run {number} has no rejects at the position {position}.")
    result, path = tops[-1], console.run_files.path_of(number, address)
    with storage_errors():
        if path and path.is_file():
            return result, path
        if (path := Path(address)).is_file():  # one that the import names, and that each run writes anew
            written_at = datetime.fromtimestamp(path.stat().st_mtime, UTC)
            began_at, ended_at = result.started_at or written_at, result.finished_at or written_at
            if began_at - _CLOCK_TOLERANCE <= written_at <= ended_at + _CLOCK_TOLERANCE:
                return result, path
            raise NotFoundError(
                f"The rejects file of {result.name} has been written anew since run {number}."
            )
    raise NotFoundError(f"The rejects file of {result.name} is past retention, or on another machine.")


def without_server_paths(path: Path, project: Path, home: Path) -> Iterator[bytes]:
    """Stream a rejects file without the server's paths in its `_file` column.

    A path within the project becomes relative to the project's folder. Any other keeps only the file's name.
    """
    in_project, uploads = (os.fsencode(folder).replace(b'"', b'""') + b"/" for folder in (project, home))

    def shortened(match: re.Match[bytes]) -> bytes:
        quote, folders, first = match[1] or b"", match[2] or match[3], match[4]
        is_in_project = folders.startswith(in_project) and not folders.startswith(uploads)
        start = (folders.removeprefix(in_project) if is_in_project else b"") + first
        could_be_formula = start[:1] in b"=+-@' \t\r"
        return quote + b"./" * could_be_formula + start

    with storage_errors(), path.open("rb") as file:
        chunk = bytearray()
        delimiter = written_delimiter(file) or ","
        folders = re.compile(_FOLDERS.replace(b"SEP", delimiter.encode()))
        for record in raw_records(file, delimiter):
            chunk += folders.sub(shortened, record)
            if len(chunk) >= _CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
        yield bytes(chunk)


def _has_reason(line: RejectedLine, wanted: RejectReason) -> bool:
    is_alike = line.reason == wanted.reason or line.reason.startswith(f"{wanted.reason}: ")
    return is_alike and line.column == (wanted.column or None)


def open_rejects_file(console: ConsoleContext, name: str, alias: str | None) -> Iterator[bytes]:
    """Stream the open rejects from a temporary file, which lives only as long as the iteration."""
    with TemporaryDirectory(dir=console.work) as folder:
        path = Path(folder, "open.rejects.csv")
        if not open_rejects.save_rejects_file(console.project, name, alias, path):
            raise NotFoundError(f"{name} has no open rejects.")
        yield from without_server_paths(path, console.project.folder, console.config.home.folder)


def dismiss(
    console: ConsoleContext,
    actor: Actor,
    name: str,
    alias: str | None,
    ids: Sequence[str] | None,
    up_to_run: int | None = None,
) -> int:
    """Dismiss these rejects, or with None all of them, and return the number of the run that does so."""
    if ids is not None and not ids:
        raise UsageError("Choose the rejects to dismiss.")
    number = console.start_task(partial(_dismiss, name, alias, ids, up_to_run), actor)
    console.record(actor, "dismiss rejects", f"{name}: {listed(ids) if ids else 'all'}", number)
    return number


def _dismiss(
    name: str,
    alias: str | None,
    ids: Sequence[str] | None,
    up_to_run: int | None,
    config: WorkerConfig,
    caller: Caller,
) -> None:
    open_rejects.dismiss(config.path, config.project, name, alias, ids, up_to_run, caller)
