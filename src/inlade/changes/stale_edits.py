"""Rejects edits of exported rows that have changed in the table since, so that no newer work is undone."""

import pyarrow as pa

from inlade.changes.constraints import Refuse
from inlade.changes.pending import ACTION, Action, PendingChanges, new
from inlade.mapping.binding import Binding
from inlade.mapping.equality import is_keep
from inlade.mapping.mapper import OWN_STAMP
from inlade.mapping.snapshots import old
from inlade.mapping.stamped_rows import REKEYED
from inlade.mapping.stamps import ColumnMarks
from inlade.mapping.workspace import Workspace, literal
from inlade.model.arrays import integers, strings
from inlade.model.feeds import LINE, ROW

_CHANGED = "has changed in the table since the row was exported; export it again, and repeat the edit"
_GONE = "the row has gone from the table since it was exported; to add it again, empty its _stamp"
_NOT_MATCHED = "an exported row cannot be edited by a load that only adds rows; to add it, empty its _stamp"
_OF_ANOTHER = (
    "the table has this key, but the _stamp is another row's; to overwrite that row, empty the _stamp"
)


def reject_stale_edits(
    workspace: Workspace, binding: Binding, changes: PendingChanges, refuse: Refuse
) -> None:
    """`changes` were found for the view `live`."""
    stamped = f"""
        (select * from {changes.name} join (select * exclude ({LINE}) from live) using ({ROW})
         where {OWN_STAMP} is not null)
    """
    inserts, updates = (f"{stamped} where {ACTION} = '{action}'" for action in (Action.INSERT, Action.UPDATE))
    is_rekeyed = f"{OWN_STAMP} = '{REKEYED}'"
    refuse(
        f"{inserts} and not {is_rekeyed}", binding.key_columns, _GONE if binding.key else _NOT_MATCHED, "null"
    )
    refuse(f"{updates} and {is_rekeyed}", binding.key_columns, _OF_ANOTHER, "null")

    table = binding.table
    compared = [
        (assignment, ColumnMarks(assignment.column.name, assignment.column.type))
        for assignment in binding.assignments
        if assignment.column.name in changes.fetched
        and assignment.column.name not in binding.key_columns
        and not assignment.insert_only
    ]
    # Where the table already holds the edited value, as after an earlier load, nothing can be lost.
    cells = "".join(
        f", {old(table, assignment.column.name)}, "
        f"not {is_keep(assignment.value.slot)} and {is_keep(new(table, assignment.column.name))}"
        for assignment, _ in compared
    )
    stale: dict[int, str] = {}
    for batch in workspace.batches(f"select {ROW}, {OWN_STAMP} {cells} from {updates}"):
        rows, stamps, *columns = (column.to_pylist() for column in batch.columns)
        for (assignment, marks), values, agreed in zip(compared, columns[::2], columns[1::2], strict=True):
            for row, stamp, value, agrees in zip(rows, stamps, values, agreed, strict=True):
                if not agrees and marks.are_in(stamp) and marks.of(value) not in stamp:
                    stale.setdefault(row, assignment.column.name)
    workspace.load("stale_edits", [pa.table({ROW: integers(stale), "name": strings(stale.values())})])
    for name in dict.fromkeys(stale.values()):
        refuse(f"stale_edits where name = {literal(name)}", [name], _CHANGED, "null")
