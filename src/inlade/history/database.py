"""Opens the history's SQLite file, at the current revision."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock

from inlade.errors import StorageError
from inlade.history import schema

WAIT_SECONDS = 60


def open_database(path: Path) -> sa.Engine:
    """An engine for the file, which is created or migrated if need be."""
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": WAIT_SECONDS},
        hide_parameters=True,
    )
    try:
        # SQLite does not wait its turn to switch to WAL, so processes that start together take turns here.
        with FileLock(path.with_suffix(".lock"), timeout=WAIT_SECONDS), engine.connect() as connection:
            found = _revision(connection)
            if found != schema.HEAD:
                _bring_up_to_date(connection, found, path)
    except BaseException:
        engine.dispose()
        raise
    return engine


@contextmanager
def storage_errors(path: Path) -> Iterator[None]:
    """Turn a failure of the disk or the file into a `StorageError`."""
    try:
        yield
    except (OSError, sa.exc.DatabaseError) as error:
        cause = error.orig if isinstance(error, sa.exc.DatabaseError) else error
        if isinstance(cause, sqlite3.IntegrityError | sqlite3.ProgrammingError):
            raise  # a fault of the caller's, not of the disk
        advice = "Check that the disk has free space and that you can write there, or set INLADE_HOME."
        if getattr(cause, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            advice = "Restore the file from a backup, or move it away to start a new history."
        reason = getattr(cause, "strerror", None) or str(cause).rstrip(".")
        raise StorageError(f"Cannot use the history in {path}: {reason}.\n{advice}") from error


def _revision(connection: sa.Connection) -> str | None:
    if not connection.dialect.has_table(connection, schema.revision.name):
        return None
    found: str | None = connection.scalar(sa.select(schema.revision.c.version_num))
    return found


def _bring_up_to_date(connection: sa.Connection, found: str | None, path: Path) -> None:
    if found is None:
        connection.exec_driver_sql("pragma journal_mode = wal")
    # The driver opens no transaction for DDL, and a crash must not leave half a schema.
    connection.exec_driver_sql("begin immediate")
    if found is None:
        schema.metadata.create_all(connection, checkfirst=False)
        connection.execute(schema.revision.insert(), {"version_num": schema.HEAD})
    else:
        from inlade.history import migrations

        if found not in migrations.known_revisions():
            raise StorageError(
                f"The history in {path} is at revision {found}, from a newer Inlade; "
                f"this one knows revisions up to {schema.HEAD}.\n"
                "Upgrade Inlade, or set INLADE_HOME to another folder."
            )
        migrations.upgrade(connection)
    connection.commit()
