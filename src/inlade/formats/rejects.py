"""The rejects file: CSV that is safe to open in a spreadsheet, and that loads again once it is mended."""

import codecs
import csv
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import FeedError, StorageError
from inlade.formats import arrays
from inlade.formats.batches import COLUMN, REASON, column_names, feed_batch
from inlade.formats.csv_header import read_header
from inlade.formats.csv_records import BAD_QUOTING, QUOTED_CELL, is_blank
from inlade.formats.delimited import Body, wrong_width
from inlade.formats.registry import OpenFile
from inlade.formats.replacing import replacing
from inlade.formats.text import Text
from inlade.formats.value_text import interval_text, value_text
from inlade.model.feeds import ABSENT, CELLS, FAULT, FILE, LINE, Feed, Layout, ReadOptions

__all__ = ["COLUMN", "REASON", "raw_records", "read_rejects", "records_from", "write_rejects"]

_HEADERS = ("_file", "_line", "_column", "_reason")

# An empty cell would clear the stored value when the file is loaded, which a column not sent does not.
_NOT_SENT = "(not sent)"
_MEND_ME = "(mend this row and delete this cell)"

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
) -> None:
    """Write the file in full, or leave what was there."""
    headers = [
        sent if sent.strip() else name for sent, name in zip(layout.headers, layout.columns, strict=True)
    ]
    header = delimiter.join(_written(arrays.strings([*_HEADERS, *headers]), delimiter).to_pylist())
    try:
        with replacing(path) as file:
            file.write(codecs.BOM_UTF8 * byte_order_mark + header.encode() + b"\n")
            for batch in batches:
                _write_lines(file, _lines(batch, layout, delimiter))
    except OSError as error:
        raise StorageError(
            f"Cannot write the rejects file {path}: {error.strerror or error}. "
            "Free some space, or name another place with --rejects."
        ) from error


def _write_lines(file: IO[bytes], lines: pa.Array) -> None:
    if len(lines):
        whole = pa.ListArray.from_arrays(arrays.integers([0, len(lines)]).cast(pa.int32()), lines)
        file.write(pc.binary_join(whole, arrays.string("\n"))[0].as_buffer())
        file.write(b"\n")


def _lines(batch: pa.RecordBatch, layout: Layout, delimiter: str) -> pa.Array:
    separator = arrays.string(delimiter)
    cells = {name: _written(_as_text(batch[name]), delimiter) for name in layout.columns}
    absent = batch[ABSENT]
    if absent.null_count < len(absent):
        names = [set(row or ()) for row in absent.to_pylist()]
        for name in set().union(*names):
            lacking = arrays.booleans([name in row for row in names])
            cells[name] = pc.if_else(lacking, arrays.string(_NOT_SENT), cells[name])
    origin = [_written(_as_text(batch[name]), delimiter) for name in (FILE, LINE, COLUMN, REASON)]
    lines = pc.binary_join_element_wise(*origin, *cells.values(), separator)
    faulty = batch[CELLS].is_valid()
    if not faulty.true_count:
        return lines
    records = _faulty_records(batch.select([FAULT, CELLS]).filter(faulty), len(layout.columns), delimiter)
    rewritten = pc.binary_join_element_wise(*(part.filter(faulty) for part in origin), records, separator)
    return pc.replace_with_mask(lines, faulty, rewritten)


def _faulty_records(batch: pa.RecordBatch, width: int, delimiter: str) -> pa.Array:
    """Each record's cells, written so that they are still faulty."""
    written = iter(_written(_as_text(batch[CELLS].flatten()), delimiter).to_pylist())
    records = []
    for fault, sent in zip(batch[FAULT].to_pylist(), batch[CELLS].to_pylist(), strict=True):
        cells = [next(written) for _ in sent]
        if fault == BAD_QUOTING:
            cells = [
                _still_quoted(raw, delimiter) if raw.startswith('"') else cell
                for raw, cell in zip(sent, cells, strict=True)
            ]
        elif max(len(cells), 1) >= width and is_blank(cells[width:]):
            cells = [*(cells or [""]), _MEND_ME]
        records.append(delimiter.join(cells))
    return arrays.strings(records)


def _still_quoted(raw: str, delimiter: str) -> str:
    """A quoted cell as its sender wrote it, but with no formula where a spreadsheet would start a cell."""
    quoted = re.match(QUOTED_CELL, raw)
    end = quoted.end() if quoted else len(raw)
    tail = re.sub(rf'({re.escape(delimiter)}"*)(?={_NEEDS_ESCAPE})', r"\1'", raw[end:])
    if end == 2 and re.match(_NEEDS_ESCAPE, tail):  # Nothing is inside the quotes, so the tail comes first.
        return '"\'"' + tail
    return re.sub(f'^"(?={_NEEDS_ESCAPE})', "\"'", raw[:end]) + tail


def _written(cells: pa.Array, delimiter: str) -> pa.Array:
    """Cells with formulas escaped, and quoted where they must be."""
    # Any usual separator is quoted, as a spreadsheet may split on another than ours.
    needs_quotes = rf'[",;\t\r\n\x{{{ord(delimiter):x}}}]'
    if not pc.match_substring_regex(cells, pattern=f"^{_NEEDS_ESCAPE}|{needs_quotes}").true_count:
        return cells
    nothing, quote = arrays.string(""), arrays.string('"')
    formulas = pc.match_substring_regex(cells, pattern=f"^{_NEEDS_ESCAPE}")
    if formulas.true_count:
        formulas = pc.and_not(formulas, pc.match_substring_regex(cells, pattern=f"^{_NEGATIVE_NUMBER}$"))
        cells = pc.if_else(formulas, pc.binary_join_element_wise(arrays.string("'"), cells, nothing), cells)
    doubled = pc.replace_substring(cells, pattern='"', replacement='""')
    quoted = pc.binary_join_element_wise(quote, doubled, quote, nothing)
    return pc.if_else(pc.match_substring_regex(cells, pattern=needs_quotes), quoted, cells)


def _as_text(column: pa.Array) -> pa.Array:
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


def _is_span(kind: pa.DataType) -> bool:
    return bool(pa.types.is_duration(kind) or pa.types.is_interval(kind))


def _value_as_text(scalar: pa.Scalar) -> str:
    if not scalar.is_valid:
        return ""
    if pa.types.is_duration(scalar.type):
        return interval_text(0, 0, scalar.value * _NANOSECONDS[scalar.type.unit])
    try:
        return value_text(scalar.as_py(maps_as_pydicts="strict"))
    except (
        ValueError,
        OverflowError,
        KeyError,
    ):  # Python has no such value, or JSON has none: Arrow's own text.
        return str(pa.repeat(scalar, 1).to_string(skip_new_lines=True, window=2**30, container_window=2**30))


def read_rejects(file: OpenFile, options: ReadOptions, is_known: Callable[[str], bool]) -> Feed:
    """Read a rejects file as the feed that it came from. Of the options, only the encoding applies."""
    text = Text(file.stream, file.name, options.encoding)
    stated = re.search(r'_file"?(.)', text.peek(64).decode())
    header = read_header(text, ReadOptions(delimiter=stated and stated[1]), ",", _HEADERS.__contains__)
    if header.cells[:4] != _HEADERS:
        raise FeedError(f"{file.name} is a rejects file, but cannot be read as one. Check --encoding.")
    # Rows that are all too long by an empty cell are no trailing separators here: they were rejected for it.
    body = Body(text, replace(header, rows_are_padded=False))
    headers = tuple(_unescaped(arrays.strings(header.cells[4:])).to_pylist())
    layout = Layout(column_names(headers), headers, True, header.delimiter, is_rejects_file=True)
    return Feed((file.name,), layout, _restored(body, layout, file.name), lambda: body.counted)


def records_from(file: IO[bytes], offset: int) -> Iterator[tuple[list[str], int]]:
    """The header, then the records from a byte on, as they were sent. Each comes with the byte after it."""
    csv.field_size_limit(sys.maxsize)
    lines = (line.decode("utf-8-sig" if file.tell() == len(line) else "utf-8", "replace") for line in file)
    stated = re.match(rb"(?:\xef\xbb\xbf)?_file([,;])_line", file.read(16))
    if not stated:
        raise FeedError("The file of these rejects has been replaced by another.")
    file.seek(0)
    for cells in csv.reader(lines, delimiter=stated[1].decode()):
        yield [_unescaped_cell(each, False) if each[:1] == "'" else each for each in cells], file.tell()
        if file.tell() < offset:
            file.seek(offset)


def raw_records(file: IO[bytes]) -> Iterator[bytes]:
    """Each record's own bytes, which may be several lines."""
    csv.field_size_limit(sys.maxsize)
    taken: list[bytes] = []

    def lines() -> Iterator[str]:
        for line in file:
            taken.append(line)
            yield line.decode("latin-1").replace(";", ",")  # a cell that holds either is quoted

    for _ in csv.reader(lines()):
        yield b"".join(taken)
        taken.clear()


def _restored(body: Body, layout: Layout, name: str) -> Iterator[pa.RecordBatch]:
    width = len(layout.columns)
    for batch in body.batches():
        columns, absent = [], [list[str]() for _ in range(batch.num_rows)]
        for column_name, column in zip(layout.columns, batch.columns[4 : 4 + width], strict=True):
            not_sent = pc.equal(column, arrays.string(_NOT_SENT))
            for row in pc.indices_nonzero(not_sent).to_pylist():
                absent[row].append(column_name)
            columns.append(_unescaped(pc.if_else(not_sent, arrays.string(""), column)))
        faults, cells = batch[FAULT].to_pylist(), batch[CELLS].to_pylist()
        for row, fault in enumerate(faults):
            if fault:
                sent = [cell for cell in cells[row][4:] if cell != _MEND_ME]
                faults[row] = fault if fault == BAD_QUOTING else wrong_width(len(cells[row][4:]), width)
                cells[row] = [_unescaped_cell(cell, as_written=fault == BAD_QUOTING) for cell in sent]
        yield feed_batch(
            layout.columns, columns, name, batch[LINE], faults, cells, [a or None for a in absent]
        )


def _unescaped(cells: pa.Array) -> pa.Array:
    escaped = pc.match_substring_regex(cells, pattern=f"^'{_NEEDS_ESCAPE}")
    return (
        pc.if_else(escaped, pc.utf8_slice_codeunits(cells, start=1), cells) if escaped.true_count else cells
    )


def _unescaped_cell(cell: str, as_written: bool) -> str:
    quote = '"?' if as_written else ""
    return re.sub(f"^({quote})'(?={_NEEDS_ESCAPE})", r"\1", cell)
