"""Guesses the header from the look of the first rows, when no cell names a column of the table."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from inlade.errors import FeedError
from inlade.formats.csv.records import Record, filled_cells, filled_width
from inlade.formats.encodings import BLANKS
from inlade.messages import advice, option

_MAX_TITLE_ROWS = 10
_NO_VALUE = frozenset(("", "-", "--", "?", "\\n", "n/a", "#n/a", "na", "nan", "none", "null"))
_YEAR = re.compile(r"(?:18|19|20|21)[0-9]{2}")
_VALUES = re.compile(
    r"""(?P<date>(?:[0-9]{4}-[0-9]{2}(?:-[0-9]{2})?|[0-9]{1,4}([./-])[0-9]{1,2}\2[0-9]{2,4})(?:[T\s][0-9].*)?)
    |(?P<time>[0-9]{1,2}:[0-9]{2}(?::[0-9.]+)?)
    |(?P<number>[-+(]?[$€£¥]?\s?[.,]?[0-9][0-9\s.,']*(?:e[-+]?[0-9]+)?[$€£¥%)]?)
    |(?P<boolean>true|false)
    |(?P<email>[^@\s]+@[^@\s]+)
    |(?P<url>https?://\S+)
    |(?P<uuid>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})""",
    re.IGNORECASE | re.VERBOSE,
)
_LONGEST_VALUE = 300


class Guess(NamedTuple):
    position: int
    is_sure: bool = True


def guess_header(rows: Sequence[Record]) -> Guess:
    """Choose the first row that is not a title. `rows` are the file's first non-blank rows."""
    usual = max(Counter(len(row.cells) for row in rows).items(), key=lambda pair: pair[::-1])[0]
    fullest = max(len(filled_cells(row)) for row in rows if len(row.cells) == usual)
    top = range(1, min(len(rows), _MAX_TITLE_ROWS + 1))
    after_gaps = [at for at in top if rows[at].line > rows[at - 1].last_line + 1]
    for at in after_gaps:
        count = len(filled_cells(rows[at]))
        if count * 2 > fullest and all(filled_width(row) < min(count, fullest) for row in rows[:at]):
            return Guess(at)
    for at in after_gaps:
        # `Account,123` above a table of two columns is as wide as its rows.
        if len(rows) > at + 2 and _has_labels(rows[at:]) and not _has_labels(rows[:at]):
            return Guess(at, is_sure=at == 1 and _is_lone_phrase(rows[0]))
    at = next((at for at, row in enumerate(rows) if len(filled_cells(row)) > max(1, fullest // 2)), 0)
    if at not in top:
        return Guess(0)
    titles = rows[:at]
    are_lone = all(len(filled_cells(row)) == 1 for row in titles)
    # A spreadsheet pads its titles with separators. Above two columns, a lone cell may be a header.
    if _has_labels(rows[at:]) or (
        are_lone and fullest > 2 and all(len(row.cells) >= usual for row in titles)
    ):
        return Guess(at)
    # `Full name` above `Smith, John` is no title, but `Spend in June` above `ref,payee` is.
    return (
        Guess(at, is_sure=False) if _is_lone_phrase(titles[0]) and len(titles[0].cells) < usual else Guess(0)
    )


def guessed_position(rows: Sequence[Record], guess: Guess, name: str) -> int:
    """The index of the header. Raises if the guess is unsure, or the row looks like a record."""
    at, is_sure = guess
    line = rows[at].line
    if not is_sure:
        raise FeedError(
            f"{name}: the header may be line {rows[0].line} or, if there are titles above it, line {line}. "
            + advice("Say which with {header_row}.")
        )
    if _is_record(rows[at:]):
        raise FeedError(
            f"{name}, line {line} looks like a record and not a header. If the file has no header row, name "
            + advice("its columns with {column_names}. ")
            + advice("If that line is the header, give {}.", option("header_row", str(line)))
        )
    return at


def _is_lone_phrase(row: Record) -> bool:
    cells = filled_cells(row)
    return len(cells) == 1 and " " in cells[0]


def _columns(rows: Sequence[Record]) -> list[tuple[str, list[str]]]:
    """Each cell of the first row, with the values below it."""
    first, *others = ([cell.strip(BLANKS) for cell in row.cells] for row in rows)
    below = [cells for cells in others if len(cells) >= filled_width(rows[0]) and cells != first]
    return [
        (top, [row[at] for row in below if at < len(row) and row[at].lower() not in _NO_VALUE])
        for at, top in enumerate(first)
    ]


def _kind(cell: str) -> str | None:
    match = _VALUES.fullmatch(cell) if len(cell) <= _LONGEST_VALUE else None
    return match.lastgroup if match else None


def _has_labels(rows: Sequence[Record]) -> bool:
    """Whether a cell of the first row cannot be a value of its column, as `qty` above numbers."""
    for top, cells in _columns(rows):
        kinds = Counter(map(_kind, cells))
        if top.lower() not in _NO_VALUE and not kinds[_kind(top)] and kinds[None] * 2 < len(cells):
            return True
    return False


def _is_record(rows: Sequence[Record]) -> bool:
    """Whether the first row has values like those below it, and nothing that only a header would have."""
    columns = _columns(rows)
    has_index = not columns[0][0] and len(columns[0][1]) == len(rows) - 1 > 0  # as pandas writes it
    if has_index or _has_labels(rows):
        return False
    alike = [(top, cells) for top, cells in columns if _is_like(top, cells)]
    return bool(alike) and not _are_year_labels(alike, columns[0])


def _is_like(top: str, cells: list[str]) -> bool:
    if kind := _kind(top):
        return sum(_kind(cell) == kind for cell in cells) * 2 >= len(cells)
    if cells.count(top) >= max(2, len(cells) / 2):
        return True
    # A code, such as SKU-001 above SKU-002.
    is_code = sum(map(str.isdigit, top)) > 1 and bool(cells)
    return is_code and all(re.sub(r"\d", "0", cell) == re.sub(r"\d", "0", top) for cell in cells)


def _are_year_labels(alike: list[tuple[str, list[str]]], first: tuple[str, list[str]]) -> bool:
    """Whether the number-like cells of the first row are years, as in `country,2019,2020`."""
    below = [cell for _, cells in alike for cell in cells]
    if not all(_YEAR.fullmatch(top) for top, _ in alike):
        return False
    if sum(bool(_YEAR.fullmatch(cell)) for cell in below) * 2 > len(below):
        return False
    steps = [int(later) - int(year) for (year, _), (later, _) in pairwise(alike)]
    if steps and (all(0 < step <= 10 for step in steps) or all(-10 <= step < 0 for step in steps)):
        return True
    # 2000 may be a price. Then only the first cell can tell: `country` above `DE`, but not `A` above `B`.
    return not _kind(first[0]) and _shape(first[0]) not in map(_shape, first[1])


def _shape(cell: str) -> tuple[bool, bool, bool]:
    return cell[:1].isupper(), cell.isupper(), any(map(str.isdigit, cell))
