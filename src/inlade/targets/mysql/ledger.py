"""Keeps the markers that prove which transactions committed."""

from inlade.model.tables import TableName
from inlade.targets.mysql.catalog import qualified
from inlade.targets.mysql.session import FORBIDDEN, DatabaseError, Session
from inlade.targets.protocol import WATERMARK_START, Marker

_NO_TABLE = 1146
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
_INTO = "insert into {} (run, import_name, part, watermark, committed_at)"


def prepare(session: Session, ledger: TableName) -> bool:
    name = qualified(ledger)
    try:
        try:
            session.run(
                f"{_INTO.format(name)} select run, import_name, part, watermark, committed_at from {name} "
                "limit 0"
            )
        except DatabaseError as error:
            if error.code != _NO_TABLE:
                raise
            session.run(_LEDGER.format(name))
    except DatabaseError as error:
        if error.code in FORBIDDEN:
            return False
        raise
    return True


def mark(session: Session, ledger: TableName, marker: Marker, watermark: str | None) -> None:
    session.run(
        f"{_INTO.format(_as_template(ledger))} values (%s, %s, %s, %s, utc_timestamp(6))",
        [marker.run, marker.import_name, marker.part, watermark],
    )


def last_watermark(session: Session, ledger: TableName, run: str, import_name: str) -> tuple[int, str] | None:
    query = f"select part, watermark from {_as_template(ledger)} where run = %s and import_name = %s"
    try:
        return next(iter(session.run(f"{query} order by part desc limit 1", [run, import_name])), None)
    except DatabaseError as error:
        if error.code in (_NO_TABLE, *FORBIDDEN):
            return None
        raise


def is_marked(session: Session, ledger: TableName, marker: Marker) -> bool:
    query = f"select 1 from {_as_template(ledger)} where run = %s and import_name = %s and part = %s"
    return bool(session.run(query, [marker.run, marker.import_name, marker.part]))


def rows_after(
    session: Session, ledger: TableName, after: Marker, most: int
) -> list[tuple[Marker, str | None]]:
    rows = session.run(
        f"""
        select run, import_name, part, left(watermark, {WATERMARK_START}) from {_as_template(ledger)}
        where run >= %s and (run, import_name, part) > (%s, %s, %s) order by 1, 2, 3 limit {most}
        """,
        [after.run, after.run, after.import_name, after.part],
    )
    return [(Marker(*key), start) for *key, start in rows]


def unmark(session: Session, ledger: TableName, marker: Marker) -> None:
    """By its key: for a list of them, MySQL may scan the table, and wait for the markers of running loads."""
    statement = f"delete from {_as_template(ledger)} where run = %s and import_name = %s and part = %s"
    session.run(statement, [marker.run, marker.import_name, marker.part])


def _as_template(ledger: TableName) -> str:
    return qualified(ledger).replace("%", "%%")
