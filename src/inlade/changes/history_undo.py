"""Keeps an undo from breaking a history: a key's periods are taken back together, and only from the end."""

from inlade.changes.constraints import Refuse
from inlade.changes.inverse import RECORDED, Inverse
from inlade.changes.pending import ACTION, NEEDS, Action, PendingChanges
from inlade.changes.periods import instant
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Probe, Snapshots, old
from inlade.model.feeds import ROW
from inlade.targets.protocol import HANDLE


def check_periods(
    inverse: Inverse, snapshots: Snapshots, changes: PendingChanges, left: Rejects, leave: Refuse
) -> None:
    workspace, table = inverse.workspace, inverse.table
    *names, start = map(table.column, inverse.key)
    probes = [Probe(column, column.equality, inverse.latest(column.name)) for column in names]
    stored = snapshots.fetch(table, inverse.key, probes, RECORDED)
    parts = list(zip(stored.keys, probes, strict=True))
    recorded_key = ", ".join(key(probe.sql) for key, probe in parts)
    stored_key = ", ".join(key(old(table, probe.column.name)) for key, probe in parts)
    workspace.create(
        "undone",
        f"""
        select {ROW}, [{recorded_key}] as own_key, {instant(start, inverse.latest(start.name))} as begins,
               {ACTION}, {HANDLE}
        from {RECORDED} left join (select {ROW}, {ACTION}, {HANDLE} from {changes.name}) using ({ROW})
        """,
    )
    staying = f"""
        select [{stored_key}] as own_key, {instant(start, old(table, start.name))} as begins
        from {stored.name} anti join undone using ({HANDLE})
    """
    followed = f"""
        select undone.own_key from undone join ({staying}) as later
        on later.own_key = undone.own_key and coalesce(later.begins > undone.begins, undone.begins is null)
        where {ACTION} is not null
    """
    broken = f"{followed} union select own_key from undone where not {left.lacks_row}"
    leave(f"undone where own_key in ({broken})", (), "another period of its key stays", "label")
    # A row is opened again only once the rows that followed it are gone.
    workspace.run(f"""
        insert into {NEEDS}
        select opened.{ROW}, gone.{ROW}, true from undone as opened join undone as gone using (own_key)
        where opened.{ACTION} = '{Action.UPDATE}' and gone.{ACTION} = '{Action.DELETE}'
    """)
    workspace.drop(stored.name, "undone")
