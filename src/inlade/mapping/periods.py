"""Binds `history` to its table: the two columns of a period, and the keys that tell its rows apart."""

from collections.abc import Collection
from dataclasses import replace

from inlade.errors import UsageError
from inlade.mapping.binding import Binding, Period
from inlade.mapping.constants import cast_constant, default_of
from inlade.mapping.names import find_column
from inlade.model.definitions import History
from inlade.model.tables import Column, Kind, Table, UniqueKey

_KINDS = (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ, Kind.TEXT)


def bind_period(history: History, table: Table, timezone: str | None) -> Period:
    start, end = find_column(table, history.start), find_column(table, history.end)
    if start == end:
        raise UsageError(f"`history` needs two columns, but `from` and `to` are both {start.name}.")
    for column in (start, end):
        if column.type.kind not in _KINDS or column.computed:
            raise UsageError(
                f"`history` needs date or timestamp columns that it can write, not {column.name} "
                f"({column.type.name})."
            )
    if _resolution(start) != _resolution(end):
        raise UsageError(
            f"`history` needs columns of one type, as a period ends where the next starts: {start.name} is "
            f"{start.type.name}, and {end.name} is {end.type.name}."
        )
    if end.name in table.primary_key:
        raise UsageError(
            f"`history` cannot set {end.name}: it is in the primary key, which is never updated."
        )
    return Period(start, end, _open_value(history, end, timezone))


def without_period(table: Table, period: Period) -> Table:
    """Return the table with the unique keys that hold among its open rows, such as sku for (sku, from)."""
    partial = [partial.key for partial in table.partial_keys if period.end.name in partial.condition.columns]
    keys = (_without(key, period.names) for key in (*table.unique_keys, *partial))
    return replace(table, unique_keys=tuple(key for key in keys if key.columns))


def check_history(binding: Binding) -> None:
    """Refuse the tables and rules with which no right history can be kept."""
    table, period = binding.table, binding.period
    if period is None:
        return
    start, end = period.names
    for unique in table.unique_keys:
        if set(unique.columns) <= set(binding.key_columns):
            raise UsageError(
                f"{table.name} cannot keep a history, as it allows only one row for each "
                f"{', '.join(unique.columns)}. Add {start} to that unique key, or match by another `key`."
            )
    if binding.assignment(end):
        raise UsageError(
            f"`history` sets {end}, so the feed cannot fill it too. To leave the feed's out, write "
            f"`{end}: false` under `columns`. To load periods as they are, drop `history`, and put "
            f"{start} in the key."
        )
    if {binding.version, binding.touch} & {period.start, period.end}:
        raise UsageError(f"`history` sets {start} and {end}, so neither can be a version or touch column.")
    if binding.assignment(start) and binding.newer not in (None, period.start):
        raise UsageError(f"`history` orders the records by {start}, so `newer` cannot name another column.")
    if binding.definition.children:
        raise UsageError(
            f"{table.name} cannot have both `history` and `children`: each change would give it a new row, "
            "and leave the children with the old one. Keep the history in a child."
        )
    for lookup in filter(binding.is_self_reference, binding.lookups):
        raise UsageError(
            f"`history` cannot go with the look-up of {lookup.label} in {table.name} itself, as each change "
            "gives the parent a new row."
        )


def _without(key: UniqueKey, names: Collection[str]) -> UniqueKey:
    places = [place for place, name in enumerate(key.columns) if name not in names]
    return replace(
        key,
        columns=tuple(key.columns[place] for place in places),
        equalities=tuple(key.equalities[place] for place in places),
    )


def _resolution(column: Column) -> tuple[Kind, int]:
    return column.type.kind, 6 if column.type.scale is None else column.type.scale


def _open_value(history: History, end: Column, timezone: str | None) -> str | None:
    if history.open is not None:
        return cast_constant(end, history.open, timezone or "UTC")
    if end.constant_default is None and not end.nullable:
        raise UsageError(
            f"{end.name} cannot be NULL and has no fixed default. Say what it holds in an open row, as in "
            "`open: 9999-12-31` under `history`."
        )
    return default_of(end)
