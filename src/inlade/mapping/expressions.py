"""Runs users' SQL over a feed's columns in DuckDB. An expression that fails on a row rejects that row."""

import json
import threading
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import UsageError
from inlade.mapping.names import find, matches
from inlade.mapping.workspace import NO_EXTENSIONS, Stream, identifier, literal
from inlade.model.frozen import frozen

_local = threading.local()
_ROW_ERRORS = (duckdb.ConversionException, duckdb.InvalidInputException, duckdb.OutOfRangeException)
_WHOLE_NUMBERS = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"}
_KEYWORDS = {"current_date", "current_timestamp", "current_time", "localtimestamp", "localtime"}


@frozen
class Expression:
    sql: str
    columns: dict[str, str]
    rounding_test: str | None
    type: pa.DataType

    @classmethod
    def compile(cls, sql: str, schema: pa.Schema, as_type: str | None = None) -> "Expression":
        columns = referenced_columns(sql, schema.names)
        try:
            test = _rounding_test(sql)
            text = f"({sql}\n)::{as_type}" if as_type else f"({sql}\n)"
            cells = {name: pa.nulls(0, schema.field(source).type) for name, source in columns.items()}
            # The extra column makes an aggregate an error.
            result = _select(f"{text}, _inlade_place", cells, 0)
        except duckdb.Error as error:
            raise UsageError(f"The SQL {sql!r} is wrong: {_message(error)}") from None
        return cls(text, columns, test, result.schema[0].type)

    def evaluate(self, cells: dict[str, pa.Array], count: int) -> tuple[pa.Array, pa.Array | None]:
        """Return the value for each row, and the reason for each row on which the expression failed."""
        inputs = {name: cells[source] for name, source in self.columns.items()}
        values, reasons = self._evaluate(inputs, count)
        if self.rounding_test:
            rounded = _select(f"coalesce({self.rounding_test}, false)", inputs, count)[0].combine_chunks()
            if rounded.true_count:
                reason = "a cast in the SQL would round it; use round() if that is meant"
                reasons = pc.if_else(
                    rounded, reason, pa.nulls(count, pa.string()) if reasons is None else reasons
                )
        return values, reasons

    def _evaluate(self, cells: dict[str, pa.Array], count: int) -> tuple[pa.Array, pa.Array | None]:
        reason = f"the SQL {' '.join(self.sql[1:].rpartition(chr(10))[0].split())} failed"
        try:
            return _select(self.sql, cells, count)[0].combine_chunks(), None
        except duckdb.BinderException:  # a hook gave these rows values of another type
            return pa.nulls(count, self.type), pa.repeat(reason, count)
        except _ROW_ERRORS:
            pass
        try:
            # The struct tells a failure from a NULL result.
            tried = _select(f"try(struct_pack(value := {self.sql}))", cells, count)[0].combine_chunks()
            return pc.struct_field(tried, 0), pc.if_else(tried.is_null(), reason, None)
        except (duckdb.BinderException, *_ROW_ERRORS):  # try() refuses volatile functions
            if count == 1:
                return pa.nulls(1, self.type), pa.array([reason])
        values, reasons = [], []
        for start, length in ((0, count // 2), (count // 2, count - count // 2)):
            half = self._evaluate({name: array.slice(start, length) for name, array in cells.items()}, length)
            values.append(half[0])
            reasons.append(pa.nulls(length, pa.string()) if half[1] is None else half[1])
        return pa.concat_arrays(values), pa.concat_arrays(reasons)


def names_in(sql: str) -> list[str]:
    """Return every name that the expression uses as a column name."""
    return [node["column_names"][0] for node in nodes_of(_tree(sql)) if node.get("class") == "COLUMN_REF"]


def headers_in(sql: str) -> list[str]:
    """Return the names that may mean headers, where the feed is not at hand."""
    return [name for name in names_in(sql) if name.lower() not in _KEYWORDS]


def referenced_columns(sql: str, columns: Sequence[str]) -> dict[str, str]:
    """Map each name that the expression uses to the feed's column that it means."""
    binds_names = any(node.get("class") in ("LAMBDA", "SUBQUERY") for node in nodes_of(_tree(sql)))
    references: dict[str, tuple[str, str]] = {}
    for name in names_in(sql):
        if matches(name, columns) or not (binds_names or name.lower() in _KEYWORDS):
            references[name.lower()] = (
                name,
                find(name, columns, "header", f"the feed, which the SQL {sql!r} needs"),
            )
    return dict(references.values())


def _connection() -> duckdb.DuckDBPyConnection:
    if not hasattr(_local, "connection"):
        settings = NO_EXTENSIONS | {"threads": 1, "enable_external_access": False}
        _local.connection = duckdb.connect(config=settings)
        _local.connection.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
    connection: duckdb.DuckDBPyConnection = _local.connection
    return connection


@cache
def _tree(sql: str) -> Any:
    parsed = json.loads(_query_text(f"json_serialize_sql({literal(f'select {sql}')})"))
    if parsed["error"]:
        raise UsageError(f"The SQL {sql!r} cannot be read: {parsed['error_message']}.")
    node = parsed["statements"][0]["node"]
    single = len(parsed["statements"]) == 1 and len(node.get("select_list", ())) == 1
    if not single or node["from_table"]["type"] != "EMPTY":
        raise UsageError(f"The SQL {sql!r} must be one expression.")
    if any(inner.get("class") in ("WINDOW", "STAR") for inner in nodes_of(node["select_list"])):
        raise UsageError(f"The SQL {sql!r} must use only the named cells of its own row.")
    return node["select_list"][0]


def nodes_of(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from nodes_of(child)


def _rounding_test(sql: str) -> str | None:
    """Return SQL that is true where a cast of a cell would lose digits, as DuckDB rounds '2.6'::int."""
    tests = []
    for node in nodes_of(_tree(sql)):
        if node.get("class") == "CAST" and node["child"]["class"] == "COLUMN_REF":
            cell = identifier(node["child"]["column_names"][0])
            cast_type = _type_sql(node)
            if cast_type.partition("(")[0] in (*_WHOLE_NUMBERS, "DECIMAL"):
                tests.append(
                    f"try_cast({cell} as {cast_type})::varchar::double <> try_cast({cell} as double)"
                )
    return " or ".join(tests) or None


def _type_sql(cast_node: dict[str, Any]) -> str:
    """Return the type that a cast names, found by applying the cast to NULL."""
    statement = json.loads(_query_text("json_serialize_sql('select null')"))
    node = statement["statements"][0]["node"]
    node["select_list"] = [cast_node | {"child": node["select_list"][0], "alias": ""}]
    query = _query_text(f"json_deserialize_sql({literal(json.dumps(statement))})")
    return _query_text(f"typeof(({query}))")


def _query_text(expression: str) -> str:
    [(text,)] = _connection().execute(f"select {expression}").fetchall()
    return str(text)


def _select(select_list: str, cells: dict[str, pa.Array], count: int) -> pa.Table:
    connection = _connection()
    connection.register("cells", Stream(pa.table(cells | {"_inlade_place": pa.arange(0, count)})))
    try:
        return connection.sql(f"select {select_list} from cells").to_arrow_table()
    finally:
        connection.unregister("cells")


def _message(error: duckdb.Error) -> str:
    text = str(error).partition("\n")[0].partition("Error: ")[2]
    if "_inlade_place" in text:
        return "it must not combine several rows."
    return text + (" Cells of a text file are text: cast them, as in qty::int." if "VARCHAR" in text else "")
