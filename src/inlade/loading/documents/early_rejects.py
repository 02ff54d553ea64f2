"""Finds the faults of a level that show before anything is written.

Each is one less reason to roll the levels above back, which would cost time and leave gaps in their ids.
"""

from collections.abc import Collection
from dataclasses import replace

from inlade.changes.duplicates import key_label, shown_key
from inlade.changes.find_changes import Planner
from inlade.loading.attempt import Attempt
from inlade.loading.preview_check import is_volatile
from inlade.mapping.binding import Binding, Input, Lookup, Value, walk
from inlade.mapping.equality import key_function, same, shown_values
from inlade.mapping.mapped import MAPPED
from inlade.mapping.mapper import LIVE
from inlade.mapping.names import loose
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
        planner = Planner(attempt.workspace, attempt.snapshots, catalog, attempt.rejects, known)
        planner.check_cells(MAPPED)
        if binding.definition.group_by and all(
            part in key or part.value in binding.link for part in binding.key
        ):
            _reject_split_groups(planner)


def _reject_split_groups(planner: Planner) -> None:
    """Reject the groups that share a key, as 7 and 07 do in a column of numbers: none is the whole record.

    A group that is rejected already counts too, or the other would be loaded without its rows.
    """
    workspace, binding, definition = planner.workspace, planner.binding, planner.binding.definition
    if not binding.key:
        return
    if definition.duplicates or binding.newer:  # groups that differ in other headers are meant to merge
        inputs = (value for part in binding.key for value in walk(part.value) if isinstance(value, Input))
        sources = {loose(value.rule.source) for value in inputs if value.rule.source}
        if not sources.issuperset(map(loose, definition.group_by)):
            return
    has_lookup = any(isinstance(part.value, Lookup) for part in binding.key)
    view = planner.look_up(MAPPED)[0].view if has_lookup else MAPPED
    rows = f"{view} join (select {ROW}, segment, parent from records where not is_filtered) using ({ROW})"
    keys = []
    for part in binding.key:
        values = [f"select {part.value.slot} from {rows}"]
        key = key_function(workspace, planner.snapshots.target, part.column, part.equality, values)
        keys.append(key(part.value.slot))
    shared = f"{rows} qualify count(*) over (partition by segment, parent, {', '.join(keys)}) > 1"
    reason = f"rows with this key write their {', '.join(definition.group_by)} in different ways"
    planner.rejects.add(shared, key_label(binding), literal(reason), shown_key(binding))
