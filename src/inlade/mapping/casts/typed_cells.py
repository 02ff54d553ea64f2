"""Casts a column in which a workbook or JSON had numbers or booleans among text, each by its type."""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.mapping.casts.spelling import Spelling
from inlade.model.arrays import keep_where, map_distinct
from inlade.model.feeds import CellTypes
from inlade.model.tables import ColumnType, Kind

Outcome = tuple[pa.Array, pa.Array | None]  # the text forms, and the reasons if any cell does not fit
Cast = Callable[[pa.Array, ColumnType, Spelling], Outcome]

_PLAIN = r"^-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?$"
_PERCENTAGE = r"^-?[0-9]+(?:\.[0-9]+)?%$"
_MONEY = r"^-?[0-9]+(?:\.[0-9]+)? [^\s0-9.,]+$"
_GROUPED_MONEY = r"^-?[1-9][0-9]{0,2}\.[0-9]{3} "  # always text: a number cell gets a fourth place
_GROUPED = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}%?$"


def are_numbers(cells: pa.Array, held: CellTypes) -> pa.Array:
    """Return a mask of the cells that read as the same number under any options, unlike 1.234."""
    plain = pc.match_substring_regex(
        cells, f"{_PLAIN}|{_PERCENTAGE}" if CellTypes.PERCENT in held else _PLAIN
    )
    if CellTypes.GROUPED in held:
        plain = pc.and_not(plain, pc.match_substring_regex(cells, _GROUPED))
    if CellTypes.CURRENCY in held:
        is_money = pc.match_substring_regex(cells, _MONEY)
        plain = pc.or_(plain, pc.and_not(is_money, pc.match_substring_regex(cells, _GROUPED_MONEY)))
    return plain.fill_null(False)


def cast_held(cells: pa.Array, type: ColumnType, spelling: Spelling, cast: Cast) -> Outcome:
    held, for_text = spelling.held, replace(spelling, held=CellTypes(0))
    if CellTypes.BOOLEAN in held:
        cells = pc.if_else(pc.equal(cells, "true"), "1", pc.if_else(pc.equal(cells, "false"), "0", cells))
    if CellTypes.NUMBER not in held:
        return cast(cells, type, for_text)
    typed = are_numbers(cells, held)
    for_numbers = Spelling(".", "", rounding=spelling.rounding, typed=CellTypes.FLOAT not in held)
    # A workbook stores a percentage as a fraction, and only under `points` does it arrive with its sign.
    is_on_scale = CellTypes.FLOAT in held and spelling.percent == "fraction"
    if held & (CellTypes.PERCENT | CellTypes.CURRENCY) or (spelling.has_percent_signs and not is_on_scale):
        for_numbers = replace(
            for_numbers,
            percent=spelling.percent,
            currency=spelling.currency,
            found_currency=spelling.found_currency,
            has_affixes=True,
            has_percent_signs=spelling.has_percent_signs,
            interface=spelling.interface,
        )
    numbers = keep_where(typed, cells)
    texts, reasons = cast(numbers, type, for_numbers)
    if reasons is not None and CellTypes.FLOAT in held and type.kind is not Kind.FLOAT:
        shown = map_distinct(keep_where(reasons.is_valid(), numbers), _as_shown)
        texts, reasons = cast(pc.coalesce(shown, numbers), type, for_numbers)
    if typed.true_count + cells.null_count == len(cells):
        return texts, reasons
    # Where the text groups with points, 1.234 may be a number or a text.
    if CellTypes.GROUPED in held and (for_text.decimal == "," or for_text.thousands == "."):
        for_text = replace(for_text, doubted=for_text.doubted + ".")
    others, other_reasons = cast(keep_where(pc.invert(typed), cells), type, for_text)
    all_reasons = [part for part in (reasons, other_reasons) if part is not None]
    return pc.coalesce(texts, others), pc.coalesce(*all_reasons) if all_reasons else None


def _as_shown(number: str) -> str:
    """Round to the 15 digits that a spreadsheet shows: it stores 0.1 + 0.2 as 0.30000000000000004."""
    is_fraction = "." in number and number[-1].isdigit()
    return f"{float(number):.15g}" if is_fraction and abs(float(number)) < 10**13 else number
