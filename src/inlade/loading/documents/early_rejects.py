"""Finds the faults of a level that show before anything is written.

Each is one less reason to roll the levels above back, which would cost time and leave gaps in their ids.
"""

from collections.abc import Collection
from dataclasses import replace

from inlade.changes.find_changes import Planner
from inlade.loading.attempt import Attempt
from inlade.loading.preview_check import is_volatile
from inlade.mapping.binding import Binding, Input, Lookup, Value, walk
from inlade.mapping.equality import same, shown_values
from inlade.mapping.mapped import MAPPED
from inlade.mapping.mapper import LIVE
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import Workspace, literal
from inlade.model.feeds import LINE, ROW
from inlade.model.tables import TableName


def reject_disagreements(workspace: Workspace, rejects: Rejects, binding: Binding) -> None:
    """Reject the rows of a group whose values, once cast, differ from those of its first row."""
    values = [value for value in binding.inputs if not (value.rule.sql and is_volatile(value.rule.sql))]
    pairs = f"""
        {MAPPED} as later join records using ({ROW}) join {MAPPED} as first on first.{ROW} = record
        where later.{ROW} <> record and later.{LIVE} and first.{LIVE}
    """
    differs = {value: _differs(value) for value in values}
    [answers] = workspace.run(
        f"select {', '.join(f'bool_or({sql})' for sql in differs.values())} from {pairs}"
    )
    for value in (value for value, answer in zip(values, answers, strict=True) if answer):
        mine, theirs = (shown_values([f"{side}.{value.slot}"]) for side in ("later", "first"))
        shown = f"concat({mine}, ', but line ', first.{LINE}, ' has ', {theirs})"
        rows = f"(select later.{ROW}, {shown} as shown from {pairs} and {differs[value]})"
        rejects.add(rows, value.label, literal("differs within its group"), "shown")


def _differs(value: Input) -> str:
    later, first = f"later.{value.slot}", f"first.{value.slot}"
    return (
        f"({later} is distinct from {first} and not coalesce({same(value.column.type, later, first)}, false))"
    )


def reject_hopeless(attempt: Attempt, written: Collection[TableName]) -> None:
    """Reject the rows that fail whatever their parents are. Look-ups in `written` must wait for those."""

    def must_wait(value: Value) -> bool:
        if isinstance(value, Lookup):
            return value.parent.name in written
        return isinstance(value, Input) and value.rule.parent_column is not None

    binding = attempt.binding
    assignments = tuple(part for part in binding.assignments if not any(map(must_wait, walk(part.value))))
    key = tuple(part for part in binding.key if not any(map(must_wait, walk(part.value))))
    catalog = attempt.transaction.database.catalog
    known = replace(binding, assignments=assignments, key=key, scope=())
    with attempt.tally.timing("comparing"):
        Planner(attempt.workspace, attempt.snapshots, catalog, attempt.rejects, known).check_cells(MAPPED)
