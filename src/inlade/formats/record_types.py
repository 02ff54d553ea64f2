"""Reads a delimited or fixed-width file in which each line starts with the code of its record's type.

The rows have the form that `model.documents` defines.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from inlade.errors import FeedError, OptionError
from inlade.formats.batches import BATCH_BYTES, check_width, column_names, feed_batch, printable
from inlade.formats.csv.header import sample_rows
from inlade.formats.csv.records import (
    Record,
    is_blank,
    quoting_fault,
    read_records,
    short_row_fault,
    swallowed_rows,
)
from inlade.formats.encodings import BLANKS, TextReader, estimate_lines
from inlade.formats.fixed_width import Columns, LineCheck, parse_widths
from inlade.formats.registry import HeaderTest, OpenFile, empty_file
from inlade.messages import advice, option, spell
from inlade.model import arrays
from inlade.model.documents import RECORD, child_id, document_id, header_in
from inlade.model.feeds import Feed, Layout, ReadOptions, SkippedRow

_HAS_WIDTH = re.compile(r".+:\s*[0-9]+(?:-[0-9]+)?")
_LIST = "list"  # in a list's own column; its length is not known when the parent is read
_NO_LIST = "?"  # in the RECORD of a line that belongs in none of its document's lists
_BATCH_CELLS = 2**18


class _Line(NamedTuple):
    number: int
    code: str | None  # None if it is not declared
    cells: list[str]  # without a declared code
    fault: str | None


@dataclass(frozen=True)
class _Level:
    code: str
    parent: str | None
    start: int  # of its fields, among the columns
    width: int
    empty_row: tuple[str, ...]
    descendants: tuple[str, ...]


def read_record_types(file: OpenFile, options: ReadOptions, is_known: HeaderTest) -> Feed:
    fields = [field for _, fields in options.record_types for field in fields]
    is_fixed = (options.format or "").lower() == "fixed" or any(map(_HAS_WIDTH.fullmatch, fields))
    text = TextReader(file.stream, file.name, options.encoding)
    lines = _FixedLines(text, options) if is_fixed else _DelimitedLines(text, options)
    documents = _Documents(file.name, lines.fields, options.children)
    size = max(1, _BATCH_CELLS // len(documents.names))
    layout = Layout(documents.names, documents.names, textual=True, delimiter=lines.delimiter)
    batches, estimate = documents.batches(lines.chunks(size)), estimate_lines(text, file.size)
    return Feed((file.name,), layout, batches, lambda: documents.counted, estimate, documents.skipped)


def _unknown_type(start: str, codes: Mapping[str, object], options: ReadOptions) -> str:
    reason = advice("the record's type {} is not in {record_types} ({})", repr(start[:20]), ", ".join(codes))
    return spell(reason, options.interface)


def _loaded_codes(options: ReadOptions) -> set[str]:
    return {options.record_types[0][0], *(path.rpartition("/")[2] for path in options.children)}


class _DelimitedLines:
    def __init__(self, text: TextReader, options: ReadOptions) -> None:
        self.fields = dict(options.record_types)
        self._text, self._options, self._loaded = text, options, _loaded_codes(options)
        usual = "\t" if (options.format or "").lower() == "tsv" else ","
        samples = sample_rows(text, options, usual)
        if not samples:
            raise empty_file(text.name)
        self._dialect = max(samples, key=lambda dialect: self._fit(samples[dialect]))
        self.delimiter: str | None = self._dialect.delimiter
        rows = [row.cells for row in samples[self._dialect] if self._code(row) in self.fields]
        if not rows:
            raise FeedError(
                f"{text.name}: none of the first lines starts with a cell that names a record's type "
                + advice("({}). Check {record_types} and {delimiter}. ", ", ".join(self.fields))
                + "In a fixed-width file, each field needs its width, as in number:8."
            )
        # Elsewhere, a spare empty cell is the sign of a shifted row.
        spare = (
            is_blank(row[-1:]) and len(row) == len(self.fields[row[0].strip(BLANKS)]) + 2 for row in rows
        )
        self._ends_in_separator = sum(spare) > len(rows) / 2
        widths = set(map(len, rows))  # A spreadsheet pads all rows to one width.
        self._padded_width = widths.pop() - 1 if len(widths) == 1 and len(rows) > 1 else None
        codes = "|".join(map(re.escape, self.fields))
        self._inner_record = re.compile(rf"[\r\n](?:{codes}){re.escape(self._dialect.delimiter)}")

    def chunks(self, size: int) -> Iterator[list[_Line]]:
        while records := read_records(self._text, self._dialect, BATCH_BYTES, size):
            yield [self._line(record) for record in records if not is_blank(record.cells)]

    def _fit(self, rows: list[Record]) -> tuple[int, int]:
        known = [row for row in rows if self._code(row) in self.fields]
        return len(known), sum(len(row.cells) > 1 for row in known)

    def _code(self, record: Record) -> str:
        code = record.cells[0].strip(BLANKS)
        return code.strip('"') if record.badly_quoted else code

    def _line(self, record: Record) -> _Line:
        may_have_stray_quotes = record.last_line > record.line and self._options.quote is None
        if may_have_stray_quotes and any(map(self._inner_record.search, record.cells)):
            raise swallowed_rows(record, self._text.name)
        code, cells = self._code(record), record.cells[1:]
        if code not in self.fields:
            return _Line(record.line, None, record.cells, _unknown_type(code, self.fields, self._options))
        width = len(self.fields[code])
        is_padded = len(cells) == self._padded_width or (self._ends_in_separator and len(cells) == width + 1)
        if is_padded and is_blank(cells[width:]):
            del cells[width:]
        if code not in self._loaded and (not width or is_blank(cells[width:])):
            return _Line(record.line, code, cells, None)  # A longer line may have swallowed another.
        return _Line(record.line, code, cells, self._fault(record, code, len(cells), width))

    def _fault(self, record: Record, code: str, cells: int, width: int) -> str | None:
        if record.badly_quoted:
            return quoting_fault(record, self._dialect, self._options)
        if cells == width:
            return None
        fault = f"the record has {cells} field{'s' * (cells != 1)} where the type {code} has {width}"
        return short_row_fault(fault, record, self._options) if cells < width else fault


class _FixedLines:
    delimiter: str | None = None

    def __init__(self, text: TextReader, options: ReadOptions) -> None:
        self._text, self._options = text, options
        self._columns = {code: self._parse(code, fields) for code, fields in options.record_types}
        self.fields = {code: columns.names for code, columns in self._columns.items()}
        self._checks = {code: LineCheck(columns, options.encoding) for code, columns in self._columns.items()}
        self._code = re.compile("|".join(map(re.escape, sorted(self.fields, key=len, reverse=True))))
        if not text.peek(2**16).decode().strip(BLANKS + "\f\r\n"):
            raise empty_file(text.name)

    def chunks(self, size: int) -> Iterator[list[_Line]]:
        # Joined files have byte order marks inside, and printed ones form feeds.
        bare = ((number, line.lstrip("\ufeff\f")) for number, line in self._text.lines())
        lines = ((number, line) for number, line in bare if line.strip(BLANKS))
        while chunk := list(islice(lines, size)):
            codes = [(match := self._code.match(line)) and match[0] for _, line in chunk]
            for code, check in self._checks.items():
                check.learn(line for (_, line), its in zip(chunk, codes, strict=True) if its == code)
            yield [self._line(*numbered, code) for numbered, code in zip(chunk, codes, strict=True)]

    @staticmethod
    def _parse(code: str, fields: tuple[str, ...]) -> Columns:
        if bare := next((field for field in fields if not _HAS_WIDTH.fullmatch(field)), None):
            raise OptionError(
                "record_types",
                f"has no width for {bare!r} of {code}. In a fixed-width file, write NAME:WIDTH or "
                "NAME:FIRST-LAST for each field.",
            )
        return parse_widths(fields, "record_types", len(code)) if fields else Columns((), (), None)

    def _line(self, number: int, line: str, code: str | None) -> _Line:
        if code is None:
            start = line[: max(map(len, self.fields))]
            return _Line(number, None, [line], _unknown_type(start, self.fields, self._options))
        columns = self._columns[code]
        cells = [line[span] for span in columns.spans]
        fault = self._checks[code].fault(line) if cells else None
        if fault and columns.length and (rest := line[columns.length :]).strip(BLANKS):
            cells.append(rest)
        return _Line(number, code, cells, fault)


class _Documents:
    """Gives each record its place under the latest record of its parent's type."""

    def __init__(self, name: str, fields: Mapping[str, Sequence[str]], children: Sequence[str]) -> None:
        self.counted = 0
        self._name, self._top = name, next(iter(fields))
        self.names, self._levels = _levels(fields, children)
        self._has_ids = bool(children)
        self._count = 0
        self._latest: dict[str, str] = {}  # by code, the RECORD of the latest one that can still get children
        self._positions: Counter[str] = Counter()  # by code, within the latest parent
        self._skipped: Counter[str] = Counter()
        self._first_skipped: dict[str, int] = {}

    def skipped(self) -> list[SkippedRow]:
        name = printable(self._name)
        return [
            SkippedRow(name, line, "type", (code,), self._skipped[code])
            for code, line in self._first_skipped.items()
        ]

    def batches(self, chunks: Iterator[list[_Line]]) -> Iterator[pa.RecordBatch]:
        for chunk in chunks:
            if lines := [line for line in chunk if not self._skip(line)]:
                yield self._batch(lines)
        if not self.counted:
            yield self._batch([])

    def _skip(self, line: _Line) -> bool:
        if line.code is None or line.fault or line.code in self._levels:
            return False
        self._skipped[line.code] += 1
        self._first_skipped.setdefault(line.code, line.number)
        return True

    def _batch(self, lines: list[_Line]) -> pa.RecordBatch:
        self.counted += len(lines)
        rows, faults, sent = [], [], list[list[str] | None]()
        blank = [""] * len(self.names)
        for line in lines:
            level = self._levels.get(line.code or "")
            record_id, fault = self._place(line, level)
            row = self._row(line, level)
            if self._has_ids:
                row[0] = record_id
            rows.append([record_id * self._has_ids, *blank[1:]] if fault else row)
            faults.append(fault)
            sent.append(row if fault else None)
        columns = [arrays.strings([row[place] for row in rows]) for place in range(len(self.names))]
        numbers = arrays.integers([line.number for line in lines])
        return feed_batch(self.names, columns, self._name, numbers, faults, sent)

    def _row(self, line: _Line, level: _Level | None) -> list[str]:
        """The cells under the feed's columns. Those that have no column follow the last."""
        if level is None:
            return [*[""] * len(self.names), *filter(None, [line.code]), *line.cells]
        row, own = list(level.empty_row), line.cells[: level.width]
        row[level.start : level.start + len(own)] = own
        return row + line.cells[level.width :]

    def _place(self, line: _Line, level: _Level | None) -> tuple[str, str | None]:
        """Return the record's RECORD, and its fault."""
        latest, positions = self._latest, self._positions
        if level and level.parent is None:
            self._count += 1
            latest.clear()
            positions.clear()
            latest[level.code] = document_id(self._count)
            return latest[level.code], line.fault
        if level and level.parent in latest:
            for code in level.descendants:
                latest.pop(code, None)
                positions.pop(code, None)
            positions[level.code] += 1
            latest[level.code] = child_id(latest[level.parent], level.code, positions[level.code])
            return latest[level.code], line.fault
        fault = line.fault
        if level and not fault:
            fault = f"the record of type {level.code} has no record of type {level.parent} before it"
        if not latest:
            self._count += 1
            return document_id(self._count), fault
        positions[""] += 1
        return child_id(latest[self._top], _NO_LIST, positions[""]), fault


def _levels(
    fields: Mapping[str, Sequence[str]], children: Sequence[str]
) -> tuple[tuple[str, ...], dict[str, _Level]]:
    """Return the feed's columns, and the level of each type that is loaded."""
    top = next(iter(fields))
    paths = {top: ""}
    for path in children:
        code = path.rpartition("/")[2]
        if code in paths:
            raise OptionError("record_types", f"has {code} once, so it can be at only one level.")
        if not fields.get(code):
            raise OptionError(
                "record_types", f"has no fields for the child {code}. Its types are {', '.join(fields)}."
            )
        paths[code] = path
    headers, levels = [RECORD] * bool(children), {}
    codes = {path: code for code, path in paths.items()}
    for code, path in paths.items():
        parent = codes[path.rpartition("/")[0]] if path else None
        below = tuple(other for other, at in paths.items() if at.startswith(f"{path}/"))
        headers += [path] if path else []
        levels[code] = _Level(code, parent, len(headers), len(fields[code]), (), below)
        headers += [header_in(path, field) for field in fields[code]]
    check_width(len(headers), option("record_types"))
    names = column_names(headers)
    if twice := next((sent for sent, name in zip(headers, names, strict=True) if sent != name), None):
        raise OptionError("record_types", f"has the name {twice!r} twice, as a field or a child's code.")
    for code, level in levels.items():
        lists = {paths[other.code] for other in levels.values() if other.parent == code}
        levels[code] = replace(level, empty_row=tuple(_LIST * (name in lists) for name in names))
    return names, levels
