"""Creates SQLite's ledger, inserts its markers, and checks its columns and format."""

from inlade.errors import TargetError, UsageError
from inlade.messages import advice
from inlade.model.tables import TableName
from inlade.targets.ledger import Ledger
from inlade.targets.protocol import Marker, RowRefusedError
from inlade.targets.sqlite.connection import Connection, ReadOnlyError
from inlade.targets.sqlite.schema import in_main
from inlade.targets.sqlite.syntax import quote

_FORMAT = 1
_COLUMNS = {"run", "import_name", "part", "committed_at", "watermark", "format"}


def prepare(connection: Connection, ledger: TableName) -> bool:
    if exists(connection, ledger):
        _refuse_newer(ledger, connection.value(f"SELECT max(format) FROM {_sql_name(ledger)}"))
        return True
    try:
        connection.run(f"""
            CREATE TABLE IF NOT EXISTS {_sql_name(ledger)} (
                run TEXT NOT NULL,
                import_name TEXT NOT NULL,
                part INTEGER NOT NULL,
                committed_at TIMESTAMPTZ NOT NULL,
                watermark TEXT,
                format INTEGER NOT NULL DEFAULT {_FORMAT},
                PRIMARY KEY (run, import_name, part)
            )
        """)
    except ReadOnlyError:
        return False
    return True


def mark(connection: Connection, ledger: TableName, marker: Marker, watermark: str | None) -> None:
    try:
        connection.run(
            f"""
            INSERT INTO {_sql_name(ledger)} (run, import_name, part, watermark, committed_at, format)
            VALUES (?, ?, ?, ?, strftime('%Y-%m-%d %H:%M:%f+00:00', 'now'), {_FORMAT})
            """,
            [marker.run, marker.import_name, marker.part, watermark],
        )
    except RowRefusedError as error:
        raise TargetError(
            f"Part {marker.part} of import {marker.import_name} in run {marker.run} has committed already, "
            f"says {ledger} ({error})."
        ) from error


def is_marked(connection: Connection, ledger: TableName, marker: Marker) -> bool:
    if not exists(connection, ledger):
        return False
    version = connection.value(
        f"SELECT format FROM {_sql_name(ledger)} WHERE run = ? AND import_name = ? AND part = ?",
        [marker.run, marker.import_name, marker.part],
    )
    _refuse_newer(ledger, version)
    return version is not None


def queries(connection: Connection, ledger: TableName) -> Ledger:
    return Ledger(_sql_name(ledger), connection.run, "?")


def exists(connection: Connection, ledger: TableName) -> bool:
    if not in_main(ledger):
        raise UsageError(
            f"SQLite has no schema {ledger.schema}. " + advice("Give {ledger} a plain table name.")
        )
    rows = connection.run("SELECT name FROM pragma_table_info(?, 'main')", [ledger.name])
    if rows and not {name for (name,) in rows} >= _COLUMNS:
        raise UsageError(
            f"The table {ledger} exists and is no ledger. " + advice("Name another with {ledger}.")
        )
    return bool(rows)


def _sql_name(ledger: TableName) -> str:
    return f"main.{quote(ledger.name)}"


def _refuse_newer(ledger: TableName, version: int | None) -> None:
    if version is not None and version > _FORMAT:
        raise TargetError(
            f"The ledger {ledger} has format {version}, and this Inlade knows format {_FORMAT}. "
            "Upgrade Inlade."
        )
