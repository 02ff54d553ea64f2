"""Creates and widens tables. Such a statement commits, so each function returns the SQL that undoes it."""

from collections.abc import Sequence
from dataclasses import replace

from inlade.errors import UsageError
from inlade.messages import advice, map_option
from inlade.model.tables import Column, ColumnType, Kind, TableName
from inlade.targets import ddl
from inlade.targets.mysql.catalog import NEW_TYPES, column_type, qualified, quoted
from inlade.targets.mysql.session import Session

_LONGEST_NAME = 64  # characters
_KEY_CHARACTERS = 720  # of the 768 that an index holds


def type_for(kind: Kind) -> ColumnType:
    return column_type(NEW_TYPES.get(kind, "longtext"))


def create_table(
    session: Session, name: TableName, columns: Sequence[Column], key: Sequence[str], comment: str
) -> str:
    """Create a table whose texts compare exactly, so that no two of the feed's keys become one."""
    _check_names([name.name, *(column.name for column in columns)])
    long = [column for column in columns if column.name in key and column.type.name.startswith("long")]
    size = _KEY_CHARACTERS // max(1, len(long))
    short = {"longtext": f"varchar({size})", "longblob": f"varbinary({size})"}
    columns = [
        replace(column, type=column_type(short[column.type.name])) if column in long else column
        for column in columns
    ]
    collation = "utf8mb4_nopad_bin" if session.is_mariadb else "utf8mb4_0900_bin"
    session.run(f"""
        create table {qualified(name)} ({ddl.table_body(columns, key, quoted)})
        engine = InnoDB, row_format = dynamic, collate = {collation}, comment = '{comment}'
    """)
    return f"drop table {qualified(name)}"


def add_columns(session: Session, name: TableName, columns: Sequence[Column]) -> str:
    _check_names([column.name for column in columns])
    session.run(
        f"alter table {qualified(name)} "
        + ", ".join(f"add {ddl.column_sql(column, quoted)}" for column in columns)
    )
    return f"alter table {qualified(name)} " + ", ".join(f"drop {quoted(column.name)}" for column in columns)


def _check_names(names: Sequence[str]) -> None:
    for name in names:
        if len(name) > _LONGEST_NAME or not name.isprintable() or max(name) > "\uffff":
            raise UsageError(
                f"MySQL cannot have the name {name!r}. "
                + advice("Give another, with {}.", map_option("NAME"))
            )
