"""Opens the state database through SQLAlchemy, at the current revision, and takes its locks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from inlade.errors import StorageError, UsageError
from inlade.model.retry import retry
from inlade.state import HEAD, schema
from inlade.state.sqlite_file import WAIT_SECONDS, open_file
from inlade.targets.connect import address_of

SCHEMA = "inlade"  # in PostgreSQL, where the database may also be an application's
_KEY = 1229868115  # "INLS"
_LOCK = f"select pg_advisory_xact_lock({_KEY}, 0)"
_MOST_IDLE = "5s"  # a process that is paused must not keep its locks from the others
_KEEPALIVES: dict[str, Any] = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
_KEEPALIVES |= {"tcp_user_timeout": 25_000}  # no keepalive is sent while a statement is unacknowledged


class StateUnreachableError(StorageError):
    """The state database does not answer now, but may later."""


def server_engine(url: str, **options: Any) -> sa.Engine:
    """Create an engine for PostgreSQL. libpq reads the URL, so it may be spelt as a connection's is."""
    import psycopg

    def connect() -> Any:
        connection = psycopg.connect(url, connect_timeout=10, application_name="inlade state", **_KEEPALIVES)
        connection.execute(f"set idle_in_transaction_session_timeout = '{_MOST_IDLE}'")
        connection.commit()
        return connection

    return sa.create_engine("postgresql+psycopg://", creator=connect, hide_parameters=True, **options)


def open_server(url: str) -> sa.Engine:
    engine = server_engine(url, pool_size=2, max_overflow=-1, pool_pre_ping=True)
    engine = engine.execution_options(schema_translate_map={None: SCHEMA})
    try:
        # A process that is starting on a busy machine may stall for longer than `_MOST_IDLE`.
        retry(
            lambda: _prepare_server(engine, url),
            sa.exc.DBAPIError,
            pauses=(0, 0),
            when=lambda error: error.connection_invalidated,
        )
    except BaseException:
        engine.dispose()
        raise
    return engine


def is_up_to_date(url: str) -> bool:
    """Whether `open_server` would find nothing to create or migrate."""
    with server_errors(url), server_engine(url, poolclass=sa.NullPool).connect() as connection:
        return _revision(connection.execution_options(schema_translate_map={None: SCHEMA})) == HEAD


def lock(connection: sa.Connection, run: int | None = None) -> None:
    """Begin a transaction that excludes all others that call this, except those for a different run."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("begin immediate")
    elif run is None:
        connection.exec_driver_sql(_LOCK)
    else:
        connection.exec_driver_sql(
            f"select pg_advisory_xact_lock_shared({_KEY}, 0), pg_advisory_xact_lock({_KEY}, {run:d})"
        )


def lock_limits(connection: sa.Connection) -> None:
    """Within a run's transaction, exclude the other runs that are sharing out a concurrency limit."""
    if connection.dialect.name != "sqlite":
        connection.exec_driver_sql(f"select pg_advisory_xact_lock({_KEY}, -1)")


@contextmanager
def server_errors(url: str) -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        address = _address(url)
        reason = " ".join(str(error.orig).partition("\n")[0].split())
        is_transient = isinstance(error, sa.exc.OperationalError) or error.connection_invalidated
        raise (StateUnreachableError if is_transient else StorageError)(
            f"Cannot use the state database {address}: {reason}.\nCheck `state` in the project."
        ) from error


def open_database(path: Path) -> sa.Engine:
    """Return an engine for the SQLite file, which is created or migrated if need be."""
    open_file(path).close()
    return sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": WAIT_SECONDS},
        max_overflow=-1,
        hide_parameters=True,
    )


def _address(url: str) -> str:
    """Return the URL's address. A bad URL is refused here, as the driver's error may show its password."""
    try:
        return address_of(url)
    except UsageError as error:
        raise UsageError(f"`state` is wrong. {error}") from None


def _prepare_server(engine: sa.Engine, url: str) -> None:
    with engine.connect() as connection:
        if _revision(connection) == HEAD:
            return
        connection.exec_driver_sql(_LOCK)
        if not connection.dialect.has_schema(connection, SCHEMA):
            connection.exec_driver_sql(f"create schema {SCHEMA}")
        connection.exec_driver_sql(f"set local search_path = {SCHEMA}")
        if (revision := _revision(connection)) is None:
            schema.metadata.create_all(connection, checkfirst=False)
            connection.execute(schema.revision.insert(), {"version_num": HEAD})
        else:
            from inlade.state.migrations import upgrade_from

            upgrade_from(connection, revision, address_of(url))
        connection.commit()


def _revision(connection: sa.Connection) -> str | None:
    if not connection.dialect.has_table(connection, schema.revision.name, SCHEMA):
        return None
    revision: str | None = connection.scalar(sa.select(schema.revision.c.version_num))
    return revision
