"""Creates a missing table from a feed, and adds new columns to a table that was so created."""

from collections.abc import Sequence

import pyarrow as pa

from inlade.errors import UsageError
from inlade.mapping.expressions import Expression
from inlade.mapping.mapper import Rows, clean_cells
from inlade.mapping.names import find, listed, loose, matches
from inlade.mapping.type_inference import infer_kinds, kinds_of
from inlade.mapping.workspace import Workspace
from inlade.messages import advice, joined
from inlade.model.definitions import ImportDefinition
from inlade.model.feeds import FAULT, STAMP
from inlade.model.tables import Column, Kind, Table
from inlade.targets.ddl import CREATED_BY_INLADE, WITH_STATED_KEY
from inlade.targets.protocol import Target


def create_table(workspace: Workspace, target: Target, definition: ImportDefinition, rows: Rows) -> list[str]:
    """Create the table, and return a note that describes it for the user."""
    sources = _sources(definition, rows)
    names = [
        *sources,
        *(name for name, rule in definition.columns.items() if name not in sources and not rule.ignored),
    ]
    key = [find(name, names, "column", "the new table") for name in definition.key]
    notes = []
    columns_of = {header: name for name, header in sources.items()}
    if definition.mode.keyed and not key and set(rows.layout.key) <= columns_of.keys():
        key = [columns_of[header] for header in rows.layout.key]
    comment = WITH_STATED_KEY if key else CREATED_BY_INLADE
    if definition.mode.keyed and not key:
        key = [_first_column_as_key(workspace, definition, rows, sources)]
        notes.append(f"Its key is {key[0]}, the first column; " + advice("{key} would choose another."))
    keys = [sources[name] for name in key if name in sources]
    inferred = infer_kinds(
        rows, list(dict.fromkeys(sources.values())), keys, definition.read, target.type_for
    )
    kinds = {
        name: inferred[sources[name]] if name in sources else _stated_kind(definition, name, rows)
        for name in names
    }
    managed = (definition.version_column, Kind.INTEGER), (definition.touch_column, Kind.TIMESTAMPTZ)
    for name, kind in managed:
        if name:
            kinds[next(iter(matches(name, names)), name)] = kind
    may_be_empty = definition.key_nulls_match
    columns = [
        Column(name, target.type_for(kind), may_be_empty or name not in key) for name, kind in kinds.items()
    ]
    target.create_table(definition.table, columns, key, comment)
    return [joined([f"New table {definition.table}: {_described(columns)}.", *notes], " ")]


def add_columns(
    target: Target, definition: ImportDefinition, table: Table, rows: Rows, headers: Sequence[str]
) -> list[str]:
    kinds = infer_kinds(rows, headers, (), definition.read, target.type_for)
    columns = [Column(name, target.type_for(kind)) for name, kind in kinds.items()]
    target.add_columns(table, columns)
    return [f"New column{'s' * (len(columns) > 1)} of {table.name}: {_described(columns)}."]


def _described(columns: Sequence[Column]) -> str:
    return listed((f"{column.name} {column.type.name.lower()}" for column in columns), 30)


def _sources(definition: ImportDefinition, rows: Rows) -> dict[str, str]:
    """Return the columns that a header fills without a change, each with that header."""
    headers = [header for header in rows.layout.columns if header != STAMP]
    renamed = {
        name: find(rule.source, headers, "header", "the feed")
        for name, rule in definition.columns.items()
        if rule.source is not None
    }
    stated = {loose(name): (name, rule) for name, rule in definition.columns.items()}
    sources: dict[str, str] = {}
    for header in headers:
        name, rule = stated.get(loose(header), (header, None))
        if header in renamed.values():
            sources |= {name: source for name, source in renamed.items() if source == header}
        elif rule is None or not (rule.has_origin or rule.ignored or rule.lookup):
            sources[name] = header
    translated = {name for name, rule in definition.columns.items() if rule.values}
    return {name: header for name, header in sources.items() if name not in translated}


def _stated_kind(definition: ImportDefinition, name: str, rows: Rows) -> Kind:
    rule = definition.columns[name]
    if rule.sql:
        schema = pa.schema(rows.schema.field(header) for header in rows.layout.columns)
        return next(iter(kinds_of(Expression.compile(rule.sql, schema).type)), Kind.TEXT)
    return Kind.INTEGER if rule.sequence else Kind.TEXT


def _first_column_as_key(
    workspace: Workspace, definition: ImportDefinition, rows: Rows, sources: dict[str, str]
) -> str:
    for name, header in list(sources.items())[:1]:
        sound = (batch.filter(batch[FAULT].is_null()) for batch in rows.batches([header, FAULT]))
        cells = (clean_cells(batch[header], rows.layout, definition.read)[0] for batch in sound)
        workspace.load("first_column", (pa.table({"cell": column}) for column in cells))
        if workspace.value("select count(distinct cell) = count(*) from first_column"):
            return name
    raise UsageError(
        advice("Say which columns identify a row of the new table {}, with {key}. ", definition.table)
        + advice("If none do, load with {mode:append} or {mode:replace}.")
    )
