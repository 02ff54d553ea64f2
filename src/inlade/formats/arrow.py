"""Turns typed Arrow batches, from Parquet or a data frame, into a feed."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats.batches import check_width, column_names, feed_batch, sliced
from inlade.formats.registry import HeaderTest
from inlade.formats.value_text import interval_text
from inlade.model import arrays
from inlade.model.feeds import Feed, Layout

# Extension types that the casts know, or that store their value in a standard form.
_READABLE = frozenset(("arrow.uuid", "arrow.json", "arrow.bool8", "geoarrow.wkb", "ogc.wkb"))

# Periods count from the one that holds 1970-01-01. The texts are those that pandas prints.
_PERIODS: dict[str, Callable[[int], str]] = {
    "M": lambda months: f"{1970 + months // 12:04}-{months % 12 + 1:02}",
    "Q-DEC": lambda quarters: f"{1970 + quarters // 4:04}Q{quarters % 4 + 1}",
    "Y-DEC": lambda years: f"{1970 + years:04}",
    "A-DEC": lambda years: f"{1970 + years:04}",
}

_UNNAMED_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class _Column(NamedTuple):
    header: str
    field: pa.Field
    places: tuple[int, ...]  # the column's index in the batch, then its index in each nested struct


def typed_feed(
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    name: str,
    is_known: HeaderTest | None = None,
    rows: int | None = None,
) -> Feed:
    """`rows` is the source's own count, if it has one. Otherwise the rows are counted as they arrive."""
    columns = _columns(schema, is_known)
    check_width(len(columns), name)
    headers = tuple(column.header for column in columns)
    names, count = column_names(headers), 0

    def numbered() -> Iterator[pa.RecordBatch]:
        nonlocal count
        line = 1
        for received in batches:
            count += received.num_rows
            for batch in sliced(received):
                values = [_values(batch, column) for column in columns]
                yield feed_batch(names, values, name, pa.arange(line, line + batch.num_rows))
                line += batch.num_rows
        if not count:
            fields = (column.field for column in columns)
            values = [_stageable(decode_extension(pa.nulls(0, field.type), field)) for field in fields]
            yield feed_batch(names, values, name, arrays.integers([]))

    layout = Layout(names, headers, textual=False)
    return Feed((name,), layout, numbered(), lambda: count if rows is None else rows, rows)


def flattened(
    columns: Sequence[tuple[pa.Field, pa.Array]], is_known: HeaderTest
) -> Iterator[tuple[pa.Field, pa.Array]]:
    """The columns as a feed has them: decoded, and with the fields of structs after each."""
    schema = pa.schema([field for field, _ in columns])
    batch = pa.RecordBatch.from_arrays([values for _, values in columns], names=schema.names)
    for column in _columns(schema, is_known):
        values = _values(batch, column)
        notes = column.field.metadata if values.type == column.field.type else None
        yield pa.field(column.header, values.type, metadata=notes), values


def decode_extension(column: pa.Array, field: pa.Field) -> pa.Array:
    """Decode an extension type, whose stored values may be codes: pandas stores May 2027 as 688.

    A period becomes a date or text. An unknown type is made opaque, so that mapping refuses it.
    """
    unknown = _unknown_extension(field)
    if unknown is None or isinstance(column.type, pa.OpaqueType):
        return column
    name, parameters = _extension(field)
    storage = column.storage if isinstance(column, pa.ExtensionArray) else column
    frequency = json.loads(parameters or "{}").get("freq") if name == "pandas.period" else None
    if frequency == "D":
        return storage.cast(pa.int32()).view(pa.date32())
    if frequency in _PERIODS:
        write = _PERIODS[frequency]
        return arrays.strings([None if n is None else write(n) for n in storage.to_pylist()])
    if pa.types.is_dictionary(storage.type):
        return decode_extension(storage.dictionary_decode(), field.with_type(storage.type.value_type))
    return pa.ExtensionArray.from_storage(pa.opaque(storage.type, unknown, "inlade"), storage)


def _unknown_extension(field: pa.Field) -> str | None:
    """The name of the first unknown extension type, at any depth. Those stored as text are just text."""
    name, kind = _extension(field)[0], getattr(field.type, "storage_type", field.type)
    if name and name not in _READABLE and kind not in (pa.string(), pa.large_string(), pa.string_view()):
        return str(getattr(field.type, "type_name", name))
    if pa.types.is_dictionary(kind):
        return _unknown_extension(pa.field(field.name, kind.value_type))
    return next(filter(None, (_unknown_extension(kind.field(at)) for at in range(kind.num_fields))), None)


def _extension(field: pa.Field) -> tuple[str | None, bytes]:
    """The extension's name and parameters. These are in the field's metadata if it is not registered."""
    if isinstance(field.type, pa.ExtensionType):
        return field.type.extension_name, field.type.__arrow_ext_serialize__()
    if isinstance(field.type, pa.BaseExtensionType):
        return field.type.extension_name, b""
    notes = field.metadata or {}
    name = notes.get(b"ARROW:extension:name", b"").decode()
    return name or None, notes.get(b"ARROW:extension:metadata", b"")


def _columns(schema: pa.Schema, is_known: HeaderTest | None) -> list[_Column]:
    """A struct stays one column, for hooks, queries and exports. If a field is known, the fields follow."""
    columns = []
    for position, field in enumerate(schema):
        if not _UNNAMED_PANDAS_INDEX.fullmatch(field.name):
            columns.append(column := _Column(field.name, field, (position,)))
            if is_known and _is_struct(field):
                fields = list(_fields(column, is_known, is_known(field.name)))
                columns += fields if any(is_known(inner.header) for inner in fields) else []
    return columns


def _fields(struct: _Column, is_known: HeaderTest, only_known: bool) -> Iterator[_Column]:
    """As in JSON, a struct whose own name is known yields only its known fields."""
    for place, field in enumerate(struct.field.type):
        column = _Column(f"{struct.header}.{field.name}", field, (*struct.places, place))
        is_wanted = is_known(column.header)
        if is_wanted or not (only_known or _is_struct(field)):
            yield column
        if _is_struct(field):
            yield from _fields(column, is_known, only_known or is_wanted)


def _is_struct(field: pa.Field) -> bool:
    return pa.types.is_struct(field.type) and b"ARROW:extension:name" not in (field.metadata or {})


def _values(batch: pa.RecordBatch, column: _Column) -> pa.Array:
    values = batch.column(column.places[0])
    for place in column.places[1:]:
        values = values.flatten()[place]  # unlike `field`, this is null where the struct is
    return _stageable(decode_extension(values, column.field))


def _stageable(column: pa.Array) -> pa.Array:
    """Parquet, in which versions are staged, has no calendar interval and no run-end encoding."""
    if column.type == pa.month_day_nano_interval():
        spans = column.to_pylist()
        return arrays.strings([None if span is None else interval_text(*span) for span in spans])
    if pa.types.is_run_end_encoded(column.type):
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
