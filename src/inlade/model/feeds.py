"""Defines a feed: rows as their sender wrote them, each with the file and line that it came from."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field
from enum import IntFlag
from typing import TYPE_CHECKING

from inlade.messages import Interface
from inlade.model.frozen import frozen

if TYPE_CHECKING:
    import pyarrow as pa

# Every batch of a feed has these columns, after the feed's own.
FILE = "_inlade_file"  # dictionary of strings: the path as the user gave it
LINE = "_inlade_line"  # int64: the line on which the record starts, or its number from 1
FAULT = "_inlade_fault"  # string: why the record could not be split into cells; else null
CELLS = "_inlade_cells"  # list of strings: what a faulty record held; else null
ABSENT = "_inlade_absent"  # list of strings: the columns that this record does not have; else null
ORIGIN_COLUMNS = (FILE, LINE, FAULT, CELLS, ABSENT)

# string: in a rejects file, its row's `_file` and `_line`, as FILE:LINE. It follows the origin columns.
SENT_AS = "_inlade_sent_as"

# int64: a row's place in its staged version, from 0. Added on reading the version.
ROW = "_inlade_row"

# The header of the column that an export adds. See `mapping.stamps`.
STAMP = "_stamp"

# Ends the text of a spreadsheet's cell that has no value to give. Its row is rejected if the cell is used.
ERROR_CELL = " (error cell)"

ALL_SHEETS = "*"

# A reader asks whether `tags[*]` is a known header, to learn that `split` takes `tags` as a list.
SPLIT_MARK = "[*]"

LOOKS_GROUPED = re.compile(r"\s*[+-]?[1-9][0-9]{0,2}\.[0-9]{3}\s*\Z")

EMPTY_CONTAINERS = ("", "{}", "[]")  # PHP writes an empty object as []

# The keys of the metadata that a SQL source puts on each Arrow field.
KIND = b"inlade.kind"  # a value of `inlade.model.tables.Kind`
TYPE = b"inlade.type"  # the database's name for the type, where it has one and the values match it
DECIMAL_MARK = b"inlade.decimal"  # on text into which Inlade or the database has written numbers: always "."


def ancestors(path: str) -> Iterator[str]:
    """Yield the parents of a dotted header: for `box.size.width`, `box.size` and then `box`."""
    while path := path.rpartition(".")[0]:
        yield path


class CellTypes(IntFlag):
    """The types of cell in a file's column, which all arrive as text. The flags' values are stored."""

    TEXT = 1
    GROUPED = 2  # text such as 1.234, which cannot be told from a NUMBER
    NUMBER = 4  # written plainly and with a point, whatever the options say of text
    FLOAT = 8  # the numbers are a spreadsheet's, with 15 reliable digits
    BOOLEAN = 16
    DOCUMENT = 32  # JSON, or the markup within an XML element
    PADDED = 64  # numbers with the leading zeros that their format shows
    LONG = 128  # the cells of more than 15 digits are a spreadsheet's numbers, and none is text
    PERCENT = 256  # numbers with the percent sign that their format shows
    CURRENCY = 512  # numbers with the currency that their format shows, as in `2.5 EUR`


@frozen
class ReadOptions:
    """How to read a feed. An option that is None is detected from the feed."""

    format: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    header_row: int | None = None  # a line number, from 1
    sheet: str | None = None  # a name, a number from 1, or ALL_SHEETS
    records: str | None = None  # their path in JSON or XML
    widths: tuple[str, ...] = ()
    nulls: tuple[str, ...] = ()
    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None
    timezone: str | None = None
    percent: str | None = None  # fraction or points
    percent_signs: bool = False  # a workbook's 0.125 arrives as the 12.5% that it shows, as `points` needs
    currency: str | None = None
    verbatim: bool = False
    quote: str | None = None  # a character, or the word none
    column_names: tuple[str, ...] = ()  # the headers of a file that has no header row
    keep_totals: bool = False
    escape: str | None = None  # a character, or the word none
    short_rows: str | None = None  # reject or pad
    footer_rows: int | None = None
    record_types: tuple[tuple[str, tuple[str, ...]], ...] = ()  # see `record_types`
    # The paths of the lists whose items are rows of their own, each after its parent's. See `documents`.
    children: tuple[str, ...] = ()
    renamed: tuple[tuple[str, str], ...] = ()  # an upload's headers, each with the one that it stands for
    # Where these options came from, which decides how reject reasons and warnings spell an option.
    interface: Interface = field(default=Interface.FLAGS, compare=False, repr=False)


@frozen
class Layout:
    """What is known of a feed before its rows are read."""

    columns: tuple[str, ...]  # the headers, trimmed, and made unique and non-empty whatever the letter case
    headers: tuple[str, ...]  # the same, as sent
    textual: bool  # a text file: every cell is a string, untrimmed, and an empty one is ''
    delimiter: str | None = None
    is_rejects_file: bool = False
    key: tuple[str, ...] = ()  # the columns of a source table's primary key
    held: tuple[tuple[str, int], ...] = ()  # for a workbook or JSON: each column, with its `CellTypes`
    next_page: str | None = None  # in an API's saved responses, the field that shows that pages are missing
    byte_order_mark: bool = field(default=False, compare=False)  # whether its rejects file gets one
    read_as: str = ""  # a rejects file's note of how its feed wrote values; see `conventions`
    mixes_rejects: bool = False  # some of its files are rejects files, and some are not
    is_sparse: bool = False  # its columns are the fields that its records happen to have
    used_elsewhere: tuple[str, ...] = ()  # in one level of documents, the columns that other levels use

    @property
    def is_stamped(self) -> bool:
        return STAMP in self.columns

    @property
    def is_excerpt(self) -> bool:
        """Whether it is known to hold only some of a table's rows, so that it is no import's usual feed."""
        return self.is_rejects_file or self.is_stamped

    def cell_types(self, column: str) -> CellTypes:
        """Return the column's cell types. An untyped file, or a hook's column, may hold any text."""
        anything = CellTypes.TEXT | CellTypes.GROUPED
        if self.held:
            anything |= CellTypes.NUMBER
        return CellTypes(next((flags for name, flags in self.held if name == column), anything))


@frozen
class SkippedRow:
    """A row of a report that is not a record."""

    file: str
    line: int
    kind: str  # totals, heading, footer or type
    cells: tuple[str, ...]
    count: int = 1  # the skipped records of one type share an entry, with the first line and the type's code


@frozen
class PageCounts:
    """How many `records` and `pages` the saved responses of an API hold, and how many they claim."""

    received: Mapping[str, int]
    stated: Mapping[str, tuple[int, str]]  # how many there are in all, and the field that says so


@frozen
class Feed:
    """An open feed, to be read once."""

    origin: tuple[str, ...]
    layout: Layout
    batches: "Iterator[pa.RecordBatch]"  # one schema throughout, and at least one batch, even if empty
    counted: Callable[[], int]  # once read: the number of records, counted without the fast parser
    estimated_rows: int | None = None
    skipped: Callable[[], Sequence[SkippedRow]] = tuple  # once read: the rows that no batch has
    page_counts: PageCounts | None = None
    checksum: str = ""  # of the bytes of a hot folder's file
