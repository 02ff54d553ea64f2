"""Holds the changes that are yet to be written, as a table in the workspace, and finds their order."""

from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum

from inlade.mapping.equality import KEEP_SQL, comparable, is_keep, is_marker
from inlade.mapping.snapshots import old
from inlade.mapping.workspace import Workspace, literal
from inlade.model.feeds import ROW
from inlade.model.frozen import frozen
from inlade.model.tables import ColumnType, Table
from inlade.targets.protocol import HANDLE

ACTION = "_action"

# Rows that need each other share a number here, and are written or refused together.
CYCLE = "_cycle"
STEP = "_step"  # the order within a cycle

# A table: the row ROW must be written after the row `needed` and, if `vital`, cannot be written without it.
NEEDS = "needs"


class Action(StrEnum):
    INSERT = "insert"
    UPDATE = "update"
    DELETE = "delete"


def new(table: Table, column_name: str) -> str:
    """Return the name of the workspace column that holds a column's new value."""
    return old(table, column_name).replace("old", "new")


@frozen
class PendingChanges:
    """A table with ROW, LINE, ACTION, HANDLE, and `old` and `new` columns. An unchanged value is KEEP."""

    name: str
    table: Table
    key: tuple[str, ...]
    fetched: tuple[str, ...]  # the columns that have an old value
    written: tuple[str, ...]  # the columns that have a new value
    # The table also has CYCLE and STEP, and a ROW may have two changes. Updates precede inserts.
    in_cycles: bool = False

    @property
    def identity(self) -> tuple[str, ...]:
        return self.table.primary_key or self.key

    @property
    def lasting_key(self) -> tuple[str, ...]:
        """The columns that name a stored row even after another session has changed it, if they are known."""
        table, key = self.table, self.table.lock_key
        is_known = all(name in self.fetched and not table.column(name).nullable for name in key)
        return key if is_known and not table.inheritors else ()

    def same_row(self, one: str, other: str) -> str:
        """SQL that joins two relations of stored rows, which have HANDLE and the `lasting_key`."""
        pairs = (
            f"{one}.{old(self.table, name)} = {other}.{old(self.table, name)}" for name in self.lasting_key
        )
        return " and ".join(pairs) or f"{one}.{HANDLE}::varchar = {other}.{HANDLE}::varchar"

    def before(self, column_name: str) -> str:
        """SQL for the stored value; KEEP if it is not known."""
        return old(self.table, column_name) if column_name in self.fetched else KEEP_SQL

    def after(self, column_name: str) -> str:
        """SQL for the value once the change is written; KEEP if only the database will know."""
        unwritten = literal(None) if not self.table.column(column_name).has_default else KEEP_SQL
        if self.table.column(column_name).computed:
            return KEEP_SQL
        otherwise = (
            f"case when {ACTION} = '{Action.INSERT}' then {unwritten} else {self.before(column_name)} end"
        )
        if column_name not in self.written:
            return otherwise
        value = new(self.table, column_name)
        return f"case when {is_keep(value)} then {otherwise} else {value} end"

    def sets(self, column_names: Iterable[str]) -> str:
        """SQL that is true for an insert, and for an update of any of the columns."""
        updates = [f"not {is_keep(new(self.table, name))}" for name in column_names if name in self.written]
        updates_any = " or ".join(updates) or "false"
        return f"({ACTION} = '{Action.INSERT}' or ({ACTION} = '{Action.UPDATE}' and ({updates_any})))"

    def clears(self, column_names: Iterable[str]) -> str:
        """SQL that is true where a stored row gives up its values in the columns."""
        return (
            f"({ACTION} = '{Action.DELETE}' or ({ACTION} = '{Action.UPDATE}' and {self.sets(column_names)}))"
        )


@frozen
class WriteOrder:
    """Rows are written in waves, after those that are in none.

    The rows of one wave do not depend on each other, unless they are in one cycle.
    """

    waves: dict[int, int]
    cycles: dict[int, int]  # each row that is in a cycle, with one row that stands for that cycle
    vital: dict[int, list[int]]  # each row, with the rows without which it cannot be written


def clear_needs(workspace: Workspace) -> None:
    workspace.run(f"create or replace table {NEEDS} ({ROW} bigint, needed bigint, vital boolean)")


def descendants(rows: str) -> str:
    """Return a query for these rows, and for all that cannot be written without them."""
    return f"""
        with recursive lost ({ROW}) as (
            ({rows}) union select {NEEDS}.{ROW} from {NEEDS} join lost on needed = lost.{ROW} where vital
        )
        select {ROW} from lost
    """


def order_after_parents(workspace: Workspace, changes: PendingChanges) -> None:
    """Order each row that refers to its own table after the row that gets the value it refers to."""
    table = changes.table
    for key in table.foreign_keys:
        if key.parent == table.name and set(key.columns) & set(changes.written):
            types = [table.column(name).type for name in key.parent_columns]
            equal = " and ".join(
                f"child.part_{number} = parent.part_{number} and not {is_marker(f'parent.part_{number}')}"
                for number in range(len(types))
            )
            workspace.run(f"""
                insert into {NEEDS}
                select child.{ROW}, parent.{ROW}, true
                from {_side(changes, key.columns, types)} as child
                join {_side(changes, key.parent_columns, types)} as parent
                on {equal}
                where child.{ROW} <> parent.{ROW}
            """)


def _side(changes: PendingChanges, names: tuple[str, ...], types: list[ColumnType]) -> str:
    values = (
        f"{comparable(kind, f'({changes.after(name)})')} as part_{number}"
        for number, (kind, name) in enumerate(zip(types, names, strict=True))
    )
    return f"(select {ROW}, {', '.join(values)} from {changes.name} where {changes.sets(names)})"


def order_of(workspace: Workspace, changes: PendingChanges) -> WriteOrder | None:
    present = f"(select {ROW} from {changes.name})"
    needs = workspace.run(f"select distinct * from {NEEDS} where {ROW} in {present} and needed in {present}")
    if not needs:
        return None
    vital = defaultdict(list)
    for row, needed, is_vital in needs:
        if is_vital:
            vital[row].append(needed)
    waves, cycles = arrange((row, needed) for row, needed, _ in needs)
    return WriteOrder(waves, cycles, dict(vital))


def arrange(needs: Iterable[tuple[int, int]]) -> tuple[dict[int, int], dict[int, int]]:
    """Find each row's wave, and the cycles, by Tarjan's strongly connected components without recursion."""
    graph: dict[int, list[int]] = defaultdict(list)
    for row, needed in needs:
        graph[row].append(needed)
    waves: dict[int, int] = {}
    cycles: dict[int, int] = {}
    reached: dict[int, int] = {}
    lowest: dict[int, int] = {}
    unplaced: list[int] = []
    for start in list(graph):
        path = [] if start in reached else [(start, iter(graph[start]))]
        while path:
            row, rest = path[-1]
            if row not in reached:
                reached[row] = lowest[row] = len(reached)
                unplaced.append(row)
            needed_next = next((needed for needed in rest if needed not in reached), None)
            if needed_next is not None:
                path.append((needed_next, iter(graph.get(needed_next, ()))))
                continue
            path.pop()
            lowest[row] = min([lowest[row], *(lowest[n] for n in graph.get(row, ()) if n not in waves)])
            if lowest[row] == reached[row]:
                members = [unplaced.pop()]
                while members[-1] != row:
                    members.append(unplaced.pop())
                outside = (waves.get(needed, 0) for member in members for needed in graph.get(member, ()))
                waves.update(dict.fromkeys(members, 1 + max(outside, default=0)))
                if len(members) > 1 or row in graph.get(row, ()):
                    cycles.update(dict.fromkeys(members, row))
    return waves, cycles
