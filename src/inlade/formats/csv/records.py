"""Splits lines into records with Python's `csv`, and detects broken quoting."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from inlade.errors import FeedError
from inlade.formats.batches import MAX_COLUMNS, MAX_ROW_BYTES
from inlade.formats.csv.escapes import Escapes, hidden_line_ends
from inlade.formats.encodings import BLANKS, TextReader, row_too_long
from inlade.messages import advice, option, spell
from inlade.model.feeds import ReadOptions
from inlade.model.frozen import frozen

BAD_QUOTING = "text follows a closing quote; a quote inside a quoted cell must be doubled"

# A row's cells, the empty ones included. Spreadsheets pad rows to 16,384.
MAX_CELLS = 2**16

_BACKSLASH = option("escape", "'\\'")
_LINE_END = re.compile(r"\r\n?|\n")
_STARTS_AS_NUMBER = re.compile(r"\s*[+-]?[0-9][0-9\s.,:/-]*")


def _quoted_cell(quote: str) -> str:
    q = re.escape(quote)
    return f"{q}(?:[^{q}]++|{q}{q})*+{q}"


QUOTED_CELL = _quoted_cell('"')


class Dialect(NamedTuple):
    delimiter: str
    quote: str | None = '"'
    escape: str | None = None


class Record(NamedTuple):
    line: int
    last_line: int
    cells: list[str]  # of a badly quoted record: as written, quotes included
    badly_quoted: bool
    has_line_end: bool = True


class UnclosedQuoteError(FeedError):
    """A quote is not closed, so the end of its record is unknown."""

    def __init__(self, name: str, line: int, how: str, quote: str, record: str) -> None:
        super().__init__(
            f"{name}, line {line}: a quote opened in this row {how}, so the rows after it cannot be told "
            f"apart. Close the quote, and double ({quote * 2}) any quote that is part of a cell. "
            + advice("If the file does not quote its cells, give {quote:none}.")
            + (
                advice(" If a backslash escapes quotes, give {}.", _BACKSLASH)
                if f"\\{quote}" in record
                else ""
            )
        )


class TooManyCellsError(FeedError):
    """A row is not split, as its cells would take many times the memory of its text."""

    def __init__(self, name: str, line: int) -> None:
        super().__init__(
            f"{name}, line {line}: the row has more than {MAX_CELLS:,} cells, and the limit is "
            f"{MAX_COLUMNS:,} columns. " + advice("Check the file's line ends, and {delimiter}.")
        )


def quoting_fault(record: Record, dialect: Dialect, options: ReadOptions) -> str:
    fault = BAD_QUOTING if dialect.quote == '"' else f"{BAD_QUOTING} ({dialect.quote})"
    return with_escape_advice(fault, options) if f"\\{dialect.quote}" in "".join(record.cells) else fault


def keeps_quotes(fault: str | None) -> bool:
    """Whether a rejects file keeps the record's quotes as they were written. It can only keep double ones."""
    return fault is not None and (fault == BAD_QUOTING or fault.startswith(f"{BAD_QUOTING};"))


def with_escape_advice(fault: str, options: ReadOptions) -> str:
    if options.escape is not None:
        return fault
    remedy = advice("; if the backslash is an escape, load the feed with {}", _BACKSLASH)
    return fault + spell(remedy, options.interface)


def short_row_fault(fault: str, record: Record, options: ReadOptions) -> str | None:
    """The fault of a record that lacks its last cells, or None if it is to be padded."""
    if options.short_rows == "pad":
        cut = "; it has no line end, so the file may have been cut short"
        return None if record.has_line_end else fault + cut
    if options.short_rows is not None:
        return fault
    remedy = advice("; if its last cells are empty, load the feed with {short_rows:pad}")
    return fault + spell(remedy, options.interface)


def swallowed_rows(record: Record, name: str) -> FeedError:
    return FeedError(
        f"{name}, line {record.line}: a quote opens a cell that runs to line {record.last_line}, "
        "yet those lines look like whole records. "
        + advice(
            "If the quotes are part of the text, give {quote:none}. If it is one cell of several "
            "lines, give {quote:'\"'}."
        )
    )


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip(BLANKS)


def filled_cells(row: Record) -> list[str]:
    return [bare for cell in row.cells if (bare := cell.strip(BLANKS))]


def filled_width(row: Record) -> int:
    """The number of cells up to the last that is not blank."""
    width = len(row.cells)
    while width and not row.cells[width - 1].strip(BLANKS):
        width -= 1
    return width


def read_records(text: TextReader, dialect: Dialect, size: int, max_rows: int) -> list[Record]:
    """Consume up to `max_rows` records that start in the next `size` bytes, even some blank ones."""
    text.skip_blank_lines(dialect.delimiter, dialect.quote)
    lines = _Lines(text, size)
    records = []
    for record in split_records(lines, dialect, text.name, text.line):
        records.append(record)
        if lines.taken >= size or len(records) >= max_rows:
            break
    lines.consume()
    return records


def split_records(lines: Iterator[str], dialect: Dialect, name: str, line: int) -> Iterator[Record]:
    """The records in `lines`, the first of which has the number `line`. No line is read ahead."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    record_lines: list[str] = []  # the lines of the record being read
    escapes = Escapes(dialect.escape, dialect.delimiter, dialect.quote) if dialect.escape else None
    reader = csv_reader(_tracked_lines(lines, record_lines, dialect, escapes), dialect)
    while True:
        try:
            cells, badly_quoted = next(reader), False
        except StopIteration:
            return
        except _RowTooLongError:
            raise row_too_long(name, line) from None
        except _RowTooWideError:
            raise TooManyCellsError(name, line) from None
        except csv.Error:
            cells, badly_quoted = _cells_as_written("".join(record_lines), dialect, name, line), True
        count = len(record_lines)
        if escapes:
            cells = escapes.restore(cells, badly_quoted)
            count += sum(map(hidden_line_ends, record_lines))
        yield Record(line, line + count - 1, cells, badly_quoted, record_lines[-1][-1:] in "\r\n")
        line += count
        record_lines.clear()


def csv_reader(lines: Iterable[str], dialect: Dialect) -> Iterator[list[str]]:
    delimiter, quote, _ = dialect
    if not quote:
        return csv.reader(lines, delimiter=delimiter, quotechar=None, quoting=csv.QUOTE_NONE, strict=True)
    return csv.reader(lines, delimiter=delimiter, quotechar=quote, strict=True)


class _RowTooLongError(Exception):
    pass


class _RowTooWideError(Exception):
    pass


class _Lines:
    """Iterates over a text's lines. `consume` then advances the text past only those that were taken."""

    def __init__(self, text: TextReader, size: int) -> None:
        self.taken = 0  # in bytes
        self._text, self._size = text, size
        self._block: Iterator[bytes] = iter(())
        self._consumed = self._pending_lines = 0

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        line = next(self._block, None)
        if line is None:
            self.consume()
            self._block = iter(self._text.peek(self._size).splitlines(keepends=True))
            self._size = min(self._size, 4096)  # Only the rest of one record is needed from now on.
            line = next(self._block)
        self.taken += len(line)
        self._pending_lines += 1
        return line.decode()

    def consume(self) -> None:
        self._text.skip(self.taken - self._consumed, self._pending_lines)
        self._consumed, self._pending_lines = self.taken, 0


def _tracked_lines(
    lines: Iterator[str], record_lines: list[str], dialect: Dialect, escapes: Escapes | None
) -> Iterator[str]:
    """Feed lines to `csv`, keeping those of the current record and limiting its size."""
    delimiter, quote, _ = dialect
    spaced_before, spaced_after = f" {quote}", f"{quote} "
    size = cells = 0
    for line in lines:
        if escapes:
            line = escapes.hide(line, lines, in_quotes=bool(record_lines))
        size = size + len(line) if record_lines else len(line)
        if size > MAX_ROW_BYTES:
            raise _RowTooLongError
        if size > MAX_CELLS:  # no shorter record can have too many
            cells = (cells if size - len(line) > MAX_CELLS else 0) + _cell_ends(
                line, dialect, bool(record_lines)
            )
            if cells >= MAX_CELLS:
                raise _RowTooWideError
        if quote and quote in line and delimiter != " " and (spaced_before in line or spaced_after in line):
            # The reader asks for a record's second line only from inside quotes.
            opening = quote if record_lines else ""
            line = _padded_cell(delimiter, quote).sub(r"\1\2\3", opening + line)[len(opening) :]
        record_lines.append(line)
        yield line


def _cell_ends(line: str, dialect: Dialect, in_quotes: bool) -> int:
    """Count the delimiters that end a cell, up to MAX_CELLS."""
    delimiter, quote, _ = dialect
    if not quote or delimiter not in line:
        return line.count(delimiter)
    d, q, spaces = re.escape(delimiter), re.escape(quote), "" if delimiter == " " else " *+"
    cells = re.finditer(
        rf"(?:{spaces}{q}(?:[^{q}]++|{q}{q})*+{q}?)?+[^{d}]*+({d})?", quote * in_quotes + line
    )
    return sum(bool(cell[1]) for cell in islice(cells, MAX_CELLS))


@cache
def _padded_cell(delimiter: str, quote: str) -> re.Pattern[str]:
    """Captures a cell without the spaces around its quotes. `skipinitialspace` would trim all cells."""
    d, q, quoted = re.escape(delimiter), re.escape(quote), _quoted_cell(quote)
    closed = rf" *+({quoted}) *+(?![^{d}\r\n])"
    running_on = rf" *+({q}(?:[^{q}]++|{q}{q})*+)\Z"
    other = rf"((?:{quoted})?[^{d}]++)"
    return re.compile(f"{closed}|{running_on}|{other}")


def _cells_as_written(record: str, dialect: Dialect, name: str, line: int) -> list[str]:
    """Split a badly quoted record, provided that there is no doubt where it ends."""
    delimiter, quote, _ = dialect
    assert quote is not None
    d, q = re.escape(delimiter), re.escape(quote)
    cell = re.compile(rf"({_quoted_cell(quote)})([^{d}\r\n]*)|(?!{q})[^{d}\r\n]*")
    cells, position = [], 0
    while True:
        match = cell.match(record, position)
        if not match:
            raise UnclosedQuoteError(name, line, "is never closed", quote, record)
        if match[2] and (ends := len(_LINE_END.findall(match[1]))):
            last = line + ends + len(_LINE_END.findall(record[:position]))
            raise UnclosedQuoteError(
                name, line, f"is never closed properly (the next is on line {last})", quote, record
            )
        cells.append(match[0])
        if not record.startswith(delimiter, match.end()):
            return cells
        position = match.end() + 1


@frozen
class RowShape:
    """What a file's records look like, for detecting rows that two stray quotes have swallowed.

    In a file that quotes nothing, `"Best hose` on one line and `Pipe 12"` on a later one make a valid cell.
    """

    delimiter: str
    width: int
    is_spaced: bool  # a space follows each delimiter, so that is no sign of prose
    numeric: frozenset[int]  # the columns that hold only numbers or dates in the first rows

    @classmethod
    def of(cls, delimiter: str, width: int, rows: Sequence[Record]) -> "RowShape":
        whole = [row.cells[:width] for row in rows if len(row.cells) >= width and not row.badly_quoted]
        columns = ([cell for cell in column if cell] for column in zip(*whole, strict=True))
        numeric = frozenset(
            position
            for position, cells in enumerate(columns)
            if len(cells) > 1 and all(map(_STARTS_AS_NUMBER.fullmatch, cells))
        )
        spaced = sum(any(cell.startswith(" ") for cell in cells[1:]) for cells in whole)
        return cls(delimiter, width, spaced > len(whole) / 2, numeric)

    def refuse_swallowed_rows(self, record: Record, name: str) -> None:
        if record.last_line > record.line and self._looks_like_rows(record.cells):
            raise swallowed_rows(record, name)

    def _looks_like_rows(self, cells: list[str]) -> bool:
        delimiter = self.delimiter
        spanning = [cell for cell in cells if "\n" in cell or "\r" in cell]
        if self.width > 1 and all(map(self._is_prose, spanning)):
            return False
        if all(map(self._has_quoted_word, spanning)):
            return False
        # The record as it would be split if the quotes of its spanning cells were text.
        text = delimiter.join(cell if cell in spanning else cell.replace(delimiter, "") for cell in cells)
        lines = [line.split(delimiter) for line in _LINE_END.split(text) if line.strip(BLANKS + delimiter)]
        whole = [line for line in lines if len(line) >= self.width and not "".join(line[self.width :])]
        # One ragged row among those swallowed must not hide the others.
        if len(whole) < max(2, len(lines) * 2 / 3):
            return False
        return not any(_lacks_numbers(whole, position) for position in self.numeric)

    def _has_quoted_word(self, cell: str) -> bool:
        """Whether the cell had doubled quotes, which only a program that really quotes writes."""
        return bool(re.search(rf'"[^"{re.escape(self.delimiter)}\r\n]+"', cell))

    def _is_prose(self, cell: str) -> bool:
        """Whether each delimiter in the cell is punctuation, as in `Springfield, IL`."""
        if self.delimiter not in ",;" or self.is_spaced:
            return self.delimiter not in cell
        return not re.search(rf"{self.delimiter}(?![ \r\n]|\Z)", cell)


def _lacks_numbers(lines: list[list[str]], position: int) -> bool:
    """Whether a numeric column has words in every line but one, which may hold the record's own cell."""
    cells = [line[position] for line in lines]
    words = sum(sum(map(str.isalpha, cell)) > 4 for cell in cells)  # longer than n/a and NULL
    return words >= len(cells) - 1
