"""Reads a SQLite file. All feeds use one read transaction, under a lock."""

import re
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from operator import methodcaller
from pathlib import Path

from inlade.errors import FeedError, InladeError, TransientError, UsageError
from inlade.model.retry import pauses_for, retry
from inlade.sources.sql import cursors
from inlade.sources.sql.driver_rows import Row, grouped, spooled
from inlade.sources.sql.results import NUMBERS, Result, SourceColumn, choose_columns
from inlade.sources.sql.selection import Selection, SourceTable
from inlade.sources.sql.source import SqlSource, Timeouts, Watch
from inlade.sources.sql.statements import BRACKETS
from inlade.targets.sqlite.syntax import fold, quote
from inlade.targets.sqlite.values import as_number, column_type

_WAIT_SECONDS = 0.05  # Ctrl-C cannot interrupt SQLite's own wait, so that is short and repeated
_MAX_FETCH = 32  # rows at a time: few, as the next may be far wider than the last
_VIEW = "inlade_query"

_TABLES = """
    SELECT name, type = 'view', name GLOB 'sqlite_*' FROM sqlite_master WHERE type IN ('table', 'view')
"""
_COLUMNS = "SELECT name, type FROM pragma_table_xinfo(?, ?) WHERE hidden <> 1"
_PRIMARY_KEY = "SELECT name FROM pragma_table_info(?, ?) WHERE pk ORDER BY pk"


class SqliteSource(SqlSource):
    _quoting = BRACKETS
    _driver_errors = (sqlite3.Error,)

    def __init__(self, path: str, timeouts: Timeouts) -> None:
        super().__init__(timeouts)
        self._path = Path(path).absolute()
        self.address = f"sqlite:///{self._path}"
        self._lock = threading.Lock()
        with ExitStack() as on_failure, self._translating_errors():
            self._driver = sqlite3.connect(
                f"{self._path.as_uri()}?mode=ro",
                uri=True,
                timeout=_WAIT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            on_failure.callback(self._driver.close)
            self._driver.text_factory = methodcaller("decode", "utf-8", "surrogateescape")
            self._driver.execute("BEGIN")
            self._listed = [
                SourceTable("main", name, view=bool(view), hidden=bool(internal))
                for name, view, internal in self._first_read()
            ]
            on_failure.pop_all()

    def _first_read(self) -> list[tuple[str, int, int]]:
        """This takes the snapshot, and is the only statement that can meet a lock."""
        return retry(
            lambda: self._driver.execute(_TABLES).fetchall(),
            sqlite3.Error,
            pauses_for(self._timeouts.lock, every=0),
            when=lambda error: _code(error) == sqlite3.SQLITE_BUSY,
        )

    def close(self) -> None:
        self.interrupt()
        with self._lock:
            self._driver.close()

    def _read(
        self, subject: SourceTable | str, selection: Selection, origin: str, resources: ExitStack
    ) -> Result:
        with self._lock, self._watched(origin, self._driver.interrupt) as watch, watch.errors():
            if not self._driver.in_transaction:
                raise TransientError(f"An earlier failure ended the snapshot of {self.address}. Try again.")
            return self._extract(subject, selection, watch, resources)

    def _extract(
        self, subject: SourceTable | str, selection: Selection, watch: Watch, resources: ExitStack
    ) -> Result:
        if isinstance(subject, SourceTable):
            schema, name = "main", subject.table
        else:
            # Only a view reveals a query's declared types. It lives in the connection, not in the file.
            schema, name = "temp", _VIEW
            self._driver.execute(f"DROP VIEW IF EXISTS temp.{_VIEW}")
            self._driver.execute(f"CREATE TEMP VIEW {_VIEW} AS\n{subject}")
        is_table = isinstance(subject, SourceTable) and not subject.view
        declared = self._driver.execute(_COLUMNS, [name, schema]).fetchall()
        key = [column for (column,) in self._driver.execute(_PRIMARY_KEY, [name, schema])]
        headers = [column for column, _ in declared]
        types = [column_type(type, strict=False) if type else None for _, type in declared]
        described = list(zip(_as_written(headers) if schema == "temp" else headers, types, strict=True))
        columns, cursor = choose_columns(described, selection, watch.origin)
        rows = f"FROM {schema}.{quote(name)}"
        parameters: dict[str, object] = {}
        if not selection.has_rows:
            rows += " WHERE 0"
        elif cursor and selection.since:
            compared = quote(headers[cursor.position])
            condition, parameters = self._since(cursor, compared, selection.since.value, is_table)
            rows += f" WHERE {condition}"
        values = [quote(headers[column.position]) for column in columns]
        count = 0
        if is_table:
            [(count,)] = self._driver.execute(f"SELECT count(*) {rows}", parameters)
        else:
            values.append("count(*) OVER ()")  # run a second time, a query may give other rows

        def noting_count(groups: Iterator[list[Row]]) -> Iterator[list[Row]]:
            nonlocal count
            for group in groups:
                count = count if is_table else group[0][-1]
                yield group

        with closing(self._driver.execute(f"SELECT {', '.join(values)} {rows}", parameters)) as result_rows:
            groups = noting_count(grouped(result_rows.fetchmany, watch.check, _MAX_FETCH))
            result = spooled(columns, groups, resources)
        return replace(result, counted=lambda: count, estimated_rows=count, key=key)

    def _since(
        self, cursor: SourceColumn, column: str, value: str, is_table: bool
    ) -> tuple[str, dict[str, object]]:
        """The condition for rows at or after `value`, and for those that cannot be compared with it."""
        self._driver.create_function("inlade_reaches", 1, cursors.reaches(value), deterministic=True)
        text, number = f"inlade_reaches({column})", "1"
        least: object = None
        if cursors.parse_number(value) is not None:
            least, number = as_number(value), f"{column} >= :least"
            if is_table and cursor.type and cursor.type.kind in NUMBERS:
                # This can use an index. In such a column, all that is no number sorts above the numbers.
                return f"{column} IS NULL OR {number}", {"least": least}
        elif cursors.parse_timestamp(value):
            # Only the last days need to be parsed.
            least, _ = cursors.text_bound(value)
            is_old = f"+{column} < :least AND {column} GLOB '[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]*'"
            text = f"CASE WHEN {is_old} THEN 0 ELSE {text} END"
        condition = f"""
            CASE typeof({column}) WHEN 'text' THEN {text}
            WHEN 'integer' THEN {number} WHEN 'real' THEN {number} ELSE 1 END
        """
        return condition, {"least": least}

    def _translate(self, error: sqlite3.Error) -> InladeError:
        path = self._path
        match _code(error):
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                return TransientError(
                    f"{path} is still locked by another connection after {self._timeouts.lock:g} s. "
                    "Try again when that has finished."
                )
            case sqlite3.SQLITE_NOTADB:
                return UsageError(f"{path} is not a SQLite database, or is encrypted. Check the path.")
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_IOERR if not path.is_file():
                return UsageError(f"There is no SQLite database at {path}. Check the path.")
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                return UsageError(
                    f"Cannot read {path}: {error}. Check its permissions. In WAL mode SQLite must be able to "
                    "write in its folder, and after a crash a writer must open it first."
                )
            case sqlite3.SQLITE_CORRUPT:
                return FeedError(f"{path} is damaged ({error}). Check it with PRAGMA integrity_check.")
        return FeedError(f"{self.address} says: {error}")


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _as_written(names: Sequence[str]) -> list[str]:
    """Undo a view's renaming of its query's second `id` to `id:1`."""
    written: list[str] = []
    for name in names:
        plain = re.sub(r":\d+$", "", name)
        written.append(plain if fold(plain) in map(fold, written) else name)
    return written
