"""Holds one import's DuckDB database, in which rows are joined and compared, spilling to disk."""

import copy
import itertools
import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa

from inlade.errors import StorageError
from inlade.mapping.large_cells import LargeCells
from inlade.messages import advice

NO_EXTENSIONS: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}

_BATCH_BYTES = 8 << 20
_BATCH_ROWS = 50_000
_MEMORY_PER_THREAD = 128 << 20
_MOST_BYTES_BEFORE_REUSE = 1 << 20
_FEW_COLUMNS = 32
_MANY_COLUMNS = 256
# On a statement over many columns, these take long and find nothing.
_SLOW_OPTIMIZERS = "common_subexpressions,statistics_propagation"
# A thread holds a block of each column that it reads or writes, which a join leaves out of its budget.
_BYTES_PER_COLUMN = 1 << 20
_LEAST_MEMORY_TO_LEND = 256 << 20  # with less, DuckDB needs all that it has

# Opening a database takes as long as a small import's work in it, so one that has held little is reused.
_spare: dict[tuple[int, int], duckdb.DuckDBPyConnection] = {}  # by process id and memory


def literal(text: str | None) -> str:
    """Return text as DuckDB SQL. Markers hold a NUL, which cannot be written in a statement."""
    if text is None:
        return "null::varchar"
    parts = ["'" + part.replace("'", "''") + "'" for part in text.split("\0")]
    return parts[0] if len(parts) == 1 else f"({' || chr(0) || '.join(parts)})"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class Stream:
    """Arrow data as a bare stream. Given a table, DuckDB would import pyarrow.dataset, which is slow."""

    def __init__(self, data: pa.Table | pa.RecordBatch) -> None:
        self._data = data

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._data.__arrow_c_stream__(requested_schema)


class Workspace:
    """A DuckDB database that any thread may use, each through its own connection.

    Its SQL sees a stand-in for each large cell of the Arrow data that it is given. Results have the cells.
    """

    def __init__(
        self, folder: Path, memory_limit: int, is_small: bool = False, long_columns: int = 0
    ) -> None:
        """With `is_small`, DuckDB gets one thread: for a few rows, more cost more than they save.

        The more `long_columns` its tables have, the smaller the cells that get stand-ins.
        """
        memory = _duckdb_memory(memory_limit)
        self._folder = folder
        threads = 1 if is_small else max(1, min(os.cpu_count() or 1, memory // _MEMORY_PER_THREAD))
        self._memory, self._working_memory, self._threads = memory, memory, threads
        self._spare_key = os.getpid(), memory
        spare = _spare.pop(self._spare_key, None)
        self._database: duckdb.DuckDBPyConnection = spare or _connect(memory)
        self._database.execute(
            f"set threads = {threads}; set temp_directory = {literal(str(folder))}; create schema work"
        )
        self._connections: list[duckdb.DuckDBPyConnection] = []
        self._reuse_budget = _MOST_BYTES_BEFORE_REUSE
        self._gathered_bytes = min(memory_limit // 25, 64 << 20)
        self._local = threading.local()
        self._columns = _FEW_COLUMNS  # of the widest rows that were appended
        self._settings = ""  # for each connection
        self._names = itertools.count()
        self._limit = memory  # DuckDB's, before any is lent
        self._lent: dict[str, int] = {}  # the bytes of each relation that `hold` keeps in Arrow
        self._keeps_cells_whole = False
        self.memory_limit = memory_limit
        self.large_cells = LargeCells(folder.parent, long_columns)
        self.schema = "work"
        self.row_bytes = 100  # of the widest rows that were appended, on average

    def close(self) -> None:
        self.large_cells.close()
        if self._reuse_budget > 0 and not self._folder.exists():
            with suppress(duckdb.Error):
                for connection in self._connections:
                    connection.close()
                self._database.execute("drop schema work cascade")
                if len(_spare) > 1:
                    _spare.clear()
                _spare[self._spare_key] = self._database
                return
        self._database.close()

    def beside(self) -> "Workspace":
        """Return a workspace with names of its own, which shares this one's memory and ends with it.

        Each can read the other's tables through `schema`.
        """
        self._reuse_budget = 0
        other = copy.copy(self)
        other.schema, other._local = self.unique_name("work"), threading.local()
        self.run(f"create schema {other.schema}")
        return other

    def keep_cells_whole(self) -> None:
        """Use no stand-ins for large cells. Call this before loading the rows that users' queries read."""
        self._keeps_cells_whole = True

    def disable_file_access(self) -> None:
        """Deny access to files for good, before users' queries run."""
        self._reuse_budget = 0
        self.run("set global TimeZone = 'UTC'; set enable_external_access = false")

    @contextmanager
    def scratch_folder(self) -> Iterator[Path]:
        """Yield a temporary folder for working files."""
        with (
            storage_errors(),
            TemporaryDirectory(dir=self._folder.parent, ignore_cleanup_errors=True) as name,
        ):
            yield Path(name)

    def unique_name(self, prefix: str) -> str:
        return f"{prefix}_{next(self._names)}"

    def run(self, sql: str, parameters: Sequence[object] | None = None) -> list[Any]:
        with storage_errors():
            rows = list(self._connection().execute(sql, parameters).fetchall())
            return [tuple(map(self.large_cells.cell, row)) for row in rows] if self.large_cells else rows

    def value(self, sql: str) -> Any:
        rows = self.run(sql)
        return rows[0][0] if rows else None

    def count(self, relation: str) -> int:
        return int(self.value(f"select count(*) from {relation}"))

    def arrow(self, sql: str) -> pa.Table:
        with storage_errors():
            return self.large_cells.restored(self._connection().sql(sql).to_arrow_table().combine_chunks())

    def batches(self, sql: str, most_rows: int = _BATCH_ROWS) -> Iterator[pa.Table]:
        """Stream a result in batches of bounded size. Other statements may run meanwhile."""
        rows = max(1, min(most_rows, _BATCH_BYTES // self.row_bytes))
        with storage_errors(), self._cursor() as connection:
            for batch in connection.sql(sql).to_arrow_reader(rows):
                if batch.num_rows:
                    yield from self.large_cells.in_pieces(pa.Table.from_batches([batch]), _BATCH_BYTES)

    @contextmanager
    def reading(self, sql: str) -> Iterator[pa.RecordBatchReader]:
        """Yield a reader of the result, which has its schema and keeps its order."""
        with storage_errors(), self._cursor() as connection:
            yield connection.sql(sql).to_arrow_reader(_BATCH_ROWS)

    def create(self, name: str, query: str) -> int:
        return self.create_in_parts(name, [query])

    def create_in_parts(self, name: str, queries: Iterable[str]) -> int:
        count, statement = 0, f"create or replace table {name} as"
        for query in queries:
            count += self.value(f"{statement} {query}")
            statement = f"insert into {name}"
        return count

    def view(self, name: str, query: str) -> None:
        self.run(f"create or replace view {name} as {query}")

    def drop(self, *tables: str) -> None:
        for name in tables:
            if name in self._lent:
                self.run(f"drop view {name}")
                self._lend(name, None)
            else:
                self.run(f"drop table if exists {name}")

    def load(self, name: str, batches: Iterable[pa.Table | pa.RecordBatch]) -> None:
        """Make a table of one or more batches."""
        statement = f"create or replace table {name} as from batch"
        for gathered in self.gathered(batches):
            self.using(gathered, statement)
            statement = f"insert into {name} from batch"

    def hold(self, name: str, batches: Iterator[pa.RecordBatch], columns: int) -> None:
        """Like `load`, but rows that fit in a part of DuckDB's memory are not copied, and make a view.

        It can be scanned and dropped. `columns` is the width of the rows that it will be joined with.
        """
        if columns > _FEW_COLUMNS or self._memory < _LEAST_MEMORY_TO_LEND:
            return self.load(name, batches)
        room, size, taken = self._memory // 4, 0, deque[pa.RecordBatch]()
        self._lend(name, room)
        while size <= room and (batch := next(batches, None)) is not None:
            taken.append(batch)
            size += batch.get_total_buffer_size()
        if size > room or not any(map(len, taken)):
            self._lend(name, None)
            return self.load(name, itertools.chain((taken.popleft() for _ in range(len(taken))), batches))
        rows = self._admitted(pa.Table.from_batches(taken))
        with storage_errors():
            self._connection().from_arrow(Stream(rows)).create_view(name)
        return self._lend(name, size)

    def make_table(self, name: str) -> None:
        """Copy what `hold` has kept as a view, so that it has a `rowid` and can be changed."""
        if name in self._lent:
            self.create(f"{name}_copy", f"from {name}")
            self.drop(name)
            self.run(f"alter table {name}_copy rename to {name}")

    def _lend(self, name: str, size: int | None) -> None:
        """Take memory from DuckDB for rows that stay in Arrow, or with None give it back."""
        if size is None:
            del self._lent[name]
        else:
            self._lent[name], self._reuse_budget = size, 0
        self._set_limit()

    def _set_limit(self) -> None:
        self.run(f"set memory_limit = '{self._limit - sum(self._lent.values())}B'")

    def gathered(self, batches: Iterable[pa.Table | pa.RecordBatch]) -> Iterator[pa.Table]:
        """Join batches into larger tables: DuckDB takes one large insert four times as fast as small ones."""
        waiting: list[pa.Table] = []
        size = 0
        for batch in batches:
            waiting.append(batch if isinstance(batch, pa.Table) else pa.Table.from_batches([batch]))
            size += batch.get_total_buffer_size()
            if size >= self._gathered_bytes:
                yield pa.concat_tables(waiting)
                waiting, size = [], 0
        if waiting:
            yield pa.concat_tables(waiting)

    def append(self, name: str, batch: pa.Table | pa.RecordBatch) -> None:
        self.using(batch, f"insert into {name} by name from batch")

    def using(self, batch: pa.Table | pa.RecordBatch, sql: str, whole_cells: bool = False) -> None:
        """Run a statement that reads the rows as `batch`. A digest that is stored needs `whole_cells`."""
        batch = batch if whole_cells else self._admitted(batch)
        connection = self._connection()
        with storage_errors():
            connection.register("batch", Stream(batch))
            connection.execute(sql)
            connection.unregister("batch")

    def _admitted(self, batch: pa.Table | pa.RecordBatch) -> pa.Table | pa.RecordBatch:
        """Note the size of rows that come in, and return them as DuckDB is to see them."""
        if not self._keeps_cells_whole:
            with storage_errors():
                batch = self.large_cells.set_aside(batch)
        if batch.num_rows:
            self.row_bytes = max(self.row_bytes, batch.get_total_buffer_size() // max(batch.num_rows, 8))
        self._reuse_budget -= batch.get_total_buffer_size()
        self.prepare_for_width(batch.num_columns)
        return batch

    def prepare_for_width(self, columns: int) -> None:
        """Prepare for wide rows: make sorts and joins spill sooner, and use fewer threads if need be."""
        if columns <= self._columns:
            return
        memory = self._memory * 7 // 8  # so many small arrays leave more of the process's memory in pieces
        self._gathered_bytes = min(self._gathered_bytes, memory // 20)
        self._columns, held, eighth = columns, columns * _BYTES_PER_COLUMN, memory // 8
        threads = max(1, min(self._threads, 6 * eighth // held))
        self._working_memory = max(2 * eighth, 7 * eighth - threads * held)
        self._settings = f"set operator_memory_limit = '{self._working_memory}B';"
        self._threads, self._limit, self._reuse_budget = threads, memory, 0
        self.run(f"set threads = {threads}")
        if columns > _MANY_COLUMNS:
            self.run(f"set disabled_optimizers = '{_SLOW_OPTIMIZERS}'")
        self._set_limit()

    def most_rows_at_once(self) -> int | None:
        """How many rows a join or sort may take, if they are too wide for it to spill."""
        if self._columns <= _FEW_COLUMNS:
            return None
        return max(1, self._working_memory // 2 // (16 * self._columns + self.row_bytes))

    def _cursor(self) -> duckdb.DuckDBPyConnection:
        self._connections.append(cursor := self._database.cursor())
        return cursor.execute(f"{self._settings} set enable_progress_bar = false; use {self.schema}")

    def _connection(self) -> duckdb.DuckDBPyConnection:
        if getattr(self._local, "settings", None) != self._settings:
            self._local.settings = self._settings
            self._local.connection = self._cursor()
        connection: duckdb.DuckDBPyConnection = self._local.connection
        return connection


@contextmanager
def storage_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        if "temp" in str(error).partition("\n")[0]:
            raise StorageError("The disk is too full for working files. Free some space.") from error
        raise StorageError(
            advice("The rows are too large for the memory limit. Raise {memory_limit}.")
        ) from error
    except (duckdb.IOException, OSError) as error:
        raise StorageError(f"Working files cannot be written: {error}. Is the disk full?") from error
    except RuntimeError as error:
        if isinstance(error.__context__, KeyboardInterrupt) or "interrupted" in str(error):
            raise KeyboardInterrupt from None
        raise


def _duckdb_memory(memory_limit: int) -> int:
    """Return DuckDB's share of the limit. The rest is for Python, its libraries and batches in flight."""
    return max(memory_limit - (400 << 20), memory_limit // 4, 64 << 20) * 4 // 5


def _connect(memory: int) -> duckdb.DuckDBPyConnection:
    return duckdb.connect(
        config=NO_EXTENSIONS
        | {
            "memory_limit": f"{memory}B",
            "threads": 1,
            "preserve_insertion_order": False,
            "checkpoint_threshold": "1000TB",  # or a wide table is compressed anew after each insert
        }
    )
