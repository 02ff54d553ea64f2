"""Finds a text file's delimiter and its header row, below any title rows."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from string import punctuation

from inlade.errors import FeedError, OptionError, UsageError
from inlade.formats.batches import MAX_COLUMNS, check_width
from inlade.formats.csv.header_guess import guess_header, guessed_position
from inlade.formats.csv.records import (
    MAX_CELLS,
    Dialect,
    Record,
    RowShape,
    TooManyCellsError,
    UnclosedQuoteError,
    filled_cells,
    filled_width,
    is_blank,
    split_records,
)
from inlade.formats.encodings import BLANKS, TextReader
from inlade.formats.registry import HeaderTest, empty_file
from inlade.messages import advice, option
from inlade.model.feeds import ReadOptions
from inlade.model.frozen import frozen

_DELIMITERS = (",", ";", "\t", "|")
DELIMITER_NAMES = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*[\r\n]*', re.IGNORECASE)
_NUMBER_OR_DATE = re.compile(r"[\d\s.,:/+-]+")
_SAMPLE_BYTES = 2**17
_SAMPLE_ROWS = 100
_LONGEST_SAMPLED = 2**20  # characters of a cell
_LONGEST_NAME = 2**12  # with a wrong delimiter, one cell may be a line of many megabytes


@frozen
class Header:
    delimiter: str
    cells: tuple[str, ...]  # as sent, without the empty ones that trailing separators make
    line: int  # 0 if the names were stated
    is_padded: bool  # the header ends in a separator
    rows_are_padded: bool  # most of the first rows have empty cells past the header's last
    quote: str | None = '"'
    shape: RowShape | None = None  # for detecting stray quotes; None if the quote was stated
    escape: str | None = None


def read_header(text: TextReader, options: ReadOptions, usual_delimiter: str, is_known: HeaderTest) -> Header:
    """Find the header, and consume the text up to the first record."""
    by_dialect = sample_rows(text, options, usual_delimiter)
    samples = {dialect.delimiter: rows for dialect, rows in by_dialect.items()}
    if not samples:
        raise empty_file(text.name, "" if options.column_names else ": it has no header row")
    _, quote, escape = next(iter(by_dialect))
    if options.column_names:
        delimiter, taken = _fit_names(samples, options, text.name)
        header = Record(0, 0, list(options.column_names), badly_quoted=False)
    else:
        knows = cache(lambda cell: len(cell) <= _LONGEST_NAME and is_known(cell))
        searches = (
            HeaderSearch(*sample, knows, search=options.header_row is None) for sample in samples.items()
        )
        search = max(searches, key=HeaderSearch.score)
        delimiter, taken = search.delimiter, search.header_position(text.name) + 1
        header = search.rows[taken - 1]
    above, below = samples[delimiter][:taken], samples[delimiter][taken:]
    if len(header.cells) > MAX_CELLS:
        raise TooManyCellsError(text.name, header.line)
    if header.badly_quoted:
        raise FeedError(
            f"{text.name}, line {header.line}: the header has a quote that is not closed at the end of its "
            "cell. " + advice("Mend it, or check {delimiter}, {quote} and {header_row}.")
        )
    width = filled_width(header)
    check_width(width, f"{text.name}, line {header.line}: the header")
    # A user who states the quote has ruled out stray quotes.
    shape = RowShape.of(delimiter, width, below) if options.quote is None else None
    for row in above:
        if shape and width > 1:
            shape.refuse_swallowed_rows(row, text.name)
        _skip_to(text, row.last_line + 1)
    padded = sum(len(row.cells) > width >= filled_width(row) for row in below)
    return Header(
        delimiter,
        tuple(header.cells[:width]),
        header.line,
        is_padded=len(header.cells) > width,
        rows_are_padded=padded > len(below) / 2,
        quote=quote,
        shape=shape,
        escape=escape,
    )


def sample_rows(text: TextReader, options: ReadOptions, usual_delimiter: str) -> dict[Dialect, list[Record]]:
    """The first non-blank rows in each dialect that the file may have. The lines above them are consumed."""
    stated, quote = _stated_delimiter(options.delimiter), _stated_quote(options.quote)
    escape = _stated_escape(options.escape, quote)
    if declared := _SEP_LINE.fullmatch(text.peek(1).decode()):
        stated = stated or declared[1]
        _skip_to(text, 2)
    if stated and stated == quote:
        raise UsageError(advice("{quote} and {delimiter} cannot both be {}.", repr(quote)))
    if stated and stated == escape:
        raise UsageError(advice("{escape} and {delimiter} cannot both be {}.", repr(escape)))
    if options.header_row is not None:
        _skip_to_stated_row(text, options.header_row)
    text.skip_blank_lines(",;|")

    lines = [line.decode() for line in text.peek(_SAMPLE_BYTES).splitlines(keepends=True)]
    candidates = [stated] if stated else dict.fromkeys((usual_delimiter, *_DELIMITERS))
    dialects = (Dialect(delimiter, quote, escape) for delimiter in candidates)
    return {dialect: rows for dialect in dialects if (rows := _sample(lines, dialect, text))}


def _fit_names(samples: Mapping[str, list[Record]], options: ReadOptions, name: str) -> tuple[str, int]:
    """The delimiter whose rows are as wide as the stated names, and the header rows to skip (0 or 1)."""
    names = options.column_names
    check_column_names(names)

    def fitting(delimiter: str) -> tuple[int, int]:
        rows = samples[delimiter]
        return sum(filled_width(row) <= len(names) <= len(row.cells) for row in rows), len(rows[0].cells)

    # With one name, any delimiter that the file lacks would fit.
    delimiter = max(samples, key=fitting) if len(names) > 1 else next(iter(samples))
    first = samples[delimiter][0]
    is_short = options.short_rows == "pad" and len(first.cells) < len(names)
    if not fitting(delimiter)[0] and not is_short:
        raise FeedError(
            f"{name}, line {first.line} has {len(first.cells)} cells, "
            + advice("and {column_names} has {}. ", len(names))
            + advice("Give one name for each column, or check {delimiter}.")
        )
    return delimiter, int(options.header_row is not None or spells_names(first.cells, names))


def check_column_names(names: Sequence[str]) -> None:
    check_width(len(names), option("column_names"))
    if not all(names):
        raise OptionError("column_names", "has an empty name.")
    if repeated := [name for name, count in Counter(map(str.casefold, names)).items() if count > 1]:
        raise OptionError("column_names", f"has {repeated[0]!r} twice.")


def spells_names(cells: Sequence[str], names: Sequence[str]) -> bool:
    """Whether most of a row's cells are the stated column names, so that it is a header."""
    pairs = zip(cells, names, strict=False)
    return sum(cell.strip(BLANKS).casefold() == name.casefold() for cell, name in pairs) * 2 > len(names)


class HeaderSearch:
    """Looks for the header among the first non-blank rows, as one delimiter splits them."""

    def __init__(self, delimiter: str, rows: list[Record], knows: HeaderTest, search: bool) -> None:
        self.delimiter, self.rows = delimiter, rows
        self._known: list[int] = []
        for row in rows if search else rows[:1]:
            self._known.append(sum(map(knows, filled_cells(row)[:MAX_COLUMNS])))
            if self._known[-1] > 1:  # One known word may be a title's, but hardly two.
                break
        self._best = max(
            range(len(self._known)),
            key=lambda at: (self._known[at], self._known[at] > 0 and len(filled_cells(rows[at])) > 1),
        )
        self._guess = guess_header(rows) if search and not any(self._known) else None
        if self._guess:
            self._best = self._guess.position

    def score(self) -> tuple[int, ...]:
        """How well this delimiter fits. The delimiter with the highest score is used."""
        header, *below = self.rows[self._best :]
        width, known = filled_width(header), self._known[self._best]
        cells = 0 if header.badly_quoted else len(header.cells)
        fitting = sum(filled_width(row) <= width <= len(row.cells) for row in below)
        # A last row that happens to split has no rows below to confirm it.
        splits_evenly = cells > 1 and (fitting >= len(below) / 2 if below else self._best == 0)
        # With no names to go by, a title's comma must not outweigh a table that splits without fault.
        is_clean = self._guess is not None and self._guess.is_sure and fitting == len(below)
        return known > 0, splits_evenly, min(known, 2), splits_evenly and is_clean, -header.line, known, cells

    def header_position(self, name: str) -> int:
        """The index of the likeliest header. Raises if the rows above it may be data."""
        if self._guess:
            return guessed_position(self.rows, self._guess, name)
        best = self._best
        header, above, below = self.rows[best], self.rows[:best], self.rows[best + 1 :]
        rival = next((at for at in range(best) if self._known[at]), None)
        if rival is None and above and len(above) <= 5 and above[-1].last_line + 1 < header.line:
            return best  # A few lines that a blank one sets apart.
        if any(_may_be_data(row, filled_width(header), below) for row in above):
            if rival is not None and filled_width(above[rival]) >= filled_width(header):
                return rival
            if rival is None and self._known[best] == 1 < len(filled_cells(header)):
                return 0  # A data cell that happens to spell a column's name.
        elif rival is None or rival == best - 1 or self._known[rival] < len(filled_cells(above[rival])):
            return best
        raise FeedError(
            f"{name}, line {header.line} looks like the header, but the rows above it may be data. "
            + advice("If they are titles, give {}; ", option("header_row", str(header.line)))
            + "if not, put the header first."
        )


def _may_be_data(row: Record, width: int, below: Sequence[Record]) -> bool:
    """Whether a row is as wide and as full as the rows below the header, with numbers in their places."""
    filled = filled_cells(row)
    below = [other for other in below if len(other.cells) >= width]
    fewest = min((len(filled_cells(other)) for other in below), default=width)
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


def _sample(lines: list[str], dialect: Dialect, text: TextReader) -> list[Record]:
    rows: list[Record] = []
    at = 0
    while at < len(lines) and len(rows) < _SAMPLE_ROWS:
        if not lines[at].strip(f"{BLANKS}{dialect.delimiter}\r\n"):
            at += 1
            continue
        line, rest = text.line + at, (lines[index] for index in range(at, len(lines)))
        try:
            row = next(split_records(rest, dialect, text.name, line))
        except (UnclosedQuoteError, TooManyCellsError) as error:
            # This may be the wrong delimiter, a title, or the sample's end.
            cells = lines[at].rstrip("\r\n").split(dialect.delimiter, MAX_CELLS)
            row = Record(line, line, cells, badly_quoted=isinstance(error, UnclosedQuoteError))
        at += row.last_line - row.line + 1
        if rows and len(lines[at - 1]) > _LONGEST_SAMPLED:  # the search goes over each cell many times
            row = row._replace(cells=[_shortened(cell) for cell in row.cells])
        if not is_blank(row.cells):
            rows.append(row)
    return rows


def _shortened(cell: str) -> str:
    return cell if len(cell) <= _LONGEST_SAMPLED else cell.strip(BLANKS)[:_LONGEST_SAMPLED]


def _stated_quote(stated: str | None) -> str | None:
    if stated is None:
        return '"'
    if stated.lower() == "none":
        return None
    if len(stated) != 1 or stated not in punctuation or stated in _DELIMITERS:
        raise OptionError(
            "quote", f"{stated!r} must be the word none, or one ASCII punctuation mark that is no delimiter."
        )
    return stated


def _stated_escape(stated: str | None, quote: str | None) -> str | None:
    if stated is None or stated.lower() == "none" or stated == quote:  # Doubled quotes are always read.
        return None
    if len(stated) != 1 or stated not in punctuation or stated in _DELIMITERS:
        raise OptionError(
            "escape", f"{stated!r} must be the word none, or one ASCII punctuation mark that is no delimiter."
        )
    return stated


def _stated_delimiter(stated: str | None) -> str | None:
    if stated is None:
        return None
    delimiter = DELIMITER_NAMES.get(stated.lower(), stated)
    if len(delimiter) != 1 or delimiter in '"\r\n\0':
        raise OptionError(
            "delimiter",
            f"{stated!r} must be one character other than a quote or a line end, "
            "such as ';', or the word tab.",
        )
    return delimiter


def _skip_to(text: TextReader, line: int) -> None:
    while text.line < line and (skipped := text.peek(1)):
        text.skip(len(skipped), 1)


def _skip_to_stated_row(text: TextReader, line: int) -> None:
    _skip_to(text, line)
    if not text.peek(1).decode().strip(BLANKS + ",;|\r\n"):
        raise FeedError(
            f"{text.name}, line {line} is blank or past the end of the file. "
            + advice("Give {header_row} the header's line number, as an editor shows it.")
        )
