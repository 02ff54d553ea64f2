"""Implements the `Target` protocol for PostgreSQL: transactions, locks, sequences and the ledger."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from string import digits

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import TargetError, UsageError
from inlade.messages import advice, map_option
from inlade.model.tables import Check, Column, ColumnType, Folding, Kind, Table, TableName
from inlade.targets import ddl
from inlade.targets.postgres import bulk_fk_check, catalog, locks, reader, writer
from inlade.targets.postgres.catalog import Relation, qualified
from inlade.targets.postgres.ledger import LOCK_SPACE, PostgresLedger
from inlade.targets.postgres.reader import Repertoire
from inlade.targets.postgres.session import DatabaseError, Session
from inlade.targets.postgres.turns import LAYOUT, Turns
from inlade.targets.postgres.types import TypeCatalog
from inlade.targets.postgres.wire import quoted
from inlade.targets.protocol import IMPORT_LOCK_WAITS, Location, RowRefusedError
from inlade.targets.row_locks import LockMode, RowLocks

_FEW_IDS = 1000
_BRIEF_WAIT = 0.05  # seconds
_LONGEST_NAME = 63  # bytes
_MILLISECONDS = {"": 1, "ms": 1, "s": 1000, "min": 60_000, "h": 3_600_000, "d": 86_400_000}

# How long a process may stand still before the server ends its transaction, in milliseconds. Once it
# locks rows, the application waits for it, and the server's own setting holds where there is one.
_IDLE_LIMIT = 30 * 60_000
_IDLE_LIMIT_WITH_ROW_LOCKS = 2 * 60_000

# All local, so that nothing outlives the transaction. Deferred constraints are checked after each
# statement, where the row that breaks one can still be found. READ WRITE is never asked for, as it
# would override default_transaction_read_only.
_BEGIN = """
    begin isolation level read committed {access};
    set local lock_timeout = {lock_milliseconds};
    set local datestyle = 'ISO';
    set local intervalstyle = 'postgres';
    set local extra_float_digits = 3;
    set local bytea_output = 'hex';
    set local jit = off;
    set local work_mem = '64MB';
    set constraints all immediate;
    select array[current_setting('transaction_read_only'),
                 current_setting('idle_in_transaction_session_timeout'),
                 current_setting('deadlock_timeout'), pg_backend_pid()::text]
"""


class PostgresTarget(PostgresLedger):
    concurrent_writers = True
    savepoints_free_rows = True

    def __init__(self, url: str, lock_timeout: float, session_name: str | None = None) -> None:
        self._session = Session(url, name=session_name)
        self._connect = partial(Session, url, name=session_name)
        self._turns: Turns | None = None
        self._types = TypeCatalog(self._session)
        self._relations: dict[TableName, Relation] = {}
        self._lock_milliseconds = min(max(1, int(lock_timeout * 1000)), 2**31 // IMPORT_LOCK_WAITS)
        self._idle_limit = _IDLE_LIMIT_WITH_ROW_LOCKS
        self._locks_rows = False
        self._wait_limit: float | None = None
        self._deadlock_seconds, self._pid = 1.0, 0
        self._repertoire = Repertoire(self._session, self.savepoint)
        self.address = self._session.address
        locker = locks.PostgresLocker(self._session, self._relation_named, self.savepoint)
        self.row_locks = RowLocks(self, locker, partial(locks.observer, url, lambda: self._pid), lock_timeout)

    @property
    def is_lost(self) -> bool:
        return self._session.is_lost

    def locate(self) -> Location:
        return catalog.locate(self._session)

    def schema_of(self, name: TableName) -> str | None:
        return next((schema for (schema,) in self._session.run(catalog.SCHEMA, [qualified(name)])), None)

    def table_names(self) -> list[TableName]:
        return [TableName(name) for (name,) in self._session.run(catalog.VISIBLE_TABLES)]

    def describe(self, name: TableName) -> Table | None:
        # Defaults and checks are spelt by the session's styles, and must be read back by the same ones.
        with self._in_transaction():
            relation = catalog.read_relation(self._session, self._types, name)
        if relation is None:
            return None
        self._relations[relation.table.name] = relation
        return relation.table

    def relatives(self, name: TableName) -> list[TableName]:
        return [
            TableName(*relative) for (relative,) in self._session.run(catalog.RELATIVES, [qualified(name)])
        ]

    def function_names(self) -> list[str]:
        return [name for (name,) in self._session.run(catalog.FUNCTIONS)]

    def view_query(self, name: TableName) -> str | None:
        query = "select pg_get_viewdef(oid) from pg_class where oid = to_regclass($1) and relkind = 'v'"
        return next((text for (text,) in self._session.run(query, [qualified(name)])), None)

    def initial_value(self, table: Table, column: Column) -> str | None:
        return catalog.initial_value(self._session, self._relation(table), column)

    def begin(self, writing: bool) -> None:
        access = "" if writing else "read only"
        settings = self._session.script(
            _BEGIN.format(access=access, lock_milliseconds=self._lock_milliseconds)
        )
        assert isinstance(settings, list)
        read_only, idle_limit, deadlock_timeout, pid = settings
        self._deadlock_seconds, self._pid = _milliseconds(deadlock_timeout) / 1000, int(pid)
        self.row_locks.begin()
        if writing and read_only == "on":
            self.rollback()
            raise TargetError(
                f"{self.address} is read-only, so nothing was written: it is a standby, or "
                "default_transaction_read_only is on. Load into the primary, as a role that may write."
            )
        self._idle_limit = _milliseconds(idle_limit) or _IDLE_LIMIT_WITH_ROW_LOCKS
        self._locks_rows = False
        self._session.limit_idle_time(max(_IDLE_LIMIT, self._idle_limit))

    def take_turns(self, in_parts: bool) -> None:
        self._turns = Turns(self._connect) if in_parts else None

    def commit(self) -> None:
        self.commit_part()
        self._end_turns()

    def commit_part(self) -> None:
        if self._turns:
            self._turns.confirm()
        self._note_wait_limit(None)
        self._session.commit()
        self.row_locks.forget()

    def begin_part(self) -> None:
        self.begin(writing=True)

    def layout_of(self, table: Table) -> object:
        return self._session.value(LAYOUT, [self._relation(table).oid])

    def rollback(self) -> None:
        self._note_wait_limit(None)
        self._session.rollback()
        self._end_turns()

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        locked_rows, wait_limit = self._locks_rows, self._wait_limit
        self._session.script("savepoint inlade")
        try:
            with self.row_locks.freed_on_error():
                yield
        except Exception:
            with suppress(TargetError):
                self._session.script("rollback to inlade; release inlade")
            self._locks_rows = locked_rows  # the rollback also undoes a time-out set since
            self._note_wait_limit(wait_limit)
            raise
        self._session.script("release inlade")

    def interrupt(self) -> None:
        self._session.interrupt()

    def close(self) -> None:
        self.row_locks.forget()
        self._session.close()
        self._end_turns()

    def lock(self, table: Table, block_writers: bool) -> None:
        relation, row_locks = self._relation(table), self.row_locks
        timeout = f"set local lock_timeout = {self._lock_milliseconds};"
        turn = f"""
            set local lock_timeout = {self._lock_milliseconds * IMPORT_LOCK_WAITS};
            select pg_advisory_xact_lock({LOCK_SPACE}, {relation.oid}::oid::int);
            {timeout}
        """
        if self._turns:
            self._turns.take(relation.oid, turn)
        # This mode keeps out changes of the table's definition, and rewrites that move rows.
        usual = "" if block_writers else f"lock table {relation.sql} in row exclusive mode"
        self._note_wait_limit(None)
        with row_locks.long_wait():
            self._session.script(f"{timeout if self._turns else turn} {usual}")
        if not block_writers:
            return
        # Under the weaker mode, a session may lock a row, and then wait for the table to write it.
        mode = "exclusive" if row_locks.has_given_way else "share row exclusive"
        with row_locks.table_lock(table, covers_rows=row_locks.has_given_way):
            # Other writers queue behind this wait. Autovacuum yields once it has lasted `deadlock_timeout`.
            seconds = min(self._deadlock_seconds + row_locks.patience, self._lock_milliseconds / 1000)
            self.limit_waits(_BRIEF_WAIT if row_locks.holds_rows else seconds)
            self._session.script(f"lock table {relation.sql} in {mode} mode")
        self._expect_row_locks()

    def limit_waits(self, seconds: float) -> None:
        self._limit_idle_time()
        if seconds != self._wait_limit:
            self._session.script(f"set local lock_timeout = {min(max(1, int(seconds * 1000)), 2**31 - 1)}")
            self._note_wait_limit(seconds)

    def estimate_rows(self, table: Table) -> int:
        [(_, _, rows, _)] = self._session.run(catalog.SIZES, [self._relation(table).oid])
        return int(rows)

    def count_rows(self, table: Table, most: int | None) -> int:
        rows = f"select from {self._relation(table).sql} limit $1::bigint"
        return int(self._session.value(f"select count(*) from ({rows}) as counted", [most]))

    def fetch(
        self, table: Table, columns: Sequence[str], among: pa.Table | None = None, lock: bool = False
    ) -> Iterator[pa.RecordBatch]:
        if lock:
            self.row_locks.lock(table, among, LockMode.EXCLUSIVE)
            self._expect_row_locks()
        return reader.fetch(self._session, self._relation(table), columns, self._storable(among), lock)

    def fetch_where(self, table: Table, columns: Sequence[str], condition: str) -> Iterator[pa.RecordBatch]:
        return reader.fetch(self._session, self._relation(table), columns, None, False, condition)

    def sorts_plainly(self, column: Column) -> bool:
        return column.type.kind in (Kind.INTEGER, Kind.UUID)

    def sorted_keys(self, table: Table, among: pa.Table | None) -> Iterator[pa.Table]:
        return reader.sorted_keys(self._session, self._relation(table), self._storable(among))

    def respell(self, table: Table, column: Column, values: pa.Array) -> tuple[pa.Array, pa.Array]:
        relation = self._relation(table)
        try:
            with self.savepoint():
                return reader.respell(self._session, relation, column, values)
        except DatabaseError:
            lacking = self._repertoire.lacks(values)
            sent = pc.if_else(lacking, None, values)
            refusals = reader.refusals(self._session, relation, column, sent)
            refusals = pc.if_else(
                lacking, f"has a character that the encoding {table.encoding} lacks", refusals
            )
        good = refusals.is_null()
        texts, reasons = reader.respell(self._session, relation, column, values.filter(good))
        return (
            pc.replace_with_mask(pa.nulls(len(values), pa.string()), good, texts),
            pc.replace_with_mask(refusals, good, reasons),
        )

    def equivalents(self, column: Column, values: pa.Array) -> pa.Array:
        return self.fold(column, Folding(compared_by=column.collation), values)

    def fold(self, column: Column, folding: Folding, values: pa.Array) -> pa.Array:
        storable = pc.invert(self._repertoire.lacks(values))
        folded = reader.fold(self._session, column, folding, values.filter(storable))
        return pc.replace_with_mask(values, storable, folded)

    def violations(self, table: Table, check: Check, rows: pa.Table) -> list[int]:
        try:
            with self.savepoint():
                return reader.violations(self._session, self._relation(table), check, rows)
        except RowRefusedError:
            return []  # the check itself failed on some row, which the write will find

    def insert(self, table: Table, rows: pa.Table) -> pa.Table:
        self._expect_row_locks()
        return writer.insert(self._session, self._relation(table), rows)

    def obstacle_to_bulk_check(self, table: Table) -> str | None:
        try:
            with self.savepoint():
                return bulk_fk_check.obstacle(self._session, self._relation(table))
        except DatabaseError as error:
            if error.state != "42501":
                raise
        return "this role may not set session_replication_role"

    def insert_checked_in_bulk(self, table: Table, rows: pa.Table, is_asked: bool) -> pa.Table:
        self._expect_row_locks()
        return bulk_fk_check.insert(self._session, self._relation(table), rows, is_asked)

    def update(self, table: Table, rows: pa.Table) -> pa.Table:
        self._expect_row_locks()
        return writer.update(self._session, self._relation(table), rows)

    def delete(self, table: Table, handles: pa.Array) -> pa.Table:
        self._expect_row_locks()
        return writer.delete(self._session, self._relation(table), handles)

    def counts_changes(self) -> bool:
        return bool(self._session.value("select current_setting('track_counts')::boolean"))

    def changed_rows(self, table: Table) -> int:
        return int(self._session.value(catalog.CHANGED_ROWS, [self._relation(table).oid]))

    def advance_sequence(self, table: Table, column: Column, past: int) -> None:
        sequence = self._relation(table).attributes[column.name].sequence
        if sequence is None:
            return
        if column.sequence_max is not None and past > column.sequence_max:
            return  # only undo writes such a value, which the sequence will never give
        [(upcoming, step)] = self._session.run(
            f"""
            select last_value::numeric + case when is_called then seqincrement else 0 end, seqincrement
            from {sequence}, pg_sequence where seqrelid = $1::text::regclass
            """,
            [sequence],
        )
        if step < 0 or upcoming > past:
            return
        steps = int(past - upcoming) // step + 1
        if steps <= _FEW_IDS:
            # Others may draw ids meanwhile, and setval could then move the sequence back.
            self._session.run(
                f"select max(nextval($1::text::regclass)) from generate_series(1, {steps})", [sequence]
            )
        else:
            self._session.run("select setval($1::text::regclass, $2::bigint)", [sequence, past])

    def draw(self, table: Table, column: Column, count: int, sequence: str | None) -> pa.Array:
        if sequence is None:
            return writer.defaults(self._session, self._relation(table), column, count)
        query = f"select array(select nextval($1::text::regclass)::text from generate_series(1, {count}))"
        return pa.array(self._session.value(query, [sequence]), pa.string())

    def type_for(self, kind: Kind) -> ColumnType:
        name = ddl.TYPE_NAMES.get(kind, "text")
        return ColumnType(kind if kind in ddl.TYPE_NAMES else Kind.TEXT, name)

    def create_table(
        self, name: TableName, columns: Sequence[Column], key: Sequence[str], comment: str
    ) -> None:
        _check_lengths([name.name, *(column.name for column in columns)])
        self._session.script(f"""
            create table {qualified(name)} ({ddl.table_body(columns, key, quoted)});
            comment on table {qualified(name)} is '{comment}'
        """)

    def add_columns(self, table: Table, columns: Sequence[Column]) -> None:
        _check_lengths([column.name for column in columns])
        additions = ", ".join(f"add column {ddl.column_sql(column, quoted)}" for column in columns)
        self._session.script(f"alter table {self._relation(table).sql} {additions}")

    def execute(self, script: str) -> object:
        self._limit_idle_time()
        self.row_locks.note_write()
        self._note_wait_limit(None)
        # A user's statements get the whole lock time-out, and the constraints as they are declared or later.
        self._session.script(
            f"set local lock_timeout = {self._lock_milliseconds}; set constraints all deferred"
        )
        with self.row_locks.long_wait():
            return self._session.script(script)

    def defer_triggers(self, tables: Sequence[Table]) -> bool:
        oids = ",".join(str(self._relation(table).oid) for table in tables if table.has_triggers)
        names = self._session.value(catalog.DEFERRED_TRIGGERS, [oids]) if oids else None
        if names:
            self._session.script(f"set constraints {names} deferred")
        return bool(names)

    def run_deferred_triggers(self) -> None:
        self._session.run("set constraints all immediate", writes=True)

    def analyze(self, name: TableName, most_rows: int) -> None:
        query = "select from pg_class where oid = to_regclass($1) and reltuples <= $2::bigint"
        if self._session.value(f"select exists({query})", [qualified(name), most_rows]):
            self._session.script(f"analyze {qualified(name)}")

    @contextmanager
    def _in_transaction(self) -> Iterator[None]:
        if self._session.in_transaction:
            yield
            return
        try:
            self.begin(writing=False)
            yield
        finally:
            self.rollback()

    def _storable(self, among: pa.Table | None) -> pa.Table | None:
        """Leave out the values that cannot be stored, as they equal nothing."""
        if among is not None and self._session.encoding not in ("UTF8", "SQL_ASCII"):
            for name in among.column_names:
                among = among.filter(pc.invert(self._repertoire.lacks(among[name])))
        return among

    def _end_turns(self) -> None:
        if turns := self._turns:
            self._turns = None
            turns.end()

    def _expect_row_locks(self) -> None:
        self.limit_waits(self.row_locks.patience)

    def _note_wait_limit(self, seconds: float | None) -> None:
        self._wait_limit, self._session.gives_way = seconds, seconds is not None

    def _limit_idle_time(self) -> None:
        if not self._locks_rows:
            self._session.limit_idle_time(self._idle_limit)
            self._locks_rows = True

    def _relation(self, table: Table) -> Relation:
        return self._relation_named(table.name)

    def _relation_named(self, name: TableName) -> Relation:
        if name not in self._relations and self.describe(name) is None:
            raise UsageError(f"The table {name} is no longer in {self.address}.")
        return self._relations[name]


def _milliseconds(setting: str) -> int:
    """A time as SHOW gives it, such as 90s."""
    unit = setting.lstrip(digits)
    return int(setting.removesuffix(unit)) * _MILLISECONDS[unit]


def _check_lengths(names: Sequence[str]) -> None:
    for name in names:
        if len(name.encode()) > _LONGEST_NAME or "\0" in name:
            raise UsageError(
                f"PostgreSQL would cut the name {name!r}. "
                + advice("Give a shorter one, with {}.", map_option("NAME"))
            )
