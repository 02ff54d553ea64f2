"""Builds the parts of CREATE TABLE and ALTER TABLE that the databases share."""

from collections.abc import Callable, Sequence

from inlade.model.tables import Column, Kind

CREATED_BY_INLADE = "Created by Inlade"
WITH_STATED_KEY = f"{CREATED_BY_INLADE}, with a stated key"

TYPE_NAMES = {
    Kind.INTEGER: "bigint",
    Kind.DECIMAL: "numeric",
    Kind.FLOAT: "double precision",
    Kind.TEXT: "text",
    Kind.BOOLEAN: "boolean",
    Kind.DATE: "date",
    Kind.TIME: "time",
    Kind.TIMESTAMP: "timestamp",
    Kind.TIMESTAMPTZ: "timestamptz",
    Kind.INTERVAL: "interval",
    Kind.UUID: "uuid",
    Kind.JSON: "json",  # which keeps the text, where jsonb would reorder it
    Kind.BYTES: "bytea",
}


def column_sql(column: Column, quoted: Callable[[str], str]) -> str:
    return f"{quoted(column.name)} {column.type.name}" + ("" if column.nullable else " not null")


def table_body(columns: Sequence[Column], key: Sequence[str], quoted: Callable[[str], str]) -> str:
    parts = [column_sql(column, quoted) for column in columns]
    if key:
        may_be_empty = any(column.nullable for column in columns if column.name in key)
        parts.append(f"{'unique' if may_be_empty else 'primary key'} ({', '.join(map(quoted, key))})")
    return ",\n    ".join(parts)
