"""What SQLAlchemy leaves to each database: read-only transactions, and the meaning of errors."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from inlade.model.tables import ColumnType, Kind
from inlade.sources.sql import statements


@dataclass(frozen=True)
class Dialect:
    quoting: statements.Quoting = statements.STANDARD
    begin: tuple[str, ...] = ()  # statements that start a read-only transaction with a snapshot


DIALECTS = {
    "postgresql": Dialect(
        statements.POSTGRES,
        (
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
            "SET LOCAL lock_timeout = '{lock_seconds}s'",
            "SET LOCAL extra_float_digits = 3",
        ),
    ),
    "sqlite": Dialect(statements.BRACKETS, ("PRAGMA query_only = ON", "BEGIN")),
    "oracle": Dialect(begin=("SET TRANSACTION READ ONLY",)),
    "mssql": Dialect(statements.BRACKETS),
}

# Connection, rollback, lock time-out, too many clients, and shutdown.
_PASSING_STATES = ("08", "40", "55P03", "53300", "57P")
# MySQL's too many connections, shutdown, lock time-out, deadlock and killed connection. SQL Server's
# deadlock is 1205 too.
_PASSING_NUMBERS = (1040, 1053, 1205, 1213, 1927)

# The first that a reflected type derives from.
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


def may_pass(error: sa.exc.DBAPIError) -> bool:
    first = error.orig.args[0] if error.orig and error.orig.args else None
    state = getattr(error.orig, "sqlstate", None) or getattr(error.orig, "pgcode", None)
    if state is None and isinstance(first, str) and len(first) == 5:  # as ODBC has it
        state = first
    is_busy = getattr(error.orig, "sqlite_errorname", "").startswith("SQLITE_BUSY")
    return (
        error.connection_invalidated
        or is_busy
        or first in _PASSING_NUMBERS
        or str(state).startswith(_PASSING_STATES)
    )


def column_type(reflected: Any, dialect: sa.Dialect) -> ColumnType | None:
    if isinstance(reflected, sa.types.NullType):
        return None
    if isinstance(reflected, postgresql.DOMAIN):
        return column_type(reflected.data_type, dialect)
    kind = next((kind for base, kind in _KINDS.items() if isinstance(reflected, base)), Kind.OTHER)
    name = reflected.compile(dialect)
    if kind is Kind.DECIMAL:
        return ColumnType(kind, name, precision=reflected.precision, scale=reflected.scale)
    if kind is Kind.TIMESTAMP and reflected.timezone:
        kind = Kind.TIMESTAMPTZ
    elif kind is Kind.OTHER:
        by_name = (
            ("INTERVAL", Kind.INTERVAL),
            ("BLOB", Kind.BYTES),
            ("BINARY", Kind.BYTES),
            ("BYTEA", Kind.BYTES),
        )
        kind = next((kind for word, kind in by_name if word in name), kind)
    return ColumnType(kind, name)


def selected(column: sa.ColumnElement[Any], of: ColumnType | None, dialect: str) -> sa.ColumnElement[Any]:
    """A column in a form of which the driver loses nothing."""
    if of is None:
        return column
    # Drivers read JSON's numbers as floats, and a month as 30 days.
    if dialect == "postgresql" and of.kind in (Kind.JSON, Kind.INTERVAL, Kind.ARRAY, Kind.OTHER):
        return sa.cast(column, sa.Text)
    return column
