"""A feed: rows as their sender wrote them, each with its origin."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

# Every batch of a feed has these columns, after the feed's own.
FILE = "_inlade_file"  # dictionary of strings: the path as the user gave it
LINE = "_inlade_line"  # int64: the line on which the record starts, or its number from 1
FAULT = "_inlade_fault"  # string: why the record could not be split into cells; else null
CELLS = "_inlade_cells"  # list of strings: what a faulty record held; else null
ABSENT = "_inlade_absent"  # list of strings: the columns that this record does not have; else null
ORIGIN_COLUMNS = (FILE, LINE, FAULT, CELLS, ABSENT)

# int64: a row's place in its staged version, from 0. Added on reading the version.
ROW = "_inlade_row"


@dataclass(frozen=True)
class ReadOptions:
    """How to read a feed. None leaves it to the feed."""

    format: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    header_row: int | None = None  # a line number, from 1
    nulls: tuple[str, ...] = ()
    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None
    timezone: str | None = None
    verbatim: bool = False


@dataclass(frozen=True)
class Layout:
    """What is known of a feed before its rows are read."""

    columns: tuple[str, ...]  # the headers, trimmed, and made unique and non-empty whatever the letter case
    headers: tuple[str, ...]  # the same, as sent
    textual: bool  # a text file: every cell is a string, untrimmed, and an empty one is ''
    delimiter: str | None = None
    is_rejects_file: bool = False
    key: tuple[str, ...] = ()  # the columns of a source table's primary key


@dataclass(frozen=True)
class Feed:
    """An open feed, to be read once."""

    origin: tuple[str, ...]
    layout: Layout
    batches: "Iterator[pa.RecordBatch]"  # one schema throughout, and at least one batch, even if empty
    counted: Callable[[], int]  # once read: the number of records, found apart from the fast parser
    estimated_rows: int | None = None
