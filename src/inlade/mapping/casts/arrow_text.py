"""Writes Arrow values of any type as exact text, with no regard to a target."""

from collections.abc import Callable
from decimal import Decimal
from itertools import islice
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from inlade.mapping.casts.datetimes import NANOS, date_text, timestamp_text
from inlade.mapping.casts.fast_datetimes import timestamp_texts, without_trailing_zeros
from inlade.mapping.casts.fast_paths import with_hyphens
from inlade.mapping.casts.intervals import interval_text
from inlade.mapping.casts.json_text import quoted
from inlade.mapping.casts.zones import DAY
from inlade.model.arrays import (
    content,
    integer,
    keep_where,
    map_distinct,
    rewrite_where,
    strings,
    to_hex,
    whole,
)

T = TypeVar("T")

_NANOS_IN = {"s": NANOS, "ms": 10**6, "us": 1000, "ns": 1}
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # 0001-01-01 and 9999-12-31, from 1970
_NOT_FINITE = {"nan": "NaN", "-nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_UUID, _JSON = "arrow.uuid", "arrow.json"


def as_text(values: pa.Array) -> pa.Array:
    """Each value in the text form of its own kind. Lists, structs and maps are written as JSON."""
    values = unwrapped(values)
    if pa.types.is_string(values.type):
        return values
    return next(write for applies, write in _WRITERS if applies(values.type))(values)


def unwrapped(values: pa.Array) -> pa.Array:
    """Return the values as one array, decoded, and with all strings in one layout."""
    values = whole(values)
    type = values.type
    if pa.types.is_dictionary(type):
        return unwrapped(values.dictionary).take(values.indices)
    if pa.types.is_run_end_encoded(type):
        return unwrapped(pc.run_end_decode(values))
    if _extension(type) == "arrow.bool8":
        return values.storage.cast(pa.bool_())
    if _extension(type) not in (None, _UUID, _JSON):
        return unwrapped(values.storage)
    if pa.types.is_large_string(type) or pa.types.is_string_view(type) or pa.types.is_null(type):
        return values.cast(pa.string())
    return values.cast(pa.binary()) if pa.types.is_binary_view(type) else values


def is_binary(type: pa.DataType) -> bool:
    types = pa.types
    return bool(types.is_binary(type) or types.is_large_binary(type) or types.is_fixed_size_binary(type))


def is_list(type: pa.DataType) -> bool:
    lists = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
    return isinstance(type, lists) and not pa.types.is_map(type)


def regroup(lists: pa.Array, items: list[T]) -> list[list[T] | None]:
    """Put the results for the items of `lists.flatten()` back into lists of the same lengths."""
    rest = iter(items)
    lengths = pc.list_value_length(lists).to_pylist()
    return [None if length is None else list(islice(rest, length)) for length in lengths]


def json_texts(values: pa.Array) -> list[str | None]:
    """Each value as JSON. NaN and Infinity are written bare, for the check of JSON to refuse."""
    values = unwrapped(values)
    type = values.type
    if is_list(type):
        return _enclosed("[", regroup(values, [item or "null" for item in json_texts(values.flatten())]), "]")
    if pa.types.is_map(type):
        entries = values.cast(pa.list_(pa.struct([type.key_field, type.item_field])))
        keys, items = entries.flatten().flatten()
        pairs = zip(as_text(keys).to_pylist(), json_texts(items), strict=True)
        return _enclosed("{", regroup(entries, [f"{quoted(k)}:{v or 'null'}" for k, v in pairs]), "}")
    if pa.types.is_struct(type):
        members = [
            [f"{key}:{item or 'null'}" for item in json_texts(field)]
            for key, field in zip(map(quoted, type.names), values.flatten(), strict=True)
        ]
        rows = zip(values.is_valid().to_pylist(), *members, strict=True)
        return _enclosed("{", [row if valid else None for valid, *row in rows], "}")
    if pa.types.is_union(type):
        return [json_texts(member)[0] for member in _union_members(values)]
    texts: list[str | None] = as_text(values).to_pylist()
    bare = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    if _extension(type) == _JSON or any(applies(type) for applies in bare):
        return texts
    return [None if text is None else quoted(text) for text in texts]


def _enclosed(opening: str, rows: list[list[str] | None], closing: str) -> list[str | None]:
    return [None if row is None else opening + ",".join(row) + closing for row in rows]


def _extension(type: pa.DataType) -> str | None:
    return type.extension_name if isinstance(type, pa.BaseExtensionType) else None


def _union_members(values: pa.Array) -> list[pa.Array]:
    return [pa.repeat(value.value, 1) if value.is_valid else pa.nulls(1) for value in values]


def _floats(values: pa.Array) -> pa.Array:
    if pa.types.is_float16(values.type):
        values = values.cast(pa.float32())
    texts = values.cast(pa.string())
    data = content(texts)
    single = pa.types.is_float32(values.type)
    if b"e" not in data and b"n" not in data and not single:
        return texts
    # From 2**24 on, a real's shortest digits may stop short of its units: 123456790 for 123456792.
    odd = pc.match_substring_regex(texts, r"[en]|^-?\d{8}" if single else "[en]")
    return rewrite_where(texts, odd, values, lambda value: _float_text(value, single))


def _float_text(value: float, single: bool) -> str:
    """The shortest digits: written out, unless that would take many zeros or show false ones."""
    shortest = repr(value)
    if shortest in _NOT_FINITE:
        return _NOT_FINITE[shortest]
    if single:
        shortest = strings([shortest]).cast(pa.float32()).cast(pa.string())[0].as_py()
    digits = Decimal(shortest.removesuffix(".0"))
    if not -7 <= digits.adjusted() < 21:
        return f"{digits:e}"
    if value.is_integer() and digits != int(value):
        mantissa, _, exponent = f"{digits:e}".partition("e")
        return f"{mantissa.rstrip('0').rstrip('.')}e{exponent}"
    return f"{digits:f}"


def _decimals(values: pa.Array) -> pa.Array:
    texts = values.cast(pa.string())
    if b"E" not in content(texts):
        return texts
    return rewrite_where(texts, pc.match_substring(texts, "E"), texts, lambda text: f"{Decimal(text):f}")


def _dates(values: pa.Array) -> pa.Array:
    if pa.types.is_date64(values.type):
        return pc.replace_substring(_timestamps(values.view(pa.timestamp("ms"))), " 00:00:00", "")
    days = values.view(pa.int32())
    usual = _between(days, _FIRST_DAY, _LAST_DAY)
    texts = keep_where(usual, values).cast(pa.string())
    return rewrite_where(texts, pc.invert(usual), days, lambda day: _infinity(day, 32) or date_text(day))


def _timestamps(values: pa.Array) -> pa.Array:
    unit, zoned = values.type.unit, values.type.tz is not None
    ticks, nanos = values.view(pa.int64()), _NANOS_IN[unit]
    a_day = DAY * NANOS // nanos
    # The first day of nanosecond timestamps is left to Python too, as its midnight overflows in Arrow.
    usual = _between(ticks, max(_FIRST_DAY * a_day, a_day - 2**63), min(_LAST_DAY * a_day, 2**63 - 2))
    texts = timestamp_texts(keep_where(usual, ticks).view(pa.timestamp(unit)), zoned=zoned)

    def write(tick: int) -> str:
        return _infinity(tick, 64) or timestamp_text(tick * nanos, zoned=zoned)

    return rewrite_where(texts, pc.invert(usual), ticks, write)


def _between(numbers: pa.Array, least: int, most: int) -> pa.Array:
    return pc.and_(pc.greater_equal(numbers, integer(least)), pc.less_equal(numbers, integer(most)))


def _infinity(number: int, bits: int) -> str | None:
    """DuckDB hands over its infinite dates and timestamps as the largest numbers."""
    if abs(number) < (1 << (bits - 1)) - 1:
        return None
    return "infinity" if number > 0 else "-infinity"


def _times(values: pa.Array) -> pa.Array:
    ticks = values.view(pa.int32() if pa.types.is_time32(values.type) else pa.int64())
    nanos = _NANOS_IN[values.type.unit]
    usual = _between(ticks, 0, DAY * NANOS // nanos - 1)  # Arrow cannot write 24:00:00
    texts = without_trailing_zeros(keep_where(usual, values))
    return rewrite_where(texts, pc.invert(usual), ticks, lambda tick: interval_text(0, 0, tick * nanos))


def _durations(values: pa.Array) -> pa.Array:
    nanos = _NANOS_IN[values.type.unit]
    return map_distinct(values.view(pa.int64()), lambda tick: interval_text(0, 0, tick * nanos))


def _intervals(values: pa.Array) -> pa.Array:
    return strings([None if parts is None else interval_text(*parts) for parts in values.to_pylist()])


_WRITERS: tuple[tuple[Callable[[pa.DataType], bool], Callable[[pa.Array], pa.Array]], ...] = (
    (lambda type: _extension(type) == _UUID, lambda values: with_hyphens(to_hex(values.storage))),
    (lambda type: _extension(type) == _JSON, lambda values: unwrapped(values.storage)),
    (pa.types.is_floating, _floats),
    (pa.types.is_decimal, _decimals),
    (pa.types.is_date, _dates),
    (pa.types.is_timestamp, _timestamps),
    (pa.types.is_time, _times),
    (pa.types.is_duration, _durations),
    (pa.types.is_interval, _intervals),
    (is_binary, lambda values: pc.binary_replace_slice(to_hex(values), 0, 0, "\\x")),
    (pa.types.is_union, lambda values: strings([as_text(one)[0].as_py() for one in _union_members(values)])),
    (pa.types.is_nested, lambda values: strings(json_texts(values))),
    (lambda type: True, lambda values: values.cast(pa.string())),  # integers and booleans
)
