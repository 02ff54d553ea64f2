"""Implements the `Target` protocol for one SQLite file."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from inlade.errors import InladeError, TargetError, UsageError
from inlade.messages import advice
from inlade.model import arrays
from inlade.model.tables import Check, Column, ColumnType, Equality, Kind, Table, TableName
from inlade.targets import ddl
from inlade.targets.ledger import COLUMNS, NEWEST_FORMAT, LedgerMethods
from inlade.targets.protocol import IMPORT_LOCK_WAITS, Location, Marker, RowRefusedError
from inlade.targets.sqlite import reader, schema, writer
from inlade.targets.sqlite.connection import Connection, ReadOnlyError
from inlade.targets.sqlite.handles import Handles, KeyHandles, RowidHandles
from inlade.targets.sqlite.reader import Reader
from inlade.targets.sqlite.schema import Relation
from inlade.targets.sqlite.styles import with_styles
from inlade.targets.sqlite.syntax import fold, quote
from inlade.targets.sqlite.turns import Turn
from inlade.targets.sqlite.values import column_type, respell
from inlade.targets.sqlite.writer import Writer

_LEDGER = """
    CREATE TABLE IF NOT EXISTS {} (
        run TEXT NOT NULL,
        import_name TEXT NOT NULL,
        part INTEGER NOT NULL,
        committed_at TIMESTAMPTZ NOT NULL,
        watermark TEXT,
        format INTEGER NOT NULL DEFAULT 1,
        PRIMARY KEY (run, import_name, part)
    )
"""


class SqliteTarget(LedgerMethods):
    """See `inlade.targets.protocol.Target` for what each method promises."""

    concurrent_writers = False
    savepoints_free_rows = False
    is_lost = False
    _now_sql = "strftime('%Y-%m-%d %H:%M:%f+00:00', 'now')"

    def __init__(self, path: str, lock_timeout: float) -> None:
        file = Path(path).absolute()
        self.address = f"sqlite:///{file}"
        self._connection = Connection(file, lock_timeout)
        self._lock_timeout = lock_timeout
        self._turn = Turn(self._connection, file)
        self._data_version = None
        # These last for one transaction, or for all parts of one.
        self._opened: dict[TableName, tuple[Relation, Handles]] = {}
        self._written: dict[TableName, Table] = {}
        self._ids_above: dict[TableName, int] = {}

    def locate(self) -> Location:
        """A file keeps its inode when it is moved, and another file at its path has a new one."""
        file = Path(self._connection.path).resolve()
        try:
            inode = str(file.stat().st_ino)
        except OSError as error:
            raise TargetError(f"Cannot use {file} any longer: {error.strerror}.") from error
        return Location(f"sqlite:///{file}", database="main", server=inode, instance=f"{inode} {file}")

    def schema_of(self, name: TableName) -> str | None:
        return None

    def table_names(self) -> list[TableName]:
        rows = self._connection.run(r"""
            SELECT name FROM main.sqlite_master
            WHERE type = 'table' AND rootpage > 0 AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
            ORDER BY name
        """)
        return [TableName(name) for (name,) in rows]

    def describe(self, name: TableName) -> Table | None:
        with self._connection.consistent_read():
            relation = schema.read_relation(self._connection, name)
            return with_styles(self._connection, relation) if relation else None

    def relatives(self, name: TableName) -> list[TableName]:
        return []

    def function_names(self) -> list[str]:
        return []  # an application's functions exist only on its own connections

    def view_query(self, name: TableName) -> str | None:
        query = "SELECT sql FROM sqlite_master WHERE type = 'view' AND name = ? COLLATE NOCASE"
        sql: str | None = self._connection.value(query, [name.name])
        return sql

    def begin(self, writing: bool) -> None:
        self._reset()
        self._connection.begin(writing)

    def take_turns(self, in_parts: bool) -> None:
        self._turn.wait(self._lock_timeout * IMPORT_LOCK_WAITS, self.address)
        if in_parts:
            self._turn.take()
            self._data_version = self._connection.value("PRAGMA data_version")

    def commit(self) -> None:
        try:
            self.commit_part()
        finally:
            self.rollback()

    def commit_part(self) -> None:
        try:
            self._connection.commit()
        except RowRefusedError as error:
            raise TargetError(
                f"A deferred foreign key failed at commit in {self._connection.path}{self._orphan_hint()}. "
                "Nothing was written. Load the missing parent rows first, or keep those still in use."
            ) from error

    def begin_part(self) -> None:
        self._connection.begin(writing=True)

    def layout_of(self, table: Table) -> object:
        query = "SELECT sql FROM main.sqlite_master WHERE tbl_name = ? COLLATE NOCASE ORDER BY 1"
        return self._connection.run(query, [table.name.name])

    def others_have_written(self) -> bool:
        return bool(self._connection.value("PRAGMA data_version") != self._data_version)

    def rows_of(self, table: Table, columns: Sequence[str], handles: pa.Array) -> pa.Table:
        return Reader(self._connection, *self._open(table), columns).rows(arrays.whole(handles, pa.int64()))

    def rollback(self) -> None:
        self._connection.rollback()
        self._turn.end()
        self._reset()

    def savepoint(self) -> AbstractContextManager[None]:
        return self._connection.savepoint()

    def interrupt(self) -> None:
        self._connection.interrupt()

    def close(self) -> None:
        self._connection.close()
        self._turn.end()

    def lock(self, table: Table, block_writers: bool) -> None:
        """A writing transaction holds the lock on the whole file from its start."""

    def estimate_rows(self, table: Table) -> int:
        with self._connection.consistent_read():
            return reader.estimate_rows(self._connection, self._open(table)[0])

    def count_rows(self, table: Table, most: int | None) -> int:
        with self._connection.consistent_read():
            rows = f"SELECT 1 FROM {self._open(table)[0].sql_name} LIMIT ?"
            return int(self._connection.value(f"SELECT count(*) FROM ({rows})", [most or -1]))

    def fetch(
        self, table: Table, columns: Sequence[str], among: pa.Table | None = None, lock: bool = False
    ) -> Iterator[pa.RecordBatch]:
        with self._connection.consistent_read():
            relation, handles = self._open(table)
            chosen = None if among is None else reader.find(self._connection, relation, handles, table, among)
            if chosen is None:
                handles.assign(f"{relation.sql_name} AS t")
            yield from Reader(self._connection, relation, handles, columns).batches(chosen)

    def fetch_where(self, table: Table, columns: Sequence[str], condition: str) -> Iterator[pa.RecordBatch]:
        with self._connection.consistent_read():
            relation, handles = self._open(table)
            handles.assign(rows := f"{relation.sql_name} AS t WHERE ({condition}\n)")
            chosen = [handle for (handle,) in self._connection.run(f"SELECT {handles.of('t')} FROM {rows}")]
            yield from Reader(self._connection, relation, handles, columns).batches(sorted(chosen))

    def respell(self, table: Table, column: Column, values: pa.Array) -> tuple[pa.Array, pa.Array]:
        return respell(column.type, arrays.whole(values, pa.string()))

    def equivalents(self, column: Column, values: pa.Array) -> pa.Array:
        if column.equality is Equality.COLLATION:
            raise UsageError(
                f"The column {column.name} compares by the collation {column.collation}, which only its "
                "application has. " + advice("Choose another key with {key}.")
            )
        if column.equality is Equality.EXACT:
            return values
        same = fold if column.equality is Equality.ASCII_CASE else lambda text: text.rstrip(" ")
        first: dict[str, str] = {}
        texts = values.to_pylist()
        return arrays.strings(
            [None if text is None else first.setdefault(same(text), text) for text in texts]
        )

    def violations(self, table: Table, check: Check, rows: pa.Table) -> list[int]:
        with self._connection.consistent_read():
            return writer.violations(self._connection, self._open(table)[0], check, rows)

    def insert(self, table: Table, rows: pa.Table) -> pa.Table:
        return self._writer(table).insert(rows, self._ids_above.get(table.name))

    def update(self, table: Table, rows: pa.Table) -> pa.Table:
        return self._writer(table).update(rows)

    def delete(self, table: Table, handles: pa.Array) -> pa.Table:
        return self._writer(table).delete(arrays.whole(handles, pa.int64()))

    def advance_sequence(self, table: Table, column: Column, past: int) -> None:
        self._require_writing()
        relation = self._open(table)[0]
        if column.name != relation.rowid_column:
            return
        # Without AUTOINCREMENT there is no counter: SQLite goes on from the highest id in the table.
        self._ids_above[table.name] = max(past, self._ids_above.get(table.name, past))
        if relation.autoincrement:
            sequence = {"name": table.name.name, "past": past}
            self._connection.run(
                "UPDATE main.sqlite_sequence SET seq = :past WHERE name = :name AND seq < :past", sequence
            )
            self._connection.run(
                """
                INSERT INTO main.sqlite_sequence (name, seq) SELECT :name, max(:past, 0)
                WHERE NOT EXISTS (SELECT 1 FROM main.sqlite_sequence WHERE name = :name)
                """,
                sequence,
            )

    def draw(self, table: Table, column: Column, count: int, sequence: str | None) -> pa.Array:
        return self._writer(table).draw(column.name, count, sequence, self._ids_above.get(table.name, 0))

    def type_for(self, kind: Kind) -> ColumnType:
        return column_type("blob" if kind is Kind.BYTES else ddl.TYPE_NAMES.get(kind, "text"), strict=False)

    def create_table(
        self, name: TableName, columns: Sequence[Column], key: Sequence[str], comment: str
    ) -> None:
        if not schema.in_main(name):
            raise UsageError(f"SQLite has no schema {name.schema}. Give a plain table name.")
        body = ddl.table_body(columns, key, quote)
        self._connection.run(f"CREATE TABLE main.{quote(name.name)} ( /* {comment} */\n    {body}\n)")

    def add_columns(self, table: Table, columns: Sequence[Column]) -> None:
        name = self._open(table)[0].sql_name
        for column in columns:
            self._connection.run(f"ALTER TABLE {name} ADD COLUMN {ddl.column_sql(column, quote)}")
        del self._opened[table.name]

    def execute(self, script: str) -> object:
        # The driver's own way to run several statements commits first.
        statement, value = "", None
        for piece in script.split(";"):
            statement += f"{piece};"
            if sqlite3.complete_statement(statement):
                value, statement = self._connection.value(statement) if piece.strip() else value, ""
        return self._connection.value(statement) if statement else value

    def analyze(self, name: TableName, most_rows: int) -> None:
        if (table := self.describe(name)) and self.estimate_rows(table) <= most_rows:
            self._connection.run(f"ANALYZE {self._open(table)[0].sql_name}")

    def prepare_ledger(self, ledger: TableName) -> bool:
        if self._has_ledger(ledger):
            self._read_ledger(ledger, NEWEST_FORMAT)
            return True
        try:
            self._run_on_ledger(ledger, _LEDGER)
        except ReadOnlyError:
            return False
        return True

    def mark(self, ledger: TableName, marker: Marker, watermark: str | None = None) -> None:
        self._require_writing()
        try:
            super().mark(ledger, marker, watermark)
        except RowRefusedError as error:
            raise TargetError(
                f"Part {marker.part} of import {marker.import_name} in run {marker.run} has committed "
                f"already, says {ledger} ({error})."
            ) from error

    def last_watermark(self, ledger: TableName, run: str, import_name: str) -> tuple[int, str] | None:
        return super().last_watermark(ledger, run, import_name) if self._has_ledger(ledger) else None

    def is_marked(self, ledger: TableName, marker: Marker) -> bool:
        return self._has_ledger(ledger) and super().is_marked(ledger, marker)

    def unmark(self, ledger: TableName, spent: Sequence[Marker]) -> None:
        self._require_writing()
        super().unmark(ledger, spent)

    def _run_on_ledger(self, ledger: TableName, sql: str, *parameters: object) -> list[Any]:
        return self._connection.run(sql.format(f"main.{quote(ledger.name)}"), parameters)

    def _has_ledger(self, ledger: TableName) -> bool:
        if not schema.in_main(ledger):
            raise UsageError(
                f"SQLite has no schema {ledger.schema}. " + advice("Give {ledger} a plain table name.")
            )
        rows = self._connection.run("SELECT name FROM pragma_table_info(?, 'main')", [ledger.name])
        if rows and not {name for (name,) in rows}.issuperset(COLUMNS.split(", ")):
            raise UsageError(
                f"The table {ledger} exists and is no ledger. " + advice("Name another with {ledger}.")
            )
        return bool(rows)

    def _reset(self) -> None:
        self._opened.clear()
        self._written.clear()
        self._ids_above.clear()

    def _open(self, table: Table) -> tuple[Relation, Handles]:
        if table.name not in self._opened:
            relation = schema.read_relation(self._connection, table.name)
            if relation is None or not {column.name for column in table.columns} <= set(relation.affinities):
                raise TargetError(f"The table {table.name} was altered or dropped meanwhile. Load again.")
            handles: Handles = RowidHandles(relation)
            if not relation.rowid:
                handles = KeyHandles(self._connection, relation, len(self._opened))
            self._opened[table.name] = relation, handles
        return self._opened[table.name]

    def _require_writing(self) -> None:
        if not self._connection.writing:
            raise TargetError(f"There is no writing transaction on {self._connection.path}.")

    def _writer(self, table: Table) -> Writer:
        self._require_writing()
        self._written[table.name] = table
        return Writer(self._connection, *self._open(table))

    def _orphan_hint(self) -> str:
        """Say which foreign key a failed COMMIT may have meant, as SQLite does not."""
        children = [key.child for table in self._written.values() for key in table.referenced_by]
        for child in dict.fromkeys([*self._written, *children]):
            with suppress(InladeError):
                query = "SELECT parent FROM pragma_foreign_key_check(?, 'main') LIMIT 1"
                if parent := self._connection.value(query, [child.name]):
                    return f": a row of {child} refers to a row that {parent} does not have"
        return ""
