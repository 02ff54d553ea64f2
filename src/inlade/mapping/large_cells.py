"""Keeps large cells out of DuckDB, which holds 2,048 rows at a time however large they are.

In the workspace, a short stand-in takes the place of such a cell. Equal cells get equal stand-ins, so
comparing, grouping and joining work as before. A stand-in begins as its cell does, so markers and the
values that rejects show are the same too.
"""

import hashlib
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc

from inlade.model import arrays
from inlade.model.tables import Column, Kind, Table
from inlade.model.values import PENDING

LARGE_BYTES = 4096  # more than PostgreSQL and MySQL take as a key of an index
# No cell of a feed holds a NUL. The other character has the checks of text beyond ASCII see the whole cell.
ENDING = "\0…"

# A row of many long columns is large even if each cell is below that, so smaller cells then count too.
_ROW_BYTES = 24_000
_LEAST_LARGE_BYTES = 400
_LONG_KINDS = (Kind.TEXT, Kind.JSON, Kind.ARRAY, Kind.BYTES, Kind.OTHER)

_HEAD = 200  # characters
_SIZE = slice(-10 - len(ENDING), -len(ENDING))  # where a stand-in has its cell's size
_TEXT_LISTS = pa.list_(pa.string())


def long_columns(tables: Iterable[Table]) -> int:
    """Return the most columns that can hold long cells in any of the tables."""
    most = 0
    for table in tables:
        key = [table.column(name) for name in table.lock_key]
        if len(key) > 1 and any(map(_may_be_long, key)):
            return 0  # SQL joins such a key into one text, which is stored, and must come back whole
        most = max(most, sum(map(_may_be_long, table.columns)))
    return most


def _may_be_long(column: Column) -> bool:
    """A length is in characters, of up to four bytes each."""
    return column.type.kind in _LONG_KINDS and (column.type.length or LARGE_BYTES) > _LEAST_LARGE_BYTES // 4


class LargeCells:
    """The cells of one workspace that have stand-ins, in a file that is made when the first one comes."""

    def __init__(self, folder: Path, long_columns: int) -> None:
        self._folder = folder
        self._most_bytes = max(_LEAST_LARGE_BYTES, min(LARGE_BYTES, _ROW_BYTES // max(1, long_columns)))
        self._resources = ExitStack()
        self._file: sqlite3.Connection | None = None
        self._mutex = threading.Lock()

    def __bool__(self) -> bool:
        return self._file is not None

    def close(self) -> None:
        with self._mutex:
            self._resources.close()

    def set_aside(self, rows: pa.Table | pa.RecordBatch) -> pa.Table | pa.RecordBatch:
        """Return the rows with a stand-in for each large cell."""
        most = self._most_bytes
        for place, cells in enumerate(rows.columns):
            is_text = cells.type in (pa.string(), pa.large_string())
            if is_text and cells.get_total_buffer_size() > most and _longest(cells) > most:
                if isinstance(cells, pa.ChunkedArray):
                    short = pa.chunked_array(map(self._with_stand_ins, cells.chunks), cells.type)
                else:
                    short = self._with_stand_ins(cells)
                rows = rows.set_column(place, rows.field(place), short)
        return rows

    def cell(self, value: object) -> object:
        """Return the cell that a value stands in for, or else the value."""
        if not (isinstance(value, str) and value.endswith(ENDING)):
            return value
        with self._opened() as file:
            query = "select cast(cell as text) from cells where stand_in = ?"
            found = file.execute(query, [value.encode()]).fetchone()
        return found[0] if found else value  # SQL may have made a longer text of a stand-in

    def restored(self, rows: pa.Table) -> pa.Table:
        """Return the rows with their own cells."""
        for place, cells in enumerate(rows.columns if self else ()):
            if cells.type == _TEXT_LISTS and _has_stand_ins(pc.list_flatten(cells)):
                lists = (texts and list(map(self.cell, texts)) for texts in cells.to_pylist())
                rows = rows.set_column(place, rows.field(place), pa.array(lists, cells.type))
            elif cells.type == pa.string() and _has_stand_ins(cells):
                whole = pa.array(map(self.cell, cells.to_pylist()), cells.type)
                rows = rows.set_column(place, rows.field(place), whole)
        return rows

    def in_pieces(self, rows: pa.Table, most_bytes: int) -> Iterator[pa.Table]:
        """Yield the rows with their own cells, of which a piece of several rows has up to `most_bytes`."""
        start = held = 0
        for place, size in sorted(self._sizes(rows).items()):
            if held and held + size > most_bytes:
                yield self.restored(rows[start:place])
                start, held = place, 0
            held += size
        yield self.restored(rows[start:])

    def _sizes(self, rows: pa.Table) -> dict[int, int]:
        """Return the bytes of large cells in each row that has any."""
        sizes: dict[int, int] = {}
        for cells in rows.columns if self else ():
            if cells.type == pa.string():
                places = pc.indices_nonzero(pc.ends_with(cells, ENDING))
                for place, stand_in in zip(places.to_pylist(), cells.take(places).to_pylist(), strict=True):
                    size = stand_in[_SIZE]
                    sizes[place] = sizes.get(place, 0) + (int(size) if size.isdecimal() else 0)
        return sizes

    def _with_stand_ins(self, cells: pa.Array) -> pa.Array:
        # SQL builds the stand-ins for pending ids, which must come back as they went out.
        is_large = pc.and_not(
            pc.greater(pc.binary_length(cells), self._most_bytes), pc.starts_with(cells, PENDING)
        )
        is_large = is_large.fill_null(False)
        stand_ins = [
            self._store(cells[place].as_buffer()) for place in pc.indices_nonzero(is_large).to_pylist()
        ]
        return pc.replace_with_mask(cells, is_large, pa.array(stand_ins, cells.type))

    def _store(self, buffer: pa.Buffer) -> str:
        cell = memoryview(buffer)
        head = bytes(cell[: 4 * _HEAD]).decode(errors="ignore")[:_HEAD]
        stand_in = f"{head}\0{hashlib.sha256(cell).hexdigest()}{len(cell):010}{ENDING}"
        with self._opened() as file:
            file.execute("insert or ignore into cells values (?, ?)", [stand_in.encode(), cell])
        return stand_in

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        with self._mutex:
            try:
                self._file = self._file or self._create()
                yield self._file
            except sqlite3.OperationalError as error:
                raise OSError(str(error)) from error

    def _create(self) -> sqlite3.Connection:
        folder = self._resources.enter_context(
            TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True)
        )
        file = sqlite3.connect(Path(folder, "cells.db"), isolation_level=None, check_same_thread=False)
        self._resources.enter_context(closing(file))
        file.executescript("""
            pragma page_size = 32768; pragma journal_mode = off; pragma synchronous = off;
            create table cells (stand_in blob unique, cell blob);
            begin
        """)
        return file


def _longest(cells: pa.Array | pa.ChunkedArray) -> int:
    return pc.max(pc.binary_length(cells)).as_py() or 0


def _has_stand_ins(cells: pa.ChunkedArray) -> bool:
    return arrays.any_true(pc.ends_with(cells, ENDING))
