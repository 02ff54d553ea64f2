"""Prints src/inlade/history/fresh.sql from the history's tables."""

import sqlalchemy as sa

from inlade.state import HEAD, schema

if __name__ == "__main__":
    print("-- A new history in SQLite. `make docs` writes this file from schema.py.")
    with sa.create_engine("sqlite://").begin() as connection:
        schema.metadata.create_all(connection)
        query = "select sql from sqlite_master where name not like 'sqlite%' order by type desc, name"
        for statement in connection.exec_driver_sql(query).scalars():
            print(*map(str.rstrip, statement.expandtabs(4).splitlines()), sep="\n", end=";\n")
    print(f"INSERT INTO alembic_version VALUES ('{HEAD}');")
