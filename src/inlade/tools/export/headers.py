"""Works out the headers by which a feed fills a table, for an export, a template or an upload's sender."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from inlade.formats.batches import column_names
from inlade.mapping.binder import bind
from inlade.mapping.binding import Binding, Input, Lookup, Mistakes, walk
from inlade.mapping.expressions import headers_in
from inlade.mapping.headers import (
    business_keys,
    foreign_key_of,
    is_surrogate,
    needs_header,
    referenced_column,
)
from inlade.mapping.keys import is_generated_key
from inlade.mapping.names import Catalog, find_column, loose, matches
from inlade.model.definitions import ColumnRule, IfUnknown, ImportDefinition
from inlade.model.feeds import Layout
from inlade.model.frozen import frozen
from inlade.model.names import without_id_suffix
from inlade.model.tables import Column, ColumnType, Kind, Table

_MOST_CHOICES = 200
_TEXT = ColumnType(Kind.TEXT, "text")
_LITERAL = re.compile(r"'((?:[^']|'')*)'")
# A check such as `status in ('new', 'sold')`, in each database's spelling, with its literals taken out.
_ONE_OF = re.compile(
    r"""(?i)[\s(]*["`\w]+[\s)]*(?:::[\w ]+)?\s*(?:in|= any)\s*\((?:[\s(),?\[\]]|array|::[\w ]+|_\w+)*"""
)


@frozen
class Field:
    """A header that an import can take."""

    header: str
    column: str | None  # the one that it fills; None if only an expression reads it
    type: ColumnType = _TEXT
    is_key: bool = False
    is_required: bool = False
    parent: str | None = None  # the table whose codes it holds
    choices: tuple[str, ...] = ()


def layout_of(headers: Collection[str]) -> Layout:
    return Layout(column_names(list(headers)), tuple(headers), textual=True)


def headers_for(
    definition: ImportDefinition,
    table: Table,
    catalog: Catalog,
    names: Collection[str] | None = None,
    as_ids: Collection[str] = (),
) -> list[str]:
    """Return the headers that fill these columns, or all that a feed may. `as_ids` get no codes."""
    stated = {find_column(table, name).name: rule for name, rule in definition.columns.items()}
    period = (
        (definition.history.start, definition.history.end, definition.history.current)
        if definition.history
        else ()
    )
    scope = [name for name, text in definition.prune.scope.items() if text] if definition.prune else []
    managed = {loose(name) for name in (definition.version_column, definition.touch_column, *period) if name}
    managed |= {loose(name) for name in scope if find_column(table, name).name not in stated}
    headers: dict[str, str] = {}
    for column in map(table.column, names) if names is not None else table.stored_columns:
        rule = stated.get(column.name, ColumnRule())
        if loose(column.name) in managed or rule.ignored:
            continue
        if not needs_header(rule):
            own = list(_headers_of(rule))
        elif column.name in as_ids:
            own = [column.name]
        else:
            own = [_plain_header(column, rule, table, catalog)]
        headers |= {loose(header): header for header in own if loose(header) not in headers}
    return list(headers.values())


def _headers_of(rule: ColumnRule) -> Iterator[str]:
    if rule.source:
        yield rule.source
    if rule.sql:
        yield from headers_in(rule.sql)
    for _, part in rule.lookup.by if rule.lookup else ():
        yield from _headers_of(part)


def _plain_header(column: Column, rule: ColumnRule, table: Table, catalog: Catalog) -> str:
    """`warehouse` stands for `warehouse_id`, if that refers to a table with one code."""
    if (key := foreign_key_of(table, column.name)) is None:
        return column.name
    stem = without_id_suffix(column.name)
    is_free = not matches(stem, [other.name for other in table.columns])
    if rule.lookup:
        return stem if is_free else column.name
    parent, referenced = catalog.table(key.parent), referenced_column(key, column.name)
    keys = (
        [name for name in names if name not in key.parent_columns]
        for names in business_keys(parent, referenced)
    )
    codes = [names[0] for names in keys if len(names) == 1 and not foreign_key_of(parent, names[0])]
    is_id = is_surrogate(parent.column(referenced)) and not foreign_key_of(parent, referenced)
    if not codes or not is_id:
        return column.name
    code = min(codes, key=lambda name: parent.column(name).nullable)
    return stem if is_free and len(business_keys(parent, referenced)) == 1 else f"{stem}({code})"


def without_generated_ids(definition: ImportDefinition, table: Table) -> list[str]:
    """Return the columns, without ids that the table generates, if it has another key to go by."""
    names = [column.name for column in table.stored_columns]
    ids = set(table.primary_key) if is_generated_key(table, table.primary_key) else set()
    ids = {name for name in ids if table.column(name).generated_id}
    stated = {find_column(table, name).name for name in (*definition.key, *definition.columns)}
    others = [
        key for key in table.unique_keys if ids.isdisjoint(key.columns) and set(key.columns) <= set(names)
    ]
    return [name for name in names if name not in ids - stated] if others or definition.key else names


def expected_binding(definition: ImportDefinition, table: Table, catalog: Catalog) -> Binding:
    """Bind the import to a feed that has every header it can take."""
    headers = headers_for(definition, table, catalog, without_generated_ids(definition, table))
    conditions = filter(None, [definition.where, *definition.checks.values()])
    others = [name for sql in conditions for name in headers_in(sql)]
    for rule in definition.columns.values():
        others += [
            name
            for part in (rule.lookup.on_create.values() if rule.lookup else ())
            for name in _headers_of(part)
        ]
    for name in others:
        headers += [] if matches(name, headers) else [name]
    return bind(
        replace(definition, children=()), table, layout_of(headers), catalog, Mistakes(collecting=True)
    )


def fields_of(binding: Binding, catalog: Catalog) -> list[Field]:
    """Describe each of the binding's headers. The target must be in a transaction."""
    fields = {header: Field(header, None, is_required=True) for header in binding.layout.columns}
    stated = {loose(name) for name in binding.definition.columns}
    for assignment in reversed(binding.assignments):
        column, top = assignment.column, assignment.value
        is_key = column.name in binding.key_columns
        is_mandatory = binding.definition.mode.inserts and not (column.nullable or column.has_default)
        for value in walk(top):
            if isinstance(value, Input) and value.rule.source in fields:
                is_code = isinstance(top, Lookup) and top.raw is None
                fields[value.rule.source] = Field(
                    header=value.rule.source,
                    column=column.name,
                    type=_TEXT if value.rule.values else value.column.type,
                    is_key=is_key,
                    is_required=is_key or is_mandatory or loose(column.name) in stated,
                    parent=str(value.table.name) if is_code else None,
                    choices=_choices(value, top if isinstance(top, Lookup) else None, catalog),
                )
    return list(fields.values())


def _choices(value: Input, lookup: Lookup | None, catalog: Catalog) -> tuple[str, ...]:
    table, column = value.table, value.column
    if value.rule.values:
        return tuple(value.rule.values)[:_MOST_CHOICES]
    if lookup:
        is_listed = lookup.raw is None and not lookup.tree and lookup.if_unknown is not IfUnknown.CREATE
        if not is_listed or catalog.target.count_rows(table, _MOST_CHOICES + 1) > _MOST_CHOICES:
            return ()
        codes = (
            code
            for batch in catalog.target.fetch(table, [column.name])
            for code in batch[column.name].to_pylist()
        )
        return tuple(sorted({code for code in codes if code and code.isprintable()}))
    for check in table.checks:
        if check.columns == (column.name,) and _ONE_OF.fullmatch(_LITERAL.sub("?", check.sql)):
            return tuple(text.replace("''", "'") for text in _LITERAL.findall(check.sql))[:_MOST_CHOICES]
    return column.type.labels if len(column.type.labels) <= _MOST_CHOICES else ()
