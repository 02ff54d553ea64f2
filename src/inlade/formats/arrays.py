"""Arrow arrays built from buffers, as `pa.array` and `pa.scalar` import pandas wherever it is installed."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import accumulate

import pyarrow as pa


def integers(values: Iterable[int]) -> pa.Array:
    packed = array("q", values)
    return pa.Array.from_buffers(pa.int64(), len(packed), [None, pa.py_buffer(packed)])


def floats(values: Iterable[float]) -> pa.Array:
    packed = array("d", values)
    return pa.Array.from_buffers(pa.float64(), len(packed), [None, pa.py_buffer(packed)])


def booleans(values: Iterable[bool]) -> pa.Array:
    packed = bytes(values)
    return pa.Array.from_buffers(pa.uint8(), len(packed), [None, pa.py_buffer(packed)]).cast(pa.bool_())


def binaries(values: Sequence[bytes]) -> pa.Array:
    buffers = [None, _offsets(values), pa.py_buffer(b"".join(values))]
    return pa.Array.from_buffers(pa.binary(), len(values), buffers)


def strings(values: Sequence[str]) -> pa.Array:
    joined = "".join(values)
    if not joined.isascii():
        return binaries([value.encode() for value in values]).view(pa.string())
    buffers = [None, _offsets(values), pa.py_buffer(joined.encode())]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def string(value: str) -> pa.Scalar:
    return strings([value])[0]


def optional_strings(values: Sequence[str | None]) -> pa.Array:
    if values.count(None) == len(values):
        return pa.nulls(len(values), pa.string())
    return with_nulls(strings([value or "" for value in values]), values)


def string_lists(values: Sequence[Sequence[str] | None]) -> pa.Array:
    kind = pa.list_(pa.string())
    if values.count(None) == len(values):
        return pa.nulls(len(values), kind)
    lists = [value or () for value in values]
    items = strings([item for value in lists for item in value])
    return pa.Array.from_buffers(kind, len(values), [_validity(values), _offsets(lists)], children=[items])


def with_nulls(filled: pa.Array, values: Sequence[object]) -> pa.Array:
    """A flat array from this module, made null wherever `values` holds None."""
    return pa.Array.from_buffers(filled.type, len(filled), [_validity(values), *filled.buffers()[1:]])


def whole(column: pa.ChunkedArray) -> pa.Array:
    if column.num_chunks == 1:
        return column.chunk(0)
    return column.combine_chunks() if column.num_chunks else pa.nulls(0, column.type)


def _validity(values: Sequence[object]) -> pa.Buffer:
    return booleans([value is not None for value in values]).buffers()[1]


def _offsets(values: Sequence[Sequence[object]]) -> pa.Buffer:
    return pa.py_buffer(array("i", accumulate(map(len, values), initial=0)))
