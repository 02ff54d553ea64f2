"""The checks of an import's SQL, formats and named headers, which need no database."""

from collections.abc import Iterator
from contextlib import suppress

import duckdb
import pyarrow as pa

from inlade.errors import UsageError
from inlade.mapping.casts import Spelling, check_spelling
from inlade.mapping.expressions import Expression, names_in, referenced_columns
from inlade.mapping.headers import find_header, needs_header
from inlade.mapping.mistakes import Mistakes
from inlade.mapping.names import loose, matches
from inlade.mapping.value_binder import unfilled_mandatory
from inlade.model.definitions import ColumnRule, ImportDefinition
from inlade.model.feeds import Layout, ReadOptions
from inlade.model.tables import Table
from inlade.project.definitions import Keys


def check_formats(own: ColumnRule | ReadOptions, mistakes: Mistakes) -> None:
    for key, spelling in (
        ("thousands", Spelling(decimal=own.decimal, thousands=own.thousands)),
        ("date_format", Spelling(date_format=own.date_format)),
        ("timezone", Spelling(timezone=own.timezone)),
    ):
        with mistakes.at(key):
            check_spelling(spelling)


def check_rules(definition: ImportDefinition, layout: Layout, mistakes: Mistakes) -> None:
    for keys, rule in _rules(definition):
        with mistakes.at(*keys):
            check_formats(rule, mistakes)
            if rule.source is not None:
                with mistakes.at("from"):
                    find_header(rule.source, layout)
    for keys, sql, as_type in _expressions(definition):
        with mistakes.at(*keys):
            _compile(sql, layout, as_type)


def assumed_layout(definition: ImportDefinition, table: Table | None) -> Layout:
    """For rows whose columns are unknown: a feed that has every header which the import needs."""
    names = [rule.source for _, rule in _rules(definition) if rule.source is not None]
    for _, sql, _ in _expressions(definition):
        with suppress(UsageError):
            names += names_in(sql)
    if table:
        prune = definition.prune
        needed = [*definition.key, *filter(None, [definition.newer]), *(prune.within if prune else ())]
        needed += [name for name, rule in definition.columns.items() if needs_header(rule)]
        needed += unfilled_mandatory(table, ())
        filled = [name for name, rule in definition.columns.items() if not needs_header(rule)]
        filled += filter(None, [definition.version_column, definition.touch_column])
        columns = [column.name for column in table.stored_columns]
        names += [name for name in columns if matches(name, needed) and not matches(name, filled)]
    # The last spelling wins, which is the column's own.
    headers = tuple({loose(name): name for name in names}.values())
    return Layout(headers, headers, textual=False)


def _rules(definition: ImportDefinition) -> Iterator[tuple[Keys, ColumnRule]]:
    def within(keys: Keys, rule: ColumnRule) -> Iterator[tuple[Keys, ColumnRule]]:
        yield keys, rule
        if rule.lookup:
            for name, part in rule.lookup.by:
                yield from within((*keys, "lookup", "by", name or ""), part)
            for name, part in rule.lookup.on_create.items():
                yield from within((*keys, "lookup", "on_create", name), part)

    for name, rule in definition.columns.items():
        yield from within(("columns", name), rule)


def _expressions(definition: ImportDefinition) -> Iterator[tuple[Keys, str, str | None]]:
    """Each with its keys, and the type that it must have."""
    if definition.where:
        yield ("where",), definition.where, "boolean"
    yield from ((("checks", name), sql, "boolean") for name, sql in definition.checks.items())
    for keys, rule in _rules(definition):
        if rule.sql:
            yield (*keys, "on_insert" if rule.insert_only else "sql"), rule.sql, None


def _compile(sql: str, layout: Layout, as_type: str | None) -> None:
    types_are_known = not referenced_columns(sql, layout.columns) or layout.textual
    cell = pa.string() if types_are_known else pa.null()
    try:
        Expression.compile(sql, pa.schema((name, cell) for name in layout.columns), as_type)
    except UsageError as error:
        # A function or type that does not exist is wrong whatever the cells hold.
        if types_are_known or isinstance(error.__context__, duckdb.CatalogException):
            raise
