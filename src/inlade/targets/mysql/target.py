"""Implements the `Target` protocol for MySQL and MariaDB."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from inlade.errors import TargetError, UsageError
from inlade.messages import advice, map_option
from inlade.model.tables import Check, Column, ColumnType, Kind, Table, TableName
from inlade.targets import ddl
from inlade.targets.ledger import COLUMNS, NEWEST_FORMAT, LedgerMethods
from inlade.targets.mysql import locks, reader, referrers, writer
from inlade.targets.mysql.catalog import NEW_TYPES, Relation, column_type, qualified, quoted, read_relation
from inlade.targets.mysql.session import FORBIDDEN, DatabaseError, Session, lock_name
from inlade.targets.mysql.temporary_table import STAGE, stage
from inlade.targets.mysql.wire import as_text_form, packed_sql, text_sql, unpack
from inlade.targets.mysql.writer import RowChanger
from inlade.targets.protocol import IMPORT_LOCK_WAITS, POSITION, HiddenReferrer, Location, Marker
from inlade.targets.row_locks import LockMode, RowLocks

_OF_TABLE = "where table_schema = %s and table_name = %s"
_NO_TABLE = 1146
_LONGEST_NAME = 64  # characters
_KEY_CHARACTERS = 720  # of the 768 that an index holds
_LEDGER = """
    create table if not exists {} (
        run varchar(64) not null,
        import_name varchar(640) not null,
        part integer not null,
        committed_at datetime(6) not null,
        watermark text,
        format integer not null default 1,
        primary key (run, import_name, part)
    ) engine = InnoDB, row_format = dynamic, collate = utf8mb4_bin
"""


class MysqlTarget(LedgerMethods):
    """See `inlade.targets.protocol.Target` for what each method promises."""

    concurrent_writers = True
    savepoints_free_rows = False
    _now_sql = "utc_timestamp(6)"

    # These last for one transaction.
    _has_written: bool
    _blocks_writers: bool
    _ids_above: dict[TableName, int]
    _undo_ddl: list[str]  # CREATE and ALTER commit, so a rollback must run their opposites
    _locked: list[Relation]

    def __init__(self, url: str, lock_timeout: float, session_name: str | None = None) -> None:
        self._session = Session(url, lock_timeout, session_name)
        self._lock_timeout = lock_timeout
        self._relations: dict[TableName, Relation] = {}
        self._savepoints = 0
        self.address = self._session.address
        locker = locks.MysqlLocker(self._session, self._relation_named)
        observer = partial(locks.observer, self._session)
        self.row_locks = RowLocks(self, locker, observer, lock_timeout, least_patience=1)
        self._reset()

    @property
    def is_lost(self) -> bool:
        return self._session.is_lost

    def locate(self) -> Location:
        # MariaDB has no id that is kept with its data.
        id_sql = "null" if self._session.is_mariadb else "@@server_uuid"
        [(uuid, host, folder, port)] = self._session.run(f"select {id_sql}, @@hostname, @@datadir, @@port")
        server = uuid or f"{host}:{folder}"
        return Location(self.address, self._session.database, server, instance=f"{server} {host}:{port}")

    def schema_of(self, name: TableName) -> str | None:
        return None

    def table_names(self) -> list[TableName]:
        rows = self._session.run("""
            select table_name from information_schema.tables
            where table_schema = database() and table_type in ('BASE TABLE', 'SYSTEM VERSIONED') order by 1
        """)
        return [TableName(name) for (name,) in rows]

    def describe(self, name: TableName) -> Table | None:
        if (relation := read_relation(self._session, name)) is None:
            return None
        self._relations[relation.table.name] = relation
        return relation.table

    def relatives(self, name: TableName) -> list[TableName]:
        return []

    def function_names(self) -> list[str]:
        query = "select routine_name from information_schema.routines where routine_schema <> 'sys'"
        return self._session.values(query)

    def view_query(self, name: TableName) -> str | None:
        query = f"select view_definition from information_schema.views {_OF_TABLE}"
        sql: str | None = self._session.value(query, self._session.place(name))
        if not sql or name.schema not in (None, self._session.database):
            return sql or None
        # The server spells out each table's database, where Inlade's names leave out its own.
        return re.sub(rf"(?<![.`]){re.escape(quoted(self._session.database))}\.", "", sql)

    def begin(self, writing: bool) -> None:
        """Start a transaction. It is never READ ONLY, which would forbid the temporary table."""
        self._reset()
        self._start()

    def take_turns(self, in_parts: bool) -> None:
        """The lock that keeps other imports off is the session's, and so outlasts a COMMIT anyway."""

    def commit(self) -> None:
        self.commit_part()
        self._end()

    def commit_part(self) -> None:
        self._undo_ddl = []  # if the answer is lost, the rows may be there
        self._session.run("commit")
        self.row_locks.forget()

    def begin_part(self) -> None:
        self._has_written, self._locked = False, []
        self._start()

    def layout_of(self, table: Table) -> object:
        [(_, definition)] = self._session.run(f"show create table {self._relation(table).sql}")
        return re.sub(r" AUTO_INCREMENT=\d+", "", definition)

    def rollback(self) -> None:
        with suppress(TargetError):
            self._session.run("rollback")
        for statement in reversed(self._undo_ddl):
            with suppress(TargetError), closing(self._session.another()) as other:
                other.run(statement)
        self._end()

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        self._savepoints += 1  # one of the same name would replace the outer one
        name = f"inlade_{self._savepoints}"
        try:
            self._session.run(f"savepoint {name}")
            yield
        except Exception:
            with suppress(TargetError):
                self._session.run(f"rollback to {name}")
            raise
        finally:
            self._savepoints -= 1

    def interrupt(self) -> None:
        self._session.interrupt()

    def close(self) -> None:
        self.row_locks.forget()
        self._session.close()

    def lock(self, table: Table, block_writers: bool) -> None:
        relation = self._writable(table)
        name = lock_name(*self._session.place(table.name))
        self._session.limit_row_waits(None)
        with self.row_locks.long_wait():
            self._session.take_lock(name, self._lock_timeout * IMPORT_LOCK_WAITS)
        self._locked.append(relation)
        self._hold_definition(relation)
        if not block_writers:
            return
        # Only REPEATABLE READ locks the gaps between rows, and a transaction cannot change to it.
        if not self._blocks_writers:
            if self._has_written:
                raise UsageError(
                    f"MySQL cannot keep other writers off {table.name} once the transaction has written. "
                    "Give the key a unique index, or load this table in a transaction of its own."
                )
            self._blocks_writers = True
            self._start()
        with self.row_locks.table_lock(table, covers_rows=True):
            self.limit_waits(self.row_locks.patience)
            self._session.run(f"select count(*) from {relation.sql} use index () for update")

    def limit_waits(self, seconds: float) -> None:
        self._session.limit_row_waits(seconds)

    def estimate_rows(self, table: Table) -> int:
        query = f"select table_rows from information_schema.tables {_OF_TABLE}"
        return int(self._session.value(query, self._session.place(table.name)) or 0)

    def count_rows(self, table: Table, most: int | None) -> int:
        rows = f"select 1 from {self._relation(table).sql}" + (f" limit {most:d}" if most else "")
        return int(self._session.value(f"select count(*) from ({rows}) as counted"))

    def fetch(
        self, table: Table, columns: Sequence[str], among: pa.Table | None = None, lock: bool = False
    ) -> Iterator[pa.RecordBatch]:
        if lock:
            self.row_locks.lock(table, among, LockMode.EXCLUSIVE)
            self.limit_waits(self.row_locks.patience)
        # Under REPEATABLE READ, only a locking read sees what others have committed meanwhile.
        locking = "for update" if lock else "lock in share mode" if self._blocks_writers else ""
        return reader.fetch(self._session, self._relation(table), columns, among, locking)

    def fetch_where(self, table: Table, columns: Sequence[str], condition: str) -> Iterator[pa.RecordBatch]:
        return reader.fetch(self._session, self._relation(table), columns, None, "", condition)

    def sorts_plainly(self, column: Column) -> bool:
        return column.type.kind is Kind.INTEGER

    def sorted_keys(self, table: Table, among: pa.Table | None) -> Iterator[pa.Table]:
        return reader.sorted_keys(self._session, self._relation(table), among)

    def respell(self, table: Table, column: Column, values: pa.Array) -> tuple[pa.Array, pa.Array]:
        return reader.respell(self._session, column, values)

    def equivalents(self, column: Column, values: pa.Array) -> pa.Array:
        return reader.equivalents(self._session, column, values)

    def violations(self, table: Table, check: Check, rows: pa.Table) -> list[int]:
        return reader.violations(self._session, self._relation(table), check, rows)

    def insert(self, table: Table, rows: pa.Table) -> pa.Table:
        return writer.insert(self._session, self._written(table), rows, self._ids_above.get(table.name))

    def update(self, table: Table, rows: pa.Table) -> pa.Table:
        return RowChanger(self._session, self._written(table)).update(rows)

    def delete(self, table: Table, handles: pa.Array) -> pa.Table:
        return RowChanger(self._session, self._written(table)).delete(handles)

    def hidden_referrers(self, table: Table, updated: Collection[str] | None) -> list[HiddenReferrer]:
        return referrers.hidden_referrers(self._session, self._relation(table), updated)

    def advance_sequence(self, table: Table, column: Column, past: int) -> None:
        if column.name == self._relation(table).auto_id:
            self._ids_above[table.name] = max(past, self._ids_above.get(table.name, past))

    def draw(self, table: Table, column: Column, count: int, sequence: str | None) -> pa.Array:
        relation = self._relation(table)
        if sequence is None and column.name == relation.auto_id:
            first = max(writer.next_id(self._session, relation), self._ids_above.get(table.name, 0) + 1)
            self._ids_above[table.name] = first + count - 1
            return pa.arange(first, first + count).cast(pa.string())
        if sequence is not None and not self._session.is_mariadb:
            raise UsageError(
                f"MySQL has no sequences, such as {sequence}. Let {column.name} be auto_increment."
            )
        value = relation.defaults.get(column.name, "null")
        if sequence is not None:
            value = f"nextval({'.'.join(map(quoted, sequence.split('.')))})"
        stage(self._session, {"nothing": ("int", pa.repeat("null", count))})
        query = f"select {packed_sql([text_sql(column, f'({value})')])} from {STAGE} order by {POSITION}"
        return as_text_form(column, unpack(self._session.values(query), 1)[0])

    def type_for(self, kind: Kind) -> ColumnType:
        return column_type(NEW_TYPES.get(kind, "longtext"))

    def create_table(
        self, name: TableName, columns: Sequence[Column], key: Sequence[str], comment: str
    ) -> None:
        """Create a table whose texts compare exactly, so that no two of the feed's keys become one."""
        _check_names([name.name, *(column.name for column in columns)])
        long = [column for column in columns if column.name in key and column.type.name.startswith("long")]
        size = _KEY_CHARACTERS // max(1, len(long))
        short = {"longtext": f"varchar({size})", "longblob": f"varbinary({size})"}
        columns = [
            replace(column, type=column_type(short[column.type.name])) if column in long else column
            for column in columns
        ]
        collation = "utf8mb4_nopad_bin" if self._session.is_mariadb else "utf8mb4_0900_bin"
        with closing(self._session.another()) as other:
            other.run(f"""
                create table {qualified(name)} ({ddl.table_body(columns, key, quoted)})
                engine = InnoDB, row_format = dynamic, collate = {collation}, comment = '{comment}'
            """)
            self._undo_ddl.append(f"drop table {qualified(name)}")

    def add_columns(self, table: Table, columns: Sequence[Column]) -> None:
        if self._has_written or self._blocks_writers:
            raise UsageError(
                f"On MySQL, adding columns to {table.name} would commit the transaction or give up its "
                "locks. Add them first, with ALTER TABLE."
            )
        _check_names([column.name for column in columns])
        alter = f"alter table {qualified(table.name)} "
        self._session.run(alter + ", ".join(f"add {ddl.column_sql(column, quoted)}" for column in columns))
        self._undo_ddl.append(alter + ", ".join(f"drop {quoted(column.name)}" for column in columns))
        self._start()

    def execute(self, script: str) -> object:
        self._has_written = True
        self.row_locks.note_write()
        self._session.limit_row_waits(None)
        with self.row_locks.long_wait():
            return self._session.script(script)

    def analyze(self, name: TableName, most_rows: int) -> None:
        """InnoDB renews its statistics by itself, and ANALYZE would commit."""

    def prepare_ledger(self, ledger: TableName) -> bool:
        name = qualified(ledger)
        # An insert of no rows shows whether the table is there, and whether this user may use it.
        probe = f"insert into {name} ({COLUMNS}) select {COLUMNS} from {name} limit 0"
        try:
            try:
                self._session.run(probe)
            except DatabaseError as error:
                if error.code != _NO_TABLE:
                    raise
                self._session.run(_LEDGER.format(name))
        except DatabaseError as error:
            if error.code in FORBIDDEN:
                return False
            raise
        self._read_ledger(ledger, NEWEST_FORMAT)
        return True

    def mark(self, ledger: TableName, marker: Marker, watermark: str | None = None) -> None:
        self._has_written = True
        super().mark(ledger, marker, watermark)

    def last_watermark(self, ledger: TableName, run: str, import_name: str) -> tuple[int, str] | None:
        try:
            return super().last_watermark(ledger, run, import_name)
        except DatabaseError as error:
            if error.code in (_NO_TABLE, *FORBIDDEN):
                return None
            raise

    def _run_on_ledger(self, ledger: TableName, sql: str, *parameters: object) -> list[Any]:
        name = qualified(ledger).replace("%", "%%")
        return self._session.run(sql.replace("?", "%s").format(name), parameters)

    def _start(self) -> None:
        self._session.run("rollback")
        level = "repeatable read" if self._blocks_writers else "read committed"
        self._session.run(f"set transaction isolation level {level}")
        self._session.run("start transaction")
        self.row_locks.begin()
        for relation in self._locked:
            self._hold_definition(relation)

    def _hold_definition(self, relation: Relation) -> None:
        """Use the table once, so that ALTER TABLE waits for the end of the transaction."""
        self._session.run(f"select 1 from {relation.sql} where false")

    def _end(self) -> None:
        self._reset()
        with suppress(TargetError):
            self._session.release_locks()
            self._session.limit_row_waits(None)

    def _reset(self) -> None:
        self._has_written = self._blocks_writers = False
        self._ids_above, self._undo_ddl, self._locked = {}, [], []

    def _relation(self, table: Table) -> Relation:
        if (relation := self._relation_named(table.name)) is None:
            raise UsageError(f"The table {table.name} is no longer in {self.address}.")
        return relation

    def _relation_named(self, name: TableName) -> Relation | None:
        if name not in self._relations:
            self.describe(name)
        return self._relations.get(name)

    def _writable(self, table: Table) -> Relation:
        if (relation := self._relation(table)).engine != "InnoDB":
            raise UsageError(
                f"{table.name} is a {relation.engine} table, which cannot roll a load back. Convert it: "
                f"ALTER TABLE {qualified(table.name)} ENGINE = InnoDB."
            )
        return relation

    def _written(self, table: Table) -> Relation:
        self._has_written = True
        self.limit_waits(self.row_locks.patience)
        return self._writable(table)


def _check_names(names: Sequence[str]) -> None:
    for name in names:
        if len(name) > _LONGEST_NAME or not name.isprintable() or max(name) > "\uffff":
            raise UsageError(
                f"MySQL cannot have the name {name!r}. "
                + advice("Give another, with {}.", map_option("NAME"))
            )
