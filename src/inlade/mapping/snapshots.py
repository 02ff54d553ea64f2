"""Fetches stored rows into the workspace: the whole table, or just the rows that a small feed needs."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from inlade.mapping.equality import is_unknown, key_function
from inlade.mapping.workspace import Workspace, storage_errors
from inlade.model.frozen import frozen
from inlade.model.tables import Column, KeyEquality, Table, TableName
from inlade.targets.protocol import HANDLE, Target

# Finding a row by its key costs about as much as reading this many in a scan.
_SCAN_ADVANTAGE = 10
_SMALL_TABLE = 2000


def old(table: Table, column_name: str) -> str:
    """Return the workspace's name for a stored column. It goes by position, as DuckDB's names ignore case."""
    return f"old_{table.position(column_name)}"


def is_worth_scanning(stored: int, sought: int) -> bool:
    return stored <= max(_SMALL_TABLE, sought * _SCAN_ADVANTAGE)


@frozen
class Probe:
    """A column of a table, and the SQL for the values that are sought in it."""

    column: Column
    equality: KeyEquality
    sql: str


@frozen
class DryRunWrite:
    """Rows that a dry run has written, as a Parquet file of its change set."""

    table: TableName
    action: str
    path: Path
    columns: dict[str, str]  # each column of the table, with its name in the file
    identity: tuple[str, ...]


@frozen
class Snapshot:
    """A table in the workspace, with HANDLE and `old` columns."""

    name: str
    keys: tuple[Callable[[str], str], ...]  # for each probe, turns SQL for a value into SQL for its key


class Snapshots:
    def __init__(
        self, workspace: Workspace, target: Callable[[], Target], rehearsed: Sequence[DryRunWrite]
    ) -> None:
        self._workspace = workspace
        self._target = target
        self._dry_run_writes = rehearsed
        self._prefetch: Future[str] | None = None
        self._prefetched: tuple[TableName, tuple[str, ...]] | None = None
        self._stopping = False
        self._sizes: dict[TableName, int] = {}

    @property
    def target(self) -> Target:
        """The connection. This waits until a fetch in the background has finished with it."""
        if self._prefetch is not None:
            self._prefetch.result()
        return self._target()

    def fetch_ahead(self, table: Table, columns: Sequence[str]) -> None:
        """Start to fetch the whole table in the background, for a later `fetch` of the same columns."""
        future: Future[str] = Future()
        self._target()  # begins the transaction in this thread

        def work() -> None:
            try:
                future.set_result(self._load(table, columns, None, lock=False, may_hold=True))
            except BaseException as error:
                future.set_exception(error)

        self._prefetch, self._prefetched = future, (table.name, tuple(columns))
        threading.Thread(target=work, daemon=True).start()

    def stop(self) -> None:
        if self._prefetch is not None and not self._prefetch.done():
            self._stopping = True
            self._target().interrupt()
            self._prefetch.exception()

    def fetch(
        self,
        table: Table,
        columns: Sequence[str],
        probes: Sequence[Probe],
        rows: str,
        lock: bool = False,
        may_be_view: bool = False,
    ) -> Snapshot:
        """Fetch at least the stored rows that match some row of the relation `rows` by `probes`.

        With `may_be_view`, the caller needs no `rowid` and changes no row, which may spare a copy.
        """
        target = self.target
        if self._prefetch is not None and self._prefetched == (table.name, tuple(columns)):
            name, self._prefetch = self._prefetch.result(), None
            if not may_be_view:
                self._workspace.make_table(name)
        else:
            among = self._search_values(table, probes, rows, lock)
            name = self._load(table, columns, among, lock and among is not None)
        keys = []
        for probe in probes:
            stored = old(table, probe.column.name)
            sources = [f"select {probe.sql} from {rows}", f"select {stored} from {name}"]
            keys.append(key_function(self._workspace, target, probe.column, probe.equality, sources))
        return Snapshot(name, tuple(keys))

    def _search_values(self, table: Table, probes: Sequence[Probe], rows: str, lock: bool) -> pa.Table | None:
        """Return the values to send to the database, or None if it is better to read everything."""
        if table.name not in self._sizes:
            self._sizes[table.name] = self._target().estimate_rows(table)
        stored = self._sizes[table.name]
        # The database can only search by a column's own equality, and for values that are not NULL.
        usable = [probe for probe in probes if probe.equality == probe.column.equality]
        if not usable or (stored <= _SMALL_TABLE and not lock):
            return None
        measures = "".join(f", count(*) filter ({probe.sql} is null)" for probe in usable)
        digest = f"hash({', '.join(probe.sql for probe in usable)})"
        [(distinct, *nulls)] = self._workspace.run(
            f"select approx_count_distinct({digest}) {measures} from {rows}"
        )
        usable = [probe for probe, count in zip(usable, nulls, strict=True) if not count]
        if not usable or (is_worth_scanning(stored, distinct) and not lock):
            return None
        values = self._workspace.arrow(
            f"""
            select distinct {", ".join(probe.sql for probe in usable)} from {rows}
            where not ({" or ".join(is_unknown(probe.sql) for probe in usable)})
            """
        )
        return values.rename_columns([probe.column.name for probe in usable])

    def _load(
        self, table: Table, columns: Sequence[str], among: pa.Table | None, lock: bool, may_hold: bool = False
    ) -> str:
        writes = [part for part in self._dry_run_writes if part.table == table.name]
        wanted = list(dict.fromkeys([*columns, *(name for part in writes for name in part.identity)]))
        name = self._workspace.unique_name("stored")
        batches = self._renamed(table, wanted, among, lock)
        if may_hold and not writes:
            self._workspace.hold(name, batches, len(table.columns) + 1)
        else:
            self._workspace.load(name, batches)
        for part in writes:
            self._replay(name, table, wanted, part)
        return name

    def _renamed(
        self, table: Table, columns: Sequence[str], among: pa.Table | None, lock: bool
    ) -> Iterator[pa.RecordBatch]:
        names = [HANDLE, *(old(table, name) for name in columns)]
        for batch in self._target().fetch(table, columns, among, lock):
            if not self._stopping:
                yield batch.rename_columns(names)

    def _replay(self, snapshot: str, table: Table, columns: Sequence[str], part: DryRunWrite) -> None:
        """Apply a dry run's writes to a snapshot, so that later imports see them."""
        names = [part.columns[name] for name in columns if name in part.columns]
        loaded = load_parquet(self._workspace, part.path, names)
        rows = f"{loaded} as written"
        values = {
            old(table, name): f"written.{part.columns[name]}" for name in columns if name in part.columns
        }
        same_row = " and ".join(
            f"{old(table, name)} = written.{part.columns[name]}" for name in part.identity
        )
        if part.action == "insert":
            cells = "".join(f", {value} as {name}" for name, value in values.items())
            self._workspace.run(f"insert into {snapshot} by name select null as {HANDLE} {cells} from {rows}")
        elif part.action == "update":
            cells = ", ".join(f"{name} = {value}" for name, value in values.items())
            self._workspace.run(f"update {snapshot} set {cells} from {rows} where {same_row}")
        else:  # only `replace` deletes rows that have no identity, and it deletes them all
            self._workspace.run(f"delete from {snapshot}" + (same_row and f" using {rows} where {same_row}"))
        self._workspace.drop(loaded)


def load_parquet(workspace: Workspace, path: Path, columns: Sequence[str] | None = None) -> str:
    """Return a new table of a file's rows, numbered by `file_row_number`.

    DuckDB does not read the file itself, as large cells must get their stand-ins.
    """

    def groups(file: pq.ParquetFile) -> Iterator[pa.Table]:
        start = 0
        for index in range(file.num_row_groups):
            rows = file.read_row_group(index, columns, use_threads=False)
            yield rows.append_column("file_row_number", pa.arange(start, start + len(rows)))
            start += len(rows)
        if not file.num_row_groups:
            yield file.read(columns).append_column("file_row_number", pa.arange(0, 0))

    name = workspace.unique_name("file")
    with storage_errors(), pq.ParquetFile(path, pre_buffer=False) as file:
        workspace.load(name, groups(file))
    return name
