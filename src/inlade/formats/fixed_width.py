"""Reads fixed-width text. Positions are counted in characters, not bytes."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import pyarrow as pa

from inlade.errors import OptionError, UsageError
from inlade.formats.batches import BATCH_BYTES, check_width, column_names, feed_batch
from inlade.formats.csv.header import spells_names
from inlade.formats.encodings import BLANKS, TextReader, estimate_lines
from inlade.formats.registry import HeaderTest, OpenFile, empty_file
from inlade.messages import advice, option
from inlade.model import arrays
from inlade.model.feeds import Feed, Layout, ReadOptions

_ENTRY = re.compile(r"(?:(?P<name>.+):)?\s*(?:(?P<first>[0-9]{1,7})-)?(?P<last>[0-9]{1,7})")
_RULE = re.compile(r"[-=+ ]*[-=]{3}[-=+ ]*")  # under a report's header
_SYNTAX = (
    "Write NAME:WIDTH or NAME:FIRST-LAST for each column, as in sku:10,qty:5; or only widths, under a header."
)


@dataclass(frozen=True)
class Columns:
    names: tuple[str, ...]  # empty if the file has a header
    spans: tuple[slice, ...]
    length: int | None  # of a line; unknown if the columns are picked by position


def read_fixed_width(file: OpenFile, options: ReadOptions, is_known: HeaderTest) -> Feed:
    columns = parse_widths(options.widths)
    text = TextReader(file.stream, file.name, options.encoding)
    estimate = estimate_lines(text, file.size)
    lines: Iterator[tuple[int, str]] = (
        (n, line) for n, line in text.lines() if n >= (options.header_row or 0) and line.strip(BLANKS + "\f")
    )
    first = next(lines, None)
    if first is None:
        raise empty_file(file.name)
    cells = tuple(first[1][span].strip() for span in columns.spans)
    if columns.names and not options.header_row and not spells_names(cells, columns.names):
        lines = chain([first], lines)
    elif (second := next(lines, None)) and not _RULE.fullmatch(second[1]):
        lines = chain([second], lines)
    body = _Body(file.name, columns, columns.names or cells, options.encoding)
    return Feed((file.name,), body.layout, body.batches(lines), lambda: body.counted, estimate)


def parse_widths(widths: tuple[str, ...], stated_as: str = "widths", indent: int = 0) -> Columns:
    """`stated_as` is the option. The first width starts after `indent` characters."""
    if not widths:
        raise UsageError(advice("A fixed-width file needs {widths}. {}", _SYNTAX))
    check_width(len(widths), option(stated_as))
    names, spans, end, is_picked = [], [], indent, False
    for entry in widths:
        match = _ENTRY.fullmatch(entry.strip())
        if match and match["first"]:
            start, end, is_picked = int(match["first"]) - 1, int(match["last"]), True
        elif match:
            start, end = end, end + int(match["last"])
        if not match or not 0 <= start < end:
            raise OptionError(stated_as, f"cannot take {entry!r}. {_SYNTAX} The first character is 1.")
        names += [match["name"].strip()] if match["name"] else []
        spans.append(slice(start, end))
    if 0 < len(names) < len(spans):
        raise OptionError(stated_as, f"names only some of its columns. {_SYNTAX}")
    return Columns(tuple(names), tuple(spans), None if is_picked else end)


class _Body:
    def __init__(self, name: str, columns: Columns, headers: tuple[str, ...], encoding: str | None) -> None:
        self.layout = Layout(column_names(headers), headers, textual=True)
        self.counted = 0
        self._name, self._columns, self._check = name, columns, LineCheck(columns, encoding)

    def batches(self, lines: Iterator[tuple[int, str]]) -> Iterator[pa.RecordBatch]:
        spans = self._columns.spans
        size = max(1, BATCH_BYTES // (sum(span.stop - span.start + 4 for span in spans) + 32))
        while (rows := list(islice(lines, size))) or not self.counted:
            self._check.learn(line for _, line in rows)
            faults = [self._check.fault(line) for _, line in rows]
            valid = ["" if fault else line for (_, line), fault in zip(rows, faults, strict=True)]
            self.counted += len(rows)
            yield feed_batch(
                self.layout.columns,
                [arrays.strings([line[span] for line in valid]) for span in spans],
                self._name,
                arrays.integers(number for number, _ in rows),
                faults,
                [[line] if fault else None for (_, line), fault in zip(rows, faults, strict=True)],
            )
            if not rows:
                return


class LineCheck:
    """Finds the lines whose cells may not be where the widths say."""

    def __init__(self, columns: Columns, encoding: str | None) -> None:
        self._length, self._encoding = columns.length, encoding or "utf-8"
        self._full_lengths = {columns.length}

    def learn(self, lines: Iterable[str]) -> None:
        if self._length is None:
            self._full_lengths.update(len(line) for line in lines if line.isascii())

    def fault(self, line: str) -> str | None:
        length = self._length
        if "\t" in line:
            return "the line has a tab, whose width is unknown"
        if length and len(line) > length and line[length:].strip(BLANKS):
            return f"the line has {len(line.rstrip())} characters where the widths add up to {length}"
        is_short = not line.isascii() and len(line) not in self._full_lengths
        if is_short and len(line.encode(self._encoding, "replace")) in self._full_lengths:
            return "the line is padded by bytes, and the widths count characters"
        return None
