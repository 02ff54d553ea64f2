"""Rejected lines: as a table of reasons, and as ImpEx that runs again once it is mended."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from inlade.errors import StorageError
from inlade.formats.atomic_files import replacing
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


def commonest_reasons(rejected: Sequence[Rejected]) -> tuple[RejectReason, ...]:
    counts = Counter((each.error.column, str(each.error)) for each in rejected)
    firsts = {(each.error.column, str(each.error)): each for each in reversed(rejected)}
    return tuple(
        RejectReason(*own, count, first.block.path, first.row.line, first.error.value)
        for own, count in counts.most_common(MOST_REASONS)
        for first in [firsts[own]]
    )


def write_reasons(path: Path, rejected: Sequence[Rejected]) -> None:
    def batches() -> Iterator[pa.RecordBatch]:
        for file, group in groupby(rejected, lambda each: each.block.path):
            own = list(group)
            cells = [[each.block.header.text for each in own], [row_text(each.row.cells) for each in own]]
            lines = arrays.integers(each.row.line for each in own)
            batch = feed_batch(_COLUMNS, list(map(arrays.strings, cells)), file, lines)
            batch = batch.append_column(COLUMN, arrays.strings([each.error.column for each in own]))
            yield batch.append_column(REASON, arrays.strings([each.reason for each in own]))

    write_rejects(path, Layout(_COLUMNS, _COLUMNS, textual=True), batches())


def write_impex(path: Path, rejected: Sequence[Rejected], labels: Labels) -> None:
    try:
        with replacing(path) as file:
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
    for each in rejected:
        block = each.block
        if block.locale != locale:
            yield locale_line(block.locale)
        if (block.header, block.locale) != (header, locale):
            yield from ("", block.header.text)
        header, locale = block.header, block.locale
        column = f"{each.error.column}: " if each.error.column else ""
        yield _comment(f"{block.path}, line {each.row.line}: {column}{each.reason}")
        yield row_text(each.row.cells)


def _label_lines(rejected: Sequence[Rejected], labels: Labels) -> Iterator[str]:
    """A label lasts one run, so those that the lines may use are given again, by primary key."""
    using = [each for each in rejected if "&" in each.block.header.text]
    headers = {each.block.header.text: None for each in using}
    texts = "\n".join({**headers, **{cell: None for each in using for cell in each.row.cells}})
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
    """It must stay one line, and not run on into the next."""
    return "# " + " ".join(text.split()).rstrip("\\")
