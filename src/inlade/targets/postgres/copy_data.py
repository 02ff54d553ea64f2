"""Rows as COPY and array parameters take them. In binary, the server need not parse numbers and times."""

import struct
import sys
from array import array
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from inlade.targets.postgres.wire import ArrayType, Packed

_PIECE_ROWS = 4096  # so that the server starts on one piece while the next is made
_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_NULL = struct.pack(">i", -1)
_MICROSECONDS_TO_2000 = 946_684_800 * 10**6

_INTEGERS = {"smallint": pa.int16(), "integer": pa.int32(), "bigint": pa.int64()}
_ARRAY_TYPES = {
    "smallint": ArrayType(1005, 21),
    "integer": ArrayType(1007, 23),
    "bigint": ArrayType(1016, 20),
    "text": ArrayType(1009, 25),
}
_TEXTS = ("text", "character varying")
_ARRAY_CODES = {2: "h", 4: "i", 8: "q"}


def copy_data(rows: pa.Table, types: Sequence[str]) -> tuple[str, Iterator[bytes | memoryview]]:
    """The format's name, and the data in pieces. `types` are the columns' types, below any domains."""
    try:
        typed = [_typed(cells, type) for cells, type in zip(rows.columns, types, strict=True)]
    except pa.ArrowInvalid:  # such as infinity, which Arrow cannot read
        typed = [None]
    if any(cells is None for cells in typed):
        return "csv", _csv(rows)
    return "binary", _binary(pa.table(typed, rows.column_names))


def binary_array(cells: pa.Array | pa.ChunkedArray, type: str) -> Packed:
    """An array parameter: of integers for such a type, and else of texts."""
    values = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    try:
        values = values.cast(_INTEGERS.get(type, pa.binary()))
    except pa.ArrowInvalid:  # a version that has outgrown its type, which the database is to refuse
        return binary_array(values, "text")
    array_type = _ARRAY_TYPES.get(type, _ARRAY_TYPES["text"])
    if type in _INTEGERS and not values.null_count:
        places = range(values.type.byte_width)
        return array_type.picking(values, places[::-1] if sys.byteorder == "little" else places)
    elements = pc.binary_join_element_wise(*_length_and_value(values), b"")
    return array_type.holding(elements, has_nulls=values.null_count > 0)


def _typed(cells: pa.ChunkedArray, type: str) -> pa.ChunkedArray | None:
    if type in _INTEGERS:
        return cells.cast(_INTEGERS[type])
    if type == "timestamp with time zone":
        return pc.subtract(cells.cast(pa.timestamp("us", "UTC")).cast(pa.int64()), _MICROSECONDS_TO_2000)
    return cells.cast(pa.binary()) if type in _TEXTS else None


def _csv(rows: pa.Table) -> Iterator[memoryview]:
    """A quoted cell is never NULL or the end of the data."""
    from pyarrow import csv

    for piece in rows.to_batches(_PIECE_ROWS):
        sink = pa.BufferOutputStream()
        csv.write_csv(piece, sink, csv.WriteOptions(include_header=False, batch_size=_PIECE_ROWS))
        yield memoryview(sink.getvalue()).cast("B")


def _binary(rows: pa.Table) -> Iterator[bytes | memoryview]:
    yield _HEADER
    for piece in filter(len, rows.to_batches(_PIECE_ROWS)):
        parts = [part for cells in piece.columns for part in _length_and_value(cells)]
        joined = pc.binary_join_element_wise(struct.pack(">h", piece.num_columns), *parts, b"")
        yield memoryview(joined.buffers()[2]).cast("B")[: pc.sum(pc.binary_length(joined)).as_py()]
    yield struct.pack(">h", -1)


def _length_and_value(cells: pa.Array) -> tuple[pa.Array | bytes, pa.Array]:
    length: pa.Array | bytes
    if cells.type == pa.binary():
        length, value = _big_endian(pc.binary_length(cells)), cells
    else:
        length, value = struct.pack(">i", cells.type.byte_width), _big_endian(cells)
    if not cells.null_count:
        return length, value
    return pc.if_else(cells.is_valid(), length, _NULL), pc.if_else(cells.is_valid(), value, b"")


def _big_endian(numbers: pa.Array) -> pa.Array:
    """Each number's bytes. Those of a null are arbitrary."""
    width = numbers.type.byte_width
    swapped = array(_ARRAY_CODES[width])
    swapped.frombytes(
        memoryview(numbers.buffers()[1].slice(numbers.offset * width, len(numbers) * width)).cast("B")
    )
    if sys.byteorder == "little":
        swapped.byteswap()
    return pa.Array.from_buffers(pa.binary(width), len(numbers), [None, pa.py_buffer(swapped)]).cast(
        pa.binary()
    )
