"""Reads integers, decimals and floats, and rejects those that do not fit exactly."""

import math
import re
import unicodedata
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, ROUND_HALF_EVEN, ROUND_HALF_UP, Context, Decimal
from typing import NamedTuple

import pyarrow as pa

from inlade.errors import CastError, counted
from inlade.mapping.casts.spelling import GROUP_MARKS, Spelling
from inlade.messages import advice
from inlade.model.arrays import strings
from inlade.model.tables import ColumnType, Kind

# Passed to each operation, because the thread's own context keeps 28 digits and is the caller's to change.
EXACT = Context(MAX_PREC, ROUND_HALF_UP, MIN_EMIN, MAX_EMAX, traps=[])

# The most digits that PostgreSQL keeps before and after the point.
_MOST_WHOLE_DIGITS = 131_072
_MOST_PLACES = 16_383
_LONGEST = 150_000
_LARGEST_EXPONENT = 1000

_PLAIN_MARKS = str.maketrans(GROUP_MARKS | {"\u2212": "-"})
_UNGROUPED = re.compile(r"[+-]?(?:\d+(?:([.,])\d*)?|([.,])\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(
    r"(?P<whole>[+-]?[1-9](?:\d{0,2}(?P<group>[., '])\d{3}(?:(?P=group)\d{3})*|\d?(?:,\d\d)+,\d{3}))"
    r"(?:(?P<decimal>[.,])(?P<fraction>\d*))?",
    re.ASCII,
)
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "infinity": "Infinity"}

_AMBIGUOUS = advice("could have a decimal or a thousands mark; give {decimal} or {thousands}")


class Reading(NamedTuple):
    """One way to read a number."""

    plain: str  # without grouping, and with a point
    decimal: str | None  # the decimal mark that it shows, or implies by grouping with the other
    group: str | None


def readings(cell: str) -> list[Reading]:
    """Every way to read a cell: two for 1,234 and for 1.234, and otherwise one at most."""
    if not cell.isascii():
        cell = cell.translate(_PLAIN_MARKS)
    candidates = []
    if match := _UNGROUPED.fullmatch(cell):
        candidates.append(Reading(cell.replace(",", "."), match[1] or match[2], None))
    if (match := _GROUPED.fullmatch(cell)) and (group := match["group"] or ",") != match["decimal"]:
        plain = match["whole"].replace(group, "") + (f".{match['fraction']}" if match["fraction"] else "")
        candidates.append(Reading(plain, match["decimal"] or other_mark(group), group))
    return candidates


def other_mark(mark: str | None) -> str | None:
    return {".": ",", ",": "."}.get(mark or "")


def decimal_mark(spelling: Spelling) -> str | None:
    return spelling.decimal or other_mark(spelling.thousands)


def parse_integer(cell: str, type: ColumnType, spelling: Spelling) -> str:
    value = _value(cell, spelling, "not a whole number")
    whole = EXACT.to_integral_value(value)
    if whole != value and not spelling.rounding:
        raise CastError("not a whole number")
    limit = 1 << (type.bits - 1)
    if not -limit <= whole - limit * type.unsigned < limit:
        raise CastError(f"out of range for {'an unsigned' if type.unsigned else 'a'} {type.bits}-bit integer")
    _refuse_shortened(value)
    return str(int(whole))


def parse_decimal(cell: str, type: ColumnType, spelling: Spelling) -> str:
    # PostgreSQL's numeric holds these, but they are accepted only from a numeric column of a SQL source.
    not_finite = ("NaN",) if type.precision else ("NaN", "Infinity", "-Infinity")
    if spelling.stored is Kind.DECIMAL and type.has_nan and cell in not_finite:
        return cell
    value = _value(cell, spelling, "not a number")
    if not spelling.typed:
        _refuse_shortened(value)
    places = _places(value, type)
    fitted = EXACT.quantize(value, Decimal(f"1e{-places}"))
    if fitted != value and not spelling.rounding:
        raise CastError(_too_many_places(places))
    if type.held_as_float:
        fitted = _as_float_or_integer(fitted, spelling)
        fitted = EXACT.normalize(fitted) if type.scale is None else fitted  # a float keeps no zeros
    most = _MOST_WHOLE_DIGITS if type.precision is None else type.precision - (type.scale or 0)
    if fitted and fitted.adjusted() >= most:
        if most > 0:
            raise CastError(f"more than {counted(most, 'digit')} before the decimal point")
        raise CastError(f"not between -{Decimal(f'1e{most}'):f} and {Decimal(f'1e{most}'):f}")
    if type.scale is not None:
        fitted = EXACT.quantize(fitted, Decimal(f"1e{-max(type.scale, 0)}"))
    return f"{fitted if fitted else fitted.copy_abs():f}"


def parse_float(cell: str, type: ColumnType, spelling: Spelling) -> str:
    signed = cell.replace("\u2212", "-")
    if word := _NOT_FINITE.get((signed[1:] if signed[0] in "+-" else signed).lower()):
        if word == "NaN" and not type.has_nan:
            raise CastError("NaN, which the column cannot hold")
        return f"-{word}" if signed[0] == "-" and word != "NaN" else word
    value = _value(cell, spelling, "not a number")
    nearest, shortest = _nearest_real(value) if type.bits == 32 else (float(value), repr(float(value)))
    if math.isinf(nearest):
        raise CastError(f"too large for a {type.bits}-bit float")
    if value and not nearest:
        raise CastError(f"too close to zero for a {type.bits}-bit float")
    must_survive = type.bits == 32 or value == EXACT.to_integral_value(value)
    if must_survive and not spelling.rounding and Decimal(shortest) != value:
        printed = Context(len(value.as_tuple().digits), ROUND_HALF_EVEN, traps=[])
        if printed.create_decimal_from_float(nearest) != value:
            raise CastError(f"more digits than a {type.bits}-bit float holds")
    return shortest.removesuffix(".0")


def _value(cell: str, spelling: Spelling, otherwise: str) -> Decimal:
    if len(cell) > _LONGEST:
        raise CastError(f"longer than {_LONGEST} characters")
    plain = _choose_reading(cell, spelling, otherwise).plain
    exponent = plain.lower().partition("e")[2].lstrip("+-0")
    if len(exponent) > 4 or int(exponent or 0) > _LARGEST_EXPONENT:
        raise CastError(f"an exponent beyond {_LARGEST_EXPONENT}")
    return Decimal(plain)


def _choose_reading(cell: str, spelling: Spelling, otherwise: str) -> Reading:
    candidates = readings(cell)
    if not candidates:
        raise CastError(_why_no_number(cell) or otherwise)
    decimal = decimal_mark(spelling)
    if len(candidates) == 2 and str(candidates[0].decimal) in spelling.doubted:
        raise CastError(_AMBIGUOUS)
    candidates = [reading for reading in candidates if decimal is None or reading.decimal in (None, decimal)]
    if not candidates:
        raise CastError(f"not written with the column's decimal mark '{decimal}'; " + advice("see {decimal}"))
    if spelling.thousands is not None:
        candidates = [
            reading for reading in candidates if reading.group in (None, GROUP_MARKS.get(spelling.thousands))
        ]
        if not candidates:
            raise CastError(
                advice("not grouped with the column's thousands mark; see {thousands} and {decimal}")
            )
    if len(candidates) == 2 and candidates[0].decimal == ",":
        raise CastError(_AMBIGUOUS)
    return candidates[0]


def _why_no_number(cell: str) -> str | None:
    if len(cell) > 100 or not re.search("[0-9]", cell):
        return None
    if any(unicodedata.category(character) == "Sc" for character in cell):
        return "has a currency sign that cannot be read here; send the bare number"
    if "%" in cell:
        return "has a percent sign that cannot be read here; send the bare number"
    if cell[0] == "(" and cell[-1] == ")":
        return "in accounting brackets; write a minus sign"
    if re.fullmatch(r"[+-]?[0-9]+(?:[., '][0-9]+)+", cell.translate(_PLAIN_MARKS)):
        return "digits are not grouped in thousands"
    return None


def _refuse_shortened(value: Decimal) -> None:
    """Refuse 1.23457E+12, which is what a spreadsheet leaves of a long id, but not 1e3 or 1.5E+3."""
    _, digits, exponent = value.as_tuple()
    if int(exponent) <= 0 or len(digits) == 1:
        return
    # Spreadsheets shorten every number of twelve digits or more, so there 8.7E+12 is suspect too.
    if value.adjusted() >= 11 or any(digits[3:]):
        raise CastError("its last digits are lost to an exponent; send the number in full")


def _places(value: Decimal, type: ColumnType) -> int:
    """The places to keep: the column's or, where it sets none, as many of the cell's as fit."""
    if type.scale is not None:
        return type.scale
    most = _MOST_PLACES
    if type.precision is not None:
        most = type.precision - (max(value.adjusted() + 1, 0) if value else 0)
    return max(min(-int(value.as_tuple().exponent), most), 0)


def _too_many_places(places: int) -> str:
    if places > 0:
        return f"more than {counted(places, 'decimal place')}"
    return f"not a multiple of 1{'0' * -places}" if places else "not a whole number"


def _as_float_or_integer(value: Decimal, spelling: Spelling) -> Decimal:
    if -(2**63) <= value < 2**63 and value == EXACT.to_integral_value(value):
        return value
    held = Decimal(repr(float(value)))
    if held != value and not (spelling.rounding and held and held.is_finite()):
        raise CastError("more digits than the database keeps of a decimal")
    return held


def _nearest_real(value: Decimal) -> tuple[float, str]:
    """Return the nearest 32-bit float and its shortest text. Going through a double would round twice."""
    real = strings([str(value)]).cast(pa.float32())
    return real[0].as_py(), real.cast(pa.string())[0].as_py()
