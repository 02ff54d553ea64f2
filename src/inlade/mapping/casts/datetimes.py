"""Reads dates, times and timestamps, and writes their text forms."""

import re
from datetime import date
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from inlade.errors import CastError, counted
from inlade.mapping.casts.date_formats import (
    CLOCK,
    FLAGS,
    MONTH_NAME,
    MONTHS,
    THEN_CLOCK,
    WEEKDAY,
    WEEKDAYS,
    DateFormat,
    Serial,
    compile_format,
)
from inlade.mapping.casts.serial_times import read_day_fraction, read_serial, serial_advice
from inlade.mapping.casts.spelling import Spelling
from inlade.mapping.casts.zones import (
    DAY,
    DAYS_IN_400_YEARS,
    OFFSET,
    find_zone,
    offset_at_instant,
    offset_at_wall_time,
    offset_seconds,
)
from inlade.messages import advice
from inlade.model.tables import ColumnType, Kind

NANOS = 10**9  # in a second

_EPOCH = date(1970, 1, 1).toordinal()
_NO_FORMAT = DateFormat(None, None, short_years=False)
_INFINITIES = {"infinity": "infinity", "+infinity": "infinity", "-infinity": "-infinity"}
_NEEDS_ZONE = advice("has no time zone, and the column has; give {timezone}")
_HAS_ZONE = advice("has a time zone, and the column has none; give {timezone}")
_SHORT_YEAR = advice("a two-digit year; give a {date_format} that has one")

_WEEKDAY = rf"(?:{WEEKDAY}\.?,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_ISO = rf"(?P<year>\d{{4}})-(?P<month>\d\d)-(?P<day>\d\d){THEN_CLOCK}(?P<bc> bc)?"
_NUMERIC = rf"{_WEEKDAY}(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<middle>\d\d?)(?P=mark) ?{_YEAR}{THEN_CLOCK}"
_SPELLINGS = (
    _NUMERIC,
    rf"{_WEEKDAY}(?P<year>\d{{4}})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?){THEN_CLOCK}",
    # Only these centuries, as 01051227 is more likely a day, a month and a slip than the year 105.
    rf"(?P<year>(?:1[89]|2\d|99)\d\d)(?P<month>\d\d)(?P<day>\d\d){THEN_CLOCK}",
    r"(?P<year>(?:1[89]|2\d|99)\d\d)(?P<month>\d\d)(?P<day>\d\d)[t ]?(?P<hour>\d\d)(?P<minute>\d\d)"
    rf"(?:(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?(?P<offset>{OFFSET})?",
    rf"{_WEEKDAY}{_DAY}(?:\.? |[-/.])?{MONTH_NAME}(?:\.?,? |[-/.])?{_YEAR}{THEN_CLOCK}",
    rf"{_WEEKDAY}{MONTH_NAME}(?:\.? |[-/]){_DAY}(?:, ?|[-/ ]){_YEAR}{THEN_CLOCK}",
    rf"{_WEEKDAY}(?P<year>\d{{4}})[-/ ]{MONTH_NAME}[-/ ]{_DAY}{THEN_CLOCK}",
)

_Fields = dict[str, str | None]


class _Timestamp(NamedTuple):
    days: int  # from 1970-01-01
    seconds: int  # into the day, up to 24:00:00
    fraction: str  # the digits of a second, without trailing zeros
    offset: int | None


def parse_date(cell: str, type: ColumnType, spelling: Spelling) -> str:
    if infinity := _INFINITIES.get(cell.lower()):
        return infinity
    parsed = _read(cell, type, spelling, "date")
    days, seconds = parsed.days, parsed.seconds
    if parsed.offset is not None:
        days, seconds = divmod(_in_columns_zone(days * DAY + seconds, parsed.offset, type, spelling), DAY)
    if seconds or parsed.fraction:
        raise CastError("has a time of day, and the column holds only dates")
    return date_text(days)


def parse_timestamp(cell: str, type: ColumnType, spelling: Spelling) -> str:
    if infinity := _INFINITIES.get(cell.lower()):
        return infinity
    parsed = _read(cell, type, spelling, "timestamp")
    nanos = _fitted_fraction(parsed.fraction, type, spelling)
    seconds = _in_columns_zone(parsed.days * DAY + parsed.seconds, parsed.offset, type, spelling)
    return timestamp_text(seconds * NANOS + nanos, zoned=type.kind is Kind.TIMESTAMPTZ)


def parse_time(cell: str, type: ColumnType, spelling: Spelling) -> str:
    seconds, fraction, offset = _read_clock(cell, spelling)
    if offset is not None:
        if spelling.timezone is None:
            raise CastError(_HAS_ZONE)
        fixed = find_zone(spelling.timezone).utcoffset(None)
        if fixed is None:
            raise CastError(advice("has a time zone but no date; give {timezone} as a fixed offset"))
        if shift := int(fixed.total_seconds()) - offset:
            seconds = (seconds + shift) % DAY
    return clock_text(seconds * NANOS + _fitted_fraction(fraction, type, spelling))


def parse_zoned_time(cell: str, type: ColumnType, spelling: Spelling) -> str:
    """A `timetz` keeps the offset that it is given."""
    seconds, fraction, offset = _read_clock(cell, spelling)
    if offset is None:
        if spelling.timezone is None:
            raise CastError(_NEEDS_ZONE)
        fixed = find_zone(spelling.timezone).utcoffset(None)
        if fixed is None:
            raise CastError(advice("has no time zone and no date; give {timezone} as a fixed offset"))
        offset = int(fixed.total_seconds())
    clock = clock_text(seconds * NANOS + _fitted_fraction(fraction, type, spelling))
    zone = clock_text(abs(offset) * NANOS).removesuffix(":00").removesuffix(":00")
    return f"{clock}{'-' if offset < 0 else '+'}{zone}"


def readings_by_order(cell: str) -> dict[str, _Timestamp]:
    """Return what a cell such as 3/4/2027 means in each order, dmy or mdy, that makes it a date."""
    readings = {}
    match = _compiled(_NUMERIC).fullmatch(" ".join(cell.split()))
    if match and len(match["year"]) == 4:
        for order in ("dmy", "mdy"):
            try:
                readings[order] = _to_timestamp(_ordered(match.groupdict(), order))
            except CastError:
                continue
    return readings


def format_of(spelling: Spelling) -> DateFormat:
    return _NO_FORMAT if spelling.date_format is None else compile_format(spelling.date_format)


def second_digits(type: ColumnType) -> int:
    return 6 if type.scale is None else min(type.scale, 9)


def too_fine(digits: int) -> CastError:
    if not digits:
        return CastError("has a fraction of a second")
    return CastError(f"more than {counted(digits, 'decimal place')} in the seconds")


def date_text(days: int, clock: str = "") -> str:
    cycles, days = divmod(days + _EPOCH - 1, DAYS_IN_400_YEARS)
    day = date.fromordinal(days + 1)
    year = day.year + 400 * cycles
    rest = f"-{day.month:02}-{day.day:02}{clock}"
    return f"{year:04}{rest}" if year > 0 else f"{1 - year:04}{rest} BC"


def clock_text(nanos: int) -> str:
    seconds, nanos = divmod(nanos, NANOS)
    whole = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{whole}.{nanos:09}".rstrip("0") if nanos else whole


def timestamp_text(nanos: int, *, zoned: bool) -> str:
    days, nanos = divmod(nanos, DAY * NANOS)
    return date_text(days, f" {clock_text(nanos)}{'+00' if zoned else ''}")


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Compiled on first use, as most loads never leave the fast path."""
    return re.compile(pattern, FLAGS)


def _read_clock(cell: str, spelling: Spelling) -> tuple[int, str, int | None]:
    cell = " ".join(cell.split())
    is_excel = format_of(spelling).serial is Serial.EXCEL
    if is_excel and (seconds := read_day_fraction(cell, spelling)) is not None:
        return int(seconds), _fraction_digits(seconds), None
    pattern = format_of(spelling).pattern
    match = pattern.fullmatch(cell) if pattern and "year" not in pattern.groupindex else None
    if not (match := match or _compiled(CLOCK).fullmatch(cell)):
        if re.fullmatch(r"0[.,][0-9]+", cell):
            raise CastError(advice("not a time of day; if it is a part of a day, give {date_format:excel}"))
        raise CastError("not a time of day")
    return _clock(match.groupdict())


def _read(cell: str, type: ColumnType, spelling: Spelling, noun: str) -> _Timestamp:
    cell = " ".join(cell.split())
    stated = format_of(spelling)
    if stated.serial and (time := read_serial(cell, stated.serial, spelling)):
        seconds, offset = time.seconds, None
        if stated.serial is not Serial.EXCEL:
            if type.kind is Kind.TIMESTAMPTZ or spelling.timezone is not None:
                offset = 0
            elif type.kind is Kind.DATE:
                seconds += time.offset  # the sender's midnight
        return _Timestamp(*divmod(seconds // 1, DAY), _fraction_digits(seconds), offset)
    # Under %Y-%d-%m, a cell that looks like ISO is not.
    swapped = stated.order == "ydm"
    if not (swapped and "-" in str(spelling.date_format)) and (match := _compiled(_ISO).fullmatch(cell)):
        return _to_timestamp(match.groupdict())
    if stated.pattern and "year" in stated.pattern.groupindex and (match := stated.pattern.fullmatch(cell)):
        return _to_timestamp(match.groupdict())
    for pattern in () if swapped else _SPELLINGS:
        if match := _compiled(pattern).fullmatch(cell):
            return _by_order(match.groupdict(), stated.order or spelling.order, stated.short_years)
    if hint := serial_advice(cell):
        raise CastError(f"a number, not a {noun}; " + hint)
    if spelling.typed:
        raise CastError(f"not a {noun} up to the year 9999")
    if spelling.date_format:
        raise CastError(advice("not a {} as {date_format} has it", noun))
    raise CastError(f"not a {noun} in a known spelling; " + advice("give {date_format}"))


def _fraction_digits(seconds: Fraction) -> str:
    return f"{int(seconds % 1 * 10**40):040}".rstrip("0")


def _by_order(fields: _Fields, order: str | None, short_years: bool) -> _Timestamp:
    if len(fields["year"] or "") == 2:
        if not short_years or order is None:
            raise CastError(_SHORT_YEAR)
        if order == "ymd":
            year = fields.get("first") or fields["day"]
            month = fields.get("middle") or fields["month"]
            return _to_timestamp(fields | {"year": year, "month": month, "day": fields["year"]})
    if "first" not in fields:
        return _to_timestamp(fields)
    if order in ("dmy", "mdy"):
        if int(_ordered(fields, order)["month"] or 0) > 12:
            raise CastError(f"not a date with the {'day' if order == 'dmy' else 'month'} first")
        return _to_timestamp(_ordered(fields, order))
    first, middle = int(fields["first"] or 0), int(fields["middle"] or 0)
    parsed = _to_timestamp(_ordered(fields, "dmy" if first > 12 else "mdy"))
    if first != middle and max(first, middle) <= 12:
        raise CastError(advice("day and month could be either way round; give {date_format}"))
    return parsed


def _ordered(fields: _Fields, order: str) -> _Fields:
    names = ("day", "month") if order == "dmy" else ("month", "day")
    return fields | {names[0]: fields["first"], names[1]: fields["middle"]}


def _to_timestamp(fields: _Fields) -> _Timestamp:
    written = fields["year"] or ""
    year = int(written)
    if len(written) <= 2:
        year += 1900 if year >= 69 else 2000  # the POSIX rule
    if year == 0:
        raise CastError("no such date")
    if fields.get("bc"):
        if year > 4713:
            raise CastError("before 4713 BC")
        year = 1 - year
    month = fields.get("month") or "1"
    cycles, year = divmod(year - 1, 400)
    try:
        day = date(year + 1, MONTHS.get(month.lower()) or int(month), int(fields.get("day") or 1))
        if yearday := fields.get("yearday"):
            day = date.fromordinal(day.toordinal() + int(yearday) - 1)
    except ValueError:
        raise CastError("no such date") from None
    if day.year != year + 1:
        raise CastError("no such date")
    if (weekday := fields.get("weekday")) and WEEKDAYS[weekday.lower()] != day.weekday():
        raise CastError("the weekday is not that of the date")
    return _Timestamp(day.toordinal() + cycles * DAYS_IN_400_YEARS - _EPOCH, *_clock(fields))


def _clock(fields: _Fields) -> tuple[int, str, int | None]:
    hour, minute = int(fields.get("hour") or 0), int(fields.get("minute") or 0)
    second = int(fields.get("second") or 0)
    fraction = (fields.get("fraction") or "").rstrip("0")
    if half := fields.get("half"):
        if not 1 <= hour <= 12:
            raise CastError("no such time of day")
        hour = hour % 12 + (12 if half in "pP" else 0)
    seconds = hour * 3600 + minute * 60 + second
    if minute > 59 or second > 59 or seconds + bool(fraction) > DAY:
        raise CastError("no such time of day")
    offset = fields.get("offset")
    return seconds, fraction, offset_seconds(offset) if offset else None


def _fitted_fraction(fraction: str, type: ColumnType, spelling: Spelling) -> int:
    """Return the fraction in nanoseconds, which is a whole second if it rounds up to one."""
    digits = second_digits(type)
    if len(fraction) > digits and not spelling.rounding:
        raise too_fine(digits)
    kept = int(fraction[:digits].ljust(digits, "0") or 0) + (fraction[digits : digits + 1] >= "5")
    return kept * int(10 ** (9 - digits))


def _in_columns_zone(seconds: int, offset: int | None, type: ColumnType, spelling: Spelling) -> int:
    """Seconds from 1970 as the column counts them: in UTC if it has a zone, else on the wall clock."""
    zoned = type.kind is Kind.TIMESTAMPTZ
    if zoned == (offset is not None):
        return seconds - (offset or 0)
    if spelling.timezone is None:
        raise CastError(_NEEDS_ZONE if zoned else _HAS_ZONE)
    zone = find_zone(spelling.timezone)
    if offset is None:
        return seconds - offset_at_wall_time(zone, seconds)
    return seconds - offset + offset_at_instant(zone, seconds - offset)
