"""Makes a feed of what a database returns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from inlade.errors import FeedError, UsageError
from inlade.formats.batches import check_width, column_names, feed_batch, sliced
from inlade.model import feeds
from inlade.model.feeds import Feed, Layout
from inlade.model.tables import ColumnType, Kind
from inlade.sources.sql.selection import Selection, find_column

NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)
DATETIMES = (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)

ARROW_TYPES = {
    Kind.BOOLEAN: pa.bool_(),
    Kind.INTEGER: pa.int64(),
    Kind.FLOAT: pa.float64(),
    Kind.DATE: pa.date32(),
    Kind.TIMESTAMP: pa.timestamp("us"),
    Kind.TIMESTAMPTZ: pa.timestamp("us", "UTC"),
    Kind.BYTES: pa.binary(),
}


@dataclass(frozen=True)
class SourceColumn:
    position: int  # in the table or query
    header: str  # as the database has it
    name: str  # as the feed has it
    type: ColumnType | None

    def field(self, arrow_type: pa.DataType, kind: Kind, holds_numbers: bool = False) -> pa.Field:
        notes = {feeds.KIND: kind.value}
        if self.type and self.type.kind is kind and self.type.name:
            notes[feeds.TYPE] = self.type.name
        if arrow_type == pa.string() and (holds_numbers or kind in NUMBERS):
            notes[feeds.DECIMAL_MARK] = "."
        return pa.field(self.name, arrow_type, metadata=notes)


@dataclass(frozen=True)
class Chunk:
    """Some rows, by column. `faults` has the reason and the cells' text for each faulty row, by index."""

    columns: list[pa.Array]
    faults: dict[int, tuple[str, list[str]]] = field(default_factory=dict)

    def cast(
        self, fields: Sequence[pa.Field], convert: Callable[[pa.Array, pa.DataType], pa.Array]
    ) -> "Chunk":
        columns = [convert(values, field.type) for values, field in zip(self.columns, fields, strict=True)]
        return Chunk(columns, dict(self.faults))


@dataclass(frozen=True)
class Result:
    columns: Sequence[SourceColumn]
    fields: Sequence[pa.Field]
    chunks: Iterator[Chunk]
    counted: Callable[[], int | None]  # None until the database has sent its last row
    estimated_rows: int | None
    key: Sequence[str] = ()  # the headers of a table's primary key


def choose_columns(
    described: Sequence[tuple[str, ColumnType | None]], selection: Selection, origin: str
) -> tuple[list[SourceColumn], SourceColumn | None]:
    """The columns to read, and the cursor column. Names are the same as if all columns were read."""
    if not described:
        raise FeedError(f"{origin} has no columns. Select at least one.")
    names = column_names([header for header, _ in described])
    columns = [SourceColumn(at, header, names[at], type) for at, (header, type) in enumerate(described)]
    positions = dict.fromkeys(find_column(name, names, origin) for name in selection.columns)
    chosen = [columns[position] for position in positions] or columns
    for name in selection.excluded:
        # A misspelt name must fail, and a repeated header must go too, or the column would leak.
        header = columns[find_column(name, names, origin)].header.casefold()
        chosen = [column for column in chosen if column.header.casefold() != header]
    if not chosen:
        raise UsageError(f"Every column of {origin} is excluded. Leave at least one.")
    check_width(len(chosen), origin)
    return chosen, columns[find_column(selection.since.column, names, origin)] if selection.since else None


def as_feed(result: Result, name: str, origin: str) -> Feed:
    names = tuple(column.name for column in result.columns)

    def counted() -> int:
        if (count := result.counted()) is None:
            raise FeedError(f"{origin} was not read to its end. Read it again.")
        return count

    def batch(chunk: Chunk, line: int) -> pa.RecordBatch:
        count = len(chunk.columns[0])
        faults = [chunk.faults.get(place, (None, None)) for place in range(count)] if chunk.faults else []
        reasons, cells = [fault[0] for fault in faults], [fault[1] for fault in faults]
        plain = feed_batch(names, chunk.columns, name, pa.arange(line, line + count), reasons, cells)
        schema = pa.schema([*result.fields, *list(plain.schema)[len(names) :]])
        return pa.RecordBatch.from_arrays(plain.columns, schema=schema)

    def batches() -> Iterator[pa.RecordBatch]:
        rows = 0
        for chunk in result.chunks:
            yield from sliced(batch(chunk, rows + 1))
            rows += len(chunk.columns[0])
        if rows != counted():
            raise FeedError(f"{origin} has {counted():,} rows, but {rows:,} arrived. Read it again.")
        if not rows:
            yield batch(Chunk([pa.nulls(0, field.type) for field in result.fields]), 1)

    by_header = {column.header: column.name for column in result.columns}
    key = tuple(by_header[header] for header in result.key) if set(result.key) <= by_header.keys() else ()
    layout = Layout(names, tuple(column.header for column in result.columns), textual=False, key=key)
    return Feed((origin,), layout, batches(), counted, result.estimated_rows)
