"""Reads a DuckDB file. Its shared lock keeps writers out, so all feeds see the same state."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import duckdb
import pyarrow as pa

from inlade.errors import FeedError, InladeError, TransientError, UsageError
from inlade.model.retry import pauses_for, retry
from inlade.model.tables import ColumnType, Kind
from inlade.sources.sql import cursors, statements
from inlade.sources.sql.results import DATETIMES, NUMBERS, Chunk, Result, SourceColumn, choose_columns
from inlade.sources.sql.selection import Selection, SourceTable
from inlade.sources.sql.source import SqlSource, Timeouts, Watch

Connection = duckdb.DuckDBPyConnection

_TEXT = "{}::VARCHAR"

# By a type's name without its arguments: its kind, and the SQL that gets it into Arrow without loss. Arrow
# has no 128-bit integers and no zone for a time, and infinity has a fixed value only in microseconds.
_FORMS = {
    "BOOLEAN": (Kind.BOOLEAN, "{}"),
    **dict.fromkeys(("SMALLINT", "INTEGER", "BIGINT"), (Kind.INTEGER, "{}")),
    **dict.fromkeys(("TINYINT", "UTINYINT"), (Kind.INTEGER, "{}::SMALLINT")),
    **dict.fromkeys(("USMALLINT", "UINTEGER"), (Kind.INTEGER, "{}::BIGINT")),
    "UBIGINT": (Kind.DECIMAL, "{}::DECIMAL(20, 0)"),
    **dict.fromkeys(("HUGEINT", "UHUGEINT", "BIGNUM", "VARINT"), (Kind.DECIMAL, _TEXT)),
    "DECIMAL": (Kind.DECIMAL, "{}"),
    **dict.fromkeys(("FLOAT", "DOUBLE"), (Kind.FLOAT, "{}")),
    "DATE": (Kind.DATE, "{}"),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS"), (Kind.TIMESTAMP, "{}::TIMESTAMP")),
    "TIMESTAMP_NS": (Kind.TIMESTAMP, _TEXT),
    "TIMESTAMP WITH TIME ZONE": (Kind.TIMESTAMPTZ, "{}"),
    "TIMESTAMPTZ_NS": (Kind.TIMESTAMPTZ, _TEXT),
    **dict.fromkeys(("TIME", "TIME_NS"), (Kind.TIME, _TEXT)),
    "INTERVAL": (Kind.INTERVAL, _TEXT),
    "BLOB": (Kind.BYTES, "{}"),
    "VARCHAR": (Kind.TEXT, _TEXT),
    "UUID": (Kind.UUID, _TEXT),
    "ENUM": (Kind.ENUM, _TEXT),
    "JSON": (Kind.JSON, _TEXT),
    "VARIANT": (Kind.JSON, "{}::JSON::VARCHAR"),
}
_NESTED = re.compile(r"(?s)(?:STRUCT|MAP|UNION|TUPLE)\b.*|.*\]")

_WAIT_SECONDS = 0.05
_BATCH_ROWS = 8192

_SETTINGS: dict[str, str | bool] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,  # or a missing table's name would find a Python variable
    "memory_limit": "512MB",
}
_SEAL = """
    SET GLOBAL TimeZone = 'UTC';
    SET GLOBAL Calendar = 'gregorian';
    SET enable_external_access = false;
    SET lock_configuration = true
"""

_TABLES = """
    SELECT table_schema, table_name, table_schema = 'main', table_type = 'VIEW'
    FROM system.information_schema.tables WHERE table_catalog = ?
"""
_PRIMARY_KEY = """
    SELECT unnest(constraint_column_names) FROM system.main.duckdb_constraints()
    WHERE constraint_type = 'PRIMARY KEY' AND database_name = ? AND schema_name = ? AND table_name = ?
"""


class DuckdbSource(SqlSource):
    _quoting = statements.DUCKDB
    _driver_errors = (duckdb.Error, pa.ArrowException, OSError)  # Arrow relays what fails part-way

    def __init__(self, path: str, timeouts: Timeouts) -> None:
        super().__init__(timeouts)
        self._path = Path(path).absolute()
        self.address = f"duckdb:///{self._path}"
        if not self._path.is_file():
            raise UsageError(f"There is no DuckDB database at {self._path}. Check the path.")
        with ExitStack() as resources, self._translating_errors():
            # A separate DuckDB instance neither spills beside the file nor shares its settings.
            spill = resources.enter_context(tempfile.TemporaryDirectory(prefix="inlade-duckdb-"))
            self._driver = resources.enter_context(
                duckdb.connect(config={**_SETTINGS, "temp_directory": spill})
            )
            self._attach()
            self._driver.execute(_SEAL).fetchall()
            [(self._catalog,)] = self._driver.execute(
                "SELECT database_name FROM duckdb_databases() WHERE path IS NOT NULL"
            ).fetchall()
            self._listed = [
                SourceTable(*row) for row in self._driver.execute(_TABLES, [self._catalog]).fetchall()
            ]
            self._resources = resources.pop_all()

    def _attach(self) -> None:
        """Attach the file under its own name, which its views may use."""
        path = str(self._path).replace("'", "''")
        alias = "AS file" if self._path.name.lower().startswith("memory.") else ""  # that name is taken
        try:
            retry(
                lambda: self._driver.execute(f"ATTACH '{path}' {alias} (TYPE duckdb, READ_ONLY)").fetchall(),
                duckdb.Error,
                pauses_for(self._timeouts.lock, every=_WAIT_SECONDS),
                when=lambda error: "Conflicting lock" in str(error),
            )
        except duckdb.Error as error:
            raise self._refusal(_message(error)) from error

    def _refusal(self, cause: str) -> InladeError:
        if "Conflicting lock" in cause or "file handle conflict" in cause:
            return TransientError(
                f"{self._path} is locked: a program has it open for writing, and DuckDB then lets no other "
                "read it. Close it there, or read a copy."
            )
        if "not a valid DuckDB database" in cause:
            return UsageError(f"{self._path} is not a DuckDB database. Check the path.")
        return UsageError(f"Cannot read {self._path}: {cause}")

    def close(self) -> None:
        self.interrupt()
        self._resources.close()

    def _read(
        self, subject: SourceTable | str, selection: Selection, origin: str, resources: ExitStack
    ) -> Result:
        with self._translating_errors():
            driver = resources.enter_context(closing(self._driver.cursor()))
        watch = resources.enter_context(self._watched(origin, driver.interrupt))
        with watch.errors():
            driver.execute(f"USE {_quoted(self._catalog)}.main").fetchall()
            driver.execute("BEGIN TRANSACTION READ ONLY").fetchall()
            return self._extract(driver, subject, selection, watch)

    def _extract(
        self, driver: Connection, subject: SourceTable | str, selection: Selection, watch: Watch
    ) -> Result:
        key: list[str] = []
        if isinstance(subject, SourceTable):
            names = [self._catalog, str(subject.schema), subject.table]
            query = f"FROM {'.'.join(map(_quoted, names))}"
            key = [name for (name,) in driver.execute(_PRIMARY_KEY, names).fetchall()]
        else:
            query = subject
        relation = driver.sql(query)
        if relation is None:
            raise UsageError("The query gives no rows. Give one SELECT.")
        types = [_column_type(str(duckdb_type)) for duckdb_type in relation.types]
        described = list(zip(relation.columns, types, strict=True))
        columns, cursor = choose_columns(described, selection, watch.origin)
        # By position, as a query may repeat a name.
        rows = f"FROM (\n{query}\n) source ({', '.join(f'c{at}' for at in range(len(types)))})"
        if not selection.has_rows:
            rows += " WHERE false"
        elif cursor and selection.since:
            rows += f" WHERE {_since(driver, cursor, selection.since.value)}"
        count = None
        if isinstance(subject, SourceTable) and not subject.view:
            [(count,)] = driver.execute(f"SELECT count(*) {rows}").fetchall()
        values = ", ".join(_sent_as(types[c.position], f"c{c.position}") for c in columns)
        reader = driver.sql(f"SELECT {values} {rows}").to_arrow_reader(_BATCH_ROWS)

        def chunks() -> Iterator[Chunk]:
            nonlocal count
            arrived = 0
            with watch.errors():
                for batch in reader:
                    watch.check()
                    arrived += batch.num_rows
                    yield Chunk(batch.columns)
            count = arrived if count is None else count

        fields = [
            column.field(sent, types[column.position].kind)
            for column, sent in zip(columns, reader.schema.types, strict=True)
        ]
        return Result(columns, fields, chunks(), lambda: count, count, key)

    def _translate(self, error: Exception) -> InladeError:
        message = f"{self.address} says: {_message(error)}"
        if isinstance(error, duckdb.PermissionException):
            return UsageError(f"{message}. A source reads only its own file: load other files directly.")
        is_usage = isinstance(
            error, duckdb.ParserException | duckdb.BinderException | duckdb.CatalogException
        )
        return (UsageError if is_usage else FeedError)(message)


def _column_type(name: str) -> ColumnType:
    return ColumnType(Kind.JSON if _NESTED.fullmatch(name) else _form(name)[0], name)


def _sent_as(declared: ColumnType, value: str) -> str:
    if not _NESTED.fullmatch(declared.name):
        return _form(declared.name)[1].format(value)
    # to_json would read the numbers of a JSON or VARIANT member as floats, so that becomes a string.
    name = declared.name
    for member, plainer in (("VARIANT", "JSON"), ("JSON", "VARCHAR")):
        if (changed := _with_members(name, member, plainer)) != name:
            name, value = changed, f"{value}::{changed}"
    return f"to_json({value})::VARCHAR"


def _with_members(name: str, old: str, new: str) -> str:
    return re.sub(rf"""("[^"]*"|'[^']*')|\b{old}(?=[,)\[])""", lambda match: match[1] or new, name)


def _form(name: str) -> tuple[Kind, str]:
    return _FORMS.get(name.partition("(")[0], (Kind.OTHER, _TEXT))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _since(driver: Connection, cursor: SourceColumn, value: str) -> str:
    assert cursor.type
    declared, column = cursor.type, f"c{cursor.position}"
    if declared.kind in (*NUMBERS, *DATETIMES):
        if (cursors.parse_number if declared.kind in NUMBERS else cursors.parse_timestamp)(value) is None:
            raise cursors.incomparable(value, cursor.name, declared.name)
        # Rounding to the column's type skips none of its values. A look-back may leave the type's range.
        least = f"TRY_CAST('{value}' AS {declared.name})"
        [(fits,)] = driver.execute(f"SELECT {least} IS NOT NULL").fetchall()
        return f"{column} IS NULL OR {column} >= {least}" if fits else "true"
    if declared.kind is Kind.BYTES:
        if (data := cursors.parse_binary(value)) is None:
            raise cursors.incomparable(value, cursor.name, declared.name)
        return f"{column} IS NULL OR {column} >= unhex('{data.hex()}')"
    # The watermark is the highest by its bytes, and a collation may have another order: either will do.
    least, shape = cursors.text_bound(value)
    text, bound = _sent_as(declared, column), f"unhex('{least.encode().hex()}')"
    return (
        f"{column} IS NULL OR encode({text}) >= {bound} OR {text} >= decode({bound}) "
        f"OR {text} NOT LIKE '{shape}'"
    )


def _message(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
