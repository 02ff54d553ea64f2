"""Notes, for an import with children, the stored row that each of its rows has become."""

from collections.abc import Mapping

import pyarrow as pa

from inlade.changes.diff import is_older_sql, same_key, with_stored
from inlade.changes.duplicates import SUPERSEDED
from inlade.mapping.binding import Binding
from inlade.mapping.equality import ordered
from inlade.mapping.snapshots import Snapshot, old
from inlade.mapping.workspace import Workspace, literal
from inlade.model.definitions import Mode
from inlade.model.feeds import ROW
from inlade.model.values import PENDING

# A table of ROW, the `winner` that it was merged into, whether it `is_skipped`, and an `old` column
# for each value that its children refer to.
PARENT_ROWS = "parent_rows"


def clear_parent_rows(workspace: Workspace, binding: Binding | None) -> None:
    values = (
        "".join(f", {old(binding.table, name)} varchar" for name in binding.referenced) if binding else ""
    )
    workspace.run(
        f"create or replace table {PARENT_ROWS} ({ROW} bigint, winner bigint, is_skipped boolean {values})"
    )


def note_compared(workspace: Workspace, binding: Binding, snapshot: Snapshot | None) -> None:
    """Note the rows that have just been compared. A row may be compared again, if it lost a race."""
    rows, values, is_skipped = "from keyed", "", "false"
    if snapshot:
        rows = with_stored("keyed", snapshot.name, same_key(binding, snapshot))
        values = "".join(f", {old(binding.table, name)}" for name in binding.referenced)
    if binding.definition.mode is Mode.INSERT:
        is_skipped = "found"
    elif binding.newer and (newer := binding.assignment(binding.newer.name)):
        incoming = ordered(newer.column.type, newer.value.slot)
        newest = f"max({incoming}) over (partition by coalesce(winner, {ROW}) order by {ROW})"
        is_skipped = f"coalesce({is_older_sql(binding)}, false) or coalesce({incoming} < {newest}, false)"
    workspace.run(f"""
        delete from {PARENT_ROWS} where {ROW} in (select {ROW} from keyed);
        insert into {PARENT_ROWS} by name
        select {ROW}, coalesce(winner, {ROW}) as winner, {is_skipped} as is_skipped {values}
        from ({rows}) left join {SUPERSEDED} using ({ROW})
    """)


def note_missing(workspace: Workspace, binding: Binding) -> None:
    """Give stand-ins to the new rows where none is written, so that their children match no stored row."""
    names = (old(binding.table, name) for name in binding.referenced)
    cells = ", ".join(
        f"{name} = coalesce({name}, {literal(PENDING + 'missing:')} || winner)" for name in names
    )
    workspace.run(f"update {PARENT_ROWS} set {cells}")


def note_stored(
    workspace: Workspace, binding: Binding, rows: pa.ChunkedArray, stored: Mapping[str, pa.Array]
) -> None:
    """Take the values that the database has given to written rows, such as their ids."""
    values = {old(binding.table, name): stored[name] for name in binding.referenced if name in stored}
    if values:
        cells = ", ".join(f"{name} = batch.{name}" for name in values)
        sql = f"update {PARENT_ROWS} set {cells} from batch where winner = batch.{ROW}"
        workspace.using(pa.table({ROW: rows} | values), sql)
