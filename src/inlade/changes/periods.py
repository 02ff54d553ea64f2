"""SQL for the periods of a table with `history`: their order, which are open, and when pruning ends them."""

from datetime import datetime

from inlade.errors import UsageError
from inlade.mapping.binding import Binding, Input, Period, walk
from inlade.mapping.constants import now_text
from inlade.mapping.equality import ordered, same
from inlade.mapping.mapped import MAPPED
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import old
from inlade.mapping.workspace import Workspace, literal
from inlade.model.tables import Column, Kind, Table


def instant(column: Column, value: str) -> str:
    """SQL by which the bounds of periods sort. It is NULL for text that is not an ISO 8601 date or time."""
    if column.type.kind is not Kind.TEXT:
        return ordered(column.type, value)
    return rf"case when regexp_matches({value}, '^\d{{4}}-\d\d-\d\d') then try_cast({value} as timestamp) end"


def is_open_sql(table: Table, period: Period) -> str:
    end = old(table, period.end.name)
    return f"({end} is null or {same(period.end.type, end, literal(period.open))})"


def require_known_ends(workspace: Workspace, table: Table, period: Period, stored: str) -> None:
    """Refuse stored rows that are meant to be open in a way that the import does not know."""
    end = old(table, period.end.name)
    is_far = f"regexp_matches({end}, '^(2099|2[1-9]..|[3-9]...)-') or {instant(period.end, end)} is null"
    is_doubtful = f"not {is_open_sql(table, period)} and ({is_far} or {end} = 'infinity')"
    if (value := workspace.value(f"select {end} from {stored} where {is_doubtful} limit 1")) is not None:
        raise UsageError(
            f"{table.name} has rows whose {period.end.name} is {value!r}, which is neither a likely end nor "
            "the mark of an open row. If it marks those, state it as `open` under `history`."
        )
    if (flag := period.current) and flag.column.type.kind is Kind.TEXT:
        held = old(table, flag.column.name)
        is_other = f"{held} not in ({literal(flag.true)}, {literal(flag.false)})"
        if (value := workspace.value(f"select {held} from {stored} where {is_other} limit 1")) is not None:
            raise UsageError(
                f"{table.name} has rows whose {flag.column.name} is {value!r}, but `current` would write "
                f"{flag.true!r} and {flag.false!r}. Give the column a default that shows its spelling."
            )


def time_of_feed(workspace: Workspace, rejects: Rejects, binding: Binding, now: datetime) -> str:
    """Return the time as of which the feed lists its keys: the start that all its rows share, or `now`."""
    assert binding.period is not None
    column = binding.period.start
    if start := binding.assignment(column.name):
        begins = instant(column, start.value.slot)
        [(text, is_shared)] = workspace.run(f"""
            select any_value({start.value.slot}),
                   count(distinct {begins}) = 1 and bool_and({begins} is not null)
            from {MAPPED} where {begins} is not null or ({rejects.lacks_row} and {_lists_a_key(binding)})
        """)
        if is_shared:
            return str(text)
    return now_text(column, binding.definition.read.timezone, now)


def is_later_sql(rejects: Rejects, binding: Binding, ended_at: str) -> str:
    """SQL that is true for the rows that start after the feed's time, or after all its records.

    An old file that is sent again must not end those.
    """
    assert binding.period is not None
    column = binding.period.start
    limit = instant(column, literal(ended_at))
    if start := binding.assignment(column.name):
        newest = f"select max({instant(column, start.value.slot)}) from {MAPPED}"
        is_undated = f"{start.value.slot} is null and {rejects.lacks_row} and {_lists_a_key(binding)}"
        limit = f"least({limit}, ({newest} having not bool_or({is_undated})))"
    return f"{instant(column, old(binding.table, column.name))} > {limit}"


def _lists_a_key(binding: Binding) -> str:
    """An increment's list of keys has no dates. A line of totals has no key either, and says nothing."""
    inputs = (value for part in binding.key for value in walk(part.value) if isinstance(value, Input))
    return " and ".join(f"{value.slot} is not null" for value in inputs) or "true"
