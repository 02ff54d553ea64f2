"""Recognises the URL or path of a database, and connects to it."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from inlade.errors import UsageError
from inlade.model.plugins import load_plugin, plugins

if TYPE_CHECKING:
    from inlade.targets.protocol import Target

_POSTGRESQL_SCHEMES = ("postgresql", "postgres")
_SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")


def connect(url: str, lock_timeout: float, session_name: str | None = None) -> "Target":
    if is_postgresql(url):
        from inlade.targets.postgres import PostgresTarget

        return PostgresTarget(for_libpq(url), lock_timeout, session_name)
    path = sqlite_path(url)
    if path is not None:
        from inlade.targets.sqlite import SqliteTarget

        return SqliteTarget(path, lock_timeout)
    if is_mysql(url):
        from inlade.targets.mysql.target import MysqlTarget

        return MysqlTarget(url, lock_timeout, session_name)
    if _scheme(url) in plugins("targets"):
        target: Target = load_plugin("targets", _scheme(url))(url, lock_timeout)
        return target
    if _is_duckdb(url):
        raise UsageError("DuckDB is a source only: it has no savepoints, by which a refused row is found.")
    # The text is not repeated, as it may hold a password.
    raise UsageError(
        "The target is not a database that Inlade can write to. Give postgresql://USER@HOST/DATABASE, "
        "mysql://USER@HOST/DATABASE, sqlite:///PATH, or the path of a .db or .sqlite file."
    )


def is_database(url: str) -> bool:
    return bool(is_postgresql(url) or is_mysql(url) or sqlite_path(url) or _is_duckdb(url))


def is_postgresql(url: str) -> bool:
    return _scheme(url) in _POSTGRESQL_SCHEMES


def is_mysql(url: str) -> bool:
    return _scheme(url) in ("mysql", "mariadb")


def dialect_of(url: str) -> str:
    """Return the database's SQL dialect, as sqlglot names it."""
    return "postgres" if is_postgresql(url) else "mysql" if is_mysql(url) else "sqlite"


def session_name_of(attempt_id: str) -> str:
    return f"inlade job {attempt_id}"


def end_sessions(url: str, names: Sequence[str]) -> None:
    """End the sessions that were opened under these names, where the database has sessions."""
    if is_postgresql(url):
        from inlade.targets.postgres import session

        session.end_sessions(for_libpq(url), names)
    elif is_mysql(url):
        from inlade.targets.mysql.session import end_sessions

        end_sessions(url, names)


def for_libpq(url: str) -> str:
    return f"postgresql://{url.partition('://')[2]}"


def database_identity(url: str) -> str:
    """Return a text that is the same for two URLs of one database, whatever their users and options."""
    if (path := sqlite_path(url)) is not None:
        return os.path.realpath(path)
    parts = urlsplit(address_of(url) or url)
    server = parts.netloc.rpartition("@")[2].removesuffix(":3306" if is_mysql(url) else ":5432")
    server = re.sub(r"^localhost(?=:|$)", "127.0.0.1", server)
    where = [option for option in parts.query.split("&") if not option.startswith("options=")]
    return f"{server}{parts.path}" + ("" if parts.hostname else f"?{'&'.join(where)}")


def address_of(url: str) -> str:
    """A server's URL as `Target.address` has it, without connecting."""
    if is_mysql(url):
        from inlade.targets.mysql import urls

        return urls.public_address(url)
    if not is_postgresql(url):
        return ""
    from inlade.targets.postgres.session import public_address

    return public_address(for_libpq(url))


def sqlite_path(url: str) -> str | None:
    """The file that the URL or path names, if it is a SQLite database."""
    scheme, separator, rest = url.partition("://")
    if not separator:
        return url if url.lower().endswith(_SQLITE_SUFFIXES) else None
    return rest.removeprefix("/") if scheme.partition("+")[0].lower() == "sqlite" else None


def _is_duckdb(url: str) -> bool:
    return _scheme(url) == "duckdb" or url.lower().endswith(".duckdb")


def _scheme(url: str) -> str:
    scheme, separator, _ = url.partition("://")
    # SQLAlchemy's URLs name a driver, as in postgresql+psycopg://.
    return scheme.partition("+")[0].lower() if separator else ""
