"""Casts whole arrays of dates, times, timestamps and intervals in their common spellings.

Each function gives null for a cell that it leaves to the parser. The patterns admit only dates that
exist, because one that Arrow cannot read would fail the whole array.
"""

from datetime import tzinfo
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from inlade.mapping.casts.date_formats import Serial
from inlade.mapping.casts.datetimes import format_of, second_digits
from inlade.mapping.casts.fast_paths import matching
from inlade.mapping.casts.serial_times import usual_millis
from inlade.mapping.casts.spelling import Spelling
from inlade.mapping.casts.zones import DAY, find_zone, offset_at_instant
from inlade.model.arrays import concat, content, integer, integers, slice_bytes, string
from inlade.model.tables import ColumnType, Kind

_MICROS = 10**6
_DAY_OF_ANY_YEAR = (
    r"(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
)
_LEAP_YEAR = r"[12]\d(?:0[48]|[2468][048]|[13579][26])|2000"
_DATE = rf"(?:[12]\d{{3}}-(?:{_DAY_OF_ANY_YEAR})|(?:{_LEAP_YEAR})-02-29)"
_HOUR = r"(?:[01]\d|2[0-3])"
_OFFSET = r"(?:Z|[+-](?:0\d|1[0-5])(?::?[0-5]\d)?)"


def dates(cells: pa.Array, type: ColumnType, spelling: Spelling) -> pa.Array:
    cells = matching(_year_first(cells, spelling), rf"{_DATE}(?:[T ]00:00:00)?")
    return slice_bytes(cells, 0, 10) if b":" in content(cells) else cells


def times(cells: pa.Array, type: ColumnType, spelling: Spelling) -> pa.Array:
    if spelling.date_format:
        return pa.nulls(len(cells), pa.string())
    return matching(cells, rf"{_HOUR}:[0-5]\d:[0-5]\d{_trimmed_fraction(type)}")


def intervals(cells: pa.Array, type: ColumnType, spelling: Spelling) -> pa.Array:
    return matching(cells, rf"(?:0\d|[1-9]\d{{1,6}}):[0-5]\d:[0-5]\d{_trimmed_fraction(type)}")


def timestamps(cells: pa.Array, type: ColumnType, spelling: Spelling) -> pa.Array:
    zoned = type.kind is Kind.TIMESTAMPTZ
    cells = _year_first(cells, spelling)
    if serial := format_of(spelling).serial:
        written = without_trailing_zeros(usual_millis(cells, serial).view(pa.timestamp("ms")))
        is_instant = serial is not Serial.EXCEL and (zoned or spelling.timezone is not None)
        cells = pc.coalesce(concat(written, "+00") if is_instant else written, cells)
    finished = rf"{_DATE} {_HOUR}:[0-5]\d:[0-5]\d{_trimmed_fraction(type)}" + (r"\+00" if zoned else "")
    # A few cells first, so that other spellings do not pay for this check.
    if all(matching(some, finished).null_count == some.null_count for some in (cells[:20], cells)):
        return cells
    micros = _micros(cells, type, zoned=zoned)
    if spelling.timezone is not None and micros.null_count > cells.null_count:
        crossing = _micros(cells, type, zoned=not zoned)
        offsets = _steady_offsets(crossing, find_zone(spelling.timezone))
        micros = pc.coalesce(micros, (pc.subtract if zoned else pc.add)(crossing, offsets))
    return timestamp_texts(micros.view(pa.timestamp("us")), zoned=zoned)


def timestamp_texts(stamps: pa.Array, *, zoned: bool) -> pa.Array:
    """The text forms of zoneless timestamps from the years 1 to 9999."""
    texts = without_trailing_zeros(stamps)
    return concat(texts, "+00") if zoned else texts


def without_trailing_zeros(values: pa.Array) -> pa.Array:
    texts = values.cast(pa.string())
    return texts if values.type.unit == "s" else pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")


def _trimmed_fraction(type: ColumnType) -> str:
    digits = second_digits(type)
    return rf"(?:\.\d{{0,{digits - 1}}}[1-9])?" if digits else ""


def _micros(cells: pa.Array, type: ColumnType, *, zoned: bool) -> pa.Array:
    digits = min(second_digits(type), 6)
    fraction = rf"(?:\.\d{{1,{digits}}}0{{0,{6 - digits}}})?" if digits else r"(?:\.0{1,6})?"
    clock = rf"[T ]{_HOUR}:[0-5]\d(?::[0-5]\d{fraction})?"
    cells = matching(cells, f"{_DATE}{clock}{_OFFSET}" if zoned else f"{_DATE}(?:{clock})?")
    return cells.cast(pa.timestamp("us", "UTC" if zoned else None)).view(pa.int64())


def _steady_offsets(micros: pa.Array, zone: tzinfo) -> pa.Array:
    """Return the zone's offset for each time, or null near a change of the clocks.

    Arrow's own conversion is not used, as it may read other zone data than the parser does.
    """
    days = pc.divide(micros, integer(DAY * _MICROS)).dictionary_encode()
    offsets = [_steady_offset(zone, day) for day in days.dictionary.to_pylist()]
    return integers(offsets).take(days.indices)


@lru_cache(maxsize=50_000)
def _steady_offset(zone: tzinfo, day: int) -> int | None:
    # Two days each way: one for the offset itself, and one as days before 1970 are rounded up.
    offsets = {offset_at_instant(zone, near * DAY) for near in range(day - 2, day + 3)}
    return offsets.pop() * _MICROS if len(offsets) == 1 else None


def _year_first(cells: pa.Array, spelling: Spelling) -> pa.Array:
    """The cells, with 31/12/2027 turned into 2027-12-31 where the order is known."""
    order = format_of(spelling).order or spelling.order
    if order == "ydm":
        return pa.nulls(len(cells), pa.string())
    if order not in ("dmy", "mdy"):
        return cells
    turned = matching(cells, r"\d\d(?:/\d\d/|\.\d\d\.|-\d\d-)\d{4}(?: \d\d:\d\d(?::\d\d(?:\.\d+)?)?)?")
    first, middle = slice_bytes(turned, 0, 2), slice_bytes(turned, 3, 5)
    month, day = (middle, first) if order == "dmy" else (first, middle)
    day_and_clock = concat(day, pc.binary_replace_slice(turned, 0, 10, ""))
    turned = pc.binary_join_element_wise(slice_bytes(turned, 6, 10), month, day_and_clock, string("-"))
    return pc.coalesce(turned, cells)
