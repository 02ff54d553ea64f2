"""Rewrites times and UUIDs from their text forms into the style of their column."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.mapping.casts.arrow_text import is_binary, unwrapped
from inlade.mapping.casts.spelling import Spelling
from inlade.mapping.casts.typed_cells import Cast, Outcome
from inlade.model.arrays import concat, integer, keep_where, map_distinct, slice_bytes, string
from inlade.model.tables import ColumnType, Epoch, Field, Kind, TimeStyle, UuidStyle
from inlade.model.values import FOREIGN

_TIMES = (Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)
_UUID = ColumnType(Kind.UUID, "uuid")


def cast_in_style(values: pa.Array, type: ColumnType, spelling: Spelling, cast: Cast) -> Outcome:
    """Cast each value to the text that a fetch gives once it is stored."""
    style, plain = type.style, replace(type, style=None)
    if isinstance(style, UuidStyle):
        if type.kind is Kind.TEXT:
            return _cast_text(unwrapped(values), plain, style, spelling, cast)
        uuids, reasons = cast(values, plain, spelling)
        return _uuids(uuids, style), reasons
    if style is None or type.kind not in _TIMES:
        return cast(values, plain, spelling)
    if style.utc and type.kind is Kind.TIMESTAMP:
        plain = replace(plain, kind=Kind.TIMESTAMPTZ)
        if spelling.timezone is None and not style.has_offsets:
            spelling = replace(spelling, timezone="UTC")
    if style.epoch:
        plain = replace(plain, scale=style.digits)
    texts, reasons = cast(values, plain, spelling)
    styled = _styled_times(texts, plain.kind, style)
    if styled.null_count == texts.null_count:
        return styled, reasons
    lost = pc.and_(styled.is_null(), texts.is_valid())
    out_of_range = keep_where(lost, pa.repeat(string("not in the years 1 to 9999"), len(texts)))
    return styled, out_of_range if reasons is None else pc.coalesce(reasons, out_of_range)


def clock_type(type: ColumnType) -> ColumnType:
    """Return the type, with its digits, in which a column takes the current time."""
    style = type.style
    if not isinstance(style, TimeStyle) or type.kind not in _TIMES:
        return type
    kind = Kind.TIMESTAMPTZ if style.utc and type.kind is Kind.TIMESTAMP else type.kind
    return replace(type, kind=kind, scale=6 if style.digits is None else min(style.digits, 6))


def _styled_times(texts: pa.Array, kind: Kind, style: TimeStyle) -> pa.Array:
    """Rewrite times in the style. A value that the style cannot hold becomes null."""
    if texts.null_count == len(texts) or (kind is Kind.DATE and style.shortest is Field.DAY):
        return texts
    if kind is Kind.TIME:
        return _clocks(texts, style)
    # Not `infinity`, a year of five digits, or one BC.
    is_usual = pc.and_not(pc.equal(slice_bytes(texts, 4, 5), string("-")), pc.ends_with(texts, "BC"))
    stamps = keep_where(is_usual, texts)
    if kind is Kind.DATE:
        stamps = concat(stamps, " 00:00:00")
    elif kind is Kind.TIMESTAMPTZ:
        stamps = slice_bytes(stamps, 0, -len("+00"))
    if style.epoch:
        return _numbers(stamps, style.epoch)
    days, clocks = slice_bytes(stamps, 0, 10), slice_bytes(stamps, 11, 64)
    styled = concat(days, style.separator, _clocks(clocks, style), style.suffix)
    if style.shortest is Field.DAY:
        styled = pc.if_else(pc.equal(clocks, string("00:00:00")), days, styled)
    return pc.coalesce(styled, texts)


def _clocks(clocks: pa.Array, style: TimeStyle) -> pa.Array:
    is_whole = pc.equal(pc.binary_length(clocks), integer(len("00:00:00")))
    whole = clocks
    if style.shortest is Field.FRACTION:
        whole = concat(clocks, "." + "0" * (style.digits or 1))
    elif style.shortest is Field.MINUTE:
        whole = pc.if_else(pc.ends_with(clocks, ":00"), slice_bytes(clocks, 0, 5), clocks)
    # Digits beyond the column's usual number are kept.
    padded = pc.ascii_rpad(clocks, len("00:00:00.") + (style.digits or 0), "0")
    return pc.if_else(is_whole, whole, padded)


def _numbers(stamps: pa.Array, epoch: Epoch) -> pa.Array:
    micros = pc.add(stamps.cast(pa.timestamp("us")).cast(pa.int64()), integer(epoch.start))
    counts = pc.divide(micros, integer(epoch.unit))
    if not pc.not_equal(pc.multiply(counts, integer(epoch.unit)), micros).true_count:
        return concat(FOREIGN + "i", counts.cast(pa.string()))

    def number(value: int | None) -> str:
        count, rest = divmod(value or 0, epoch.unit)
        return f"{FOREIGN}r{(value or 0) / epoch.unit!r}" if rest else f"{FOREIGN}i{count}"

    return map_distinct(micros, number)


def _cast_text(
    values: pa.Array, type: ColumnType, style: UuidStyle, spelling: Spelling, cast: Cast
) -> Outcome:
    """Cast for a column such as char(32). A cell that is no UUID is text as in any other column."""
    if not (pa.types.is_string(values.type) or is_binary(values.type)):
        return cast(values, type, spelling)
    uuids, failures = cast(values, _UUID, spelling)
    styled = _uuids(uuids, style)
    if style.keeps_hex and pa.types.is_string(values.type):
        styled = keep_where(pc.greater(pc.binary_length(values.cast(pa.string())), integer(32)), styled)
    if failures is None and styled.null_count == values.null_count:
        return styled, None
    others, reasons = cast(keep_where(styled.is_null(), values), type, spelling)
    return pc.coalesce(styled, others), reasons


def _uuids(uuids: pa.Array, style: UuidStyle) -> pa.Array:
    if not style.hyphens:
        uuids = pc.replace_substring(uuids, "-", "")
    if style.binary:
        return concat(FOREIGN + "b", uuids)
    return pc.ascii_upper(uuids) if style.upper else uuids
