"""Builds and edits Arrow arrays, mostly of strings.

The builders state their types: to infer one, pyarrow tries some imports on every call.
"""

from binascii import hexlify
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from inlade.model.values import KEEP


def integers(values: Iterable[int | None]) -> pa.Array:
    return pa.array(values, pa.int64())


def strings(values: Iterable[str | None]) -> pa.Array:
    return pa.array(values, pa.string())


def string_lists(values: Iterable[Sequence[str] | None]) -> pa.Array:
    return pa.array(values, pa.list_(pa.string()))


def string(value: str | None) -> pa.Scalar:
    return pa.scalar(value, pa.string())


def integer(value: int) -> pa.Scalar:
    return pa.scalar(value, pa.int64())


def one_binary(data: bytes) -> pa.Array:
    """Return an array of one value, without the copy that `pa.array` makes."""
    offsets = pa.array([0, len(data)], pa.int32()).buffers()[1]
    return pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(data)])


def keep_where(mask: pa.Array, values: pa.Array) -> pa.Array:
    """Return the values where the mask is true, and null elsewhere."""
    if mask.true_count == len(values) - values.null_count and mask.null_count == values.null_count:
        return values
    return pc.if_else(mask, values, pa.scalar(None, values.type))


def null_where(mask: pa.Array, values: pa.Array) -> pa.Array:
    """Return the values where the mask is false, and null elsewhere."""
    return pc.if_else(mask, pa.scalar(None, values.type), values)


def is_kept(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return a mask, without nulls, of the cells that are KEEP."""
    return whole(pc.equal(cells, string(KEEP)).fill_null(False))


def concat(*parts: pa.Array | str) -> pa.Array:
    """Join the parts row by row. A row with a null part is null."""
    operands = (string(part) if isinstance(part, str) else part for part in parts)
    return pc.binary_join_element_wise(*operands, string(""))


def any_true(mask: pa.Array | pa.ChunkedArray) -> bool:
    return bool(pc.any(mask).as_py())


def whole(values: pa.Array | pa.ChunkedArray, type: pa.DataType | None = None) -> pa.Array:
    """Return the values as one array, cast to `type` if one is given."""
    if type is not None:
        values = values.cast(type)
    if not isinstance(values, pa.ChunkedArray):
        return values
    if values.num_chunks == 1:
        return values.chunk(0)
    return values.combine_chunks() if values.num_chunks else pa.nulls(0, values.type)


def map_distinct(values: pa.Array, write: Callable[[Any], str | None]) -> pa.Array:
    """Turn the values into text, calling `write` once for each distinct value."""
    encoded = values.dictionary_encode()
    return strings([write(value) for value in encoded.dictionary.to_pylist()]).take(encoded.indices)


def rewrite_where(texts: pa.Array, mask: pa.Array, values: pa.Array, write: Callable[[Any], str]) -> pa.Array:
    """Return the texts, with `write(value)` in place of those where the mask is true."""
    if not mask.true_count:
        return texts
    return pc.replace_with_mask(texts, mask, map_distinct(values.filter(mask), write))


def content(cells: pa.Array) -> bytes:
    """Return the bytes of a string array's cells, end to end. A null cell may add bytes too."""
    if not len(cells):
        return b""
    offsets = _offsets_in(cells)
    return bytes(memoryview(cells.buffers()[2] or b"")[offsets[0] : offsets[-1]])


def translate(cells: pa.Array, table: bytes) -> pa.Array:
    """Replace each byte of the cells, as `bytes.translate` does."""
    if cells.offset:
        cells = pa.concat_arrays([cells])  # or the whole of the parent array would be translated
    validity, offsets, data = cells.buffers()
    data = bytes(memoryview(data or b"")[: _offsets_in(cells)[-1]]).translate(table)
    return pa.Array.from_buffers(pa.string(), len(cells), [validity, offsets, pa.py_buffer(data)])


def to_hex(values: pa.Array) -> pa.Array:
    values = pa.concat_arrays([values.cast(pa.binary())])
    validity, offsets, _ = values.buffers()
    ends = pa.Array.from_buffers(pa.int32(), len(values) + 1, [None, offsets])
    buffers = [validity, pc.add_checked(ends, ends).buffers()[1], pa.py_buffer(hexlify(content(values)))]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def slice_bytes(cells: pa.Array, start: int, stop: int) -> pa.Array:
    """Slice each cell by bytes, which is quicker than by characters and the same for ASCII."""
    return pc.binary_slice(cells.view(pa.binary()), start, stop).view(pa.string())


def _offsets_in(cells: pa.Array) -> memoryview:
    start = 4 * cells.offset
    return memoryview(cells.buffers()[1])[start : start + 4 * (len(cells) + 1)].cast("i")
