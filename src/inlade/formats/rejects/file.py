"""The rejects file: CSV that is safe to open in a spreadsheet, and that loads again once it is mended."""

import codecs
import csv
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import FeedError, StorageError
from inlade.formats.atomic_files import atomic_write
from inlade.formats.batches import COLUMN, REASON
from inlade.formats.csv.records import QUOTED_CELL, is_blank, keeps_quotes
from inlade.formats.rejects.detection import REJECT_HEADERS
from inlade.formats.value_text import interval_text, value_text
from inlade.messages import advice
from inlade.model import arrays
from inlade.model.conventions import READ_AS
from inlade.model.feeds import ABSENT, CELLS, FAULT, FILE, LINE, Layout

DELIMITERS = (",", ";", "\t", "|")
_START = re.compile(rb"(?:\xef\xbb\xbf)?_file([,;\t|])_line")

# Marks a column that the record lacked. An empty cell would clear the stored value when it is loaded.
NOT_SENT = "(not sent)"
MEND_ME = "(mend this row and delete this cell)"

# Text that has apostrophes before a formula gets one more too, so that dropping one is always right.
_NEEDS_ESCAPE = r"'*(?:[\t\r]|[ \n]*[=+\-@]|\(not sent\))"
_NEGATIVE_NUMBER = r"-[0-9.,]*[0-9](?:[eE][+-]?[0-9]+)?"
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def write_rejects(
    path: Path,
    layout: Layout,
    batches: Iterable[pa.RecordBatch],
    delimiter: str = ",",
    byte_order_mark: bool = False,
    note: str = "",
) -> None:
    """Write the file atomically. `note` says how the feed wrote its dates and numbers."""
    headers = [
        sent if sent.strip() else name for sent, name in zip(layout.headers, layout.columns, strict=True)
    ]
    fixed = [*REJECT_HEADERS, f"{READ_AS} {note}"] if note else REJECT_HEADERS
    header = delimiter.join(escape_and_quote(arrays.strings([*fixed, *headers]), delimiter).to_pylist())
    try:
        with atomic_write(path) as file:
            file.write(codecs.BOM_UTF8 * byte_order_mark + header.encode() + b"\n")
            for batch in batches:
                _write_lines(file, _lines(batch, layout, delimiter, bool(note)))
    except OSError as error:
        raise StorageError(
            f"Cannot write the rejects file {path}: {error.strerror or error}. "
            + advice("Free some space, or name another place with {rejects}.")
        ) from error


def records_from(file: IO[bytes], offset: int) -> Iterator[tuple[list[str], int]]:
    """The header, then the unescaped records from a byte offset on, each with the offset after it."""
    csv.field_size_limit(sys.maxsize)
    lines = (line.decode("utf-8-sig" if file.tell() == len(line) else "utf-8", "replace") for line in file)
    if not (delimiter := written_delimiter(file)):
        raise FeedError("The file of these rejects has been replaced by another.")
    has_note, place = None, len(REJECT_HEADERS)
    for cells in csv.reader(lines, delimiter=delimiter):
        if has_note is None:
            has_note = any(header.startswith(f"{READ_AS} ") for header in cells[place : place + 1])
        if has_note:
            del cells[place : place + 1]
        yield [unescaped_cell(cell) if cell[:1] == "'" else cell for cell in cells], file.tell()
        if file.tell() < offset:
            file.seek(offset)


def written_delimiter(file: IO[bytes]) -> str | None:
    """The delimiter, or None if `write_rejects` did not write this header. Rewinds the file."""
    match = _START.match(file.read(16))
    file.seek(0)
    return match[1].decode() if match else None


def raw_records(file: IO[bytes], delimiter: str) -> Iterator[bytes]:
    """The bytes of each record, which may span several lines."""
    csv.field_size_limit(sys.maxsize)
    taken: list[bytes] = []

    def lines() -> Iterator[str]:
        for line in file:
            taken.append(line)
            yield line.decode("latin-1")

    for _ in csv.reader(lines(), delimiter=delimiter):
        yield b"".join(taken)
        taken.clear()


def unescaped(cells: pa.Array) -> pa.Array:
    escaped = pc.match_substring_regex(cells, pattern=f"^'{_NEEDS_ESCAPE}")
    return (
        pc.if_else(escaped, pc.utf8_slice_codeunits(cells, start=1), cells) if escaped.true_count else cells
    )


def unescaped_cell(cell: str, as_written: bool = False) -> str:
    quote = '"?' if as_written else ""
    return re.sub(f"^({quote})'(?={_NEEDS_ESCAPE})", r"\1", cell)


def cell_texts(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    # Arrow would write bytes as they are, a duration as a bare number and a small decimal with an exponent.
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
    if is_text or (pa.types.is_primitive(kind) and not _is_span(kind)):
        column = column.cast(pa.string())
    else:
        column = arrays.strings([_value_as_text(value) for value in column])
    return column.fill_null(arrays.string("")) if column.null_count else column


def _write_lines(file: IO[bytes], lines: pa.Array) -> None:
    if len(lines):
        whole = pa.ListArray.from_arrays([0, len(lines)], lines)
        file.write(pc.binary_join(whole, arrays.string("\n"))[0].as_buffer())
        file.write(b"\n")


def _lines(batch: pa.RecordBatch, layout: Layout, delimiter: str, has_note: bool) -> pa.Array:
    separator = arrays.string(delimiter)
    cells = {name: escape_and_quote(cell_texts(batch[name]), delimiter) for name in layout.columns}
    absent = batch[ABSENT]
    if absent.null_count < len(absent):
        names = [set(row or ()) for row in absent.to_pylist()]
        for name in set().union(*names):
            lacking = pa.array([name in row for row in names], pa.bool_())
            cells[name] = pc.if_else(lacking, arrays.string(NOT_SENT), cells[name])
    origin = [escape_and_quote(cell_texts(batch[name]), delimiter) for name in (FILE, LINE, COLUMN, REASON)]
    if has_note:
        origin.append(pa.repeat(arrays.string(""), batch.num_rows))
    lines = pc.binary_join_element_wise(*origin, *cells.values(), separator)
    faulty = batch[CELLS].is_valid()
    if not faulty.true_count:
        return lines
    records = _faulty_records(batch.select([FAULT, CELLS]).filter(faulty), len(layout.columns), delimiter)
    rewritten = pc.binary_join_element_wise(*(part.filter(faulty) for part in origin), records, separator)
    return pc.replace_with_mask(lines, faulty, rewritten)


def _faulty_records(batch: pa.RecordBatch, width: int, delimiter: str) -> pa.Array:
    """Write malformed records so that they are rejected again until someone mends them."""
    written = iter(escape_and_quote(cell_texts(batch[CELLS].flatten()), delimiter).to_pylist())
    records = []
    for fault, sent in zip(batch[FAULT].to_pylist(), batch[CELLS].to_pylist(), strict=True):
        cells = [next(written) for _ in sent]
        if keeps_quotes(fault):
            cells = [
                _still_quoted(raw, delimiter) if raw.startswith('"') else cell
                for raw, cell in zip(sent, cells, strict=True)
            ]
        elif max(len(cells), 1) >= width and is_blank(cells[width:]):
            cells = [*(cells or [""]), MEND_ME]
        records.append(delimiter.join(cells))
    return arrays.strings(records)


def _still_quoted(raw: str, delimiter: str) -> str:
    """Keep a badly quoted cell as it was sent, but escape formulas wherever a spreadsheet starts a cell."""
    quoted = re.match(QUOTED_CELL, raw)
    end = quoted.end() if quoted else len(raw)
    tail = re.sub(rf'({re.escape(delimiter)}"*)(?={_NEEDS_ESCAPE})', r"\1'", raw[end:])
    if end == 2 and re.match(_NEEDS_ESCAPE, tail):  # Nothing is inside the quotes, so the tail comes first.
        return '"\'"' + tail
    return re.sub(f'^"(?={_NEEDS_ESCAPE})', "\"'", raw[:end]) + tail


def escape_and_quote(cells: pa.Array, delimiter: str) -> pa.Array:
    # Any usual separator is quoted, as a spreadsheet may split on another than ours.
    needs_quotes = rf'[",;\t\r\n\x{{{ord(delimiter):x}}}]'
    if not pc.match_substring_regex(cells, pattern=f"^{_NEEDS_ESCAPE}|{needs_quotes}").true_count:
        return cells
    formulas = pc.match_substring_regex(cells, pattern=f"^{_NEEDS_ESCAPE}")
    if formulas.true_count:
        formulas = pc.and_not(formulas, pc.match_substring_regex(cells, pattern=f"^{_NEGATIVE_NUMBER}$"))
        cells = pc.if_else(formulas, arrays.concat("'", cells), cells)
    quoted = arrays.concat('"', pc.replace_substring(cells, pattern='"', replacement='""'), '"')
    return pc.if_else(pc.match_substring_regex(cells, pattern=needs_quotes), quoted, cells)


def _is_span(kind: pa.DataType) -> bool:
    return bool(pa.types.is_duration(kind) or pa.types.is_interval(kind))


def _value_as_text(scalar: pa.Scalar) -> str:
    if not scalar.is_valid:
        return ""
    if pa.types.is_duration(scalar.type):
        return interval_text(0, 0, scalar.value * _NANOSECONDS[scalar.type.unit])
    try:
        return value_text(scalar.as_py(maps_as_pydicts="strict"))
    except (ValueError, OverflowError, KeyError):  # Python or JSON has no such value
        return str(pa.repeat(scalar, 1).to_string(skip_new_lines=True, window=2**30, container_window=2**30))
