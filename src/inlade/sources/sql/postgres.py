"""Reads PostgreSQL. Each feed is one COPY on its own connection, and all feeds share a snapshot."""

import math
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import FeedError, InladeError, TargetError, TransientError, UsageError
from inlade.formats.batches import BATCH_BYTES, Spool
from inlade.model.tables import ColumnType, Kind
from inlade.sources.sql import copy_text, cursors
from inlade.sources.sql.results import Chunk, Result, SourceColumn, choose_columns
from inlade.sources.sql.selection import Selection, SourceTable
from inlade.sources.sql.source import SqlSource, Timeouts, Watch
from inlade.sources.sql.statements import POSTGRES
from inlade.targets.postgres.session import DatabaseError, Session
from inlade.targets.postgres.types import TypeCatalog
from inlade.targets.postgres.wire import quoted

# `Watch` cancels a long statement first. The server's own time-out is for a client that has died.
_BEGIN = """
    begin isolation level repeatable read, read only;
    set local lock_timeout = {lock_milliseconds};
    set local statement_timeout = {statement_milliseconds};
    set local idle_in_transaction_session_timeout = 0;
    set local datestyle = 'ISO';
    set local intervalstyle = 'postgres';
    set local extra_float_digits = 3;
    set local bytea_output = 'hex';
    set local synchronize_seqscans = off
"""

_TABLES = """
    select nspname::text, relname::text, pg_table_is_visible(pg_class.oid), relkind in ('v', 'f'),
           relispartition or nspname ~ '^(pg_|information_schema$)'
    from pg_class join pg_namespace on pg_namespace.oid = relnamespace
    where relkind in ('r', 'p', 'v', 'm', 'f')
"""

# This locks the table, and gives its columns as they are now. pg_attribute would give them as they were
# in the snapshot, and `select *` needs the right to read every one.
_COLUMNS = "select (null::{0}).* from {0} limit 0"

_ESTIMATE = "select reltuples::bigint from pg_class where oid = $1::text::regclass and reltuples >= 0"

# A table that is truncated, rewritten or swapped after a snapshot looks empty from it. This finds the
# tables that the transaction has read, and whose file is not the one in the snapshot's pg_class.
_REPLACED = """
    select relation::regclass::text
    from pg_locks left join pg_class on pg_class.oid = relation
    where locktype = 'relation' and pid = pg_backend_pid() and relfilenode is distinct from 0
      and relfilenode is distinct from pg_relation_filenode(relation)
      and (pg_identify_object('pg_class'::regclass, relation, 0)).type in ('table', 'materialized view')
"""

# COPY takes no parameters, so the value is bound into a setting. The planner still uses indexes for it.
_SET_SINCE = "select set_config('inlade.since', $1, true)"
_SINCE = "current_setting('inlade.since')"

_PRIMARY_KEY = """
    select attname::text
    from pg_constraint
    join pg_class on pg_class.oid = conrelid
    join pg_namespace on pg_namespace.oid = relnamespace
    join pg_attribute on attrelid = conrelid and attnum = any(conkey)
    where contype = 'p' and nspname = $1::text and relname = $2::text
    order by array_position(conkey, attnum)
"""


class PostgresSource(SqlSource):
    _quoting = POSTGRES
    _driver_errors = (DatabaseError,)

    def __init__(self, url: str, timeouts: Timeouts, session_name: str | None) -> None:
        super().__init__(timeouts)
        self._url = url
        self._session_name = session_name
        self._lock = threading.Lock()
        self._snapshot: str | None = None
        with ExitStack() as on_failure, self._translating_errors():
            # This connection only holds the snapshot for the others.
            self._holder = on_failure.enter_context(closing(self._connect()))
            self.address = self._holder.address
            self._begin(self._holder)
            try:
                [(self._snapshot,)] = self._holder.run("select pg_export_snapshot()")
            except DatabaseError:
                self._begin(self._holder)
            self._listed = [SourceTable(*row) for row in self._holder.run(_TABLES)]
            if self._snapshot is None:
                self._holder.close()  # a pooler may have no other connection to give
            on_failure.pop_all()

    def close(self) -> None:
        self._holder.close()

    def _read(
        self, subject: SourceTable | str, selection: Selection, origin: str, resources: ExitStack
    ) -> Result:
        session = resources.enter_context(closing(self._connect()))
        watch = resources.enter_context(self._watched(origin, session.interrupt))
        with watch.errors():
            self._join_snapshot(session)
            table = [subject.schema, subject.table] if isinstance(subject, SourceTable) else None
            key = [name for (name,) in session.run(_PRIMARY_KEY, table)] if table else []
            return replace(_Extract(session, watch, subject, selection, origin).start(resources), key=key)

    def _translate(self, error: DatabaseError) -> InladeError:
        # Syntax, names, permissions, and a write in a read-only transaction.
        is_usage = error.state.startswith(("42", "3F", "0A", "25006"))
        return (UsageError if is_usage else FeedError)(str(error))

    def _connect(self) -> Session:
        try:
            return Session(self._url, math.ceil(self._timeouts.connect), self._session_name)
        except TransientError:
            raise
        except TargetError as error:
            raise UsageError(str(error)) from None

    def _begin(self, session: Session) -> None:
        session.rollback()
        lock, statement = math.ceil(self._timeouts.lock * 1000), math.ceil(self._timeouts.query * 1000) + 5000
        session.script(_BEGIN.format(lock_milliseconds=lock, statement_milliseconds=statement))

    def _join_snapshot(self, session: Session) -> None:
        self._begin(session)
        if self._snapshot is None:
            return
        try:
            session.script(f"set transaction snapshot '{self._snapshot}'")
        except DatabaseError:
            with self._lock:
                self._holder.run("select 1")  # raises if the snapshot was lost with its connection
            self._begin(session)


class _Extract:
    """Reads one table or query, in a transaction that has already begun."""

    def __init__(
        self, session: Session, watch: Watch, subject: SourceTable | str, selection: Selection, origin: str
    ) -> None:
        self._session, self._watch, self._origin = session, watch, origin
        self._count: int | None = None
        self._estimate: int | None = None
        if isinstance(subject, SourceTable):
            relation = f"{quoted(str(subject.schema))}.{quoted(subject.table)}"
            described = session.describe(_COLUMNS.format(relation))
            if not selection.since:
                self._estimate = next((rows for (rows,) in session.run(_ESTIMATE, [relation])), None)
        else:
            relation = f"(\n{subject}\n)"
            described = session.describe(f"select * from {relation} as source limit 0")
        self._is_table = isinstance(subject, SourceTable) and not subject.view
        catalog = TypeCatalog(session)
        try:
            resolved = [catalog.resolve(oid, modifier) for _, oid, modifier in described]
        except ValueError:
            raise TransientError(f"{origin} has a type that is newer than the snapshot. Try again.") from None
        self._types = [column_type.type for column_type in resolved]
        headers = [header for header, _, _ in described]
        self._columns, cursor = choose_columns(
            list(zip(headers, self._types, strict=True)), selection, origin
        )
        # By position, as a query may repeat a name.
        self._rows = f"{relation} as source ({', '.join(f'c{at}' for at in range(len(described)))})"
        self._condition = "true" if selection.has_rows else "false"
        if cursor and selection.since:
            self._condition = self._since(cursor, resolved[cursor.position].root_sql, selection.since.value)

    def _since(self, cursor: SourceColumn, type_sql: str, value: str) -> str:
        kind, column, unlike = self._types[cursor.position].kind, f"c{cursor.position}", ""
        if kind is Kind.INTEGER:
            value, type_sql = str(cursors.integer_bound(value, cursor.name)), "bigint"
        elif kind is Kind.DECIMAL:
            column, type_sql = f"{column}::numeric", "numeric"
        elif kind is Kind.TEXT:
            value, shape = cursors.text_bound(value)
            unlike = f" or {column}::text not like '{shape}'"
        self._session.run(_SET_SINCE, [value])
        try:
            self._session.run(f"select {_SINCE}::{type_sql} is null")
        except DatabaseError:
            raise cursors.incomparable(value, cursor.name, type_sql) from None
        return f"({column} is null or {column} >= {_SINCE}::{type_sql}{unlike})"

    def start(self, resources: ExitStack) -> Result:
        types = [copy_text.arrow_type(self._type(column)) for column in self._columns]
        texts: Iterator[Chunk] = resources.enter_context(closing(self._copy()))
        # A bounded numeric may be NaN, and an Arrow decimal cannot.
        decimals = [at for at, kind in enumerate(types) if pa.types.is_decimal(kind)]
        with_nan: set[int] = set()
        if decimals and self._is_table:
            with_nan = self._probe_for_nan(decimals)
        elif decimals:  # a query runs only once, so its rows are spooled while they are searched
            spool: Spool[Chunk] = Spool("the rows", resources)
            self._estimate = 0
            for chunk in texts:
                with_nan.update(at for at in decimals if pc.starts_with(chunk.columns[at], "N").true_count)
                self._estimate += len(chunk.columns[0])
                spool.add(chunk)
            texts = iter(spool)
        fields = [
            column.field(pa.string() if at in with_nan else types[at], self._type(column).kind)
            for at, column in enumerate(self._columns)
        ]
        chunks = (copy_text.typed(chunk, fields) for chunk in texts)
        return Result(self._columns, fields, chunks, lambda: self._count, self._estimate)

    def _type(self, column: SourceColumn) -> ColumnType:
        return self._types[column.position]

    def _probe_for_nan(self, decimals: Sequence[int]) -> set[int]:
        tests = [f"c{self._columns[at].position} = 'NaN'" for at in decimals]
        [flags] = self._session.run(f"""
            select {", ".join(f"bool_or({test})" for test in tests)}
            from {self._rows} where {self._condition} and ({" or ".join(tests)})
        """)
        return {at for at, has_nan in zip(decimals, flags, strict=True) if has_nan}

    def _copy(self) -> Generator[Chunk, None, None]:
        values = ", ".join(copy_text.sent_as(self._type(c), f"c{c.position}") for c in self._columns)
        sql = f"copy (select {values} from {self._rows} where {self._condition}) to stdout"
        counts: list[int] = []
        with self._watch.errors():
            with closing(self._session.copy_out(sql, BATCH_BYTES, counts.append)) as blocks:
                for block in blocks:
                    self._watch.check()
                    yield copy_text.split(block, len(self._columns))
            if replaced := self._session.run(_REPLACED):
                raise TransientError(
                    f"{replaced[0][0]} was truncated or rewritten after the snapshot for {self._origin} "
                    "was taken, so rows may be missing. Try again."
                )
        [self._count] = counts
