"""Migrates an older state database. Only this package imports Alembic, which is slow to load."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, NullPool, create_engine

from inlade.errors import StorageError
from inlade.state import HEAD


def upgrade(connection: Connection) -> None:
    """Apply the missing migrations, in the caller's transaction."""
    config = _config()
    config.attributes["connection"] = connection
    command.upgrade(config, "head")


def upgrade_from(connection: Connection, revision: str, place: Path | str) -> None:
    scripts = ScriptDirectory.from_config(_config()).walk_revisions()
    if revision not in {script.revision for script in scripts}:
        raise StorageError(
            f"The state database {place} is at revision {revision}, from a newer Inlade; "
            f"this one knows revisions up to {HEAD}.\n"
            "Upgrade Inlade, or set INLADE_HOME to another folder."
        )
    upgrade(connection)


def upgrade_file(path: Path, revision: str, timeout: float) -> None:
    url = URL.create("sqlite", database=str(path))
    engine = create_engine(url, connect_args={"timeout": timeout}, poolclass=NullPool, hide_parameters=True)
    with engine.connect() as connection:
        # The driver opens no transaction for DDL, and half a schema is of no use.
        connection.exec_driver_sql("begin immediate")
        upgrade_from(connection, revision, path)
        connection.commit()


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config
