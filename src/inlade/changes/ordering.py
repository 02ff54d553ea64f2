"""The order in which changes must be written, where one needs another to be written first."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from inlade.changes.table import PendingChanges
from inlade.mapping.equality import comparable, is_marker
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import ROW
from inlade.model.tables import ColumnType

# ROW must be written after `needed`. If `vital`, it cannot be written without it.
NEEDS = "needs"


@dataclass(frozen=True)
class Order:
    """Rows in no wave come first. The rows of one wave need nothing of each other, unless in one circle."""

    waves: dict[int, int]
    circles: dict[int, int]  # each row that is in a circle, with one row that stands for it
    vital: dict[int, list[int]]


def clear_needs(workspace: Workspace) -> None:
    workspace.run(f"create or replace table {NEEDS} ({ROW} bigint, needed bigint, vital boolean)")


def descendants(rows: str) -> str:
    """A query for the rows of a query, and for all that cannot be written without them."""
    return f"""
        with recursive lost ({ROW}) as (
            ({rows}) union select {NEEDS}.{ROW} from {NEEDS} join lost on needed = lost.{ROW} where vital
        )
        select {ROW} from lost
    """


def need_own_parents(workspace: Workspace, changes: PendingChanges) -> None:
    """A row that refers to a row of its own table waits until that row has the value."""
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


def order_of(workspace: Workspace, changes: PendingChanges) -> Order | None:
    present = f"(select {ROW} from {changes.name})"
    needs = workspace.run(f"select distinct * from {NEEDS} where {ROW} in {present} and needed in {present}")
    if not needs:
        return None
    vital = defaultdict(list)
    for row, needed, is_vital in needs:
        if is_vital:
            vital[row].append(needed)
    waves, circles = arrange((row, needed) for row, needed, _ in needs)
    return Order(waves, circles, dict(vital))


def arrange(needs: Iterable[tuple[int, int]]) -> tuple[dict[int, int], dict[int, int]]:
    """Each row's wave, and the circles: Tarjan's strongly connected components, without recursion."""
    graph: dict[int, list[int]] = defaultdict(list)
    for row, needed in needs:
        graph[row].append(needed)
    waves: dict[int, int] = {}
    circles: dict[int, int] = {}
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
                    circles.update(dict.fromkeys(members, row))
    return waves, circles
