"""Writes rejected lines as a table of reasons, and as ImpEx that can be mended and run again."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from inlade.errors import StorageError
from inlade.formats.atomic_files import atomic_write
from inlade.formats.batches import COLUMN, REASON, feed_batch
from inlade.formats.rejects.file import write_rejects
from inlade.impex.compiler.references import Labels
from inlade.impex.errors import LineError
from inlade.impex.parser.cells import locale_line, row_text
from inlade.impex.parser.syntax import Block, Row
from inlade.loading.rejects.report import MOST_REASONS
from inlade.messages import advice
from inlade.model import arrays
from inlade.model.feeds import Layout
from inlade.model.results import RejectReason
from inlade.model.values import MARKER

_COLUMNS = ("header", "row")
_MOST_SHOWN = 200  # characters of a value


@dataclass(frozen=True)
class Rejected:
    serial: int
    block: Block
    row: Row
    error: LineError

    @property
    def reason(self) -> str:
        value = self.error.value
        return f"{self.error} ({value[:_MOST_SHOWN]!r})" if value else str(self.error)

    def __str__(self) -> str:
        column = f"{self.error.column}: " if self.error.column else ""
        return f"{self.block.path}, line {self.row.line}: {column}{self.reason}"


def commonest_reasons(rejected: Sequence[Rejected]) -> tuple[RejectReason, ...]:
    counts = Counter((reject.error.column, str(reject.error)) for reject in rejected)
    firsts = {(reject.error.column, str(reject.error)): reject for reject in reversed(rejected)}
    return tuple(
        RejectReason(*reason, count, first.block.path, first.row.line, first.error.value)
        for reason, count in counts.most_common(MOST_REASONS)
        for first in [firsts[reason]]
    )


def write_reasons(path: Path, rejected: Sequence[Rejected]) -> None:
    def batches() -> Iterator[pa.RecordBatch]:
        for file, group in groupby(rejected, lambda reject: reject.block.path):
            rejects = list(group)
            cells = [
                [reject.block.header.text for reject in rejects],
                [row_text(reject.row.cells) for reject in rejects],
            ]
            lines = arrays.integers(reject.row.line for reject in rejects)
            batch = feed_batch(_COLUMNS, list(map(arrays.strings, cells)), file, lines)
            batch = batch.append_column(COLUMN, arrays.strings([reject.error.column for reject in rejects]))
            yield batch.append_column(REASON, arrays.strings([reject.reason for reject in rejects]))

    write_rejects(path, Layout(_COLUMNS, _COLUMNS, textual=True), batches())


def write_impex(path: Path, rejected: Sequence[Rejected], labels: Labels) -> None:
    try:
        with atomic_write(path) as file:
            for line in _impex_lines(rejected, labels):
                file.write(f"{line}\n".encode(errors="backslashreplace"))
    except OSError as error:
        raise StorageError(
            f"Cannot write the rejects file {path}: {error.strerror or error}. "
            + advice("Free some space, or name another place with {rejects}.")
        ) from error


def _impex_lines(rejected: Sequence[Rejected], labels: Labels) -> Iterator[str]:
    yield "# Rejected lines, with their macros expanded. Mend them, and run this file."
    yield from _label_lines(rejected, labels)
    header, locale = None, None
    for reject in rejected:
        block = reject.block
        if block.locale != locale:
            yield locale_line(block.locale)
        if (block.header, block.locale) != (header, locale):
            yield from ("", block.header.text)
        header, locale = block.header, block.locale
        yield _comment(str(reject))
        yield row_text(reject.row.cells)


def _label_lines(rejected: Sequence[Rejected], labels: Labels) -> Iterator[str]:
    """Labels last for one run, so define again, by primary key, those that the rejected lines may use."""
    using = [reject for reject in rejected if "&" in reject.block.header.text]
    headers = {reject.block.header.text: None for reject in using}
    texts = "\n".join({**headers, **{cell: None for reject in using for cell in reject.row.cells}})
    header, names = None, "\n".join(headers).lower()
    for label, labelled in labels.latest() if using else ():
        record = labelled.record
        key = record.rows.table.primary_key
        if len(key) == 1 and record.values and f"&{label.name}" in names and label.text in texts:
            value = record[record.rows.place(key[0])] or MARKER
            if not value.startswith(MARKER):
                if header != (header := f"UPDATE {labelled.type};&{label.name};{key[0]}[unique=true]"):
                    yield from ("", header)
                yield row_text(["", label.text, value])


def _comment(text: str) -> str:
    """Make a comment of one line, with no final backslash to join the next line to it."""
    return "# " + " ".join(text.split()).rstrip("\\")
