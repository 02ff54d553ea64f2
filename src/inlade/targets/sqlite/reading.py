"""Reads rows into Arrow, a whole column of a batch at a time.

SQLite joins each column's values into one string, which Arrow splits. A value that this would
misread spoils either the count or the encoding; that column of that batch is then read value by value.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import TargetError
from inlade.model.tables import Column, Kind
from inlade.targets.protocol import HANDLE, RowRefusedError
from inlade.targets.sqlite import arrays, values
from inlade.targets.sqlite.connection import Connection, TooBigError
from inlade.targets.sqlite.handles import Handles
from inlade.targets.sqlite.schema import Layout
from inlade.targets.sqlite.syntax import quote

# These stand in the SQL as string literals: a blob or char() there makes the query twice as slow.
_SEPARATOR, _NULL, _ABOVE_NULL = "\x1f", "\x01", "\x02"
_NOT_UTF8 = "x'ff'"

_FIRST_ROWS = 1024
_MOST_ROWS = 65_536
_MOST_CELLS = 1_000_000
_MOST_BYTES = 64 * 2**20
_MOST_AGGREGATES = 1000  # a result has at most 2,000 columns
_ANY_BYTES = 2**31 - 1

_LOWEST, _HIGHEST = -(2**63), 2**63 - 1

# SQLite prints reals with too few digits, so these always come value by value.
_REALS = (Kind.FLOAT, Kind.DECIMAL)


@dataclass(frozen=True)
class _Span:
    """The rows of one batch: all from `first` to `last`, or those of them that are listed."""

    first: int
    last: int
    listed: Sequence[int] | None = None


class Reader:
    def __init__(
        self, connection: Connection, layout: Layout, handles: Handles, names: Sequence[str]
    ) -> None:
        self._connection = connection
        self._layout = layout
        self._handles = handles
        self._columns = [layout.table.column(name) for name in names]
        self._joined = [column for column in self._columns if column.name != layout.rowid_column]
        self._schema = pa.schema([(HANDLE, pa.int64()), *((name, pa.string()) for name in names)])

    def batches(self, chosen: Sequence[int] | None = None) -> Iterator[pa.RecordBatch]:
        """All rows, or those of these ascending, distinct handles, in at least one batch."""
        width = max(1, len(self._columns))
        most_rows = min(_MOST_ROWS, _MOST_CELLS // width)
        size, start, empty = min(_FIRST_ROWS, most_rows), _LOWEST if chosen is None else 0, True
        while start <= (_HIGHEST if chosen is None else len(chosen) - 1):
            span = self._span_from(start, size) if chosen is None else _span_of(chosen[start : start + size])
            try:
                batch = self._read(span, _MOST_BYTES // width if size > 1 else _ANY_BYTES)
            except RowRefusedError as error:
                if size == 1 or not isinstance(error, TooBigError):
                    raise TargetError(f"SQLite cannot read {self._layout.table.name}: {error}") from error
                size = max(1, size // 8)
                continue
            start = span.last + 1 if chosen is None else start + size
            if max(column.nbytes for column in batch.columns) * 4 < _MOST_BYTES // width:
                size = min(size * 4, most_rows)
            if batch.num_rows:
                empty = False
                yield batch
        if empty:
            yield self._no_rows()

    def rows(self, handles: pa.Array) -> pa.Table:
        """The rows of these handles, in their order. HANDLE is NULL for one that is not there."""
        found = pa.Table.from_batches(self.batches(pc.unique(handles).sort().to_pylist()))
        if found[HANDLE].combine_chunks().equals(handles):
            return found
        return found.take(pc.index_in(handles, found[HANDLE].combine_chunks()))

    def _no_rows(self) -> pa.RecordBatch:
        return pa.record_batch([pa.nulls(0, field.type) for field in self._schema], schema=self._schema)

    def _span_from(self, first: int, size: int) -> _Span:
        handle = self._handles.handle
        last = self._connection.value(
            f"SELECT {handle} FROM {self._handles.rows} WHERE {handle} >= ? ORDER BY 1 LIMIT 1 OFFSET ?",
            [first, size - 1],
        )
        return _Span(first, _HIGHEST if last is None else last)

    def _select(self, what: str, span: _Span, order: str = "") -> list[tuple[values.Stored, ...]]:
        start = f"SELECT {what} FROM {self._handles.rows} WHERE {self._handles.handle}"
        if span.listed is None:
            return self._connection.run(f"{start} BETWEEN ? AND ? {order}", [span.first, span.last])
        listed = f"[{','.join(map(str, span.listed))}]"
        return self._connection.run(f"{start} IN (SELECT value FROM json_each(?)) {order}", [listed])

    def _one_by_one(self, what: str, span: _Span) -> list[values.Stored]:
        return [row[0] for row in self._select(what, span, f"ORDER BY {self._handles.handle}")]

    def _read(self, span: _Span, most_bytes: int) -> pa.RecordBatch:
        aggregates = ["count(*)", *map(_joined_sql, self._joined)]
        results: list[values.Stored] = []
        # The limit stops SQLite from building a batch of large values, which is then read in parts.
        with self._connection.longest_value(most_bytes):
            for at in range(0, len(aggregates), _MOST_AGGREGATES):
                results += self._select(", ".join(aggregates[at : at + _MOST_AGGREGATES]), span)[0]
        count = results.pop(0)
        assert isinstance(count, int)
        if not count:
            return self._no_rows()
        handles = self._handles_of(span, count)
        read = {self._layout.rowid_column: handles.cast(pa.string())} if self._layout.rowid_column else {}
        for column, joined in zip(self._joined, results, strict=True):
            texts = None
            if self._connection.is_utf8 and isinstance(joined, bytes):
                texts = _split(column, joined, count)
            if texts is None:
                stored = self._one_by_one(f"t.{quote(column.name)}", span)
                texts = arrays.texts([values.spell(value, column.type) for value in stored])
            read[column.name] = texts
        columns = [handles, *(read[column.name] for column in self._columns)]
        return pa.record_batch(columns, schema=self._schema)

    def _handles_of(self, span: _Span, count: int) -> pa.Array:
        if span.listed is not None and len(span.listed) == count:
            return arrays.integers(span.listed)
        if span.last - span.first + 1 == count and span.last < _HIGHEST:
            return pa.arange(span.first, span.last + 1)
        joined = self._select(f"group_concat({self._handles.handle})", span)[0][0]
        return pc.split_pattern(arrays.texts([str(joined)]), ",").flatten().cast(pa.int64())


def _span_of(handles: Sequence[int]) -> _Span:
    first, last = handles[0], handles[-1]
    return _Span(first, last, None if last - first + 1 == len(handles) else handles)


def _joined_sql(column: Column) -> str:
    value = f"t.{quote(column.name)}"
    # Numbers sort before all texts, and texts before all blobs. This is cheaper than typeof().
    bare = f"+{value} COLLATE BINARY"
    if column.type.kind in _REALS:
        # Only so that a large text or blob counts against the limit.
        return f"length(group_concat(CASE WHEN {bare} >= '' THEN {value} END))"
    if column.type.kind is Kind.BYTES:
        expected = f"{bare} >= x'' THEN '\\x' || lower(hex({value}))"
    elif column.type.kind in values.TEXTUAL:
        expected = f"{bare} >= '{_ABOVE_NULL}' AND {bare} < x'' OR {bare} = '' THEN {value}"
    else:
        expected = f"{bare} < '' THEN {value}"
    text = f"CASE WHEN {expected} WHEN {value} IS NULL THEN '{_NULL}' ELSE {_NOT_UTF8} || {value} END"
    return f"CAST(group_concat({text}, '{_SEPARATOR}') AS BLOB)"


def _split(column: Column, joined: bytes, count: int) -> pa.Array | None:
    """The column's texts, or None if they cannot be told from the joined values."""
    if b"\0" in joined:
        return None
    try:
        texts = pc.split_pattern(arrays.binaries([joined]).cast(pa.string()), _SEPARATOR).flatten()
        if _NULL.encode() in joined:
            texts = arrays.nulled(texts, pc.starts_with(texts, _NULL))
        if column.type.kind is Kind.INTEGER:
            texts.cast(pa.int64())  # fails for a real
    except pa.ArrowInvalid:
        return None
    if len(texts) != count:
        return None
    if column.type.kind is Kind.BOOLEAN:
        truths = pc.index_in(texts, arrays.texts(["0", "1"]))
        return arrays.texts(["false", "true"]).take(truths) if truths.null_count == texts.null_count else None
    if column.type.kind is Kind.TIMESTAMPTZ and arrays.any_true(pc.ends_with(texts, "+00")):
        return None
    return texts
