"""Puts values into a temporary table, typed as their columns are, for statements to join."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import pyarrow as pa

from inlade.model.tables import Column, Table
from inlade.targets.mysql.catalog import quoted
from inlade.targets.mysql.session import Session
from inlade.targets.mysql.wire import literals, value_lists
from inlade.targets.protocol import POSITION

STAGE = "_inlade_stage"
UTC = "+00:00"
STATEMENT_BYTES = 2**19  # the server parses short statements faster

Staged = Mapping[str, tuple[str, pa.Array]]  # by the SQL of each name: its type, and the SQL of its cells


def type_sql(column: Column) -> str:
    return column.type.name + (f" collate {column.collation}" if column.collation else "")


def typed(table: Table, rows: pa.Table) -> Staged:
    """Return the rows for `stage`, under their columns' own names and types. KEEP becomes NULL."""
    return {
        quoted(column.name): (type_sql(column), literals(column, rows[column.name], "null"))
        for column in map(table.column, rows.column_names)
    }


def stage(session: Session, columns: Staged, is_lenient: bool = False, index: str | None = None) -> None:
    """Replace STAGE by POSITION and these columns.

    A value that does not fit is refused or, if `is_lenient`, altered.
    """
    body = "".join(f", {name} {type} null" for name, (type, _) in columns.items())
    session.run(f"drop temporary table if exists {STAGE}")
    key = f", key ({index})" if index else ""
    session.run(f"create temporary table {STAGE} ({POSITION} int primary key {body} {key})")
    cells = [values for _, values in columns.values()]
    start = f"insert {'ignore' * is_lenient} into {STAGE} values ".encode()
    has_zones = any(type.startswith("timestamp") for type, _ in columns.values())
    with at_offset(session, UTC if has_zones else None):
        for _, rows in value_lists([pa.arange(0, len(cells[0])).cast(pa.string()), *cells], STATEMENT_BYTES):
            session.write(start + rows, is_lenient)


def current_offset(session: Session) -> str:
    """Return the current offset of the server's zone. It gives the same now(), and repeats no hour."""
    minutes = int(session.value("select timestampdiff(minute, utc_timestamp(), now())"))
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


@contextmanager
def at_offset(session: Session, offset: str | None) -> Iterator[None]:
    """Set the session's zone for the block. None keeps the server's, which defaults and triggers expect."""
    if offset:
        session.run("set time_zone = %s", [offset])
    try:
        yield
    finally:
        if offset and not session.is_lost:
            session.run("set time_zone = default")
