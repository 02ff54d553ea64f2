"""What the readers of workbooks hand over, and the exact text of a cell."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple, Protocol

from inlade.errors import FeedError
from inlade.formats.value_text import value_text
from inlade.model.feeds import ERROR_CELL

SURE_DIGITS = 15  # a spreadsheet keeps no more of a number
MAX_CELLS = 50_000_000
_FEW_CELLS = 2_000_000
_SPARSEST = 50  # places for each cell that holds something

# With any locale before it, and any spacing or sections for negative numbers after it.
_PADDING = re.compile(r"(?:\[\$-[0-9A-Fa-f]+\])?(0{2,255})(?:_.)?(?:;.*)?")


class Number(str):
    """A number with all the digits that the file has."""


class Padded(str):
    """A whole number with the leading zeros that its format shows."""


class Fault(str):
    """A cell with no value to give, such as #DIV/0!."""


NOT_CALCULATED = Fault("a formula that was never calculated; open the file and save it")


class Merge(NamedTuple):
    column: int  # from 0
    height: int
    width: int


@dataclass(frozen=True)
class Sheet:
    rows: Iterator[tuple[int, list[Any]]]  # each with its number from 1. An empty cell is ''
    merges: dict[int, list[Merge]]  # by the number of their first row, and known once that has come
    totals: frozenset[int] = frozenset()  # the rows that the workbook marks as totals


class Book(Protocol):
    sheets: dict[str, bool]  # in order, each with whether it is visible

    def sheet(self, name: str) -> Sheet: ...


def check_extent(rows: int, columns: int, filled: int, where: str) -> None:
    """A sheet is held as a rectangle, so one stray cell far away costs gigabytes."""
    if rows * columns > max(_FEW_CELLS, min(MAX_CELLS, filled * _SPARSEST)):
        raise FeedError(
            f"{where} spans {rows:,} rows and {columns:,} columns. The limit is {MAX_CELLS:,} cells, and "
            f"past {_FEW_CELLS:,} one in {_SPARSEST} must be filled. Delete the stray cells, or save it as "
            "CSV."
        )


def _float_text(number: float) -> str:
    """Past 2**53 a float's last digits are not known, which the exponent shows."""
    if abs(number) >= 2**53:
        return f"{Decimal(repr(number)).normalize():e}"
    return str(int(number)) if number.is_integer() else value_text(Decimal(repr(number)))


def _moment_text(moment: datetime | time) -> str:
    return str(moment).rstrip("0") if moment.microsecond else str(moment)


def _span_text(span: timedelta) -> str:
    """As the format [h]:mm:ss shows it."""
    hours, rest = divmod(abs(span), timedelta(hours=1))
    return f"{'-' * (span.days < 0)}{hours:02}{_moment_text((datetime.min + rest).time())[2:]}"


TEXT_OF: dict[type, Callable[[Any], str]] = {
    str: str,
    Number: str.__str__,
    Padded: str.__str__,
    Fault: lambda fault: str(fault + ERROR_CELL),
    float: _float_text,
    int: str,
    bool: value_text,
    date: str,
    datetime: _moment_text,
    time: _moment_text,
    timedelta: _span_text,
}


def padding_styles(codes: Mapping[int, str], styles: Iterable[int]) -> dict[int, int]:
    """The width of each cell style that pads. `styles` gives their formats' ids, in the workbook's order."""
    widths = {id: len(found[1]) for id, code in codes.items() if (found := _PADDING.fullmatch(code))}
    return {style: widths[id] for style, id in enumerate(styles) if id in widths}


def padded(cell: object, width: int) -> object:
    """The cell with the zeros that its format shows before it, if it is a whole number that gets any."""
    if type(cell) is float and cell.is_integer():
        digits = str(int(cell))
    elif type(cell) in (int, Number):
        digits = str(cell)
    else:
        return cell
    gets_zeros = digits.isdigit() and len(digits) < width and len(digits) <= SURE_DIGITS
    return Padded(digits.zfill(width)) if gets_zeros else cell
