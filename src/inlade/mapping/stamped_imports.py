"""Fits an import to a stamped feed, whose cells are the table's own values and need no converting."""

from collections.abc import Collection
from dataclasses import replace

from inlade.errors import UsageError
from inlade.mapping.expressions import headers_in
from inlade.mapping.keys import is_generated_key
from inlade.mapping.names import matches
from inlade.model.definitions import ColumnRule, ImportDefinition, Mode
from inlade.model.feeds import Layout
from inlade.model.tables import Table


def obstacle_to_stamps(definition: ImportDefinition) -> str | None:
    """Say why an export cannot be loaded through the import, if it cannot."""
    obstacles = {
        "loads documents": definition.children,
        "reshapes its feed": definition.fill_down or definition.unpivot or definition.split,
        "passes its rows through a program": definition.hooks.change_rows,
        "takes a value from its file's name": any(rule.name_part for rule in definition.columns.values()),
        "replaces the whole table": definition.mode is Mode.REPLACE,
    }
    return next((reason for reason, applies in obstacles.items() if applies), None)


def require_takes_stamps(definition: ImportDefinition, layout: Layout) -> None:
    if layout.is_stamped and (obstacle := obstacle_to_stamps(definition)):
        raise UsageError(
            f"This file is an export, as its column _stamp shows, and {definition.name} {obstacle}. "
            "Nothing was written. Send a file of the kind that the import usually gets."
        )


def without_conversions(definition: ImportDefinition, headers: Collection[str] | None) -> ImportDefinition:
    """A column that is converted, or whose stated header is not among `headers`, goes by its own name."""
    columns = {name: _unconverted(rule, headers) for name, rule in definition.columns.items()}
    return replace(definition, columns=columns)


def _unconverted(rule: ColumnRule, headers: Collection[str] | None) -> ColumnRule:
    if not _is_plain(rule, headers):
        return ColumnRule(insert_only=rule.insert_only, empty=rule.empty)
    if lookup := rule.lookup:
        by = tuple((name, _unconverted(part, headers)) for name, part in lookup.by)
        if not all(_is_plain(part, headers or ()) for part in lookup.on_create.values()):
            return replace(rule, lookup=replace(lookup, by=by, on_create={}), if_unknown=None)
        return replace(rule, lookup=replace(lookup, by=by))
    return replace(rule, values={}, date_format=None, decimal=None, thousands=None, percent=None)


def _is_plain(rule: ColumnRule, headers: Collection[str] | None) -> bool:
    if rule.lookup:
        return not rule.lookup.path and all(_is_plain(part, headers) for _, part in rule.lookup.by)
    if rule.sql:
        return not headers_in(rule.sql)
    return rule.source is None or headers is None or bool(matches(rule.source, list(headers)))


def stamped_key(table: Table, supplied: Collection[str]) -> tuple[str, ...]:
    """Choose among the unique keys that an export has. It has generated ids only if it needs them."""
    keys = [key for key in table.unique_keys if set(key.columns) <= set(supplied)]
    keys.sort(
        key=lambda key: (
            not is_generated_key(table, key.columns),
            not key.primary,
            any(table.column(name).nullable for name in key.columns),
        )
    )
    return keys[0].columns if keys else ()
