"""Binds `history` to its table: the two columns of a period, and the keys that tell its rows apart."""

import re
from collections.abc import Collection
from dataclasses import replace

from inlade.errors import UsageError
from inlade.mapping.binding import Binding, CurrentFlag, Period
from inlade.mapping.constants import cast_constant, default_of
from inlade.mapping.names import find_column
from inlade.model.definitions import HistoryRule
from inlade.model.tables import Column, Kind, Table, UniqueKey

_KINDS = (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ, Kind.TEXT)
_FLAG_NAME = re.compile(
    r"(?:dw|scd)?(?:row|record)?(?P<is>is)?(?:curr|current|latest)(?:row|rec|record|version)?"
    r"(?P<flag>flag|flg|fl|ind|indicator|yn)?"
)
_FLAG_TEXTS = (
    "Y N",
    "y n",
    "T F",
    "t f",
    "1 0",
    "true false",
    "True False",
    "TRUE FALSE",
    "yes no",
    "Yes No",
    "YES NO",
)


def bind_period(history: HistoryRule, table: Table, timezone: str | None) -> Period:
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
    current = _current_flag(find_column(table, history.current), table) if history.current else None
    if current and current.column in (start, end):
        raise UsageError(f"`history` needs a column of its own for `current`, not {current.column.name}.")
    return Period(start, end, _open_value(history, end, timezone), current)


def without_period(table: Table, period: Period) -> Table:
    """Return the table with the unique keys that hold among its open rows, such as sku for (sku, from)."""
    marks = set(period.columns) - {period.start.name}
    partial = [partial.key for partial in table.partial_keys if marks & set(partial.condition.columns)]
    keys = (_without(key, period.columns) for key in (*table.unique_keys, *partial))
    return replace(table, unique_keys=tuple(key for key in keys if key.columns))


def check_history(binding: Binding, stated: Collection[str]) -> None:
    """Refuse what no right history can be kept with. `stated` are the names under `columns`."""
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
    _check_flag(binding, period, stated)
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


def _check_flag(binding: Binding, period: Period, stated: Collection[str]) -> None:
    if period.current:
        name = period.current.column.name
        if binding.assignment(name) or period.current.column in (binding.version, binding.touch):
            raise UsageError(
                f"`history` sets {name}, so nothing else can fill it. To leave the feed's out, write "
                f"`{name}: false` under `columns`."
            )
        return
    for column in filter(_looks_like_flag, binding.table.stored_columns):
        if column.name not in stated and not binding.assignment(column.name):
            raise UsageError(
                f"{binding.table.name}.{column.name} seems to mark the open row, and would stay true in rows "
                f"that have ended. Write `current: {column.name}` under `history` to keep it right, or "
                f"`{column.name}: false` under `columns` if it means something else."
            )


def _looks_like_flag(column: Column) -> bool:
    """A number or text that is only called `current` may be amperes, and `curr` a currency."""
    match, type = _FLAG_NAME.fullmatch(re.sub(r"[\W_]", "", column.name.lower())), column.type
    if match is None or column.computed:
        return False
    if match["is"] or match["flag"]:
        return type.kind in (Kind.BOOLEAN, Kind.INTEGER, Kind.DECIMAL, Kind.TEXT)
    return type.kind in (Kind.BOOLEAN, Kind.INTEGER) or (type.kind is Kind.TEXT and type.length == 1)


def _current_flag(column: Column, table: Table) -> CurrentFlag:
    kind = column.type.kind
    is_writable = not column.computed and column.name not in table.primary_key
    if not is_writable or kind not in (Kind.BOOLEAN, Kind.INTEGER, Kind.DECIMAL, Kind.TEXT):
        raise UsageError(
            f"`current` needs a boolean, number or text column that it can update, not {column.name} "
            f"({column.type.name})."
        )
    texts = ["1", "0"]
    if kind is Kind.TEXT:
        pairs = [pair.split() for pair in _FLAG_TEXTS]
        texts = next((pair for pair in pairs if default_of(column) in pair), pairs[0])
    true, false = (str(cast_constant(column, text, None)) for text in texts)
    return CurrentFlag(column, true, false)


def _without(key: UniqueKey, names: Collection[str]) -> UniqueKey:
    places = [place for place, name in enumerate(key.columns) if name not in names]
    return replace(
        key,
        columns=tuple(key.columns[place] for place in places),
        equalities=tuple(key.equalities[place] for place in places),
    )


def _resolution(column: Column) -> tuple[Kind, int]:
    return column.type.kind, 6 if column.type.scale is None else column.type.scale


def _open_value(history: HistoryRule, end: Column, timezone: str | None) -> str | None:
    if history.open is not None:
        return cast_constant(end, history.open, timezone or "UTC")
    if end.constant_default is None and not end.nullable:
        raise UsageError(
            f"{end.name} cannot be NULL and has no fixed default. Say what it holds in an open row, as in "
            "`open: 9999-12-31` under `history`."
        )
    return default_of(end)
