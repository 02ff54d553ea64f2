"""Keeps other imports out of a database while one commits in parts, and lets the application in.

That import locks an empty database beside the real one. The file is only looked at or created under the
real one's write lock, so two imports never race for it.
"""

import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from inlade.errors import TargetError
from inlade.targets.protocol import lock_timeout_error
from inlade.targets.sqlite.connection import Connection

_POLL = 0.02  # seconds


class Turn:
    def __init__(self, connection: Connection, database: Path) -> None:
        self._connection = connection
        self._file = Path(f"{database.resolve()}-inlade")
        self._holder: sqlite3.Connection | None = None

    def wait(self, seconds: float, address: str) -> None:
        """Call this in a new writing transaction, which is given up for as long as the wait lasts."""
        deadline = time.monotonic() + seconds
        while self._is_taken():
            self._connection.rollback()
            while self._is_taken():
                if time.monotonic() >= deadline:
                    raise lock_timeout_error(address)
                time.sleep(_POLL)
            self._connection.begin(writing=True)

    def take(self) -> None:
        """Call this after `wait`."""
        try:
            self._file.unlink(missing_ok=True)  # a killed process of another user may have left it
            self._holder = sqlite3.connect(self._file, isolation_level=None, check_same_thread=False)
            self._holder.execute("PRAGMA journal_mode = OFF")
            self._holder.execute("BEGIN EXCLUSIVE")
        except (OSError, sqlite3.Error) as error:
            raise TargetError(f"Cannot lock {self._file}, to keep other loads out: {error}") from error

    def end(self) -> None:
        if holder := self._holder:
            self._holder = None
            with suppress(OSError):
                self._file.unlink()  # first, as the name is the next import's once the lock is free
            holder.close()

    def _is_taken(self) -> bool:
        if not self._file.exists():
            return False
        try:
            with closing(sqlite3.connect(f"{self._file.as_uri()}?mode=ro", uri=True, timeout=0)) as probe:
                probe.execute("SELECT count(*) FROM sqlite_master")
        except sqlite3.Error as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        return False
