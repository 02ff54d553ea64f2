"""Reads any other database through SQLAlchemy. Each feed has its own connection and snapshot."""

import math
import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC
from functools import partial
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from inlade.errors import FeedError, InladeError, TransientError, UsageError
from inlade.model.tables import ColumnType, Kind
from inlade.sources.sql import cursors, statements
from inlade.sources.sql.driver_rows import grouped, spooled
from inlade.sources.sql.results import DATETIMES, NUMBERS, Result, SourceColumn, choose_columns
from inlade.sources.sql.selection import Selection, Since, SourceTable
from inlade.sources.sql.source import SqlSource, Timeouts, Watch

_SYSTEM_SCHEMAS = ("information_schema", "performance_schema", "mysql", "sys")
_REFUSAL = re.compile(r"(?i)password|denied|log(?:in|on)|authenticat|unknown database|does not exist")

_QUOTING = {"postgresql": statements.POSTGRES, "sqlite": statements.BRACKETS, "mssql": statements.BRACKETS}

# By dialect, the statements that start a read-only transaction with a snapshot.
_BEGIN = {
    "postgresql": (
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        "SET LOCAL lock_timeout = '{lock_seconds}s'",
        "SET LOCAL extra_float_digits = 3",
    ),
    "sqlite": ("PRAGMA query_only = ON", "BEGIN"),
    "oracle": ("SET TRANSACTION READ ONLY",),
}

# Connection, rollback, lock time-out, too many clients, and shutdown.
_TRANSIENT_STATES = ("08", "40", "55P03", "53300", "57P")
# MySQL's too many connections, shutdown, lock time-out, deadlock and killed connection. SQL Server's
# deadlock is 1205 too.
_TRANSIENT_NUMBERS = (1040, 1053, 1205, 1213, 1927)

# A reflected type has the kind of the first of these that it derives from.
_KINDS: dict[type, Kind] = {
    sa.Boolean: Kind.BOOLEAN,
    sa.Integer: Kind.INTEGER,
    sa.Float: Kind.FLOAT,
    sa.Numeric: Kind.DECIMAL,
    sa.Enum: Kind.ENUM,
    sa.Uuid: Kind.UUID,
    sa.String: Kind.TEXT,
    sa.DateTime: Kind.TIMESTAMP,
    sa.Date: Kind.DATE,
    sa.Time: Kind.TIME,
    sa.JSON: Kind.JSON,
    sa.ARRAY: Kind.ARRAY,
}
_KINDS_BY_NAME = {"INTERVAL": Kind.INTERVAL, **dict.fromkeys(("BLOB", "BINARY", "BYTEA"), Kind.BYTES)}


@dataclass(frozen=True)
class _Statement:
    """Its columns have no SQLAlchemy types, so that no value is converted."""

    rows: sa.Executable
    columns: list[SourceColumn] | None = None  # None if they are known only once it has run
    count: sa.Executable | None = None


class AlchemySource(SqlSource):
    _driver_errors = (sa.exc.SQLAlchemyError, UnicodeError)

    def __init__(self, url: str, timeouts: Timeouts) -> None:
        super().__init__(timeouts)
        parsed = _parse(url)
        self._password = parsed.password
        # Options may hold a password too.
        self.address = parsed._replace(password=None).set(query={}).render_as_string()
        self._engine = _engine(parsed, self.address)
        self._quoting = _QUOTING.get(self._engine.dialect.name, statements.STANDARD)
        self._begin = _BEGIN.get(self._engine.dialect.name, ())
        self._listings: dict[bool, list[SourceTable]] = {}
        self._tables(all_schemas=False)

    def close(self) -> None:
        self._engine.dispose()

    def _tables(self, all_schemas: bool) -> Sequence[SourceTable]:
        if all_schemas not in self._listings:
            with self._transaction(f"the list of tables in {self.address}") as (connection, _):
                inspector = sa.inspect(connection)
                default = inspector.default_schema_name
                others = set(inspector.get_schema_names() if all_schemas else ()) - {default}
                self._listings[all_schemas] = [
                    SourceTable(
                        schema or default, name, schema is None, view, str(schema).lower() in _SYSTEM_SCHEMAS
                    )
                    for schema in (None, *others)
                    for view, names in ((False, inspector.get_table_names), (True, inspector.get_view_names))
                    for name in names(schema)
                ]
        return self._listings[all_schemas]

    def _read(
        self, subject: SourceTable | str, selection: Selection, origin: str, resources: ExitStack
    ) -> Result:
        with self._transaction(origin) as (connection, watch):
            if isinstance(subject, SourceTable):
                statement = _table_statement(connection, subject, selection, origin)
            else:
                statement = _query_statement(connection, subject, selection, origin)
            count = None
            # Without a snapshot, a second statement would count other rows.
            if statement.count is not None and self._begin:
                count = connection.execute(statement.count).scalar_one()
            rows = connection.execute(statement.rows, execution_options={"stream_results": True})
            columns = statement.columns
            if columns is None:
                columns, _ = choose_columns([(header, None) for header in rows.keys()], selection, origin)  # noqa: SIM118
            result = spooled(columns, grouped(rows.fetchmany, watch.check), resources, count)
            if isinstance(subject, SourceTable) and not subject.view:
                key = sa.inspect(connection).get_pk_constraint(subject.table, subject.name.schema)
                result = replace(result, key=key["constrained_columns"])
        return result

    @contextmanager
    def _transaction(self, origin: str) -> Iterator[tuple[sa.Connection, Watch]]:
        """A transaction on a new connection, which is never committed."""
        connection, open_cursors = self._connect(), []
        sa.event.listen(
            connection, "before_cursor_execute", lambda _, cursor, *__: open_cursors.append(cursor)
        )
        cancel = None
        try:
            with self._translating_errors():
                cancel = partial(_cancel, connection.connection.driver_connection)
            with self._watched(origin, cancel) as watch, watch.errors():
                for statement in self._begin:
                    connection.exec_driver_sql(statement.format(lock_seconds=math.ceil(self._timeouts.lock)))
                yield connection, watch
        except BaseException:
            if cancel and not connection.invalidated:
                cancel()  # or closing a cursor may first read all the rows that are left
            for cursor in open_cursors:
                with suppress(Exception):
                    cursor.close()
            raise
        finally:
            with suppress(sa.exc.DBAPIError):
                connection.close()

    def _connect(self) -> sa.Connection:
        """Drivers share no time-out option, so a thread connects, and is abandoned if it is late."""
        attempt: Future[sa.Connection] = Future()

        def connect() -> None:
            try:
                attempt.set_result(self._engine.connect())
            except Exception as error:
                attempt.set_exception(error)

        threading.Thread(target=connect, name="inlade-source-connect", daemon=True).start()
        try:
            failure = attempt.exception(self._timeouts.connect)
        except TimeoutError:
            attempt.add_done_callback(lambda late: None if late.exception() else late.result().close())
            cause = f"no answer in {self._timeouts.connect:g} s"
        else:
            if failure is None:
                return attempt.result()
            cause = self._message(failure)
            if _REFUSAL.search(cause) or not isinstance(failure, sa.exc.DBAPIError | OSError):
                raise UsageError(f"Cannot connect to {self.address}: {cause}. Check the URL.")
        raise TransientError(
            f"Cannot connect to {self.address}: {cause}. "
            "Check the host and the port, and that the server is running."
        )

    def _translate(self, error: Exception) -> InladeError:
        is_transient = isinstance(error, sa.exc.DBAPIError) and _is_transient(error)
        return (TransientError if is_transient else FeedError)(f"{self.address} says: {self._message(error)}")

    def _message(self, error: BaseException) -> str:
        cause = getattr(error, "orig", None) or error
        # MySQL's drivers give a number and a message, which `str` would show as a tuple.
        text = " ".join(map(str, cause.args)) if len(cause.args) == 2 else str(cause)
        text = text.strip().partition("\n")[0]
        return text.replace(self._password, "***") if self._password else text


def _cancel(driver: object) -> None:
    # If this fails, the read still ends at its next rows.
    with suppress(Exception):
        if stop := getattr(driver, "interrupt", None) or getattr(driver, "cancel", None):
            stop()


def _is_transient(error: sa.exc.DBAPIError) -> bool:
    first = error.orig.args[0] if error.orig and error.orig.args else None
    state = getattr(error.orig, "sqlstate", None) or getattr(error.orig, "pgcode", None)
    if state is None and isinstance(first, str) and len(first) == 5:  # as ODBC has it
        state = first
    is_busy = getattr(error.orig, "sqlite_errorname", "").startswith("SQLITE_BUSY")
    return (
        error.connection_invalidated
        or is_busy
        or first in _TRANSIENT_NUMBERS
        or str(state).startswith(_TRANSIENT_STATES)
    )


def _column_type(reflected: Any, dialect: sa.Dialect) -> ColumnType | None:
    if isinstance(reflected, sa.types.NullType):
        return None
    if isinstance(reflected, postgresql.DOMAIN):
        return _column_type(reflected.data_type, dialect)
    kind = next((kind for base, kind in _KINDS.items() if isinstance(reflected, base)), Kind.OTHER)
    name = reflected.compile(dialect)
    if kind is Kind.DECIMAL:
        return ColumnType(kind, name, precision=reflected.precision, scale=reflected.scale)
    if kind is Kind.TIMESTAMP and reflected.timezone:
        kind = Kind.TIMESTAMPTZ
    elif kind is Kind.OTHER:
        kind = next((kind for word, kind in _KINDS_BY_NAME.items() if word in name), kind)
    return ColumnType(kind, name)


def _lossless(column: SourceColumn, dialect: str) -> sa.ColumnElement[Any]:
    """The column, cast to text if the driver would lose something of its values."""
    # Drivers read JSON's numbers as floats, and a month as 30 days.
    is_lossy = column.type and column.type.kind in (Kind.JSON, Kind.INTERVAL, Kind.ARRAY, Kind.OTHER)
    value: sa.ColumnClause[Any] = sa.column(column.header)
    return sa.cast(value, sa.Text) if is_lossy and dialect == "postgresql" else value


def _table_statement(
    connection: sa.Connection, table: SourceTable, selection: Selection, origin: str
) -> _Statement:
    dialect, schema = connection.dialect, table.name.schema
    reflected = sa.inspect(connection).get_columns(table.table, schema)
    described = [(info["name"], _column_type(info["type"], dialect)) for info in reflected]
    columns, cursor = choose_columns(described, selection, origin)
    values = [_lossless(column, dialect.name).label(None) for column in columns]
    rows = sa.select(*values).select_from(sa.table(table.table, schema=schema))
    if not selection.has_rows:
        rows = rows.where(sa.false())
    elif cursor and selection.since:
        rows = rows.where(_since(cursor, selection.since, dialect.name))
    return _Statement(rows, columns, None if table.view else rows.with_only_columns(sa.func.count()))


def _query_statement(connection: sa.Connection, query: str, selection: Selection, origin: str) -> _Statement:
    query = query.replace(":", r"\:")
    if not (selection.columns or selection.excluded or selection.since):
        # Run it unchanged, as not every database takes repeated names, WITH or ORDER BY in a subquery.
        return _Statement(sa.text(query))
    rows: sa.Select[*tuple[Any, ...]] = sa.select(sa.text("*")).select_from(
        sa.text(f"(\n{query}\n) inlade_query")
    )
    with connection.execute(rows.where(sa.false())) as empty:
        headers = list(empty.keys())
    columns, cursor = choose_columns([(header, None) for header in headers], selection, origin)
    if cursor and selection.since:
        # Drivers have no common way to tell a result's types, so one value shows whether it is text.
        value: sa.ColumnClause[Any] = sa.column(cursor.header)
        sample = connection.scalar(rows.with_only_columns(value).where(value.is_not(None)).limit(1))
        if isinstance(sample, str):
            cursor = replace(cursor, type=ColumnType(Kind.TEXT, ""))
        if sample is not None:
            rows = rows.where(_since(cursor, selection.since, connection.dialect.name))
    if selection.columns or selection.excluded:
        rows = rows.with_only_columns(*(sa.column(column.header) for column in columns))
    return _Statement(rows, columns)


def _since(cursor: SourceColumn, since: Since, dialect: str) -> sa.ColumnElement[bool]:
    column: sa.ColumnClause[Any] = sa.column(cursor.header)
    kind = cursor.type.kind if cursor.type else None
    least = _typed_bound(since.value, kind)
    if kind is Kind.TEXT or (dialect == "sqlite" and cursors.parse_timestamp(since.value)):
        text, shape = cursors.text_bound(since.value)
        return sa.or_(column.is_(None), column >= text, column.not_like(shape))
    if least is None:
        raise cursors.incomparable(since.value, cursor.name, cursor.type.name if cursor.type else "")
    return sa.or_(column.is_(None), column >= sa.literal(least))


def _typed_bound(value: str, kind: Kind | None) -> object:
    """The value as a driver binds it, or None if it does not suit the kind. A query's kinds are unknown."""
    timestamp, number = cursors.parse_timestamp(value), cursors.parse_number(value)
    if timestamp and kind in (None, *DATETIMES):
        if timestamp.is_day or kind is Kind.DATE:
            return timestamp.start.date()
        return timestamp.start.replace(tzinfo=UTC if timestamp.zoned else None)
    if number is not None and kind in (None, *NUMBERS):
        if kind is Kind.FLOAT or (kind is None and "." in value):
            return number - abs(number) * cursors.FLOAT32_ERROR
        return int(number) if number == int(number) and abs(number) < 2**63 else number
    if value.startswith("\\x") and kind in (None, Kind.BYTES, Kind.OTHER):  # such as SQL Server's rowversion
        return bytes.fromhex(value[2:])
    return None


def _parse(url: str) -> sa.URL:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    # An unescaped @ in a password spills it into the parts that messages show.
    if parsed is None or url.partition("://")[2].partition(":")[2].count("@") > 1:
        raise UsageError(
            "The source's URL cannot be read. Write DIALECT://USER:PASSWORD@HOST:PORT/DATABASE, with "
            "characters such as @, / and % in the password percent-encoded."
        )
    return parsed


def _engine(url: sa.URL, address: str) -> sa.Engine:
    try:
        if url.get_dialect().is_async:
            raise UsageError(f"The driver of {address} is asynchronous. Name a plain one in the URL.")
        # SQLite's connections are made in one thread and used in another.
        arguments = {"check_same_thread": False} if url.get_backend_name() == "sqlite" else {}
        return sa.create_engine(url, poolclass=sa.NullPool, connect_args=arguments)
    except sa.exc.NoSuchModuleError:
        raise UsageError(
            f"SQLAlchemy has no dialect {url.drivername!r}. Check the start of the URL, or install "
            "the package that adds that dialect."
        ) from None
    except ImportError as error:
        raise UsageError(
            f"{address} needs the driver {error.name or error}, which is not installed. "
            "Install it beside Inlade, or name another driver in the URL."
        ) from None
    except (sa.exc.ArgumentError, ValueError, TypeError):
        raise UsageError(f"The options in the URL of {address} cannot be read. Check them.") from None
