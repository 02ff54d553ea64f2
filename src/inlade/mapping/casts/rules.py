"""Gives each kind of value its cast rule: a parser that defines it, and a fast path that agrees."""

import re
from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from inlade.errors import CastError, counted
from inlade.mapping.casts import (
    datetimes,
    fast_datetimes,
    fast_paths,
    intervals,
    json_text,
    numbers,
    structures,
)
from inlade.mapping.casts.array_literals import array_literal, split_array
from inlade.mapping.casts.spelling import Spelling
from inlade.model.frozen import frozen
from inlade.model.tables import ColumnType, Kind, Structure

_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), "true")
_BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "off", "0"), "false")
_MOST_LABELS_SHOWN = 12
_UUID = re.compile(r"([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})")
_HEX = re.compile(r"[\\0]x[0-9a-f]*")


@frozen
class Rule:
    parse: Callable[[str, ColumnType, Spelling], str]
    # Casts the cells in common spellings, and gives null for those that it leaves to `parse`.
    # A kind with few distinct values needs none, as each is parsed only once.
    fast: Callable[[pa.Array, ColumnType, Spelling], pa.Array] | None = None
    keeps_spaces: bool = False
    may_be_empty: bool = False


def parse(cell: str, type: ColumnType, spelling: Spelling) -> str | None:
    """Return a cell's text form, or raise CastError. A blank cell is null if its kind has no empty value."""
    if "\0" in cell:
        raise CastError("has a NUL character")
    rule = RULES[type.kind]
    as_stored = spelling.stored is type.kind and type.kind in (Kind.JSON, Kind.OTHER)
    if not (rule.keeps_spaces or as_stored):
        cell = cell.strip()
    return rule.parse(cell, type, spelling) if cell or rule.may_be_empty else None


def element_of(type: ColumnType, spelling: Spelling) -> tuple[ColumnType, Spelling]:
    """Return an array's element type and spelling. Commas separate elements, so their numbers are plain."""
    element = type.element or ColumnType(Kind.OTHER, type.name)
    while element.kind is Kind.ARRAY and element.element:
        element = element.element
    return element, _with_plain_numbers(spelling)


def _parse_text(cell: str, type: ColumnType, spelling: Spelling) -> str:
    if type.padded:
        cell = cell.rstrip(" ")
    if type.length is not None and len(cell) > type.length:
        raise CastError(f"longer than {counted(type.length, 'character')}")
    return cell


def _parse_boolean(cell: str, type: ColumnType, spelling: Spelling) -> str:
    if value := _BOOLEANS.get(cell.lower()):
        return value
    if type.takes_integers and any(map(str.isdigit, cell)):
        number = numbers.parse_integer(cell, type, spelling)
        return _BOOLEANS.get(number, number)
    raise CastError("not true/false, yes/no, y/n, t/f, on/off or 1/0")


def _parse_enum(cell: str, type: ColumnType, spelling: Spelling) -> str:
    if cell in type.labels:
        return cell
    shown = ", ".join(type.labels[:_MOST_LABELS_SHOWN])
    more = len(type.labels) - _MOST_LABELS_SHOWN
    raise CastError(f"not one of {shown}" + (f" and {more} more" if more > 0 else ""))


def _parse_uuid(cell: str, type: ColumnType, spelling: Spelling) -> str:
    if cell[0] == "{" and cell[-1] == "}":
        cell = cell[1:-1]
    if match := _UUID.fullmatch(cell.lower()):
        return "-".join(match.groups())
    raise CastError("not a UUID")


def _parse_bytes(cell: str, type: ColumnType, spelling: Spelling) -> str:
    cell = cell.lower()
    if len(cell) % 2 or not _HEX.fullmatch(cell):
        raise CastError(r"not bytes; write \x or 0x, then two hex digits a byte")
    return r"\x" + cell[2:]


def _with_plain_numbers(spelling: Spelling) -> Spelling:
    return replace(spelling, decimal=".", thousands="", doubted="", has_affixes=False)


def _parse_other(cell: str, type: ColumnType, spelling: Spelling) -> str:
    """Cast each part here, as the server would use its own date order and zone, and would round."""
    if type.structure is None or not cell:
        return cell
    if type.structure is Structure.ZONED_TIME:
        return datetimes.parse_zoned_time(cell, type, spelling)
    plain = _with_plain_numbers(spelling)

    def fit(item: str, part: ColumnType) -> str:
        if spelling.stored is Kind.OTHER and part.name == "money":
            return item  # as a database wrote it, with its currency sign
        stored = part.kind if spelling.stored is Kind.OTHER else None
        if (text := parse(item, part, replace(plain, stored=stored) if stored else plain)) is None:
            raise CastError("blank; write nothing there for no value")
        return text

    return _STRUCTURES[type.structure](cell, type, fit)


def _parse_array(cell: str, type: ColumnType, spelling: Spelling) -> str:
    element, spelling = element_of(type, spelling)

    def fit(item: str) -> str:
        if (text := parse(item, element, spelling)) is None:
            raise CastError("empty; write NULL")
        return text

    return array_literal(split_array(cell, of_json=element.kind is Kind.JSON), fit)


_STRUCTURES = {
    Structure.RANGE: structures.parse_range,
    Structure.MULTIRANGE: structures.parse_multirange,
    Structure.COMPOSITE: structures.parse_composite,
}

RULES: dict[Kind, Rule] = {
    Kind.INTEGER: Rule(numbers.parse_integer, fast_paths.integers),
    Kind.DECIMAL: Rule(numbers.parse_decimal, fast_paths.decimals),
    Kind.FLOAT: Rule(numbers.parse_float, fast_paths.floats),
    Kind.TEXT: Rule(_parse_text, fast_paths.texts, keeps_spaces=True, may_be_empty=True),
    Kind.BOOLEAN: Rule(_parse_boolean),
    Kind.DATE: Rule(datetimes.parse_date, fast_datetimes.dates),
    Kind.TIME: Rule(datetimes.parse_time, fast_datetimes.times),
    Kind.TIMESTAMP: Rule(datetimes.parse_timestamp, fast_datetimes.timestamps),
    Kind.TIMESTAMPTZ: Rule(datetimes.parse_timestamp, fast_datetimes.timestamps),
    Kind.INTERVAL: Rule(intervals.parse_interval, fast_datetimes.intervals),
    Kind.UUID: Rule(_parse_uuid, fast_paths.uuids),
    Kind.JSON: Rule(json_text.parse_json),
    Kind.ENUM: Rule(_parse_enum, keeps_spaces=True, may_be_empty=True),
    Kind.ARRAY: Rule(_parse_array),
    Kind.BYTES: Rule(_parse_bytes, fast_paths.hex_bytes),
    Kind.OTHER: Rule(_parse_other, may_be_empty=True),
}
