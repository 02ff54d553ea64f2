"""A temporary table of values, typed as their columns are, for statements to join."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import pyarrow as pa

from inlade.model.tables import Column
from inlade.targets.mysql.session import Session
from inlade.targets.mysql.wire import value_lists
from inlade.targets.protocol import POSITION

STAGE = "_inlade_stage"
STATEMENT_BYTES = 2**19  # the server parses short statements faster

Staged = Mapping[str, tuple[str, pa.Array]]  # by the SQL of each name: its type, and the SQL of its cells


def type_sql(column: Column) -> str:
    return column.type.name + (f" collate {column.collation}" if column.collation else "")


def stage(session: Session, columns: Staged, is_lenient: bool = False, index: str | None = None) -> None:
    """POSITION numbers the rows. A value that does not fit is refused or, if `is_lenient`, altered."""
    body = "".join(f", {name} {type} null" for name, (type, _) in columns.items())
    session.run(f"drop temporary table if exists {STAGE}")
    session.run(
        f"create temporary table {STAGE} ({POSITION} int primary key {body} "
        f"{f', key ({index})' * bool(index)})"
    )
    cells = [each for _, each in columns.values()]
    start = f"insert {'ignore' * is_lenient} into {STAGE} values ".encode()
    with in_utc(session, any(type.startswith("timestamp") for type, _ in columns.values())):
        for _, rows in value_lists([pa.arange(0, len(cells[0])).cast(pa.string()), *cells], STATEMENT_BYTES):
            session.write(start + rows, is_lenient)


@contextmanager
def in_utc(session: Session, applies: bool = True) -> Iterator[None]:
    """Otherwise the session keeps the server's zone, which defaults and triggers expect."""
    if applies:
        session.run("set time_zone = '+00:00'")
    try:
        yield
    finally:
        if applies and not session.is_lost:
            session.run("set time_zone = default")
