"""Opens the right kind of SQL source for a URL or a path."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from inlade.errors import UsageError
from inlade.model.plugins import requires_extra
from inlade.sources.sql.source import SqlSource, Timeouts


@contextmanager
def open_source(
    url: str,
    *,
    connect_timeout: float = 10,
    query_timeout: float = 3600,
    lock_timeout: float = 60,
    session_name: str | None = None,
) -> Iterator[SqlSource]:
    """After a `TransientError`, open the source again, as its snapshot may have gone with the connection."""
    timeouts = Timeouts(connect=connect_timeout, query=query_timeout, lock=lock_timeout)
    with closing(_connect(url, timeouts, session_name)) as source:
        yield source


def duckdb_path(url: str) -> str | None:
    """The file that the URL or path names, if it is a DuckDB database."""
    scheme, separator, rest = url.partition("://")
    if not separator:
        return url if url.lower().endswith(".duckdb") else None
    return rest.removeprefix("/") if scheme.lower() == "duckdb" else None


def _connect(url: str, timeouts: Timeouts, session_name: str | None) -> SqlSource:
    from inlade.targets.connect import is_mysql, sqlite_path

    scheme, separator, rest = url.partition("://")
    if separator and scheme.partition("+")[0].lower() in ("postgresql", "postgres"):
        from inlade.sources.sql.postgres import PostgresSource

        return PostgresSource(f"postgresql://{rest}", timeouts, session_name)
    if is_mysql(url):
        with requires_extra("mysql", "MySQL or MariaDB"):
            from inlade.sources.sql.mysql import MysqlSource

        return MysqlSource(url, timeouts)
    if (path := sqlite_path(url)) is not None:
        from inlade.sources.sql.sqlite import SqliteSource

        return SqliteSource(path, timeouts)
    if (path := duckdb_path(url)) is not None:
        from inlade.sources.sql.duckdb_file import DuckdbSource

        return DuckdbSource(path, timeouts)
    if separator:
        from inlade.sources.sql.alchemy import AlchemySource

        return AlchemySource(url, timeouts)
    # The text is not repeated, as it may hold a password.
    raise UsageError(
        "The source is not a database. Give a URL such as postgresql://USER@HOST/DATABASE, "
        "or the path of a .db, .sqlite or .duckdb file."
    )
