"""Brings an older history up to date. The only package that imports Alembic, which is slow to load."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, NullPool, create_engine

from inlade.errors import StorageError
from inlade.state import HEAD


def known_revisions() -> list[str]:
    """Every revision that this version of Inlade knows, the newest first."""
    return [script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()]


def upgrade(connection: Connection, revision: str = "head") -> None:
    """Apply the missing migrations, in the caller's transaction."""
    config = _config()
    config.attributes["connection"] = connection
    command.upgrade(config, revision)


def upgrade_from(connection: Connection, found: str, place: Path | str) -> None:
    if found not in known_revisions():
        raise StorageError(
            f"The history in {place} is at revision {found}, from a newer Inlade; "
            f"this one knows revisions up to {HEAD}.\n"
            "Upgrade Inlade, or set INLADE_HOME to another folder."
        )
    upgrade(connection)


def upgrade_file(path: Path, found: str, timeout: float) -> None:
    url = URL.create("sqlite", database=str(path))
    engine = create_engine(url, connect_args={"timeout": timeout}, poolclass=NullPool, hide_parameters=True)
    with engine.connect() as connection:
        # The driver opens no transaction for DDL, and half a schema is of no use.
        connection.exec_driver_sql("begin immediate")
        upgrade_from(connection, found, path)
        connection.commit()


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config
