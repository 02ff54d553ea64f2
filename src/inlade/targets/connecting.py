"""From what a user calls a database to a connection to it."""

from typing import TYPE_CHECKING

from inlade.errors import UsageError

if TYPE_CHECKING:
    from inlade.targets.protocol import Target

_POSTGRESQL_SCHEMES = ("postgresql", "postgres")
_SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")


def connect(url: str, lock_timeout: float) -> "Target":
    scheme, separator, rest = url.partition("://")
    # SQLAlchemy's URLs name a driver, as in postgresql+psycopg://.
    database = scheme.partition("+")[0].lower() if separator else None
    if database in _POSTGRESQL_SCHEMES:
        from inlade.targets.postgres import PostgresTarget

        return PostgresTarget(f"postgresql://{rest}", lock_timeout)
    path = sqlite_path(url)
    if path is not None:
        from inlade.targets.sqlite import SqliteTarget

        return SqliteTarget(path, lock_timeout)
    # The text is not repeated, as it may hold a password.
    raise UsageError(
        "The target is not a database that Inlade can write to. Give postgresql://USER@HOST/DATABASE, "
        "sqlite:///PATH, or the path of a .db or .sqlite file."
    )


def address_of(url: str) -> str:
    """A server's URL as `Target.address` has it, without connecting."""
    scheme, _, rest = url.partition("://")
    if scheme.partition("+")[0].lower() not in _POSTGRESQL_SCHEMES:
        return ""
    from inlade.targets.postgres.session import public_address

    return public_address(f"postgresql://{rest}")


def sqlite_path(url: str) -> str | None:
    """The file that the URL or path names, if it is a SQLite database."""
    scheme, separator, rest = url.partition("://")
    if not separator:
        return url if url.lower().endswith(_SQLITE_SUFFIXES) else None
    return rest.removeprefix("/") if scheme.partition("+")[0].lower() == "sqlite" else None
