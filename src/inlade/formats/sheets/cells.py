"""The types that workbook readers return, and the exact text of a cell."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Context, Decimal
from typing import Any, NamedTuple, Protocol

from inlade.errors import FeedError
from inlade.formats.value_text import hours_text, value_text
from inlade.model.currencies import currency_of, is_also_unit
from inlade.model.feeds import ERROR_CELL, LOOKS_GROUPED

EXACT_DIGITS = 15  # a spreadsheet keeps no more of a number
MAX_CELLS = 50_000_000
_ALWAYS_ALLOWED_CELLS = 2_000_000
_MAX_SPARSENESS = 50  # cells in the rectangle for each filled one

# A number format such as 00000, the one kind that is part of a value. A locale may precede it, and spacing
# or sections for negative numbers may follow.
_PADDING = re.compile(r"(?:\[\$-[0-9A-Fa-f]+\])?(0{2,255})(?:_.)?(?:;.*)?")

PERCENT = -1  # in place of a width: the format shows a percentage
_BUILT_IN_PERCENT = {9: "0%", 10: "0.00%"}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')  # where a % is only shown, and does not scale the number
_BUILT_IN_CURRENCY = dict.fromkeys((5, 6, 7, 8, 42, 44), "$0")
_CURRENCY_TAG = re.compile(r"\[\$([^]-]+)")  # as in [$€-407]
_UNSHOWN = re.compile(r'\[[^]]*]|[_*].|["\\]')
_WORD = re.compile(r"[^\s0#?,;()+@.-]+")

Styles = dict[int, int | str]  # by cell style: the width that it pads to, PERCENT, or its currency
Currencies = dict[int, dict[int, str]]  # by row and column


class Number(str):
    """A number with all the digits that the file has."""


class Padded(str):
    """A whole number with the leading zeros that its format shows."""


class Percentage(str):
    """A number as its format shows it, with a percent sign, but with all of its digits."""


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
    merges: dict[int, list[Merge]]  # by their first row; complete for a row once it has been yielded
    totals: frozenset[int] = frozenset()  # the rows that the workbook marks as totals
    # These two are complete once all rows have been yielded. Finding the cells may cost another scan.
    currencies: Collection[str] = ()  # those that the number formats show
    currency_cells: Callable[[], Currencies] = dict


class Book(Protocol):
    sheets: dict[str, bool]  # in order, each with whether it is visible

    def sheet(self, name: str) -> Sheet: ...


def check_extent(rows: int, columns: int, filled: int, where: str) -> None:
    """Refuse a huge or sparse sheet. It is held as a rectangle, so one far cell can cost gigabytes."""
    if rows * columns > max(_ALWAYS_ALLOWED_CELLS, min(MAX_CELLS, filled * _MAX_SPARSENESS)):
        raise FeedError(
            f"{where} spans {rows:,} rows and {columns:,} columns. The limit is {MAX_CELLS:,} cells, and "
            f"past {_ALWAYS_ALLOWED_CELLS:,} one in {_MAX_SPARSENESS} must be filled. "
            "Delete the stray cells, or save it as CSV."
        )


def _float_text(number: float) -> str:
    """Past 2**53 a float's last digits are unknown, so it is written with an exponent."""
    if abs(number) >= 2**53:
        return f"{Decimal(repr(number)).normalize():e}"
    return str(int(number)) if number.is_integer() else value_text(Decimal(repr(number)))


def _time_text(value: datetime | time) -> str:
    return str(value).rstrip("0") if value.microsecond else str(value)


TEXT_OF: dict[type, Callable[[Any], str]] = {
    str: str,
    Number: str.__str__,
    Padded: str.__str__,
    Percentage: str.__str__,
    Fault: lambda fault: str(fault + ERROR_CELL),
    float: _float_text,
    int: str,
    bool: value_text,
    date: str,
    datetime: _time_text,
    time: _time_text,
    timedelta: hours_text,
}


def padding_styles(codes: Mapping[int, str], styles: Iterable[int]) -> Styles:
    """What each cell style adds to a number. `styles` lists their format ids."""
    widths: Styles = {
        id: currency for id, code in {**_BUILT_IN_CURRENCY, **codes}.items() if (currency := _currency(code))
    }
    widths |= {id: len(match[1]) for id, code in codes.items() if (match := _PADDING.fullmatch(code))}
    widths |= {
        id: PERCENT for id, code in {**_BUILT_IN_PERCENT, **codes}.items() if "%" in _LITERAL.sub("", code)
    }
    return {style: widths[id] for style, id in enumerate(styles) if id in widths}


def _currency(code: str) -> str | None:
    if tag := _CURRENCY_TAG.search(code):
        return currency_of(tag[1].strip())
    words = _WORD.findall(_UNSHOWN.sub("", code))
    return next(filter(None, (currency_of(word) for word in words if not is_also_unit(word))), None)


def currencies_in(widths: Styles) -> set[str]:
    return {width for width in widths.values() if isinstance(width, str)}


def wanted_styles(widths: Styles, percent_signs: bool, currencies: bool) -> Styles:
    """Finding a style's cells takes time, so percentages and currencies are found only on demand."""
    return {
        style: width
        for style, width in widths.items()
        if (currencies if isinstance(width, str) else percent_signs or width != PERCENT)
    }


def percentage(cell: object) -> object:
    """Write 0.125 as 12.5%. Cells that are no numbers are unchanged."""
    if type(cell) not in (float, int, Number):
        return cell
    shown = Context(EXACT_DIGITS, traps=[])
    digits = f"{shown.normalize(shown.scaleb(Decimal(str(cell)), 2)):f}"
    # 1.125 could be taken for a grouped number.
    return Percentage(f"{digits}0%" if LOOKS_GROUPED.match(digits) else f"{digits}%")


def padded(cell: object, width: int) -> object:
    """Give a whole number the leading zeros that its format shows. Other cells are unchanged."""
    if type(cell) is float and cell.is_integer():
        digits = str(int(cell))
    elif type(cell) in (int, Number):
        digits = str(cell)
    else:
        return cell
    gets_zeros = digits.isdigit() and len(digits) < width and len(digits) <= EXACT_DIGITS
    return Padded(digits.zfill(width)) if gets_zeros else cell
