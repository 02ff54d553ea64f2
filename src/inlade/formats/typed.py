"""Makes a feed of Arrow batches that have types of their own."""

import re
from collections.abc import Iterable, Iterator

import pyarrow as pa

from inlade.formats import arrays
from inlade.formats.batches import check_width, column_names, feed_batch, sliced
from inlade.formats.value_text import interval_text
from inlade.model.feeds import Layout

_UNNAMED_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def typed_layout(schema: pa.Schema, name: str) -> Layout:
    headers = tuple(schema.names[position] for position in _kept(schema))
    check_width(len(headers), name)
    return Layout(column_names(headers), headers, textual=False)


def typed_batches(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], name: str
) -> Iterator[pa.RecordBatch]:
    names, kept = typed_layout(schema, name).columns, _kept(schema)
    line = 1
    for whole in batches:
        for batch in sliced(whole):
            columns = [_storable(batch.column(position)) for position in kept]
            yield feed_batch(names, columns, name, pa.arange(line, line + batch.num_rows))
            line += batch.num_rows
    if line == 1:
        columns = [_storable(pa.nulls(0, schema.field(position).type)) for position in kept]
        yield feed_batch(names, columns, name, arrays.integers([]))


def _kept(schema: pa.Schema) -> list[int]:
    return [at for at, header in enumerate(schema.names) if not _UNNAMED_PANDAS_INDEX.fullmatch(header)]


def _storable(column: pa.Array) -> pa.Array:
    """Parquet, in which versions are staged, has no calendar interval and no run-end encoding."""
    if column.type == pa.month_day_nano_interval():
        spans = column.to_pylist()
        return arrays.optional_strings([None if span is None else interval_text(*span) for span in spans])
    if pa.types.is_run_end_encoded(column.type):
        import pyarrow.compute as pc

        column = pc.run_end_decode(column)
    kind = _without_views(column.type)
    return column if kind == column.type else column.cast(kind)


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Polars hands text over as views, which many of Arrow's functions and its Parquet writer refuse."""

    def plain(field: pa.Field) -> pa.Field:
        return field.with_type(_without_views(field.type))

    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct(map(plain, kind))
    if pa.types.is_large_list(kind):
        return pa.large_list(plain(kind.value_field))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(plain(kind.value_field), getattr(kind, "list_size", -1))
    if pa.types.is_string_view(kind):
        return pa.string()
    return pa.binary() if pa.types.is_binary_view(kind) else kind
