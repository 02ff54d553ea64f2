"""Creates the home folder, and opens the state database in it without importing SQLAlchemy."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from inlade.errors import StorageError
from inlade.lake.stores import make_private
from inlade.state import HEAD

WAIT_SECONDS = 60


def prepare_home(home: Path) -> None:
    """Create the folder, private and out of Git. One that serves another purpose is left as it is."""
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if home.name == ".inlade" or not any(home.iterdir()):
            make_private(home)
    except OSError as error:
        raise StorageError(
            f"Cannot create Inlade's folder {home}: {error.strerror}.\n"
            "Set INLADE_HOME to a folder that you can write to, on a disk with free space."
        ) from error


def open_file(path: Path) -> sqlite3.Connection:
    """Open the file, creating or migrating it. Any thread may use the connection, one at a time."""
    connection = sqlite3.connect(path, timeout=WAIT_SECONDS, check_same_thread=False)
    try:
        # SQLite's switch to WAL does not wait for locks, so processes that start together need this one.
        with FileLock(path.with_suffix(".lock"), timeout=WAIT_SECONDS):
            if (revision := _revision(connection)) is None:
                tables = Path(__file__).with_name("fresh.sql").read_text()
                connection.executescript(f"pragma journal_mode = wal; begin immediate; {tables} commit;")
            elif revision != HEAD:
                from inlade.state.migrations import upgrade_file

                upgrade_file(path, revision, WAIT_SECONDS)
    except BaseException:
        connection.close()
        raise
    return connection


@contextmanager
def storage_errors(path: Path) -> Iterator[None]:
    """Turn a failure of the disk or the file into a `StorageError`."""
    try:
        yield
    except Exception as error:
        cause = getattr(error, "orig", error)  # SQLAlchemy wraps the driver's error
        if not isinstance(cause, OSError | sqlite3.DatabaseError):
            raise
        if isinstance(cause, sqlite3.IntegrityError | sqlite3.ProgrammingError):
            raise  # a fault of the caller's, not of the disk
        advice = "Check that the disk has free space and that you can write there, or set INLADE_HOME."
        if getattr(cause, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            advice = "Restore the file from a backup, or move it away to start a new run history."
        reason = getattr(cause, "strerror", None) or str(cause).rstrip(".")
        raise StorageError(f"Cannot use the state database {path}: {reason}.\n{advice}") from error


def _revision(connection: sqlite3.Connection) -> str | None:
    if not connection.execute("select 1 from sqlite_master where name = 'alembic_version'").fetchall():
        return None
    rows = connection.execute("select version_num from alembic_version").fetchall()
    return str(rows[0][0]) if rows else None
