"""Manages one connection to a SQLite file: its transactions, its waits, and its errors."""

import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from inlade.errors import InladeError, TargetError, TransientError, UsageError
from inlade.targets.protocol import RowRefusedError

_Parameters = Sequence[object] | Mapping[str, object]

_OLDEST_SQLITE = (3, 35)  # for RETURNING

# SQLite's own wait ignores Ctrl-C and `interrupt`, so it is kept short and repeated.
_WAIT_SECONDS = 0.05

_ROW_STATEMENTS = ("SELECT", "INSERT", "UPDATE", "DELETE")

_SETTINGS = (
    "PRAGMA foreign_keys = ON",
    "PRAGMA main.cache_size = -98304",  # KiB
    "PRAGMA temp.cache_size = -32768",
    "PRAGMA temp.secure_delete = OFF",
)


class TooBigError(RowRefusedError):
    """A value is longer than SQLite's limit."""


class ReadOnlyError(TargetError):
    """The file, or its folder, cannot be written."""


class Connection:
    def __init__(self, path: Path, lock_timeout: float) -> None:
        self.path = path
        self.writing = False
        self._lock_timeout = lock_timeout
        self._interrupted = False
        self._readers: set[object] = set()
        self._ended_by = ""
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise UsageError(f"Inlade needs SQLite 3.35 or later; this Python has {sqlite3.sqlite_version}.")
        try:
            # mode=rw never creates a file, and falls back to reading a write-protected one.
            self._driver = sqlite3.connect(
                f"{path.as_uri()}?mode=rw",
                uri=True,
                timeout=min(lock_timeout, _WAIT_SECONDS),
                isolation_level=None,
                check_same_thread=False,
            )
        except sqlite3.Error as error:
            raise UsageError(
                f"Cannot open the SQLite database {path}: {_why_unopened(path)}. "
                "Check the path; Inlade does not create databases."
            ) from error
        self._driver.text_factory = lambda raw: raw.decode(errors="surrogateescape")
        try:
            self.run("SELECT count(*) FROM sqlite_master")
            for setting in _SETTINGS:
                self.run(setting)
            self.is_utf8 = self.value("PRAGMA encoding") == "UTF-8"
        except BaseException:
            self._driver.close()
            raise
        self.most_parameters = self._driver.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)

    def run(self, sql: str, parameters: _Parameters = ()) -> list[Any]:
        """Run one statement to its end, waiting for other connections up to the time-out."""
        if self.writing and not self._driver.in_transaction:
            raise TargetError(f"SQLite has rolled back the transaction on {self.path}: {self._ended_by}")
        self._interrupted = False
        deadline = time.monotonic() + self._lock_timeout
        while True:
            try:
                return self._driver.execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                lost = self.writing and not self._driver.in_transaction
                if _code(error) != sqlite3.SQLITE_BUSY or lost or time.monotonic() >= deadline:
                    self._ended_by = str(error)
                    raise self._translate(error, lost, sql, parameters) from error
            if self._interrupted:
                raise self._interruption()
            time.sleep(0.001)  # SQLite does not wait where it suspects a deadlock

    def value(self, sql: str, parameters: _Parameters = ()) -> Any:
        rows = self.run(sql, parameters)
        return rows[0][0] if rows else None

    def begin(self, writing: bool) -> None:
        # An open read transaction would keep writers from committing, so each fetch has its own.
        if writing:
            self.run("BEGIN IMMEDIATE")
        self.writing = writing

    def commit(self) -> None:
        if self.writing:
            self.run("COMMIT")
        self.writing = False

    def rollback(self) -> None:
        self.writing = False
        self._readers.clear()
        with suppress(sqlite3.Error):
            self._driver.rollback()

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        if not self.writing:  # each read is then a transaction of its own
            yield
            return
        self.run("SAVEPOINT inlade")
        try:
            yield
        except BaseException:
            try:
                self.run("ROLLBACK TO inlade")
                self.run("RELEASE inlade")
            except InladeError:
                # Half a block must never commit. `writing` stays set, so later statements are refused.
                with suppress(sqlite3.Error):
                    self._driver.rollback()
            raise
        self.run("RELEASE inlade")

    @contextmanager
    def consistent_read(self) -> Iterator[None]:
        """Let all statements of the block see the same state of the database."""
        if not self.writing and not self._driver.in_transaction:
            self.run("BEGIN")
        reader = object()
        self._readers.add(reader)
        try:
            yield
        finally:
            last = self._readers == {reader}  # never one that was abandoned in an earlier transaction
            self._readers.discard(reader)
            if last and not self.writing:
                with suppress(sqlite3.Error):
                    self._driver.commit()  # of temporary tables only

    @contextmanager
    def value_size_limit(self, size: int) -> Iterator[None]:
        """Have SQLite raise TooBigError rather than build a value of more bytes than this."""
        before = self._driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, size)
        try:
            yield
        finally:
            self._driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, before)

    def interrupt(self) -> None:
        self._interrupted = True
        with suppress(sqlite3.ProgrammingError):  # closed already
            self._driver.interrupt()

    def close(self) -> None:
        self.writing = False
        self._driver.close()

    def _interruption(self) -> TargetError:
        return TargetError(f"The work on {self.path} was interrupted.")

    def _is_valid_row_statement(self, sql: str, parameters: _Parameters) -> bool:
        if not sql.lstrip().startswith(_ROW_STATEMENTS):
            return False
        try:
            self._driver.execute(f"EXPLAIN {sql}", parameters).close()
        except sqlite3.Error:
            return False
        return True

    def _translate(self, error: sqlite3.Error, lost: bool, sql: str, parameters: _Parameters) -> InladeError:
        path = self.path
        match _code(error):
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                return TransientError(
                    f"{path} is still locked by another connection after {self._lock_timeout:g} s. "
                    "Try again when that has finished."
                )
            case sqlite3.SQLITE_INTERRUPT:
                return self._interruption()
            case sqlite3.SQLITE_NOTADB:
                return UsageError(f"{path} is not a SQLite database, or is encrypted. Check the path.")
            case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM | sqlite3.SQLITE_CANTOPEN:
                return ReadOnlyError(
                    f"{path} is read-only ({error}). SQLite must be able to write the file and its folder."
                )
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                return TargetError(
                    f"SQLite could not write or read {path}: {error}. Check for free space on its disk, "
                    "and in the folder for temporary files (SQLITE_TMPDIR)."
                )
            case sqlite3.SQLITE_CORRUPT:
                return TargetError(f"{path} is damaged ({error}). Check it with PRAGMA integrity_check.")
            case _ if lost:
                return TargetError(f"{path} rolled back the whole transaction; nothing was written: {error}")
            case sqlite3.SQLITE_CONSTRAINT | sqlite3.SQLITE_MISMATCH:
                return RowRefusedError(str(error))
            case sqlite3.SQLITE_TOOBIG:
                return TooBigError(str(error))
            case sqlite3.SQLITE_ERROR if self._is_valid_row_statement(sql, parameters):
                # It failed on some row's values, such as malformed JSON in a CHECK.
                return RowRefusedError(str(error))
        return TargetError(f"SQLite failed on {path}: {error}")


def _code(error: sqlite3.Error) -> int:
    """The primary result code; errors of the Python module itself have none."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _why_unopened(path: Path) -> str:
    try:
        path.stat()
    except OSError as error:
        return str(error.strerror).lower()
    return "it is a folder" if path.is_dir() else "it is not readable"
