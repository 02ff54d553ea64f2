"""Packs the fields that few records have into one column, so that they cost only the cells that were sent.

Packing is a way of storing: the fields stay columns of the feed, and `unpacked` gives them back as such.
"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats.batches import RARE
from inlade.model import arrays
from inlade.model.feeds import ABSENT

_DESCRIPTION = b"inlade.rare"  # the key of the column's metadata


class RareField(NamedTuple):
    name: str
    position: int  # among the feed's columns
    group: int  # the fields of a group have one type, and share a list of cells
    level: str  # only the rows of this level can lack it
    parents: Sequence[str]  # a row that has emptied one of these has cleared it


class PackedBatches(Iterator[pa.RecordBatch]):
    """A feed's batches, which are unpacked for all who do not ask for `packed`."""

    def __init__(self, packed: Iterator[pa.RecordBatch]) -> None:
        self.packed = packed

    def __next__(self) -> pa.RecordBatch:
        return unpacked(next(self.packed))


def passed_through(
    batches: Iterator[pa.RecordBatch], step: Callable[[Iterator[pa.RecordBatch]], Iterator[pa.RecordBatch]]
) -> Iterator[pa.RecordBatch]:
    """Apply a step that needs none of the feed's own columns, without unpacking them."""
    return PackedBatches(step(batches.packed)) if isinstance(batches, PackedBatches) else step(batches)


class Packer:
    """`fields` are by path, and `column` makes an array of one path's values."""

    def __init__(self, fields: Mapping[str, RareField], column: Callable[[str, list[Any]], pa.Array]) -> None:
        self._fields, self._column = fields, column
        self._examples = {field.group: path for path, field in fields.items()}
        self._metadata = {_DESCRIPTION: json.dumps(list(fields.values()))}

    def with_rare(
        self,
        batch: pa.RecordBatch,
        rows: Sequence[Mapping[str, Any]],
        levels: Sequence[str | None],
        emptied: Sequence[Set[str]],
    ) -> pa.RecordBatch:
        """Add the packed column. A faulty row lacks nothing, so its level is None."""
        parts = {"level": arrays.strings(levels), "emptied": arrays.string_lists(map(sorted, emptied))}
        for group, example in sorted(self._examples.items()):
            names, values, ends = [], [], [0]
            for row in rows:
                for path, value in row.items():
                    if (field := self._fields.get(path)) and field.group == group:
                        names.append(field.name)
                        values.append(value)
                ends.append(len(names))
            cells = [arrays.strings(names), self._column(example, values)]
            parts[f"cells_{group}"] = pa.ListArray.from_arrays(
                pa.array(ends, pa.int32()), pa.StructArray.from_arrays(cells, ["name", "value"])
            )
        rare = pa.StructArray.from_arrays(list(parts.values()), list(parts))
        return batch.append_column(pa.field(RARE, rare.type, metadata=self._metadata), rare)


def rare_fields(schema: pa.Schema) -> Mapping[str, RareField]:
    """The packed columns, by name."""
    at = schema.get_field_index(RARE)
    description = (schema.field(at).metadata or {}).get(_DESCRIPTION) if at >= 0 else None
    return _described(description) if description else {}


@lru_cache(8)
def _described(description: bytes) -> Mapping[str, RareField]:
    return {field[0]: RareField(*field) for field in json.loads(description)}


def unpacked_schema(schema: pa.Schema) -> pa.Schema:
    if not (rare := rare_fields(schema)):
        return schema
    fields, lists = [field for field in schema if field.name != RARE], schema.field(RARE).type
    for field in rare.values():
        cell = lists.field(f"cells_{field.group}").type.value_type
        fields.insert(field.position, pa.field(field.name, cell.field("value").type))
    return pa.schema(fields)


def unpacked(batch: pa.RecordBatch, wanted: Collection[str] | None = None) -> pa.RecordBatch:
    """Give each packed field its column. With `wanted`, only those get one, or are listed as absent."""
    if not (rare := rare_fields(batch.schema)):
        return batch
    fields = [field for field in rare.values() if wanted is None or field.name in wanted]
    names = [name for name in batch.column_names if name != RARE]
    columns = dict(zip(batch.column_names, batch.columns, strict=True))
    sent: dict[str, list[int]] = {}
    for group in {field.group for field in fields}:
        own = [field.name for field in fields if field.group == group]
        columns |= _columns(batch[RARE].field(f"cells_{group}"), own, sent)
    for field in fields:
        names.insert(field.position, field.name)
    if ABSENT in columns:
        columns[ABSENT] = _absent(batch, names, fields, sent)
    return pa.RecordBatch.from_arrays([columns[name] for name in names], names=names)


def _columns(lists: pa.Array, names: Sequence[str], sent: dict[str, list[int]]) -> dict[str, pa.Array]:
    """Spread out the cells of one group, and note in `sent` which rows have each name."""
    cells, rows = lists.flatten(), pc.list_parent_indices(lists)
    columns = dict.fromkeys(names, pa.nulls(len(lists), cells.field("value").type))
    order = pc.sort_indices(cells.field("name"))
    runs = pc.run_end_encode(cells.field("name").take(order))
    values, rows, start = cells.field("value").take(order), rows.take(order), 0
    for name, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
        if name in columns:
            columns[name] = pc.scatter(values[start:end], rows[start:end], max_index=len(lists) - 1)
            sent[name] = rows[start:end].to_pylist()
        start = end
    return columns


def _absent(
    batch: pa.RecordBatch, names: Sequence[str], fields: Sequence[RareField], sent: Mapping[str, list[int]]
) -> pa.Array:
    """Add the fields that each row lacks to its list, in the order of `names`."""
    places, width = {name: place for place, name in enumerate(names)}, len(names)

    @lru_cache(2**10)
    def lacking(level: str | None, emptied: tuple[str, ...]) -> bytes:
        flags, cleared = bytearray(width), set(emptied)
        for field in fields:
            flags[places[field.name]] = field.level == level and cleared.isdisjoint(field.parents)
        return bytes(flags)

    levels, emptied = (batch[RARE].field(part).to_pylist() for part in ("level", "emptied"))
    flags = bytearray().join(map(lacking, levels, map(tuple, emptied)))  # a byte for each cell
    for name, rows in sent.items():
        for row in rows:
            flags[row * width + places[name]] = False
    ends = [0]
    for row, others in enumerate(batch[ABSENT].to_pylist()):
        for name in others or ():
            if name in places:  # or its column was not read
                flags[row * width + places[name]] = True
        ends.append(ends[-1] + flags.count(True, row * width, (row + 1) * width))
    mask = pa.Array.from_buffers(pa.uint8(), len(flags), [None, pa.py_buffer(flags)]).cast(pa.bool_())
    in_rows = pa.repeat(pa.scalar(range(width), pa.list_(pa.int16())), len(batch)).flatten()
    offsets = pa.array(ends, pa.int32())
    return pa.ListArray.from_arrays(
        offsets, arrays.strings(names).take(in_rows.filter(mask)), mask=pc.equal(offsets[:-1], offsets[1:])
    )
