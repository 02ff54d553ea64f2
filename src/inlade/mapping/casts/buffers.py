"""Arrow values made from their buffers, because `pa.array` and `pa.scalar` import pandas if they can.

So does a compute function that is given a Python value as an operand: wrap it in `text` or `integer`.
"""

from array import array
from binascii import hexlify
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def strings(items: Sequence[str | None]) -> pa.Array:
    encoded = [item.encode() if item else b"" for item in items]
    offsets = array("i", accumulate(map(len, encoded), initial=0))
    buffers = [_validity(items), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(items), buffers)


def integers(items: Sequence[int | None]) -> pa.Array:
    data = array("q", [item or 0 for item in items])
    return pa.Array.from_buffers(pa.int64(), len(items), [_validity(items), pa.py_buffer(data)])


def _validity(items: Sequence[object]) -> pa.Buffer | None:
    if None not in items:
        return None
    flags = pa.py_buffer(bytes(item is not None for item in items))
    return pa.Array.from_buffers(pa.uint8(), len(items), [None, flags]).cast(pa.bool_()).buffers()[1]


def text(value: str) -> pa.Scalar:
    return strings([value])[0]


def integer(value: int) -> pa.Scalar:
    return integers([value])[0]


def content(cells: pa.Array) -> bytes:
    """The bytes of a string array's cells, end to end. A null cell may add some of its own."""
    if not len(cells):
        return b""
    offsets = _offsets(cells)
    return bytes(memoryview(cells.buffers()[2] or b"")[offsets[0] : offsets[-1]])


def translated(cells: pa.Array, table: bytes) -> pa.Array:
    """The cells with each byte replaced as by `bytes.translate`."""
    if cells.offset:
        cells = pa.concat_arrays([cells])  # or the whole of the parent array would be translated
    validity, offsets, data = cells.buffers()
    data = bytes(memoryview(data or b"")[: _offsets(cells)[-1]]).translate(table)
    return pa.Array.from_buffers(pa.string(), len(cells), [validity, offsets, pa.py_buffer(data)])


def hexed(values: pa.Array) -> pa.Array:
    """Binary values as hex digits."""
    values = pa.concat_arrays([values.cast(pa.binary())])
    validity, offsets, _ = values.buffers()
    ends = pa.Array.from_buffers(pa.int32(), len(values) + 1, [None, offsets])
    buffers = [validity, pc.add_checked(ends, ends).buffers()[1], pa.py_buffer(hexlify(content(values)))]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def part(cells: pa.Array, start: int, stop: int) -> pa.Array:
    """Those bytes of each cell, which is quicker than counting characters and the same for ASCII."""
    return pc.binary_slice(cells.view(pa.binary()), start, stop).view(pa.string())


def _offsets(cells: pa.Array) -> memoryview:
    start = 4 * cells.offset
    return memoryview(cells.buffers()[1])[start : start + 4 * (len(cells) + 1)].cast("i")


def only(mask: pa.Array, values: pa.Array) -> pa.Array:
    """The values where the mask is true, and null elsewhere."""
    if mask.true_count == len(values) - values.null_count and mask.null_count == values.null_count:
        return values
    return pc.if_else(mask, values, pa.nulls(1, values.type)[0])


def each_distinct(values: pa.Array, write: Callable[[Any], str | None]) -> pa.Array:
    encoded = values.dictionary_encode()
    return strings([write(value) for value in encoded.dictionary.to_pylist()]).take(encoded.indices)


def rewritten(texts: pa.Array, mask: pa.Array, values: pa.Array, write: Callable[[Any], str]) -> pa.Array:
    """The texts, except that where the mask is true Python writes them from the values."""
    if not mask.true_count:
        return texts
    return pc.replace_with_mask(texts, mask, each_distinct(values.filter(mask), write))
