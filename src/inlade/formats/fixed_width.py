"""Reads text whose cells stand at fixed places, which are counted in characters."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import pyarrow as pa

from inlade.errors import OptionError, UsageError
from inlade.formats.batches import BATCH_BYTES, check_width, column_names, feed_batch
from inlade.formats.csv.records import BLANKS
from inlade.formats.registry import HeaderTest, OpenFile, empty_file
from inlade.formats.text import Text, estimate_lines
from inlade.messages import advice, option
from inlade.model import arrays
from inlade.model.feeds import Feed, Layout, ReadOptions

_ENTRY = re.compile(r"(?:(?P<name>.+):)?\s*(?:(?P<first>[0-9]{1,7})-)?(?P<last>[0-9]{1,7})")
_RULE = re.compile(r"[-=+ ]*[-=]{3}[-=+ ]*")  # under a report's header
_HOW = (
    "Write NAME:WIDTH or NAME:FIRST-LAST for each column, as in sku:10,qty:5; or only widths, under a header."
)


@dataclass(frozen=True)
class _Places:
    names: tuple[str, ...]  # none, if the file has them
    cuts: tuple[slice, ...]
    length: int | None  # of a line; unknown if the columns are picked by position


def read_fixed_width(file: OpenFile, options: ReadOptions, is_known: HeaderTest) -> Feed:
    places = _places(options.widths)
    text = Text(file.stream, file.name, options.encoding)
    estimate = estimate_lines(text, file.size)
    lines: Iterator[tuple[int, str]] = (
        (n, line) for n, line in text.lines() if n >= (options.header_row or 0) and line.strip(BLANKS + "\f")
    )
    first = next(lines, None)
    if first is None:
        raise empty_file(file.name)
    cells = tuple(first[1][cut].strip() for cut in places.cuts)
    spelt = sum(cell.casefold() == name.casefold() for cell, name in zip(cells, places.names, strict=False))
    if places.names and not options.header_row and spelt * 2 <= len(cells):
        lines = chain([first], lines)
    elif (second := next(lines, None)) and not _RULE.fullmatch(second[1]):
        lines = chain([second], lines)
    body = _Body(file.name, places, places.names or cells, options.encoding or "utf-8")
    return Feed((file.name,), body.layout, body.batches(lines), lambda: body.counted, estimate)


def _places(widths: tuple[str, ...]) -> _Places:
    if not widths:
        raise UsageError(advice("A fixed-width file needs {widths}. {}", _HOW))
    check_width(len(widths), option("widths"))
    names, cuts, end, is_picked = [], [], 0, False
    for entry in widths:
        found = _ENTRY.fullmatch(entry.strip())
        if found and found["first"]:
            start, end, is_picked = int(found["first"]) - 1, int(found["last"]), True
        elif found:
            start, end = end, end + int(found["last"])
        if not found or not 0 <= start < end:
            raise OptionError("widths", f"cannot take {entry!r}. {_HOW} The first character is 1.")
        names += [found["name"].strip()] if found["name"] else []
        cuts.append(slice(start, end))
    if 0 < len(names) < len(cuts):
        raise OptionError("widths", f"names only some of its columns. {_HOW}")
    return _Places(tuple(names), tuple(cuts), None if is_picked else end)


class _Body:
    def __init__(self, name: str, places: _Places, headers: tuple[str, ...], encoding: str) -> None:
        self.layout = Layout(column_names(headers), headers, textual=True)
        self.counted = 0
        self._name, self._places, self._encoding = name, places, encoding
        self._full_lengths = {places.length}

    def batches(self, lines: Iterator[tuple[int, str]]) -> Iterator[pa.RecordBatch]:
        cuts = self._places.cuts
        size = max(1, BATCH_BYTES // (sum(cut.stop - cut.start + 4 for cut in cuts) + 32))
        while (rows := list(islice(lines, size))) or not self.counted:
            if self._places.length is None:
                self._full_lengths.update(len(line) for _, line in rows if line.isascii())
            faults = [self._fault(line) for _, line in rows]
            sound = ["" if fault else line for (_, line), fault in zip(rows, faults, strict=True)]
            self.counted += len(rows)
            yield feed_batch(
                self.layout.columns,
                [arrays.strings([line[cut] for line in sound]) for cut in cuts],
                self._name,
                arrays.integers(number for number, _ in rows),
                faults,
                [[line] if fault else None for (_, line), fault in zip(rows, faults, strict=True)],
            )
            if not rows:
                return

    def _fault(self, line: str) -> str | None:
        length = self._places.length
        if "\t" in line:
            return "the line has a tab, whose width is unknown"
        if length and len(line) > length and line[length:].strip(BLANKS):
            return f"the line has {len(line.rstrip())} characters where the widths add up to {length}"
        is_short = not line.isascii() and len(line) not in self._full_lengths
        if is_short and len(line.encode(self._encoding, "replace")) in self._full_lengths:
            return "the line is padded by bytes, and the widths count characters"
        return None
