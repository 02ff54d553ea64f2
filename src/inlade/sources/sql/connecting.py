"""From what a user calls a database to a source."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from inlade.errors import UsageError
from inlade.sources.sql.source import SqlSource, Timeouts


@contextmanager
def open_source(
    url: str, *, connect_timeout: float = 10, query_timeout: float = 3600, lock_timeout: float = 60
) -> Iterator[SqlSource]:
    """After a `TransientError`, open the source anew: its snapshot may have gone with the connection."""
    with closing(_connect(url, Timeouts(connect_timeout, query_timeout, lock_timeout))) as source:
        yield source


def _connect(url: str, timeouts: Timeouts) -> SqlSource:
    from inlade.targets.connecting import sqlite_path

    scheme, separator, rest = url.partition("://")
    if separator and scheme.partition("+")[0].lower() in ("postgresql", "postgres"):
        from inlade.sources.sql.postgres import PostgresSource

        return PostgresSource(f"postgresql://{rest}", timeouts)
    if (path := sqlite_path(url)) is not None:
        from inlade.sources.sql.sqlite import SqliteSource

        return SqliteSource(path, timeouts)
    if separator:
        from inlade.sources.sql.alchemy import AlchemySource

        return AlchemySource(url, timeouts)
    # The text is not repeated, as it may hold a password.
    raise UsageError(
        "The source is not a database. Give a URL such as postgresql://USER@HOST/DATABASE, "
        "or the path of a .db or .sqlite file."
    )
