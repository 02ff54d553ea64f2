"""Finds a text file's delimiter and its header row, under any title rows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from inlade.errors import FeedError, UsageError
from inlade.formats.batches import MAX_COLUMNS, check_width
from inlade.formats.csv_records import BLANKS, Record, UnclosedQuoteError, is_blank, split_records
from inlade.formats.text import Text
from inlade.model.feeds import ReadOptions

_DELIMITERS = (",", ";", "\t", "|")
DELIMITER_NAMES = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*[\r\n]*', re.IGNORECASE)
_NUMBER_OR_DATE = re.compile(r"[\d\s.,:/+-]+")
_SAMPLE_BYTES = 2**17
_SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Header:
    delimiter: str
    cells: tuple[str, ...]  # as sent, less the empty ones that trailing separators make
    line: int
    is_padded: bool  # the header ends in a separator
    rows_are_padded: bool  # most of the first rows have empty cells past the header's last


def read_header(
    text: Text, options: ReadOptions, usual_delimiter: str, is_known: Callable[[str], bool]
) -> Header:
    """Read up to the end of the header."""
    stated = _stated_delimiter(options.delimiter)
    if declared := _SEP_LINE.fullmatch(text.peek(1).decode()):
        stated = stated or declared[1]
        _skip_to(text, 2)
    if options.header_row is not None:
        _skip_to_stated_row(text, options.header_row)
    while (line := text.peek(1)) and not line.decode().strip(BLANKS + ",;|\r\n"):
        text.skip(len(line), 1)

    lines = [line.decode() for line in text.peek(_SAMPLE_BYTES).splitlines(keepends=True)]
    knows = cache(is_known)
    candidates = [stated] if stated else dict.fromkeys((usual_delimiter, *_DELIMITERS))
    readings = [
        Reading(delimiter, rows, knows, search=options.header_row is None)
        for delimiter in candidates
        if (rows := _sample(lines, delimiter, text))
    ]
    if not readings:
        raise FeedError(f"{text.name} is empty: it has no header row. Check that it was written in full.")
    reading = max(readings, key=Reading.merit)
    position = reading.header_position(text.name)
    row, below = reading.rows[position], reading.rows[position + 1 :]
    if row.badly_quoted:
        raise FeedError(
            f"{text.name}, line {row.line}: the header has a quote that is not closed at the end of its "
            "cell. Mend it, or check --delimiter and --header-row."
        )
    width = _width(row)
    check_width(width, f"{text.name}, line {row.line}: the header")
    _skip_to(text, row.last_line + 1)
    padded = sum(len(other.cells) > width >= _width(other) for other in below)
    return Header(
        reading.delimiter,
        tuple(row.cells[:width]),
        row.line,
        is_padded=len(row.cells) > width,
        rows_are_padded=padded > len(below) / 2,
    )


class Reading:
    """The first rows that are not blank, as one delimiter splits them."""

    def __init__(
        self, delimiter: str, rows: list[Record], knows: Callable[[str], bool], search: bool
    ) -> None:
        self.delimiter, self.rows = delimiter, rows
        self._known: list[int] = []
        for row in rows if search else rows[:1]:
            self._known.append(sum(map(knows, _filled(row)[:MAX_COLUMNS])))
            if self._known[-1] > 1:  # One known word may be a title's, but hardly two.
                break
        self._best = max(
            range(len(self._known)),
            key=lambda at: (self._known[at], self._known[at] > 0 and len(_filled(rows[at])) > 1),
        )

    def merit(self) -> tuple[int, ...]:
        header, *below = self.rows[self._best :]
        width, known = _width(header), self._known[self._best]
        cells = 0 if header.badly_quoted else len(header.cells)
        fitting = sum(_width(row) <= width <= len(row.cells) for row in below)
        # A last row that happens to split has no rows below to bear it out.
        splits_evenly = cells > 1 and (fitting >= len(below) / 2 if below else self._best == 0)
        return known > 0, splits_evenly, min(known, 2), -header.line, known, cells

    def header_position(self, name: str) -> int:
        """The likeliest header, unless taking it would pass over rows that may be data."""
        best = self._best
        header, above, below = self.rows[best], self.rows[:best], self.rows[best + 1 :]
        rival = next((at for at in range(best) if self._known[at]), None)
        if rival is None and above and len(above) <= 5 and above[-1].last_line + 1 < header.line:
            return best  # A few lines that a blank one sets apart.
        if any(_may_be_data(row, _width(header), below) for row in above):
            if rival is not None and _width(above[rival]) >= _width(header):
                return rival
            if rival is None and self._known[best] == 1 < len(_filled(header)):
                return 0  # A data cell that happens to spell a column's name.
        elif rival is None or rival == best - 1 or self._known[rival] < len(_filled(above[rival])):
            return best
        raise FeedError(
            f"{name}, line {header.line} looks like the header, but the rows above it may be data. "
            f"If they are titles, give --header-row {header.line}; if not, put the header first."
        )


def _may_be_data(row: Record, width: int, below: Sequence[Record]) -> bool:
    """Whether a row is as wide and as full as the rows below the header, with numbers in their places."""
    filled = _filled(row)
    below = [other for other in below if len(other.cells) >= width]
    fewest = min((len(_filled(other)) for other in below), default=width)
    if len(row.cells) < width or len(filled) < max(fewest, min(2, width)) or filled[0].endswith(":"):
        return False

    def kind(cell: str) -> tuple[bool, bool]:
        # With one column, a title differs from a code only in being a phrase.
        return bool(_NUMBER_OR_DATE.fullmatch(cell)), width == 1 and " " in cell.strip()

    for position, cell in enumerate(row.cells[:width]):
        kinds = {kind(other.cells[position]) for other in below if other.cells[position]}
        if cell and kinds and kind(cell) not in kinds:
            return False
    return True


def _sample(lines: list[str], delimiter: str, text: Text) -> list[Record]:
    rows: list[Record] = []
    at = 0
    while at < len(lines) and len(rows) < _SAMPLE_ROWS:
        line, rest = text.line + at, (lines[index] for index in range(at, len(lines)))
        try:
            row = next(split_records(rest, delimiter, text.name, line))
        except UnclosedQuoteError:  # This may be the wrong delimiter, a title, or the sample's end.
            row = Record(line, line, lines[at].rstrip("\r\n").split(delimiter), badly_quoted=True)
        at += row.last_line - row.line + 1
        if not is_blank(row.cells):
            rows.append(row)
    return rows


def _filled(row: Record) -> list[str]:
    return [bare for cell in row.cells if (bare := cell.strip(BLANKS))]


def _width(row: Record) -> int:
    """The number of cells up to the last that is not blank."""
    width = len(row.cells)
    while width and not row.cells[width - 1].strip(BLANKS):
        width -= 1
    return width


def _stated_delimiter(option: str | None) -> str | None:
    if option is None:
        return None
    delimiter = DELIMITER_NAMES.get(option.lower(), option)
    if len(delimiter) != 1 or delimiter in '"\r\n\0':
        raise UsageError(
            f"--delimiter {option!r} must be one character other than a quote or a line end, "
            "such as ';', or the word tab."
        )
    return delimiter


def _skip_to(text: Text, line: int) -> None:
    while text.line < line and (skipped := text.peek(1)):
        text.skip(len(skipped), 1)


def _skip_to_stated_row(text: Text, line: int) -> None:
    if line < 1:
        raise UsageError(f"--header-row {line} is not a line number. The first line is 1.")
    _skip_to(text, line)
    if not text.peek(1).decode().strip(BLANKS + ",;|\r\n"):
        raise FeedError(
            f"{text.name}, line {line} is blank or past the end of the file. "
            "Give --header-row the header's line number, as an editor shows it."
        )
