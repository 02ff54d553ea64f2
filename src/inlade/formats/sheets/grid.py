"""Finds a sheet's header, and makes a feed of the rows below it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import chain, dropwhile, islice, zip_longest
from typing import Any

import pyarrow as pa

from inlade.errors import FeedError
from inlade.formats.batches import check_width, column_names, feed_batch, printable, sliced
from inlade.formats.csv.header import HeaderSearch, check_column_names, spells_names
from inlade.formats.csv.header_guess import guess_header
from inlade.formats.csv.records import Record
from inlade.formats.registry import HeaderTest
from inlade.formats.sheets.cells import EXACT_DIGITS, Merge, Sheet
from inlade.formats.sheets.columns import column_of, rows_with, texts_of
from inlade.formats.sheets.currency_formats import write_currencies
from inlade.messages import advice
from inlade.model import arrays
from inlade.model.feeds import CellTypes, Feed, Layout, ReadOptions, SkippedRow

Row = tuple[int, list[Any]]
Rows = Mapping[int, Sequence[str]]  # the first non-blank rows, by number, all of one length
Merges = Mapping[int, Sequence[Merge]]
Chunk = dict[int, pa.Array]  # some rows' cells, by column

_LONG = re.compile(rf"\s*-?[1-9][0-9]{{{EXACT_DIGITS},}}\s*")
_SAMPLE_ROWS = 100
_CHUNK_CELLS = 2**17


@dataclass(frozen=True)
class _Header:
    cells: list[str]
    last_row: int


class Grid:
    """One sheet, of which the first rows have been read."""

    def __init__(self, sheet: Sheet, name: str, header_row: int | None, is_known: HeaderTest) -> None:
        self._sheet, self._name, self._header_row = sheet, name, header_row
        self._skipped: list[SkippedRow] = []
        self._knows = cache(is_known)
        self._rows = dropwhile(lambda row: row[0] < (header_row or 0), sheet.rows)
        self._head = list(islice((row for row in self._rows if not _is_blank(row[1])), _SAMPLE_ROWS))
        width = max((len(cells) for _, cells in self._head), default=0)
        self._texts = {number: texts_of(cells) + [""] * (width - len(cells)) for number, cells in self._head}

    @property
    def is_empty(self) -> bool:
        return not self._head

    @property
    def known_headers(self) -> int:
        """The largest number of known headers in any of the first rows."""
        return max(
            (sum(map(self._knows, filter(None, set(cells)))) for cells in self._texts.values()), default=0
        )

    def feed(self, options: ReadOptions) -> Feed:
        if options.column_names:
            header = _named_header(self._texts, options.column_names, self._header_row, self._name)
        else:
            header = _find_header(self._texts, self._sheet.merges, self._header_row, self._knows, self._name)
        held: dict[int, CellTypes] = {
            at: CellTypes(0) for at, cell in enumerate(header.cells) if cell.strip()
        }
        check_width(len(held), self._name)
        chunks: list[tuple[pa.Array, Chunk]] = []
        rows, long_numbers = self._records(header, options.keep_totals), _LongNumbers()
        while (chunk := list(islice(rows, _CHUNK_CELLS // len(header.cells) + 1))) or not chunks:
            columns = {}
            for at, cells in enumerate(zip_longest(*(cells for _, cells in chunk), fillvalue="")):
                if cells.count("") < len(cells):
                    columns[at], types = column_of(cells)
                    held[at] = held.get(at, CellTypes(0)) | types
                    long_numbers.note(columns, at, cells)
            check_width(len(held), self._name)
            chunks.append((arrays.integers(number for number, _ in chunk), columns))
        if not options.verbatim:
            long_numbers.mark(held)
        write_currencies(self._sheet, header.cells, chunks, held)
        places = sorted(held)
        headers = tuple(header.cells[at] if at < len(header.cells) else "" for at in places)
        names = column_names(headers)
        flags = tuple((name, held[at].value) for name, at in zip(names, places, strict=True))
        count = sum(len(numbers) for numbers, _ in chunks)

        def batches() -> Iterator[pa.RecordBatch]:
            while chunks:
                numbers, columns = chunks.pop(0)
                blank = arrays.strings([""] * len(numbers))
                batch = feed_batch(names, [columns.get(at, blank) for at in places], self._name, numbers)
                yield from sliced(batch) if len(batch) else [batch]

        layout = Layout(names, headers, textual=True, held=flags)
        return Feed((self._name,), layout, batches(), lambda: count, count, lambda: self._skipped)

    def _records(self, header: _Header, keep_totals: bool) -> Iterator[Row]:
        """The data rows. A cell that is merged downward gives its value to each of its rows."""
        merged_down: dict[int, tuple[int, Any]] = {}  # by column: the last row, and the value
        repeated = self._texts.get(header.last_row) if sum(map(bool, header.cells)) > 1 else None
        labelled = [at for at, cell in enumerate(header.cells) if cell.strip()]
        first = labelled[0] if labelled else 0
        label = repeated[first] if repeated and first < len(repeated) else ""
        merges, totals = self._sheet.merges, self._sheet.totals
        for row in chain(self._head, self._rows):
            number, cells = row
            cell = cells[first] if first < len(cells) else ""
            is_filled = cell != label and (type(cell) is not str or cell.strip())
            # One cell shows for most rows that none of what follows applies.
            if (
                is_filled
                and number > header.last_row
                and not (merged_down or number in merges or number in totals)
            ):
                yield row
                continue
            if number <= header.last_row or _is_blank(cells) or (repeated and _repeats(cells, repeated)):
                continue
            is_totals = number in self._sheet.totals and not keep_totals
            if is_totals or _is_heading(cells, self._sheet.merges.get(number, ()), labelled):
                kind = "totals" if is_totals else "heading"
                texts = tuple(text.strip() for text in texts_of(cells))
                self._skipped.append(SkippedRow(printable(self._name), number, kind, texts))
                continue
            for at, (last, value) in list(merged_down.items()):
                if number > last:
                    del merged_down[at]
                else:
                    cells += [""] * (at + 1 - len(cells))
                    cells[at] = value
            for merge in self._sheet.merges.get(number, ()):
                if merge.height > 1 and merge.column < len(cells):
                    merged_down[merge.column] = number + merge.height - 1, cells[merge.column]
            yield number, cells


class _LongNumbers:
    """Keeps numbers of more than 15 digits, whose end a spreadsheet may have lost, apart from such text."""

    def __init__(self) -> None:
        self._numbers: list[tuple[Chunk, int, list[int]]] = []  # each with its column and rows
        self._columns_with_text: set[int] = set()

    def note(self, chunk: Chunk, column: int, cells: Sequence[object]) -> None:
        suspects = rows_with(chunk[column], f"[0-9]{{{EXACT_DIGITS + 1}}}")
        texts = chunk[column].take(arrays.integers(suspects)).to_pylist()
        rows = [row for row, text in zip(suspects, texts, strict=True) if _LONG.fullmatch(text)]
        if numbers := [row for row in rows if type(cells[row]) is not str]:
            self._numbers.append((chunk, column, numbers))
        if len(numbers) < len(rows):
            self._columns_with_text.add(column)

    def mark(self, held: dict[int, CellTypes]) -> None:
        """Flag their column or, if it also has such text, write them with an exponent and every digit."""
        for chunk, column, rows in self._numbers:
            if column in self._columns_with_text:
                texts = chunk[column].to_pylist()
                for row in rows:
                    texts[row] = f"{Decimal(texts[row]):e}"
                chunk[column] = arrays.strings(texts)
            else:
                held[column] |= CellTypes.LONG


def _find_header(rows: Rows, merges: Merges, stated: int | None, knows: HeaderTest, name: str) -> _Header:
    """Find the header below any titles. It spans several rows where cells are merged."""
    if stated is not None and stated not in rows:
        raise FeedError(
            f"{name}, row {stated} is blank. " + advice("Give {header_row} the number of the header's row.")
        )
    first = last = stated or _likeliest_header_row(rows, merges, knows, name)
    while _is_joined_below(rows, merges, first - 1):
        first -= 1
    while _is_joined_below(rows, merges, last):
        last += 1
    if first == last:
        return _Header(list(rows[first]), last)
    levels = [_spread_merges(rows, merges, number) for number in range(first, last + 1) if number in rows]
    stacks = [list(dict.fromkeys(filter(str.strip, labels))) or [""] for labels in zip(*levels, strict=True)]
    lowest = Counter(stack[-1] for stack in stacks)
    cells = []
    for stack in stacks:
        whole = " ".join(label.strip() for label in stack)
        cells.append(stack[-1] if lowest[stack[-1]] == 1 and knows(stack[-1]) and not knows(whole) else whole)
    return _Header(cells, last)


def _named_header(rows: Rows, names: Sequence[str], stated: int | None, name: str) -> _Header:
    """The header for stated column names. They replace the sheet's header row if it has one."""
    check_column_names(names)
    filled = [at for cells in rows.values() for at, cell in enumerate(cells) if cell.strip()]
    left, right = min(filled), max(filled) + 1
    # An empty column A is a margin if the names fit the rest, and otherwise a column with no values.
    start = left if right - left == len(names) else 0
    if right - start > len(names) or (start < left and right < len(names)):
        raise FeedError(
            f"{name} has cells in {right - left} columns, "
            + advice("and {column_names} has {}. Give one name for each column.", len(names))
        )
    first = next(iter(rows))
    has_header = first == stated or spells_names(rows[first][start:], names)
    return _Header([""] * start + list(names), first if has_header else 0)


def _likeliest_header_row(rows: Rows, merges: Merges, knows: HeaderTest, name: str) -> int:
    left = min(next(at for at, cell in enumerate(cells) if cell.strip()) for cells in rows.values())
    records = [Record(number, number, list(cells[left:]), False) for number, cells in rows.items()]
    if not any(knows(cell) for cells in rows.values() for cell in cells if cell):
        number = records[guess_header(records).position].line
        # One row of a header of several may well look like a record.
        if _is_joined_below(rows, merges, number - 1) or _is_joined_below(rows, merges, number):
            return number
    return records[HeaderSearch("", records, knows, search=True).header_position(name)].line


def _is_joined_below(rows: Rows, merges: Merges, number: int) -> bool:
    """Whether this row and the next form one header: a cell spans both, or heads a group of labels."""
    if number not in rows or number + 1 not in rows:
        return False
    upper, lower = rows[number], rows[number + 1]
    for top in (row for row in rows if row <= number):
        if any(top + merge.height > number + 1 and _label(rows[top], merge) for merge in merges.get(top, ())):
            return True
    groups = [merge for merge in merges.get(number, ()) if merge.width > 1 and _label(upper, merge)]
    grouped = {
        at for merge in groups for at in range(merge.column, min(len(lower), merge.column + merge.width))
    }
    labels = [lower[at].strip() for at in grouped]
    is_title = len(groups) == 1 and all(at in grouped for at, cell in enumerate(lower) if cell.strip())
    return (
        bool(groups)
        and not (is_title and sum(bool(cell.strip()) for cell in upper) == 1)
        and all(any(map(str.isalpha, label)) for label in labels)
        and not any(upper[at].strip() and lower[at].strip() for at in range(len(upper)) if at not in grouped)
    )


def _label(cells: Sequence[str], merge: Merge) -> str:
    return cells[merge.column].strip() if merge.column < len(cells) else ""


def _spread_merges(rows: Rows, merges: Merges, number: int) -> list[str]:
    cells = list(rows[number])
    for merge in merges.get(number, ()):
        for at in range(merge.column + 1, min(len(cells), merge.column + merge.width)):
            cells[at] = cells[merge.column]
    return cells


def _is_blank(cells: list[Any]) -> bool:
    return all(type(cell) is str and not cell.strip() for cell in cells)


def _is_heading(cells: list[Any], merges: Sequence[Merge], labelled: list[int]) -> bool:
    """Whether the row is one cell that is merged across all of the header's columns."""
    return len(labelled) > 1 and any(
        merge.column <= labelled[0]
        and labelled[-1] < merge.column + merge.width
        and _is_blank(cells[: merge.column] + cells[merge.column + 1 :])
        for merge in merges
    )


def _repeats(cells: list[Any], header: list[str]) -> bool:
    return all(cell == label for cell, label in zip_longest(cells, header, fillvalue=""))
