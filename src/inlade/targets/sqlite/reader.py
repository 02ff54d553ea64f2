"""Reads rows into Arrow, finds them through indexes, and estimates their number.

SQLite joins each column's values into one string, which Arrow splits. A value that this would misread spoils
either the count or the encoding; that column of that batch is then read value by value.
"""

import heapq
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product, takewhile

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import TargetError
from inlade.model import arrays
from inlade.model.frozen import frozen
from inlade.model.tables import UUID, Column, Equality, Kind, Table, UuidStyle
from inlade.model.values import FOREIGN
from inlade.targets.protocol import HANDLE, RowRefusedError
from inlade.targets.sqlite import values
from inlade.targets.sqlite.connection import Connection, TooBigError
from inlade.targets.sqlite.handles import Handles
from inlade.targets.sqlite.schema import Index, Relation, Term
from inlade.targets.sqlite.syntax import quote
from inlade.targets.sqlite.temporary_table import STAGE, stage
from inlade.targets.sqlite.values import Affinity, BoundColumn, Stored

_COLLATIONS = {Equality.EXACT: "BINARY", Equality.ASCII_CASE: "NOCASE", Equality.TRAILING_SPACES: "RTRIM"}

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

_COUNTED_ROWS = 20_000
_SAMPLED_ROWS = 200
_SPLITS = 64
_BYTES_AROUND_A_ROW = 4


@frozen
class _Span:
    """The rows of one batch: all from `first` to `last`, or those of them that are listed."""

    first: int
    last: int
    listed: Sequence[int] | None = None


class Reader:
    def __init__(
        self, connection: Connection, relation: Relation, handles: Handles, names: Sequence[str]
    ) -> None:
        self._connection = connection
        self._relation = relation
        self._handles = handles
        self._columns = [relation.table.column(name) for name in names]
        self._joined = [column for column in self._columns if column.name != relation.rowid_column]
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
                    raise TargetError(f"SQLite cannot read {self._relation.table.name}: {error}") from error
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
        stored = pa.Table.from_batches(self.batches(pc.unique(handles).sort().to_pylist()))
        if stored[HANDLE].combine_chunks().equals(handles):
            return stored
        return stored.take(pc.index_in(handles, stored[HANDLE].combine_chunks()))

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
        with self._connection.value_size_limit(most_bytes):
            for at in range(0, len(aggregates), _MOST_AGGREGATES):
                results += self._select(", ".join(aggregates[at : at + _MOST_AGGREGATES]), span)[0]
        count = results.pop(0)
        assert isinstance(count, int)
        if not count:
            return self._no_rows()
        handles = self._handles_of(span, count)
        read = {self._relation.rowid_column: handles.cast(pa.string())} if self._relation.rowid_column else {}
        for column, joined in zip(self._joined, results, strict=True):
            texts = None
            if self._connection.is_utf8 and isinstance(joined, bytes):
                texts = _split(column, joined, count)
            if texts is None:
                stored = self._one_by_one(f"t.{quote(column.name)}", span)
                texts = arrays.strings([values.spell(value, column.type) for value in stored])
            read[column.name] = texts
        columns = [handles, *(read[column.name] for column in self._columns)]
        return pa.record_batch(columns, schema=self._schema)

    def _handles_of(self, span: _Span, count: int) -> pa.Array:
        if span.listed is not None and len(span.listed) == count:
            return arrays.integers(span.listed)
        if span.last - span.first + 1 == count and span.last < _HIGHEST:
            return pa.arange(span.first, span.last + 1)
        joined = self._select(f"group_concat({self._handles.handle})", span)[0][0]
        return pc.split_pattern(arrays.strings([str(joined)]), ",").flatten().cast(pa.int64())


def estimate_rows(connection: Connection, relation: Relation) -> int:
    counted: int = connection.value(
        f"SELECT count(*) FROM (SELECT 1 FROM {relation.sql_name} LIMIT {_COUNTED_ROWS})"
    )
    if counted < _COUNTED_ROWS:
        return counted
    return max(
        counted, _by_rowids(connection, relation) if relation.rowid else _by_size(connection, relation)
    )


def find(
    connection: Connection, relation: Relation, handles: Handles, table: Table, among: pa.Table
) -> list[int] | None:
    """Return the ascending handles of at least the rows that equal one of `among`, or None for all rows."""
    if not among.num_rows:
        return []
    equalities = {
        name: equality for name in among.column_names if (equality := _loosest(relation, name)) is not None
    }
    if not equalities:
        return None
    wanted = _stored_values(relation, table, among.select(list(equalities)))
    stage(connection, range(len(next(iter(wanted.values())).values)), wanted)

    index, terms = _best_index(relation, equalities)
    rows = f"{relation.sql_name} AS t"
    conditions = [
        f"+t.{quote(name)} COLLATE {_COLLATIONS[equality]} IN (SELECT {quote(name)} FROM {STAGE})"
        for name, equality in equalities.items()
        if not any(term.column == name for term in terms)
    ]
    if index:
        # DISTINCT, so that no part of the index is walked twice.
        probes = ", ".join(f"{term.of(quote(term.column))} AS p{at}" for at, term in enumerate(terms))
        hint = f"INDEXED BY {quote(index.name)}" if index.name and relation.rowid else ""
        rows = f"(SELECT DISTINCT {probes} FROM {STAGE}) AS probe CROSS JOIN {rows} {hint}"
        conditions += [
            f"{term.of(f't.{quote(term.column)}')} = +probe.p{at}" for at, term in enumerate(terms)
        ]
    rows += f" WHERE {' AND '.join(conditions)}"
    handles.assign(rows)
    return sorted({handle for (handle,) in connection.run(f"SELECT {handles.of('t')} FROM {rows}")})


def _loosest(relation: Relation, name: str) -> Equality | None:
    """An equality that covers the column's own and its unique keys'; None if SQL cannot search by one."""
    column = relation.table.column(name)
    equalities = {column.equality} | {
        term.equality
        for index in relation.indexes
        if index.unique
        for term in index.terms
        if term.column == name
    }
    loose = equalities - {Equality.EXACT}
    if column.type.kind in values.MANY_SPELLINGS or len(loose) > 1 or Equality.COLLATION in loose:
        return None
    return next((equality for equality in Equality if equality in loose), Equality.EXACT)


def _best_index(
    relation: Relation, equalities: Mapping[str, Equality]
) -> tuple[Index | None, tuple[Term, ...]]:
    def serves(term: Term) -> bool:
        wanted = equalities.get(term.column)
        return term.equality is not Equality.COLLATION and wanted in (term.equality, Equality.EXACT)

    usable = [
        (index, terms)
        for index in relation.indexes
        if not index.partial and (terms := tuple(takewhile(serves, index.terms)))
    ]
    if not usable:
        return None, ()
    return max(usable, key=lambda pair: (pair[0].unique and pair[1] == pair[0].terms, len(pair[1])))


def _stored_values(relation: Relation, table: Table, among: pa.Table) -> dict[str, BoundColumn]:
    """Return the values to search for. `table` has the styles that `relation.table` lacks."""
    columns = [table.column(name) for name in among.column_names]
    texts = [arrays.whole(values, pa.string()) for values in among.columns]
    typeless = [
        column.type.kind is Kind.TEXT and relation.affinities[column.name] is Affinity.BLOB
        for column in columns
    ]
    if not any(typeless) and not any(isinstance(column.type.style, UuidStyle) for column in columns):
        with suppress(RowRefusedError):
            return {
                column.name: values.bind(column, cells) for column, cells in zip(columns, texts, strict=True)
            }
    rows = [
        variant
        for row in zip(*(cells.to_pylist() for cells in texts), strict=True)
        for variant in product(*map(_variants, columns, typeless, row))
    ]
    return {
        column.name: BoundColumn.of(stored)
        for column, stored in zip(columns, zip(*rows, strict=True), strict=True)
    }


def _variants(column: Column, typeless: bool, text: str) -> list[Stored]:
    """The stored values that a text stands for: in a typeless column, 42 as well as '42'."""
    if isinstance(column.type.style, UuidStyle) and UUID.fullmatch(text):
        parsed = uuid.UUID(text)
        return [case(form) for form in (parsed.hex, str(parsed)) for case in (str.lower, str.upper)]
    if typeless and text.startswith((FOREIGN + "i", FOREIGN + "r")):
        text = text[len(FOREIGN) + 1 :]
    try:
        value = values.parse(text, column.type)
    except ValueError:
        return [None]  # what cannot be stored equals nothing
    number = values.as_number(text) if typeless else None
    return [value] if number is None else [value, number]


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
        texts = pc.split_pattern(arrays.one_binary(joined).cast(pa.string()), _SEPARATOR).flatten()
        if _NULL.encode() in joined:
            texts = arrays.null_where(pc.starts_with(texts, _NULL), texts)
        if column.type.kind is Kind.INTEGER:
            texts.cast(pa.int64())  # fails for a real
    except pa.ArrowInvalid:
        return None
    if len(texts) != count:
        return None
    if column.type.kind is Kind.BOOLEAN:
        truths = pc.index_in(texts, arrays.strings(["0", "1"]))
        return (
            arrays.strings(["false", "true"]).take(truths) if truths.null_count == texts.null_count else None
        )
    if column.type.kind is Kind.TIMESTAMPTZ and arrays.any_true(pc.ends_with(texts, "+00")):
        return None
    return texts


def _by_rowids(connection: Connection, relation: Relation) -> int:
    """Extend the density at the start of each range over it, halving the fullest range to find gaps."""
    rowid = relation.rowid
    between = f"SELECT {rowid} FROM {relation.sql_name} WHERE {rowid} BETWEEN ? AND ? ORDER BY 1"

    def probe(low: int, high: int) -> tuple[int, int, int]:
        sample = [row[0] for row in connection.run(f"{between} LIMIT {_SAMPLED_ROWS}", [low, high])]
        first, last = sample[0], connection.value(f"{between} DESC LIMIT 1", [low, high])
        return -(len(sample) * (last - first + 1) // (sample[-1] - first + 1)), first, last

    ranges = [probe(_LOWEST, _HIGHEST)]
    for _ in range(_SPLITS):
        _, first, last = heapq.heappop(ranges)
        middle = (first + last) // 2
        heapq.heappush(ranges, probe(first, middle))
        if middle < last:
            heapq.heappush(ranges, probe(middle + 1, last))
    return -sum(rows for rows, _, _ in ranges)


def _by_size(connection: Connection, relation: Relation) -> int:
    """Estimate as many rows as would fill the file, which is too many where other tables share it."""
    lengths = ", ".join(
        f"total(length(CAST({quote(column.name)} AS BLOB)))" for column in relation.table.stored_columns
    )
    totals = connection.run(
        f"SELECT {lengths} FROM (SELECT * FROM {relation.sql_name} LIMIT {_SAMPLED_ROWS})"
    )
    row_bytes = sum(totals[0]) / _SAMPLED_ROWS + len(totals[0]) + _BYTES_AROUND_A_ROW
    pages = connection.value("PRAGMA main.page_count") - connection.value("PRAGMA main.freelist_count")
    return int(pages * connection.value("PRAGMA main.page_size") / row_bytes)
