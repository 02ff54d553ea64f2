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
_TIMESTAMP = re.compile(r"(?P<year>\d+)-(?P<month>\d\d)-(?P<day>\d\d)(?: (?P<clock>[\d:.]+))?(?P<bc> BC)?")
_DAYS_IN_400_YEARS = 146_097
_DECIMAL128_DIGITS = 38  # DuckDB, for one, reads any wider decimal as a float


def arrow_type(declared: ColumnType) -> pa.DataType:
    """The Arrow type that holds a column's values, except for a decimal's NaN."""
    if declared.kind in (Kind.INTEGER, Kind.FLOAT):
        return pa.type_for_alias(f"{'int' if declared.kind is Kind.INTEGER else 'float'}{declared.bits}")
    if declared.kind is Kind.DECIMAL and declared.precision and declared.scale is not None:
        if declared.name == "money":  # 19 digits, of which the locale says how many follow the point
            return pa.string()
        if 0 <= declared.scale <= declared.precision <= _DECIMAL128_DIGITS:
            return pa.decimal128(declared.precision, declared.scale)
    return ARROW_TYPES.get(declared.kind, pa.string())


def sent_as(declared: ColumnType, value: str) -> str:
    """SQL for a value in the form that `typed` reads, whatever the session's locale and zone."""
    if declared.kind is Kind.TIMESTAMPTZ:
        # The session keeps its own zone, as queries and views may depend on it.
        return f"{value} at time zone 'UTC'"
    if declared.kind is Kind.BYTES:
        return f"encode({value}, 'hex')"
    if declared.padded:
        return f"{value}::text"
    return value + {"money": "::numeric", "money[]": "::numeric[]"}.get(declared.name, "")


def split(block: bytes | bytearray, width: int) -> Chunk:
    """Split whole lines of COPY's text format, whose cells have no bare tab or line end, into columns."""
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
    """Convert columns of text to the fields' types. A row with a time out of range gets a fault."""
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
        return _timestamps(cells, pa.date32(), pa.int32(), _days)
    if pa.types.is_timestamp(kind):
        return _timestamps(cells, pa.timestamp("us"), pa.int64(), _microseconds).view(kind)
    return cells.cast(kind)


def _unhexed(cells: pa.Array) -> pa.Array:
    validity, offsets, data = cells.buffers()
    ends = memoryview(offsets)[: 4 * (len(cells) + 1)].cast("i")
    halved = pa.py_buffer(array("i", [end // 2 for end in ends]))
    buffers = [validity, halved, pa.py_buffer(unhexlify(data[: ends[-1]]))]
    return pa.Array.from_buffers(pa.binary(), len(cells), buffers)


def _timestamps(
    cells: pa.Array, kind: pa.DataType, integer_type: pa.DataType, to_integer: Callable[[str], int | None]
) -> pa.Array:
    """Arrow parses the years 1 to 9999, and `to_integer` all others."""
    unusual = pc.or_(pc.ends_with(cells, "C"), pc.not_equal(pc.find_substring(cells, "-"), arrays.integer(4)))
    if not unusual.true_count:
        return cells.cast(kind)
    usual = pc.if_else(unusual, None, cells).cast(kind).view(integer_type)
    distinct = cells.filter(unusual).dictionary_encode()
    numbers = arrays.integers(map(to_integer, distinct.dictionary.to_pylist()))
    return pc.replace_with_mask(usual, unusual, numbers.cast(integer_type).take(distinct.indices)).view(kind)


def _days(text: str) -> int:
    """The days since 1970. Infinity is the largest number, as in DuckDB."""
    match = _TIMESTAMP.fullmatch(text)
    if match is None:
        return {"infinity": 1, "-infinity": -1}[text] * (2**31 - 1)
    cycles, year = divmod(-int(match["year"]) if match["bc"] else int(match["year"]) - 1, 400)
    day = date(year + 1, int(match["month"]), int(match["day"]))
    return (day - date(1970, 1, 1)).days + cycles * _DAYS_IN_400_YEARS


def _microseconds(text: str) -> int | None:
    match = _TIMESTAMP.fullmatch(text)
    if match is None:
        return {"infinity": 1, "-infinity": -1}[text] * (2**63 - 1)
    clock = time.fromisoformat(match["clock"])
    seconds = ((_days(text) * 24 + clock.hour) * 60 + clock.minute) * 60 + clock.second
    micros = seconds * 10**6 + clock.microsecond
    return micros if micros < 2**63 - 1 else None
