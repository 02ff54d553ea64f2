"""Reads CSV and TSV block by block.

Arrow's parser takes the blocks on which it provably agrees with Python's `csv`, which takes the rest.
"""

import codecs
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from inlade.formats.batches import BATCH_BYTES, MAX_COLUMNS, MAX_ROW_BYTES, column_names, feed_batch
from inlade.formats.csv.header import Header, read_header
from inlade.formats.csv.records import (
    MAX_CELLS,
    Dialect,
    Record,
    csv_reader,
    is_blank,
    quoting_fault,
    read_records,
    short_row_fault,
    with_escape_advice,
)
from inlade.formats.encodings import BLANKS, TextReader, count_lines, estimate_lines
from inlade.formats.registry import HeaderTest, OpenFile
from inlade.model import arrays
from inlade.model.feeds import Feed, Layout, ReadOptions

_LINE = re.compile(rb"[^\r\n]*")

_PIECES = 64  # A block that Arrow cannot take is tried again in pieces, so that one odd row costs little.
_MAX_BATCH_ROWS = 2**18  # however short they are
_MAX_PYTHON_CELLS = 2**19  # held as Python objects at once


def read_csv(file: OpenFile, options: ReadOptions, is_known: HeaderTest, usual_delimiter: str = ",") -> Feed:
    text = TextReader(file.stream, file.name, options.encoding)
    header = read_header(text, options, usual_delimiter, is_known)
    return Body(text, header, options=options).feed(estimate_lines(text, file.size))


def read_tsv(file: OpenFile, options: ReadOptions, is_known: HeaderTest) -> Feed:
    return read_csv(file, options, is_known, "\t")


class Body:
    """The rows below a header."""

    def __init__(
        self,
        text: TextReader,
        header: Header,
        block_bytes: int = BATCH_BYTES,
        options: ReadOptions | None = None,
    ) -> None:
        self.names = column_names(header.cells)
        self.counted = 0  # lines where Arrow parsed, and records where Python did
        self._text, self._header, self._block_bytes = text, header, block_bytes
        self._dialect = Dialect(header.delimiter, header.quote, header.escape)
        self._options = options or ReadOptions(escape="none", short_rows="reject")
        self._width = len(header.cells)
        self._allows_padding = header.is_padded or header.rows_are_padded
        self._bare_header = [_bare(cell) for cell in header.cells]

    def feed(self, estimated_rows: int | None = None) -> Feed:
        layout = Layout(self.names, self._header.cells, textual=True, delimiter=self._header.delimiter)
        return Feed((self._text.name,), layout, self.batches(), lambda: self.counted, estimated_rows)

    def batches(self) -> Iterator[pa.RecordBatch]:
        if not self._text.peek(1):
            yield self._batch([])
        while block := self._text.peek(self._block_bytes):
            batch = self._parse_natively(block)
            if batch is None:
                batch = pa.concat_batches(list(self._pieces()))
            for start in range(0, max(1, batch.num_rows), _MAX_BATCH_ROWS):
                yield batch.slice(start, _MAX_BATCH_ROWS)

    def _pieces(self) -> Iterator[pa.RecordBatch]:
        size, cells = max(1, self._block_bytes // _PIECES), 0
        for _ in range(_PIECES):
            piece = self._text.peek(size)
            # Short rows are padded, so under a wide header a small input can make very many cells.
            if not piece or cells > BATCH_BYTES:
                return
            batch = self._parse_natively(piece)
            if batch is None:
                max_rows = _MAX_PYTHON_CELLS // self._width
                batch = self._batch(read_records(self._text, self._dialect, size, max_rows))
            cells += batch.num_rows * self._width
            yield batch
            if len(piece) > self._block_bytes:
                return

    def _parse_natively(self, block: bytes) -> pa.RecordBatch | None:
        delimiter, quote, escape = self._dialect
        if escape and escape.encode() in block:
            return None
        lines = count_lines(block)
        columns = parse_block(block, lines, delimiter, quote)
        if columns is None:
            return None
        if (lacking := self._width - len(columns)) > 0:
            # Much padding would make a batch far larger than its block.
            if self._options.short_rows != "pad" or block[-1:] not in b"\r\n" or lacking > len(columns):
                return None
            columns += [pa.repeat(arrays.string(""), lines)] * lacking
        columns, surplus = columns[: self._width], columns[self._width :]
        if any(not self._allows_padding or pc.max(pc.binary_length(column)).as_py() for column in surplus):
            return None
        if _has_row(columns, [[""] * self._width, self._bare_header]):
            return None
        first = self._text.line
        self._text.skip(len(block), lines)
        self.counted += lines
        return feed_batch(self.names, columns, self._text.name, pa.arange(first, first + lines))

    def _batch(self, records: list[Record]) -> pa.RecordBatch:
        if shape := self._header.shape:  # Arrow is given no record of several lines.
            for record in records:
                shape.refuse_swallowed_rows(record, self._text.name)
        records = [record for record in records if not self._is_ignored(record.cells)]
        self.counted += len(records)
        faults = [self._fault(record) for record in records]
        empty_row = [""] * self._width
        rows = [empty_row if fault else record.cells for record, fault in zip(records, faults, strict=True)]
        if self._options.short_rows == "pad":
            rows = [row + empty_row[len(row) :] for row in rows]
        return feed_batch(
            self.names,
            [arrays.strings([row[position] for row in rows]) for position in range(self._width)],
            self._text.name,
            arrays.integers([record.line for record in records]),
            faults,
            [record.cells if fault else None for record, fault in zip(records, faults, strict=True)],
        )

    def _is_ignored(self, cells: list[str]) -> bool:
        return is_blank(cells) or (self._width > 1 and self._repeats_header(cells))

    def _repeats_header(self, cells: list[str]) -> bool:
        return (
            _bare(cells[0]) == self._bare_header[0]
            and [_bare(cell) for cell in cells[: self._width]] == self._bare_header
            and is_blank(cells[self._width :])
        )

    def _fault(self, record: Record) -> str | None:
        if record.badly_quoted:
            return quoting_fault(record, self._dialect, self._options)
        cells, width = record.cells, self._width
        # In a file whose rows do not end in a separator, a spare empty cell is the sign of a shifted row.
        if len(cells) == width or (len(cells) > width and self._allows_padding and is_blank(cells[width:])):
            if width == 1 and self._repeats_header(cells):
                return "the row is the same as the header, and may be a repeat of it"
            return None
        fault = wrong_width(len(cells), width)
        if record.last_line > record.line:
            fault = f"{fault}, and runs to line {record.last_line}"
        elif len(cells) > width:
            fault = f"{fault}; a cell that holds the separator needs quotes"
        if len(cells) < width:
            return short_row_fault(fault, record, self._options)
        has_escape = any(cell.endswith("\\") for cell in cells[:-1])
        return with_escape_advice(fault, self._options) if has_escape else fault


def wrong_width(cells: int, width: int) -> str:
    return f"the row has {cells} cell{'s' * (cells != 1)} where the header has {width}"


def parse_block(block: bytes, lines: int, delimiter: str, quote: str | None = '"') -> list[pa.Array] | None:
    """Parse with Arrow. None unless each line is one well-quoted record, and all are equally wide."""
    # Arrow drops a leading byte order mark, and its search for special bytes is not safe with NUL.
    if not delimiter.isascii() or len(block) > MAX_ROW_BYTES or block.startswith(codecs.BOM_UTF8):
        return None
    if quote and quote.encode() not in block:
        quote = None
    if b"\0" in block or (quote and not _is_plainly_quoted(block, delimiter, quote)):
        return None
    first_line = next(_LINE.finditer(block))[0].decode()
    if len(first_line) > MAX_CELLS and first_line.count(delimiter) > MAX_CELLS:
        return None
    width = len(next(csv_reader([first_line], Dialect(delimiter, quote))))
    if not 0 < width <= MAX_COLUMNS + 1:
        return None
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=quote or False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != lines:
        return None
    return [arrays.whole(column) for column in table.columns]


def _has_row(columns: Sequence[pa.Array], rows: Sequence[Sequence[str]]) -> bool:
    """Whether the columns hold one of these rows, ignoring blanks and quotes around cells."""
    first = _bare_column(columns[0])
    for row in rows:
        matches = pc.indices_nonzero(pc.equal(first, arrays.string(row[0])))
        for column, cell in zip(columns[1:], row[1:], strict=True):
            if not len(matches):
                break
            matches = matches.filter(pc.equal(_bare_column(column.take(matches)), arrays.string(cell)))
        if len(matches):
            return True
    return False


def _bare_column(column: pa.Array) -> pa.Array:
    return pc.utf8_trim(column, characters=BLANKS + '"')


def _is_plainly_quoted(block: bytes, delimiter: str, quote: str) -> bool:
    """Whether every quote that opens a cell has no space before it, and closes at that cell's end."""
    ends = rf"\x{ord(delimiter):02x}\r\n"
    q = rf"\x{ord(quote):02x}"
    quoted = rf"{q}(?:[^{q}\r\n]|{q}{q})*{q}"
    cell = rf"(?:{quoted}| *(?:[^{q} {ends}][^{ends}]*)?)"
    if delimiter == " ":
        cell = rf"(?:{quoted}|(?:[^{q}{ends}][^{ends}]*)?)"
    proof = pc.match_substring_regex(arrays.one_binary(block), pattern=rf"\A{cell}(?:[{ends}]{cell})*\z")
    return bool(proof[0].as_py())


def _bare(cell: str) -> str:
    return cell.strip(BLANKS + '"')
