"""Turns a driver's rows of Python values into Arrow columns, each typed by all the values in it."""

import reprlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from operator import length_hint
from types import NoneType
from typing import Any
from uuid import UUID

import pyarrow as pa

from inlade.formats.batches import BATCH_BYTES, CELL_BYTES, Spool, printable
from inlade.formats.value_text import hours_text, value_text
from inlade.model import arrays
from inlade.model.tables import Kind
from inlade.sources.sql.copy_text import arrow_type
from inlade.sources.sql.results import ARROW_TYPES, NUMBERS, Chunk, Result, SourceColumn

Row = Sequence[Any]


# A value has the kind of the first of these that its type derives from.
_KINDS: dict[type, Kind] = {
    bool: Kind.BOOLEAN,
    int: Kind.INTEGER,
    float: Kind.FLOAT,
    Decimal: Kind.DECIMAL,
    datetime: Kind.TIMESTAMP,
    date: Kind.DATE,
    time: Kind.TIME,
    timedelta: Kind.INTERVAL,
    UUID: Kind.UUID,
    dict: Kind.JSON,
    list: Kind.JSON,
    **dict.fromkeys((bytes, bytearray, memoryview), Kind.BYTES),
}
# For each kind of value, the declared kinds of column that such values are consistent with.
_COMPATIBLE_KINDS = {
    Kind.TEXT: set(Kind) - {*NUMBERS, Kind.BOOLEAN, Kind.BYTES},
    Kind.INTEGER: {Kind.DECIMAL},
    Kind.FLOAT: {Kind.DECIMAL},
    Kind.INTERVAL: {Kind.TIME},
}


def grouped(
    fetch: Callable[[int], Sequence[Row]], check: Callable[[], None], max_fetch: int = 256
) -> Iterator[list[Row]]:
    """Yield rows in groups of about BATCH_BYTES.

    They are fetched `max_fetch` at a time, or fewer if they are wide: few, as the next may be far wider.
    """
    group: list[Row] = []
    group_size, count = 0, 1
    while rows := fetch(count):
        size = sum(map(length_hint, chain.from_iterable(rows))) + CELL_BYTES * len(rows) * len(rows[0])
        count = max(1, min(2 * count, max_fetch, len(rows) * BATCH_BYTES // size))
        group += rows
        group_size += size
        check()
        if group_size >= BATCH_BYTES:
            yield group
            group, group_size = [], 0
    if group:
        yield group


def spooled(
    columns: Sequence[SourceColumn],
    groups: Iterator[list[Row]],
    resources: ExitStack,
    count: int | None = None,
) -> Result:
    """Read all rows into a spool, as a column's type is known only after its last value.

    `count` is the database's own count of the rows, if it has one. Values past the last column are ignored.
    """
    trackers = [_TypeTracker(column) for column in columns]
    spool: Spool[Chunk] = Spool("the rows", resources)
    received = 0
    for rows in groups:
        spool.add(_chunk(trackers, rows))
        received += len(rows)
    fields, count = [tracker.field() for tracker in trackers], received if count is None else count
    chunks = (chunk.cast(fields, _as_type) for chunk in spool)
    return Result(columns, fields, chunks, lambda: count, count)


class _TypeTracker:
    """Tracks the kinds of value that one column has held so far."""

    def __init__(self, column: SourceColumn) -> None:
        self.column = column
        self._kinds: set[Kind] = set()
        self._least = self._most = 0  # of the integers
        declared = arrow_type(column.type) if column.type else pa.string()
        self._decimal = declared if pa.types.is_decimal(declared) else None  # while every value fits it

    def take(self, values: Sequence[Any]) -> pa.Array:
        """Convert values to an array that can be cast to any final type. ValueError if one has no text."""
        types = set(map(type, values))
        has_nulls = NoneType in types
        types.discard(NoneType)
        kinds = {
            next((kind for base, kind in _KINDS.items() if issubclass(t, base)), Kind.TEXT) for t in types
        }
        if Kind.TIMESTAMP in kinds:
            zones = {value.utcoffset() is not None for value in values if isinstance(value, datetime)}
            kinds.remove(Kind.TIMESTAMP)
            kinds |= {Kind.TIMESTAMPTZ if zoned else Kind.TIMESTAMP for zoned in zones}
        if Kind.INTEGER in kinds:
            whole = [v for v in values if isinstance(v, int)] if has_nulls or len(types) > 1 else values
            self._least, self._most = min(self._least, min(whole)), max(self._most, max(whole))
        if types == {str}:
            column = arrays.strings(values)
        elif types == {int} and self._within(2**63):
            column = arrays.integers(values)
        elif types == {float}:
            column = pa.array(values, pa.float64())
        elif kinds == {Kind.BYTES}:
            column = pa.array([None if value is None else bytes(value) for value in values], pa.binary())
        else:
            write = repr if types == {int, float} else _text
            column = arrays.strings([None if value is None else write(value) for value in values])
        self._kinds |= kinds
        if Kind.DECIMAL in kinds and self._decimal:
            try:
                column.cast(self._decimal)
            except pa.ArrowInvalid:
                self._decimal = None
        return column

    def field(self) -> pa.Field:
        declared = self.column.type.kind if self.column.type else Kind.TEXT
        if not self._kinds:
            empty = self._decimal or ARROW_TYPES.get(declared, pa.string())
            return self.column.field(empty, declared)
        kind, held_as = self._observed()
        is_flag = kind is Kind.INTEGER and declared is Kind.BOOLEAN and 0 <= self._least <= self._most <= 1
        is_json = declared is Kind.JSON and Kind.BYTES not in self._kinds
        is_mixed = kind is Kind.TEXT and len(self._kinds) > 1
        if is_flag or is_json or (declared in _COMPATIBLE_KINDS.get(kind, ()) and not is_mixed):
            kind = declared
        return self.column.field(held_as, kind, holds_numbers=bool(self._kinds & {Kind.FLOAT, Kind.DECIMAL}))

    def _observed(self) -> tuple[Kind, pa.DataType]:
        kinds = self._kinds
        if kinds == {Kind.INTEGER} and not self._within(2**63):
            return Kind.DECIMAL, pa.string()
        if kinds == {Kind.DECIMAL} and self._decimal:
            return Kind.DECIMAL, self._decimal
        if kinds == {Kind.INTEGER, Kind.FLOAT} and self._within(2**53):
            return Kind.FLOAT, pa.float64()
        if len(kinds) == 1:
            (kind,) = kinds
            return kind, ARROW_TYPES.get(kind, pa.string())
        return Kind.DECIMAL if kinds <= {*NUMBERS} else Kind.TEXT, pa.string()

    def _within(self, limit: int) -> bool:
        return -limit <= self._least and self._most < limit


def _chunk(trackers: Sequence[_TypeTracker], rows: list[Row]) -> Chunk:
    chunk = Chunk([])
    for tracker, values in zip(trackers, zip(*rows, strict=True), strict=False):
        try:
            chunk.columns.append(tracker.take(values))
        except ValueError:
            problems = [_problem(value) for value in values]
            for place, problem in enumerate(problems):
                if problem:
                    cells = [_shown(value) for value in rows[place][: len(trackers)]]
                    chunk.faults[place] = f"{tracker.column.name}: {problem}", cells
            chunk.columns.append(
                tracker.take([None if p else v for p, v in zip(problems, values, strict=True)])
            )
    return chunk


def _problem(value: object) -> str | None:
    try:
        if value is not None:
            _text(value).encode()
    except UnicodeError:
        return "text that is not UTF-8; cast the column to a blob in a query"
    except ValueError as error:
        return f"{error}; cast the column to text in a query"
    return None


def _shown(value: object) -> str:
    try:
        return "" if value is None else printable(_text(value))
    except ValueError:
        return printable(reprlib.repr(value))


def _text(value: object) -> str:
    if isinstance(value, datetime):
        try:
            return (value if value.utcoffset() is None else value.astimezone(UTC)).isoformat(" ")
        except OverflowError:
            raise ValueError("a time outside the years 1 to 9999") from None
    if isinstance(value, timedelta):
        return hours_text(value)  # MySQL's drivers give a time of day as a duration
    return value_text(value)


def _as_type(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if values.null_count == len(values):
        return pa.nulls(len(values), kind)
    if kind == pa.string() and values.type in (pa.float64(), pa.binary()):
        return arrays.strings([None if v is None else value_text(v) for v in values.to_pylist()])
    return values.cast(kind)
