"""Records this process's runs. The SQL is plain, as importing SQLAlchemy would slow a small load."""

import getpass
import json
import os
import socket
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from inlade.model.results import ImportResult, Start, Status
from inlade.model.serialization import to_plain
from inlade.state.killed_runs import Recovery
from inlade.state.rows import storable, to_row
from inlade.state.run_locks import RunLocks
from inlade.state.sqlite_file import open_file, prepare_home, storage_errors

Execute = Callable[[str, Mapping[str, Any]], Sequence[Sequence[Any]]]


def started_here(run_as: str | None = None) -> Start:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # as in a container
        user = f"user {os.getuid()}"
    return Start("manual", f"{user}@{socket.gethostname()}", run_as)


class Recorder:
    """Writes the run history in a home folder. Nothing is created before the first run.

    Any thread may call any method, and several processes may share the folder.
    """

    def __init__(self, home: Path) -> None:
        self._home = home.absolute()
        self._path = self._home / "history.db"
        self._machine = f"{socket.gethostname()}:{self._home}"
        self.locks = RunLocks(self._home / "running")
        self._mutex = threading.Lock()
        self._file: sqlite3.Connection | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the database. A run that was started here and not finished now reads as cut off."""
        self.locks.release_all()
        with self._mutex:
            if self._file is not None:
                self._file.close()
                self._file = None

    def start_run(self, *, uuid: str, name: str, kind: str, dry_run: bool, start: Start | None = None) -> int:
        """Record a new run as running, and return its number."""
        row = {"uuid": uuid, "name": name, "kind": kind, "dry_run": dry_run, "status": str(Status.RUNNING)}
        row |= vars(start or started_here()) | {"started_at": datetime.now(UTC), "machine": self._machine}
        with ExitStack() as on_failure:
            with self._transaction() as execute:
                execute(_insert("runs", row), row)
                number: int = execute("select number from runs where uuid = :uuid", {"uuid": uuid})[0][0]
                self.locks.hold(number)  # before any reader can see the run
                on_failure.callback(self.locks.release, number)
            on_failure.pop_all()
        return number

    def record_import(
        self,
        run: int,
        position: int,
        result: ImportResult,
        details: Mapping[str, Any],
        recovery: Recovery | None = None,
    ) -> None:
        """Record an import, in place of any earlier record at that position."""
        row, place = to_row(run, position, result, details), {"run": run, "position": position}
        if recovery:
            row["report"]["recovery"] = to_plain(recovery)
        with self._transaction() as execute:
            execute("delete from imports where run = :run and position = :position", place)
            execute(_insert("imports", row), row)

    def finish_run(self, run: int, status: Status, error: str | None = None) -> None:
        ending = {"run": run, "status": str(status), "at": datetime.now(UTC), "error": error}
        try:
            with self._transaction() as execute:
                execute(
                    "update runs set status = :status, finished_at = :at, error = :error where number = :run",
                    ending,
                )
        finally:
            self.locks.release(run)

    @contextmanager
    def _transaction(self) -> Iterator[Execute]:
        with storage_errors(self._path), self._mutex:
            if self._file is None:
                prepare_home(self._home)
                self._file = open_file(self._path)
            with self._file as file:
                yield lambda sql, values: file.execute(sql, _for_sqlite(values)).fetchall()


def as_stored(values: Mapping[str, Any]) -> dict[str, Any]:
    """Encode text and JSON as the types in `schema` do."""
    written = {
        name: json.dumps(value) if isinstance(value, dict) else value for name, value in values.items()
    }
    return {name: storable(value) if isinstance(value, str) else value for name, value in written.items()}


def _for_sqlite(values: Mapping[str, Any]) -> dict[str, Any]:
    """SQLite compares times as text, so they must be spelt as SQLAlchemy spells them."""
    return {
        name: f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}" if isinstance(value, datetime) else value
        for name, value in as_stored(values).items()
    }


def _insert(table: str, row: Mapping[str, Any]) -> str:
    columns, places = ", ".join(f'"{name}"' for name in row), ", ".join(f":{name}" for name in row)
    return f"insert into {table} ({columns}) values ({places})"
