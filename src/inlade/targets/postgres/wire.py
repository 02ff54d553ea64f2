"""Sends and receives whole columns, each as one value.

A message for each row costs the client more than the query costs the server. So a column goes out
as one array, and comes back as one joined string that Arrow splits.
"""

import struct
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from psycopg.adapt import Dumper
from psycopg.pq import Format

from inlade.model.arrays import content, whole
from inlade.model.frozen import frozen
from inlade.model.tables import Column, Kind
from inlade.targets.protocol import HANDLE

# The text of these kinds is never empty and has no line break, so they can be joined as text.
_ONE_LINE_KINDS = frozenset(Kind) - {Kind.TEXT, Kind.JSON, Kind.ENUM, Kind.ARRAY, Kind.OTHER}


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text_sql(column: Column, value: str) -> str:
    """SQL for a value's text. A timestamp's zone is left for `unpack` to add."""
    if column.type.kind is Kind.TIMESTAMPTZ:
        # The session keeps its own zone, as defaults and triggers may depend on it.
        return f"({value} at time zone 'UTC')::text"
    return f"{value}::numeric::text" if column.type.kind is Kind.DECIMAL else f"{value}::text"


def pack_sql(column: Column, text: str) -> str:
    """An aggregate that joins a column's texts."""
    if column.type.kind in _ONE_LINE_KINDS:
        return f"textsend(string_agg(coalesce({text}, ''), chr(10)))"
    # No text holds the byte 00, and no UTF-8 the byte ff.
    return f"string_agg(coalesce(textsend({text}), decode('ff', 'hex')), decode('00', 'hex'))"


def pack(column: Column, texts: Sequence[str | None]) -> bytes | None:
    """Join texts that came row by row, as `pack_sql` would have."""
    separator, null = _marks(column)
    return separator.join(null if text is None else text.encode() for text in texts) if texts else None


def _marks(column: Column) -> tuple[bytes, bytes]:
    """The separator, and what stands for NULL."""
    return (b"\n", b"") if column.type.kind in _ONE_LINE_KINDS else (b"\0", b"\xff")


def unpack(column: Column, packed: bytes | None) -> pa.Array:
    if packed is None:
        return pa.nulls(0, pa.string())
    separator, null = _marks(column)
    values = pc.split_pattern(pa.array([packed], pa.binary()), separator).values
    is_null = pc.equal(values, null)
    if is_null.true_count:
        values = pc.if_else(is_null, None, values)
    texts = values.view(pa.string())
    if column.type.kind is Kind.TIMESTAMPTZ:
        zoned = pc.binary_join_element_wise(texts, "+00", "")
        if b"BC" in packed or b"infinity" in packed:
            zoned = pc.replace_substring(pc.replace_substring(zoned, " BC+00", "+00 BC"), "y+00", "y")
        return zoned
    return texts


def array_literal(values: pa.Array | pa.ChunkedArray) -> "Packed":
    """The values as a text[] parameter."""
    if not len(values):
        return Packed(b"{}", _TEXT_ARRAY)
    texts = whole(values, pa.string())
    data = content(texts)
    if b"\\" in data or b'"' in data:
        texts = pc.replace_substring(pc.replace_substring(texts, "\\", "\\\\"), '"', '\\"')
    if not texts.null_count:
        one_list = pa.ListArray.from_arrays([0, len(texts)], texts)
        return Packed(b'{"' + content(pc.binary_join(one_list, '","')) + b'"}', _TEXT_ARRAY)
    elements = pc.binary_join_element_wise('"', texts, '",', "").fill_null("NULL,")
    return Packed(b"{" + content(elements)[:-1] + b"}", _TEXT_ARRAY)


@frozen
class Handles:
    """A handle is a row's place and the transaction that wrote it, which any later write changes."""

    partitioned: bool

    def sql(self, alias: str) -> str:
        place = f"tidsend({alias}.ctid) || xidsend({alias}.xmin)"
        return f"oidsend({alias}.tableoid) || {place}" if self.partitioned else place

    def unpack(self, packed: bytes | None) -> pa.Array:
        packed = packed or b""
        width = 14 if self.partitioned else 10
        fixed = pa.Array.from_buffers(pa.binary(width), len(packed) // width, [None, pa.py_buffer(packed)])
        return fixed.cast(pa.binary())

    def match(
        self, handles: pa.Array | pa.ChunkedArray, is_bounded: bool = True
    ) -> tuple[str, str, list[object]]:
        """A select list for `given`, the condition that joins it with `stored`, and their parameters."""
        start = 4 if self.partitioned else 0
        handles = whole(handles)
        fixed = handles.cast(pa.binary(start + 10))
        places = pc.binary_slice(handles, start, start + 6) if start else handles
        first, last = (
            "({},{})".format(*struct.unpack_from(">IH", place))
            for place in pc.min_max(places).as_py().values()
        )
        parameters: list[object] = [
            _TID_ARRAY.from_bytes_at(fixed, range(start, start + 6)),
            _XID_ARRAY.from_bytes_at(fixed, range(start + 6, start + 10)),
        ]
        select = "unnest($1) as place, unnest($2) as writer"
        condition = "stored.ctid = given.place and stored.xmin = given.writer"
        if is_bounded:  # which keeps the planner from reading the whole table for each batch
            condition += f" and stored.ctid between '{first}' and '{last}'"
        if self.partitioned:
            parameters.append(_OID_ARRAY.from_bytes_at(fixed, range(4)))
            select += ", unnest($3) as part"
            condition += " and stored.tableoid = given.part"
        return select, condition, parameters

    def batch(self, columns: Sequence[Column], packed: Sequence[bytes | None]) -> pa.RecordBatch:
        arrays = [unpack(column, data) for column, data in zip(columns, packed[1:], strict=True)]
        return pa.record_batch(
            [self.unpack(packed[0]), *arrays], [HANDLE, *(column.name for column in columns)]
        )


@frozen
class ArrayType:
    oid: int
    element_oid: int
    format: Format = Format.BINARY

    def from_elements(self, elements: pa.Array, has_nulls: bool = False) -> "Packed":
        """Pack elements that each hold their length and then their bytes."""
        return Packed(self._header(len(elements), has_nulls) + content(elements), self)

    def from_bytes_at(self, values: pa.Array, places: Sequence[int]) -> "Packed":
        """Pack these bytes of each fixed-width value. Slices are far quicker here than a join."""
        width, size = values.type.byte_width, 4 + len(places)
        data = values.buffers()[1].slice(values.offset * width, len(values) * width).to_pybytes()
        elements = bytearray(struct.pack(">i", len(places)).ljust(size, b"\0") * len(values))
        for to, place in enumerate(places, 4):
            elements[to::size] = data[place::width]
        return Packed(self._header(len(values), has_nulls=False) + elements, self)

    def _header(self, count: int, has_nulls: bool) -> bytes:
        return struct.pack(">iiIii", 1, has_nulls, self.element_oid, count, 1)


_TEXT_ARRAY = ArrayType(1009, 25, Format.TEXT)
_TID_ARRAY = ArrayType(1010, 27)
_XID_ARRAY = ArrayType(1011, 28)
_OID_ARRAY = ArrayType(1028, 26)


@frozen
class Packed:
    """An array parameter, already in the form that the server reads."""

    data: bytes
    type: ArrayType


class PackedDumper(Dumper):
    def dump(self, obj: Packed) -> bytes:
        return obj.data

    def get_key(self, obj: Packed, format: Any) -> Any:
        return (self.cls, obj.type)

    def upgrade(self, obj: Packed, format: Any) -> Dumper:
        dumper = PackedDumper(self.cls)
        dumper.oid, dumper.format = obj.type.oid, obj.type.format
        return dumper
