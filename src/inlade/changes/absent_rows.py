"""Finds the rows to prune: the stored rows in scope whose key the feed lacks."""

from datetime import UTC, datetime

from inlade.changes.periods import is_later_sql, is_open_sql, require_known_ends, time_of_feed
from inlade.changes.referenced_rows import referenced_columns
from inlade.changes.soft_delete import has_marks_sql, partial_match, soft_columns
from inlade.errors import GuardError, UsageError
from inlade.mapping.binding import Assignment, Binding, Input, Lookup, walk
from inlade.mapping.constants import cast_constant
from inlade.mapping.equality import is_keep, key_function, ordered
from inlade.mapping.lookups import PARENT_TO_CREATE, LookupFailure, failure_column, resolve
from inlade.mapping.mapped import MAPPED
from inlade.mapping.mapper import FILTERED, LIVE, UNREADABLE_KEY
from inlade.mapping.names import find_column
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Probe, Snapshots, old
from inlade.mapping.workspace import Workspace, literal
from inlade.model.definitions import Filtered
from inlade.model.feeds import LINE, ROW
from inlade.model.frozen import frozen
from inlade.model.tables import Column

TO_PRUNE = "to_prune"  # a table of HANDLE and `old` columns
LISTED_PARENTS = (
    "listed_parents"  # a table with the slots of a child's link, for each parent that has its list
)


@frozen
class RowsToPrune:
    columns: tuple[str, ...]
    count: int
    scope: int  # how many stored rows are in scope
    without_key: int  # stored rows in scope that no feed could name
    ended_at: str | None = None  # under `history`, the end that the rows get
    later: int = 0  # absent rows that start after the feed, and so stay open


def within_columns(binding: Binding) -> list[Assignment]:
    assignments = []
    for name in binding.definition.prune.within if binding.definition.prune else ():
        assignment = binding.assignment(find_column(binding.table, name).name)
        if assignment is None:
            raise UsageError(f"Pruning is within {name}, which the feed does not fill.")
        assignments.append(assignment)
    return assignments


def find_rows_to_prune(
    workspace: Workspace,
    snapshots: Snapshots,
    rejects: Rejects,
    binding: Binding,
    only_counts: bool = False,
    now: datetime | None = None,
) -> RowsToPrune:
    """Fill the table of rows to prune. Unless `only_counts`, refuse a feed with an unreadable key."""
    table, soft = binding.table, soft_columns(binding)
    feed = resolve(workspace, snapshots, binding, MAPPED).view
    if binding.key and not only_counts:
        _require_readable_keys(workspace, rejects, binding, feed)
    within = [Probe(part.column, part.column.equality, part.value.slot) for part in within_columns(binding)]
    scope = [
        Probe(column, column.equality, literal(text))
        for column, text in _scope(workspace, snapshots, binding)
    ]
    parents = [Probe(value.column, value.column.equality, value.slot) for value in binding.link]
    names = [*binding.identity, *binding.key_columns, *referenced_columns(table), *binding.referenced]
    names += [probe.column.name for probe in parents + within + scope] + [
        marker.column.name for marker in soft
    ]
    names += [column.name for column in (binding.newer, binding.version) if column]
    names += binding.period.columns if binding.period else ()
    if match := partial_match(binding):
        names += match.condition.columns
    columns = tuple(column.name for column in table.columns if column.name in names)
    if parents:
        stored = snapshots.fetch(table, columns, parents + scope, LISTED_PARENTS)
    else:
        stored = snapshots.fetch(table, columns, within + scope, feed if within else "(select 1)")

    def sides(probes: list[Probe], rows: str = feed) -> list[tuple[str, str]]:
        """For each probe, return SQL for the key of the stored value and for that of the feed's."""
        pairs = []
        for probe in probes:
            before = old(table, probe.column.name)
            sources = [f"select {before} from {stored.name}", f"select {probe.sql} from {rows}"]
            key = key_function(workspace, snapshots.target, probe.column, probe.equality, sources)
            pairs.append((f"({key(before)})", f"({key(probe.sql)})"))
        return pairs

    conditions = [f"{before} is not distinct from {incoming}" for before, incoming in sides(scope)]
    for probes, rows in ((parents, LISTED_PARENTS), (within, feed)):
        if probes:
            pairs = " and ".join(f"{before} = {incoming}" for before, incoming in sides(probes, rows))
            conditions.append(f"exists (from {rows} where {pairs})")
    if binding.period:
        require_known_ends(workspace, table, binding.period, stored.name)
        conditions.append(is_open_sql(table, binding.period))
    if soft:
        conditions.append(f"not coalesce({has_marks_sql(binding)}, false)")
    if match:
        conditions.append(f"not {match.passed_over(workspace, snapshots.target, stored.name, feed)}")
    workspace.view("in_scope", f"select * from {stored.name} where {' and '.join(conditions) or 'true'}")
    nulls_match = binding.definition.key_nulls_match
    named = " and ".join(f"{old(table, name)} is not null" for name in binding.key_columns if not nulls_match)
    keys = sides([Probe(part.column, part.equality, part.value.slot) for part in binding.key])
    equal = " and ".join(
        f"{before} {'is not distinct from' if nulls_match else '='} {incoming}" for before, incoming in keys
    )
    prune = binding.definition.prune
    present = (
        f"(from {feed} where {FILTERED} is not true)" if prune and prune.filtered is Filtered.ABSENT else feed
    )
    count = workspace.create(
        TO_PRUNE,
        f"""
        select in_scope.* from in_scope anti join {present} on {equal or "false"}
        where {named or "true"} and {_is_not_newer(binding, feed)} and {_is_not_in_totals(binding)}
        """,
    )
    ended_at, later = None, 0
    if binding.period:
        ended_at = time_of_feed(workspace, rejects, binding, now or datetime.now(UTC))
        is_later = is_later_sql(rejects, binding, ended_at)
        later = workspace.value(f"delete from {TO_PRUNE} where {is_later}")
        count -= later
    if count and not only_counts:
        _require_visible_parents(workspace, binding, feed)
    [(total, keyless)] = workspace.run(
        f"select count(*), count(*) filter (not ({named or 'true'})) from in_scope"
    )
    workspace.drop(stored.name)
    return RowsToPrune(columns, count, total, keyless, ended_at, later)


def _is_not_in_totals(binding: Binding) -> str:
    """A row that was skipped as totals may yet be the record of a stored key, such as the company Total."""
    if not binding.totals:
        return "true"
    cells = ", ".join(literal(cell.lower()) for cell in {cell for row in binding.totals for cell in row})
    named = " and ".join(f"lower({old(binding.table, name)}) in ({cells})" for name in binding.key_columns)
    return f"not coalesce({named}, false)"


def _is_not_newer(binding: Binding, feed: str) -> str:
    """A late file must not remove the rows that came after it."""
    newer = binding.newer and binding.assignment(binding.newer.name)
    if not newer:
        return "true"
    stored, incoming = (
        ordered(newer.column.type, value)
        for value in (old(binding.table, newer.column.name), newer.value.slot)
    )
    return f"coalesce({stored} <= (select max({incoming}) from {feed}), true)"


def _require_readable_keys(workspace: Workspace, rejects: Rejects, binding: Binding, feed: str) -> None:
    doubts = [UNREADABLE_KEY]
    for part in binding.key:
        findings = [failure_column(value) for value in walk(part.value) if isinstance(value, Lookup)]
        doubts += [f"{name} in ({LookupFailure.SEVERAL}, {LookupFailure.MALFORMED})" for name in findings]
        empty = is_keep(part.value.slot)
        if not binding.definition.key_nulls_match:
            empty = " and ".join(f"{name} is null" for name in [part.value.slot, *findings]) + f" or {empty}"
        # A line that a filter left out, such as a row of totals, need not have a key.
        doubts.append(f"(({empty}) and ({LIVE} or not {rejects.lacks_row}))")
    [(count, line)] = workspace.run(
        f"select count(*), arg_min({LINE}, {ROW}) from {feed} where {' or '.join(doubts)}"
    )
    if count:
        others = f" and {count - 1:,} more" if count > 1 else ""
        raise GuardError(
            f"Pruning is refused: the key of line {line}{others} cannot be read, so its stored row would be "
            "taken for absent. Nothing was written. Mend the feed, or load it without pruning."
        )


def _require_visible_parents(workspace: Workspace, binding: Binding, feed: str) -> None:
    """A parent that row security hides looks unknown, though a stored row may have it in its key."""
    lookups = (value for part in binding.key for value in walk(part.value) if isinstance(value, Lookup))
    for lookup in (lookup for lookup in lookups if lookup.parent.hides_rows and lookup.raw is None):
        unknown = f"{failure_column(lookup)} = {LookupFailure.UNKNOWN}"
        to_create = f"starts_with({lookup.slot}, {literal(PARENT_TO_CREATE)})"
        [(count, line)] = workspace.run(
            f"select count(*), arg_min({LINE}, {ROW}) from {feed} where {unknown} or {to_create}"
        )
        if count:
            raise GuardError(
                f"Pruning is refused: row security may hide the {lookup.parent.name} that line {line} names, "
                "so its stored row would be taken for absent. Nothing was written. Load the feed without "
                f"pruning, or as a role that sees all of {lookup.parent.name}."
            )


def _scope(workspace: Workspace, snapshots: Snapshots, binding: Binding) -> list[tuple[Column, str | None]]:
    """Return each scope column with its value. It is resolved apart, as the feed may have no rows."""
    if not binding.scope:
        return []
    constants = {
        inner.slot: literal(
            cast_constant(inner.column, inner.rule.constant or None, binding.definition.read.timezone)
        )
        for _, value in binding.scope
        for inner in walk(value)
        if isinstance(inner, Input)
    }
    cells = "".join(f", {text} as {slot}" for slot, text in constants.items())
    workspace.create("scope", f"(from {MAPPED} limit 0) union all by name (select false as {LIVE} {cells})")
    view = resolve(workspace, snapshots, binding, "scope").view
    [texts] = workspace.run(f"select {', '.join(value.slot for _, value in binding.scope)} from {view}")
    return [(column, text) for (column, _), text in zip(binding.scope, texts, strict=True)]
