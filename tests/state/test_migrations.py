"""The migrations and the fresh schema agree, and a newer history is refused."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
import sqlalchemy as sa
from support.databases import beyond_mysql
from support.first_release import create_first_release

from inlade.errors import StorageError
from inlade.state import HEAD, migrations, schema
from inlade.state.store import History

RELEASED = Path(__file__).parents[1] / "loading/format_1/project/history.sql"  # as 8c7c5ca stored it


def definitions(connection):
    if connection.dialect.name == "sqlite":
        found = connection.exec_driver_sql("select name, coalesce(sql, '') from sqlite_master")
        return sorted((name, sql.split()) for name, sql in found)  # ADD COLUMN has its own spacing
    inspector = sa.inspect(connection)
    parts = (
        inspector.get_columns,
        inspector.get_pk_constraint,
        inspector.get_foreign_keys,
        inspector.get_indexes,
    )
    return {table: [repr(part(table)) for part in parts] for table in inspector.get_table_names()}


def built_by(build, db):
    db.reset()
    engine = sa.create_engine(db.url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    with engine.begin() as connection:
        build(connection)
        return definitions(connection)


@beyond_mysql  # which never holds the history
def test_replaying_the_migrations_gives_the_fresh_schema(db):
    def migrate(connection):
        create_first_release(connection)
        migrations.upgrade(connection)

    fresh = built_by(schema.metadata.create_all, db)
    assert len(fresh) >= 3
    assert built_by(migrate, db) == fresh
    assert db.value("select version_num from alembic_version") == HEAD


def test_a_new_file_has_the_fresh_schema(lite, home):
    with History(home) as history, history.connect() as connection:
        assert definitions(connection) == built_by(schema.metadata.create_all, lite), "Run make docs."
        assert connection.exec_driver_sql("select * from alembic_version").all() == [(HEAD,)]
        assert connection.exec_driver_sql("pragma journal_mode").scalar() == "wal"


def test_the_history_of_the_first_release_gets_the_fresh_schema(lite, home):
    home.mkdir()
    with closing(sqlite3.connect(home / "history.db")) as connection:
        connection.executescript(RELEASED.read_text())
    with History(home) as history, history.connect() as connection:
        assert definitions(connection) == built_by(schema.metadata.create_all, lite)
        assert [run.name for run in history.runs(None)] == ["nightly", "items"]
        assert history.start_run(uuid="v", name="x", kind="load", dry_run=False) == 3


@beyond_mysql
def test_earlier_runs_get_the_alias_of_their_request(db):
    """The runs are those that 8c7c5ca stored, with the alias put in."""
    with closing(sqlite3.connect(":memory:")) as stored:
        stored.executescript(RELEASED.read_text())
        [(details,), _] = stored.execute("select details from imports")
        [(request,)] = stored.execute("select request from plan_runs")

    def build(connection):
        create_first_release(connection)
        old = sa.MetaData()
        old.reflect(connection)

        def add(table, **values):
            columns = (column for column in old.tables[table].c if not column.nullable)
            usual = {int: 0, bool: False, str: str(values), datetime: datetime.now(UTC)}
            row = {column.name: usual.get(column.type.python_type, {}) for column in columns}
            connection.execute(old.tables[table].insert().values(row | values))

        for number in (1, 2, 3):
            add("runs", number=number)
        add("imports", run=1, details=json.loads(details.replace('"alias": null', '"alias": "test"')))
        add("plan_runs", run=2, request=json.loads(request.replace('"alias": null', '"alias": "eu"')))
        add("imports", run=3, details=json.loads(details))
        migrations.upgrade(connection)

    built_by(build, db)
    assert db.rows("select alias from runs order by number") == [("test",), ("eu",), (None,)]


def test_a_newer_revision_is_refused_by_name(home):
    with History(home) as history:
        history.start_run(uuid="u", name="stock", kind="load", dry_run=False)
    with closing(sqlite3.connect(home / "history.db")) as connection, connection:
        connection.execute("update alembic_version set version_num = '9999'")
    with History(home) as history, pytest.raises(StorageError, match="revision 9999, from a newer Inlade"):
        history.runs(None)
