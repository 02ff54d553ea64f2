"""Builds Arrow arrays from Python values without `pa.array`, which imports pandas if it is installed."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc


def integers(values: Iterable[int]) -> pa.Array:
    packed = array("q", values)
    return pa.Array.from_buffers(pa.int64(), len(packed), [None, pa.py_buffer(packed)])


def binaries(values: Sequence[bytes]) -> pa.Array:
    offsets = array("i", accumulate(map(len, values), initial=0))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(values))]
    return pa.Array.from_buffers(pa.binary(), len(values), buffers)


def texts(values: Sequence[str | None]) -> pa.Array:
    filled = binaries([value.encode() if value else b"" for value in values]).view(pa.string())
    if None not in values:
        return filled
    return nulled(filled, integers([value is None for value in values]).cast(pa.bool_()))


def text(value: str) -> pa.Scalar:
    return texts([value])[0]


def nulled(values: pa.Array, where: pa.Array) -> pa.Array:
    return pc.if_else(where, pa.nulls(1, values.type)[0], values)


def any_true(flags: pa.Array) -> bool:
    return bool(pc.any(flags).as_py())


def whole(values: pa.Array | pa.ChunkedArray, of: pa.DataType) -> pa.Array:
    values = values.cast(of)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
