"""Reads MySQL or MariaDB. Connections cannot share a snapshot, so feeds use one connection under a lock."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pymysql
from pymysql.cursors import Cursor, SSCursor

from inlade.errors import FeedError, InladeError, TransientError, UsageError
from inlade.model.tables import ColumnType, Kind
from inlade.sources.sql import mysql_types
from inlade.sources.sql.driver_rows import grouped, spooled
from inlade.sources.sql.results import Result, SourceColumn, choose_columns
from inlade.sources.sql.selection import Selection, SourceTable
from inlade.sources.sql.source import SqlSource, Timeouts, Watch
from inlade.sources.sql.statements import MYSQL, outer_words, unbracketed
from inlade.targets.mysql.catalog import quoted
from inlade.targets.mysql.session import translate_error
from inlade.targets.mysql.urls import connect_arguments, public_address

_ALL_ROWS = 2**64 - 1

Run = Callable[[str], Sequence[Any]]
Describe = Callable[[str], Sequence[tuple[str, int]]]  # the name and type code of each column of a query

_COLUMNS = """
    select column_name, data_type, column_type, numeric_precision, numeric_scale
    from information_schema.columns where {} order by ordinal_position
"""
_PRIMARY_KEY = """
    select column_name from information_schema.statistics
    where {} and index_name = 'PRIMARY' order by seq_in_index
"""
_ENGINE = "select engine from information_schema.tables where {}"

_GRACE_SECONDS = 5  # for a server to answer a cancel, after which it counts as gone

# A server's own limits would cut results silently, or drop the connection while a feed is being staged.
_BEGIN = (
    f"""
    set session time_zone = '+00:00', lock_wait_timeout = {{lock}}, sql_select_limit = {_ALL_ROWS},
        group_concat_max_len = {2**30}, sql_notes = 0, sql_auto_is_null = 0,
        net_write_timeout = {{query}}, wait_timeout = 86400,
        sql_mode = replace(@@sql_mode, 'PAD_CHAR_TO_FULL_LENGTH', '')
    """,
    "set session transaction isolation level repeatable read, read only",
    "start transaction with consistent snapshot",
)
_TABLES = """
    select table_schema, table_name, cast(table_schema as binary) <=> cast(database() as binary),
           table_type like '%VIEW',
           table_schema in ('information_schema', 'performance_schema', 'mysql', 'sys')
               or table_type = 'SEQUENCE'
    from information_schema.tables
"""

# These only warn: GROUP_CONCAT cut, a value past max_allowed_packet made NULL, a recursion or scan ended
# early, and a character replaced.
_CUT_SHORT = (1260, 1301, 1931, 1977)
_TABLE_CHANGED = 1412
_DEADLOCK = 1213
# Rights, names, syntax, and a write in a read-only transaction.
_MISUSE = (1044, 1046, 1052, 1054, 1064, 1142, 1143, 1146, 1305, 1792)


@dataclass(frozen=True)
class _Statement:
    columns: list[SourceColumn]
    rows: str
    count: str | None = None  # where a second statement sees the same rows
    key: Sequence[str] = ()


class MysqlSource(SqlSource):
    _quoting = MYSQL
    _driver_errors = (pymysql.Error, UnicodeDecodeError)

    def __init__(self, url: str, timeouts: Timeouts) -> None:
        super().__init__(timeouts)
        self.address = public_address(url)
        self._arguments = connect_arguments(url)
        self._lock = threading.Lock()
        self._listings: dict[bool, list[SourceTable]] = {}
        self._driver = self._connect()
        # PyMySQL has one time-out for the greeting and for all later answers, and no call that changes it.
        self._driver._read_timeout = timeouts.query + _GRACE_SECONDS
        with ExitStack() as on_failure, self._translating_errors():
            on_failure.callback(self._disconnect)
            [(self._id,)] = self._run("select connection_id()")
            for statement in _BEGIN:
                self._run(statement.format(lock=math.ceil(timeouts.lock), query=math.ceil(timeouts.query)))
            with suppress(pymysql.OperationalError):  # MySQL keeps this for administrators
                self._run("set session max_error_count = 65535")
            self._tables(all_schemas=False)
            on_failure.pop_all()

    def close(self) -> None:
        self.interrupt()
        with self._lock:
            self._disconnect()

    def _tables(self, all_schemas: bool) -> Sequence[SourceTable]:
        if all_schemas not in self._listings:
            with self._exclusive_use(f"the list of tables in {self.address}"):
                rows = self._run(_TABLES + ("" if all_schemas else "where table_schema = database()"))
            self._listings[all_schemas] = [SourceTable(row[0], row[1], *map(bool, row[2:])) for row in rows]
        return self._listings[all_schemas]

    def _read(
        self, subject: SourceTable | str, selection: Selection, origin: str, resources: ExitStack
    ) -> Result:
        with self._exclusive_use(origin) as watch:
            if isinstance(subject, SourceTable):
                statement = _table_statement(self._run, subject, selection, origin)
            else:
                statement = _query_statement(self._describe, subject, selection, origin)
            count = self._run(statement.count)[0][0] if statement.count else None
            with self._streamed(statement.rows) as cursor:
                result = spooled(statement.columns, grouped(cursor.fetchmany, watch.check), resources, count)
                has_warnings = cursor.warning_count
            for _, code, message in self._run("show warnings") if has_warnings else ():
                if code in _CUT_SHORT:
                    raise FeedError(
                        f"{origin} would arrive cut or altered: {message.rstrip('.')}. "
                        "Change the query, or raise the server's limit."
                    )
        return _with_narrow_floats(replace(result, key=statement.key))

    def _run(self, sql: str) -> Sequence[Any]:
        with Cursor(self._driver) as cursor:
            cursor.execute(sql)
            return cursor.fetchall()

    def _describe(self, query: str) -> list[tuple[str, int]]:
        self._run("set session sql_select_limit = 0")
        try:
            with self._streamed(query) as cursor:
                described = [(column[0], column[1]) for column in cursor.description or ()]
                for _ in cursor:  # a LIMIT in the query overrides the session's
                    pass
                return described
        finally:
            if self._driver.open:
                self._run(f"set session sql_select_limit = {_ALL_ROWS}")

    @contextmanager
    def _streamed(self, sql: str) -> Iterator[Any]:
        cursor = SSCursor(self._driver)
        try:
            cursor.execute(sql)
            yield cursor
        finally:
            # PyMySQL would read all the rows that are left, even from a connection that has gone.
            if (result := self._driver._result) and result.unbuffered_active:
                result.unbuffered_active = False
                self._disconnect()
            cursor.close()

    @contextmanager
    def _exclusive_use(self, origin: str) -> Iterator[Watch]:
        with self._lock, self._watched(origin, self._cancel) as watch, watch.errors():
            if not self._driver.open:
                raise TransientError(f"An earlier failure ended the snapshot of {self.address}. Try again.")
            yield watch

    def _connect(self) -> Any:
        overrides: dict[str, Any] = {
            **dict.fromkeys(("connect_timeout", "read_timeout", "write_timeout"), self._timeouts.connect),
            "conv": mysql_types.DECODERS,
            "charset": "utf8mb4",
            "use_unicode": True,
            "autocommit": True,
            "local_infile": False,
            "client_flag": 0,
        }
        try:
            return pymysql.connect(**self._arguments | overrides)
        except (pymysql.Error, RuntimeError) as error:  # the latter for a log-in method that lacks a package
            failure = translate_error(error, self.address)
            raise (failure if isinstance(failure, TransientError) else UsageError(str(failure))) from None

    def _disconnect(self) -> None:
        with suppress(pymysql.Error):
            self._driver.close()

    def _cancel(self) -> None:
        # If this fails, the read still ends at its next rows, or at the driver's time-out.
        with suppress(InladeError, pymysql.Error), closing(self._connect()) as other:
            other.query(f"kill query {self._id}")

    def _translate(self, error: Exception) -> InladeError:
        if isinstance(error, UnicodeDecodeError):
            return FeedError(
                f"{self.address} sent text that is not UTF-8. Cast the column to binary in a query."
            )
        code = error.args[0] if error.args else None
        if code == _TABLE_CHANGED:
            return TransientError(
                f"A table of {self.address} was truncated or rebuilt after the snapshot was taken. Try again."
            )
        if code == _DEADLOCK:
            self._disconnect()  # the transaction has gone, and its snapshot with it
        failure = translate_error(error, self.address)
        if isinstance(failure, TransientError):
            return failure
        return (UsageError if code in _MISUSE else FeedError)(str(failure))


def _table_statement(run: Run, table: SourceTable, selection: Selection, origin: str) -> _Statement:
    relation = f"{quoted(str(table.schema))}.{quoted(table.table)}"
    # This locks the table's definition, and fails if the catalog hides some of its columns from the user.
    run(f"select {'1' if selection.columns else '*'} from {relation} limit 0")
    is_this_table = (
        f"{_name_equals('table_schema', str(table.schema))} and {_name_equals('table_name', table.table)}"
    )
    described = [
        (name, mysql_types.declared_type(_text(family), _text(declared), precision, scale))
        for name, family, declared, precision, scale in run(_COLUMNS.format(is_this_table))
    ]
    columns, values, condition = _parts(described, [quoted(name) for name, _ in described], selection, origin)
    rows = f"from {relation} where {condition}"
    if table.view:
        return _Statement(columns, f"select {values} {rows}")
    has_snapshot = list(run(_ENGINE.format(is_this_table))) == [("InnoDB",)]
    key = [name for (name,) in run(_PRIMARY_KEY.format(is_this_table))]
    count = f"select count(*) {rows}" if has_snapshot else None
    return _Statement(columns, f"select {values} {rows}", count, key)


def _query_statement(describe: Describe, query: str, selection: Selection, origin: str) -> _Statement:
    query = unbracketed(query, MYSQL)
    words = outer_words(query, MYSQL)
    if "into" in words:
        raise UsageError("The query has INTO, and a source only reads. Give one SELECT.")
    described = [(name, mysql_types.result_type(code)) for name, code in describe(query)]
    names = [f"c{at}" for at in range(len(described))]  # by position, as a query may repeat a name
    columns, values, condition = _parts(described, names, selection, origin)
    if values == ", ".join(names) and not selection.since:
        return _Statement(columns, query)
    if "order" in words and not words & {"limit", "fetch", "offset"}:
        query += f"\nlimit {_ALL_ROWS}"  # or a subquery's ORDER BY is dropped
    return _Statement(
        columns,
        f"with inlade_query ({', '.join(names)}) as (\n{query}\n) "
        f"select {values} from inlade_query where {condition}",
    )


def _parts(
    described: Sequence[tuple[str, ColumnType]], names: Sequence[str], selection: Selection, origin: str
) -> tuple[list[SourceColumn], str, str]:
    """The columns, the select list and the condition."""
    columns, cursor = choose_columns(described, selection, origin)
    values = ", ".join(mysql_types.sent_as(described[c.position][1], names[c.position]) for c in columns)
    if cursor and selection.since:
        return columns, values, mysql_types.since(cursor, names[cursor.position], selection.since.value)
    return columns, values, "true" if selection.has_rows else "false"


def _name_equals(column: str, name: str) -> str:
    """The first test lets the server open one table only, and the second tells `Ab` from `aB`."""
    literal = f"x'{name.encode().hex()}'"
    return f"{column} = _utf8 {literal} and cast({column} as binary) = {literal}"


def _text(value: str | bytes) -> str:
    """MySQL 8 sends some of its catalog as blobs."""
    return value.decode() if isinstance(value, bytes) else value


def _with_narrow_floats(result: Result) -> Result:
    """A FLOAT travels as a double, as which 0.1 would be written 0.10000000149011612."""
    fields = [
        field.with_type(pa.float32())
        if (declared_type := column.type) and (declared_type.kind, declared_type.bits) == (Kind.FLOAT, 32)
        else field
        for column, field in zip(result.columns, result.fields, strict=True)
    ]
    chunks = (chunk.cast(fields, pa.Array.cast) for chunk in result.chunks)
    return replace(result, fields=fields, chunks=chunks)
