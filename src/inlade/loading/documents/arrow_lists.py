"""Turns Arrow's lists into rows, in bulk and with their types."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import UsageError
from inlade.formats.arrow import flattened
from inlade.formats.list_tree import ListTree
from inlade.formats.registry import HeaderTest
from inlade.mapping.casts.arrow_text import is_list
from inlade.mapping.names import listed
from inlade.model import arrays
from inlade.model.documents import RECORD
from inlade.model.feeds import FAULT, LINE, ROW

_ORDER = "_inlade_order"  # text that sorts the rows into document order

Columns = Sequence[tuple[pa.Field, pa.Array]]


class NotTypedError(Exception):
    """A list is held in some other way than as an Arrow list or struct, such as JSON text."""


@dataclass(frozen=True)
class _Rows:
    """The records of one level."""

    ids: pa.Array
    order: pa.Array
    owners: pa.Array
    faults: pa.Array


def unnest_batch(
    batch: pa.RecordBatch, top: ListTree, is_known: HeaderTest, is_sparse: bool
) -> pa.RecordBatch:
    """Return a row for each record, with its id, its lists and a child's fields. LINE is its owner's ROW."""
    owners = batch[ROW]
    ids = arrays.concat("#", pc.add(owners, 1).cast(pa.string()))
    rows = _Rows(ids, _sortable(owners), owners, pa.nulls(len(batch), pa.string()))
    columns = list(zip(batch.schema, batch.columns, strict=True))[:-1]
    tables = list(_tables(top, rows, columns, is_known, is_sparse))
    fields = {field.name: field for table in tables for field in table.schema}
    schema = pa.schema(sorted(fields.values(), key=lambda field: field.name in (LINE, FAULT, _ORDER)))
    whole = pa.concat_batches([_widened(table, schema) for table in tables])
    return whole.take(pc.sort_indices(whole[_ORDER])).drop_columns([_ORDER])


def _tables(
    level: ListTree, rows: _Rows, columns: Columns, is_known: HeaderTest, is_sparse: bool
) -> Iterator[pa.RecordBatch]:
    lists = [_list_of(level, inner, columns, len(rows.ids), is_sparse) for inner in level.lists]
    own = [(pa.field(RECORD, pa.string()), rows.ids)]
    if level.path:
        prefixed = [(field.with_name(level.prefix + field.name), values) for field, values in columns]
        own += [
            (field.with_nullable(True), values)
            for field, values in flattened(prefixed, is_known)
            if not level.list_at(field.name.removeprefix(level.prefix))
        ]
    for inner, items in zip(level.lists, lists, strict=True):
        own.append((pa.field(inner.path, pa.string()), pc.list_value_length(items).cast(pa.string())))
    for name, values in ((LINE, rows.owners), (FAULT, rows.faults), (_ORDER, rows.order)):
        own.append((pa.field(name, values.type), values))
    if len({field.name for field, _ in own}) < len(own):
        raise NotTypedError
    yield pa.RecordBatch.from_arrays([values for _, values in own], schema=pa.schema([f for f, _ in own]))
    for place, (inner, items) in enumerate(zip(level.lists, lists, strict=True)):
        yield from _tables(inner, *_children(rows, items, inner, place), is_known, is_sparse)


def _children(parents: _Rows, lists: pa.Array, level: ListTree, place: int) -> tuple[_Rows, Columns]:
    items, item_field = lists.flatten(), lists.type.value_field
    lengths = pc.list_value_length(lists).cast(pa.int64()).fill_null(0)
    # A null list may have items in its storage, so the offsets are made anew.
    offsets = pa.concat_arrays([arrays.integers([0]), pc.cumulative_sum(lengths)])
    above = pc.list_parent_indices(pa.LargeListArray.from_arrays(offsets, pa.nulls(len(items))))
    positions = pc.subtract(pa.arange(1, len(items) + 1), offsets.take(above))
    fault = arrays.string(f"an item of {level.path} is null, which is not a record")
    rows = _Rows(
        ids=arrays.concat(parents.ids.take(above), f"/{level.name}[", positions.cast(pa.string()), "]"),
        order=arrays.concat(parents.order.take(above), f"{place:04}", _sortable(positions)),
        owners=parents.owners.take(above),
        faults=pc.if_else(items.is_null(), fault, arrays.string(None)),
    )
    if pa.types.is_struct(items.type):
        return rows, list(zip(items.type, items.flatten(), strict=True))
    if pa.types.is_nested(items.type) or isinstance(items.type, pa.JsonType):
        raise NotTypedError
    return rows, [] if pa.types.is_null(items.type) else [(item_field.with_name(level.value_field), items)]


def _list_of(level: ListTree, inner: ListTree, columns: Columns, count: int, is_sparse: bool) -> pa.Array:
    found = [values for name, values in _candidates(level, columns) if level.list_at(name) is inner]
    if not found and columns and level.path and not is_sparse:
        names = listed(field.name for field, _ in columns)
        raise UsageError(f"The items of {level.path} have no field {inner.name!r}. They have {names}.")
    if len(found) > 1:
        raise NotTypedError
    if not found or pa.types.is_null(found[0].type):
        return pa.nulls(count, pa.list_(pa.null()))
    values = found[0]
    if pa.types.is_struct(values.type):
        return pa.LargeListArray.from_arrays(pa.arange(0, count + 1), values, mask=values.is_null())
    if not is_list(values.type):
        raise NotTypedError
    return values


def _candidates(level: ListTree, columns: Columns, prefix: str = "") -> Iterator[tuple[str, pa.Array]]:
    """The fields by their dotted names, with those of each struct that holds a list."""
    for field, values in columns:
        name = prefix + field.name
        if not level.list_within(name):
            yield name, values
        elif pa.types.is_struct(values.type):
            yield from _candidates(level, list(zip(values.type, values.flatten(), strict=True)), f"{name}.")
        elif not pa.types.is_null(values.type):
            raise NotTypedError


def _sortable(numbers: pa.Array) -> pa.Array:
    return pc.ascii_lpad(numbers.cast(pa.string()), 12, "0")


def _widened(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    own = dict(zip(batch.column_names, batch.columns, strict=True))
    columns = [own[field.name] if field.name in own else pa.nulls(len(batch), field.type) for field in schema]
    return pa.RecordBatch.from_arrays(columns, schema=schema)
