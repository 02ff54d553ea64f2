"""Turns the text that PostgreSQL's COPY sends into Arrow columns."""

import re
from array import array
from binascii import unhexlify
from collections.abc import Callable, Sequence
from datetime import date, time

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from inlade.model import arrays
from inlade.model.tables import ColumnType, Kind
from inlade.sources.sql.results import ARROW_TYPES, Chunk

_ESCAPES = {r"\n": "\n", r"\r": "\r", r"\t": "\t", r"\b": "\b", r"\f": "\f", r"\v": "\v"}
_MOMENT = re.compile(r"(?P<year>\d+)-(?P<month>\d\d)-(?P<day>\d\d)(?: (?P<clock>[\d:.]+))?(?P<bc> BC)?")
_DAYS_IN_400_YEARS = 146_097
_DECIMAL128_DIGITS = 38  # DuckDB, for one, reads any wider decimal as a float


def arrow_type(of: ColumnType) -> pa.DataType:
    """The type that holds a column's values, but for the NaN of a decimal."""
    if of.kind in (Kind.INTEGER, Kind.FLOAT):
        return pa.type_for_alias(f"{'int' if of.kind is Kind.INTEGER else 'float'}{of.bits}")
    if of.kind is Kind.DECIMAL and of.precision and of.scale is not None:
        if of.name == "money":  # 19 digits, of which the locale says how many follow the point
            return pa.string()
        if 0 <= of.scale <= of.precision <= _DECIMAL128_DIGITS:
            return pa.decimal128(of.precision, of.scale)
    return ARROW_TYPES.get(of.kind, pa.string())


def sent_as(of: ColumnType, value: str) -> str:
    """SQL for a value in the form that `typed` reads, whatever the session's locale and zone."""
    if of.kind is Kind.TIMESTAMPTZ:
        # The session keeps its own zone, as queries and views may depend on it.
        return f"{value} at time zone 'UTC'"
    if of.kind is Kind.BYTES:
        return f"encode({value}, 'hex')"
    if of.padded:
        return f"{value}::text"
    return value + {"money": "::numeric", "money[]": "::numeric[]"}.get(of.name, "")


def split(block: bytes | bytearray, width: int) -> Chunk:
    """Whole lines of COPY's text format as columns of text. No cell there has a bare tab or line end."""
    names = [str(position) for position in range(width)]
    # The header keeps Arrow from dropping a first cell's U+FEFF as a byte-order mark.
    data = "\t".join(names).encode() + b"\n" + block
    table = csv.read_csv(
        pa.py_buffer(data),
        csv.ReadOptions(use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(delimiter="\t", quote_char=False, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[r"\N"], strings_can_be_null=True
        ),
    )
    return Chunk([_unescaped(arrays.whole(column)) for column in table.columns])


def _unescaped(cells: pa.Array) -> pa.Array:
    data = cells.buffers()[2].to_pybytes()
    if b"\\" not in data:
        return cells
    # No text holds a NUL, so one can stand for a backslash until the other escapes are read.
    cells = pc.replace_substring(cells, r"\\", "\0")
    for escape, character in _ESCAPES.items():
        if escape.encode() in data:
            cells = pc.replace_substring(cells, escape, character)
    return pc.replace_substring(cells, "\0", "\\")


def typed(texts: Chunk, fields: Sequence[pa.Field]) -> Chunk:
    chunk = texts.cast(fields, _values)
    for cells, values, field in zip(texts.columns, chunk.columns, fields, strict=True):
        if values.null_count > cells.null_count:
            for place in pc.indices_nonzero(pc.and_(cells.is_valid(), values.is_null())).to_pylist():
                reason = f"{field.name}: a time after 10 January 294247; cast the column to text in a query"
                chunk.faults[place] = reason, [column[place].as_py() or "" for column in texts.columns]
    return chunk


def _values(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    if kind == pa.bool_():
        return pc.equal(cells, arrays.string("t"))
    if kind == pa.binary():
        return _unhexed(cells)
    if kind == pa.date32():
        return _moments(cells, pa.date32(), pa.int32(), _days)
    if pa.types.is_timestamp(kind):
        return _moments(cells, pa.timestamp("us"), pa.int64(), _microseconds).view(kind)
    return cells.cast(kind)


def _unhexed(cells: pa.Array) -> pa.Array:
    validity, offsets, data = cells.buffers()
    ends = memoryview(offsets)[: 4 * (len(cells) + 1)].cast("i")
    halved = pa.py_buffer(array("i", [end // 2 for end in ends]))
    buffers = [validity, halved, pa.py_buffer(unhexlify(data[: ends[-1]]))]
    return pa.Array.from_buffers(pa.binary(), len(cells), buffers)


def _moments(
    cells: pa.Array, kind: pa.DataType, counter: pa.DataType, count: Callable[[str], int | None]
) -> pa.Array:
    """Arrow reads the years 1 to 9999, and `count` the rest."""
    odd = pc.or_(pc.ends_with(cells, "C"), pc.not_equal(pc.find_substring(cells, "-"), arrays.integer(4)))
    if not odd.true_count:
        return cells.cast(kind)
    usual = pc.if_else(odd, pa.nulls(1, pa.string())[0], cells).cast(kind).view(counter)
    distinct = cells.filter(odd).dictionary_encode()
    counts = [count(text) for text in distinct.dictionary.to_pylist()]
    numbers = arrays.with_nulls(arrays.integers([number or 0 for number in counts]), counts)
    return pc.replace_with_mask(usual, odd, numbers.cast(counter).take(distinct.indices)).view(kind)


def _days(text: str) -> int:
    """From 1970. Infinity is the largest number, as DuckDB has it."""
    found = _MOMENT.fullmatch(text)
    if found is None:
        return {"infinity": 1, "-infinity": -1}[text] * (2**31 - 1)
    cycles, year = divmod(-int(found["year"]) if found["bc"] else int(found["year"]) - 1, 400)
    day = date(year + 1, int(found["month"]), int(found["day"]))
    return (day - date(1970, 1, 1)).days + cycles * _DAYS_IN_400_YEARS


def _microseconds(text: str) -> int | None:
    found = _MOMENT.fullmatch(text)
    if found is None:
        return {"infinity": 1, "-infinity": -1}[text] * (2**63 - 1)
    clock = time.fromisoformat(found["clock"])
    seconds = ((_days(text) * 24 + clock.hour) * 60 + clock.minute) * 60 + clock.second
    count = seconds * 10**6 + clock.microsecond
    return count if count < 2**63 - 1 else None
