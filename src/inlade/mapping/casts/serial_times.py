"""Reads times that are written as numbers: seconds or milliseconds since 1970, and a spreadsheet's days."""

import re
from fractions import Fraction
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import CastError
from inlade.mapping.casts.date_formats import Serial
from inlade.mapping.casts.spelling import Spelling
from inlade.mapping.casts.zones import DAY, offset_seconds
from inlade.messages import advice
from inlade.model.arrays import integer, keep_where
from inlade.model.feeds import CellTypes

_NUMBER = re.compile(r"(-?\d{1,20})(?:[.,](\d{1,30}))?(?:[eE]([+-]?\d\d?))?", re.ASCII)
_WRAPPED = re.compile(r"\\?/Date\((-?\d{1,20})([+-]\d{4})?\)\\?/", re.ASCII)  # as .NET and OData write JSON
_COMPACT = re.compile(r"(?:1[89]|2\d|99)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\d{6})?")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")

_FIRST, _END = -62_135_596_800, 253_402_300_800  # seconds from 1970 to the years 1 and 10000
_EXCEL_1970 = 25_569
_FALSE_LEAP_DAY = 60  # Excel counts a 29 February 1900

# The numbers that each format has for the years around ours.
_USUAL = {
    Serial.EXCEL: (10**4, 10**5),
    Serial.SECONDS: (10**8, 10**10),
    Serial.MILLISECONDS: (10**10, 10**15),
}
_ADVICE = {
    Serial.EXCEL: advice("if it is a spreadsheet's count of days, give {date_format:excel}"),
    Serial.SECONDS: advice("if it is seconds since 1970, give {date_format:epoch}"),
    Serial.MILLISECONDS: advice("if it is milliseconds since 1970, give {date_format:epoch-ms}"),
}


class SerialTime(NamedTuple):
    seconds: Fraction  # from 1970: in UTC or, for a spreadsheet, on the wall clock
    offset: int = 0  # of the zone in which it was written


def read_serial(cell: str, serial: Serial, spelling: Spelling) -> SerialTime | None:
    """Return None for a cell that is left to the other spellings, which a feed may have beside these."""
    if (wrapped := _WRAPPED.fullmatch(cell)) and serial is not Serial.EXCEL:
        return SerialTime(_in_calendar(Fraction(int(wrapped[1]), 1000)), offset_seconds(wrapped[2] or ""))
    if (number := _number(cell, spelling)) is None:
        return None
    if _COMPACT.fullmatch(cell):
        if len(cell) > 8 or serial is Serial.EXCEL:
            return None
        raise CastError(advice("may be a date or a time in 1970; give its column its own {date_format}"))
    value, step = number
    if serial is Serial.EXCEL:
        return SerialTime(_from_days(value, step))
    seconds = value if serial is Serial.SECONDS else value / 1000
    # The first and last days stand for "always" and "never".
    is_limit = _FIRST <= seconds < _FIRST + 2 * DAY or _END - 2 * DAY <= seconds < _END
    is_near_1970 = _usual_format(value) not in (None, serial) and 0 < seconds < 50 * DAY
    if is_near_1970:
        raise CastError(_with_advice("would be in the first weeks of 1970", _usual_format(value)))
    if not (is_limit or -(10**10) < seconds < 10**11):
        likely = Serial.MILLISECONDS if serial is Serial.SECONDS and abs(value) < 10**15 else None
        raise CastError(_with_advice("too far from 1970", likely))
    return SerialTime(seconds)


def read_day_fraction(cell: str, spelling: Spelling) -> Fraction | None:
    """Return the seconds into the day, for a spreadsheet's time such as 0.75."""
    number = _number(cell, spelling)
    return _rounded_seconds(*number) if number and 0 <= number[0] <= 1 else None


def serial_advice(cell: str) -> str | None:
    """Name the format that would read a cell, if it is a number."""
    if _WRAPPED.fullmatch(cell):
        return _ADVICE[Serial.MILLISECONDS]
    if not _NUMBER.fullmatch(cell):
        return None
    size = abs(Fraction(cell.replace(",", ".")))
    likely = Serial.EXCEL if size < 10**5 else _usual_format(size) or Serial.SECONDS
    return _ADVICE[likely]


def usual_millis(cells: pa.Array, serial: Serial) -> pa.Array:
    """The milliseconds from 1970 of the cells in the format's usual spelling, and null for the others."""
    if serial is not Serial.EXCEL:
        digits, factor = (10, 1000) if serial is Serial.SECONDS else (13, 1)
        is_usual = pc.match_substring_regex(cells, rf"^[1-9]\d{{{digits - 2},{digits - 1}}}$")
        return pc.multiply(keep_where(is_usual, cells).cast(pa.int64()), integer(factor))
    parts = pc.extract_regex(cells, r"^(?P<days>[1-9]\d{4})(?:[.,](?P<fraction>\d{1,15}))?$")
    days, fraction = pc.struct_field(parts, 0).cast(pa.int64()), pc.struct_field(parts, 1)
    # As `_rounded_seconds` does it, in ticks of 10**-13 seconds.
    ticks = pc.multiply(pc.ascii_rpad(fraction, 15, "0").cast(pa.int64()), integer(864))
    step = pc.multiply(
        pc.power(integer(10), pc.subtract(integer(15), pc.binary_length(fraction))), integer(864)
    )
    seconds, millis = (
        pc.divide(pc.add(ticks, integer(unit // 2)), integer(unit)) for unit in (10**13, 10**10)
    )
    is_whole = pc.less(pc.abs(pc.subtract(pc.multiply(seconds, integer(10**13)), ticks)), step)
    millis = pc.if_else(is_whole, pc.multiply(seconds, integer(1000)), millis)
    return pc.add(pc.multiply(pc.subtract(days, integer(_EXCEL_1970)), integer(DAY * 1000)), millis)


def _number(cell: str, spelling: Spelling) -> tuple[Fraction, Fraction] | None:
    """Return a number, and the worth of its last digit."""
    if not (match := _NUMBER.fullmatch(cell)):
        return None
    places = len(match[2] or "") - int(match[3] or 0)
    if not (spelling.typed or CellTypes.NUMBER in spelling.held):
        if places < 0:
            raise CastError("its last digits are lost to an exponent; send the number in full")
        if _GROUPED.fullmatch(cell):
            raise CastError("could have a decimal or a thousands mark; write it without grouping")
    return Fraction(cell.replace(",", ".")), Fraction(10) ** -places


def _from_days(days: Fraction, step: Fraction) -> Fraction:
    if days < 1:
        raise CastError("before 1900, where a spreadsheet's days begin")
    if int(days) == _FALSE_LEAP_DAY:
        raise CastError("29 February 1900, which only spreadsheets have")
    seconds = _rounded_seconds(days + (days < _FALSE_LEAP_DAY) - _EXCEL_1970, step)
    if seconds >= _END:
        raise CastError(_with_advice("after the year 9999", _usual_format(days)))
    return seconds


def _rounded_seconds(days: Fraction, step: Fraction) -> Fraction:
    """A third of a day has no exact digits. Take the whole second that they may stand for, if there is one.

    Otherwise take the nearest millisecond, which is the finest that a spreadsheet shows.
    """
    seconds, half = days * DAY, Fraction(1, 2)
    whole = (seconds + half) // 1
    return (
        Fraction(whole) if abs(whole - seconds) < step * DAY else Fraction((seconds * 1000 + half) // 1, 1000)
    )


def _in_calendar(seconds: Fraction) -> Fraction:
    if not _FIRST <= seconds < _END:
        raise CastError("not in the years 1 to 9999")
    return seconds


def _usual_format(value: Fraction) -> Serial | None:
    return next((serial for serial, (least, end) in _USUAL.items() if least <= value < end), None)


def _with_advice(reason: str, likely: Serial | None) -> str:
    return f"{reason}; " + _ADVICE[likely] if likely else reason
