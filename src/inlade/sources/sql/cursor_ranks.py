"""Converts cursor values of any type or spelling to ranks, which Arrow and DuckDB can compare."""

from contextlib import suppress
from datetime import timedelta
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from inlade.model import arrays
from inlade.sources.sql.cursors import (
    CODE,
    EPOCH,
    NUMBER,
    TIMESTAMP,
    parse_binary,
    parse_number,
    parse_timestamp,
)

_MICROS_IN = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_MICROS_IN_A_DAY = 86_400e6
_LONGEST_CODE = 64


def ranks(values: pa.Array, like: str) -> pa.Array:
    """Ranks that sort as the values do. A value of another kind than `like` has a null rank.

    Times and numbers become floats, so two that are very close may tie. They never swap.
    """
    if pa.types.is_large_string(values.type):
        values = values.cast(pa.string())
    if parse_timestamp(like):
        return _time_ranks(values)
    if parse_number(like) is not None:
        return _number_ranks(values)
    if parse_binary(like) is not None:
        return values if pa.types.is_binary(values.type) else pa.nulls(len(values), pa.binary())
    return pc.utf8_lpad(_null_unless_matching(values, CODE), _LONGEST_CODE)


@lru_cache(maxsize=16)
def rank(value: str) -> pa.Scalar:
    if (exact := parse_number(value)) is not None:
        return pa.scalar(float(exact), pa.float64())
    data = parse_binary(value)
    return ranks(arrays.strings([value]) if data is None else arrays.one_binary(data), value)[0]


def within(values: pa.Array, least: str | None, most: str | None, if_unknown: bool) -> pa.Array:
    """Whether each value is between `least` and `most`, inclusive. One with no rank gets `if_unknown`."""
    value_ranks = ranks(values, least or most or "")
    bounds = ((pc.greater_equal, least), (pc.less_equal, most))
    first, *others = (test(value_ranks, rank(bound)) for test, bound in bounds if bound is not None)
    return pc.fill_null(pc.and_(first, *others) if others else first, if_unknown)


def _time_ranks(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_date32(kind):
        return _scaled(values.view(pa.int32()), _MICROS_IN_A_DAY)
    if pa.types.is_timestamp(kind):
        return _scaled(values.view(pa.int64()), _MICROS_IN[kind.unit])
    for zone in (None, "UTC") if pa.types.is_string(kind) else ():
        with suppress(pa.ArrowInvalid):  # Arrow knows fewer spellings, and cannot mix zoned with plain
            values[:1].cast(pa.timestamp("us", zone))  # try one first, as failing on many is slow
            return _time_ranks(values.cast(pa.timestamp("us", zone)))
    coded = _null_unless_matching(values, TIMESTAMP).dictionary_encode()
    timestamps = map(parse_timestamp, coded.dictionary.to_pylist())
    micros = [(time.start - EPOCH) / timedelta(microseconds=1) if time else None for time in timestamps]
    return pa.array(micros, pa.float64()).take(coded.indices)


def _number_ranks(values: pa.Array) -> pa.Array:
    if pa.types.is_integer(values.type):
        return values.cast(pa.float64(), safe=False)
    if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        values = values.cast(pa.string())  # so that each has the rank of its text
    return _null_unless_matching(values, NUMBER + r"(?:e[+-]?[0-9]{1,2})?").cast(pa.float64())


def _scaled(ticks: pa.Array, micros: float) -> pa.Array:
    if micros < 1:  # drop nanoseconds, as the watermark does
        ticks, micros = pc.divide(ticks, arrays.integer(round(1 / micros))), 1
    return pc.multiply(ticks.cast(pa.float64(), safe=False), float(micros))


def _null_unless_matching(values: pa.Array, pattern: str) -> pa.Array:
    nothing = pa.nulls(len(values), pa.string())
    if not pa.types.is_string(values.type):
        return nothing
    return pc.if_else(pc.match_substring_regex(values, f"^(?:{pattern})$"), values, nothing)
