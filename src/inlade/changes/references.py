"""Rows that others refer to: they are kept, unless the foreign key cascades and the import allows that."""

from collections.abc import Collection

from inlade.changes.constraints import Refuse
from inlade.changes.ordering import NEEDS, descendants
from inlade.changes.table import ACTION, Action, PendingChanges
from inlade.mapping.equality import shown_values
from inlade.mapping.names import Catalog
from inlade.mapping.snapshots import Probe, Snapshots, old
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import ROW
from inlade.model.tables import ForeignKey, Table, TableName
from inlade.targets.protocol import HANDLE

_RESTRICTING = ("no action", "restrict")


def could_cascade(table: Table) -> bool:
    return bool(cascading_keys(table))


def cascading_keys(table: Table) -> list[ForeignKey]:
    """Those by which a delete would change other rows."""
    return [key for key in table.referenced_by if key.on_delete not in _RESTRICTING]


def referenced_columns(table: Table) -> list[str]:
    """What must be known of a row to tell whether it may be deleted, and when."""
    names = [name for key in table.referenced_by for name in key.parent_columns]
    return names + [name for key in table.foreign_keys if key.parent == table.name for name in key.columns]


def check_references(
    workspace: Workspace,
    snapshots: Snapshots,
    catalog: Catalog,
    changes: PendingChanges,
    refuse: Refuse,
    never_cascade: bool = False,
    exempt: Collection[TableName] = (),
) -> list[ForeignKey]:
    """Refuse the deletes of rows that stay referred to. Returns the keys along which others cascade."""
    table = changes.table
    if not workspace.count(f"{changes.name} where {ACTION} = '{Action.DELETE}'"):
        return []
    keys = [key for key in table.referenced_by if key.child not in exempt]
    holding = [key for key in keys if never_cascade or key.on_delete in _RESTRICTING]
    # Self-references come last: a child that is kept keeps its parent.
    holding.sort(key=lambda key: key.child == table.name)
    for key in holding:
        _find_referred(workspace, snapshots, catalog, changes, key)
        reason = f"rows of {key.child} still refer to it"
        shown = shown_values([old(table, name) for name in changes.key or changes.identity])
        held = f"select {ROW} from referred where leaver is null"
        if key.child == table.name:
            workspace.run(
                f"insert into {NEEDS} select {ROW}, leaver, true from referred where leaver <> {ROW}"
            )
            held = descendants(held)
        refuse(f"{changes.name} where {ROW} in ({held})", changes.key, reason, shown)
    cascading = []
    for key in keys:
        if key not in holding:
            _find_referred(workspace, snapshots, catalog, changes, key)
            workspace.run(
                f"insert into {NEEDS} select {ROW}, leaver, true from referred where leaver <> {ROW}"
            )
            if workspace.count("referred where leaver is null"):
                cascading.append(key)
    return cascading


def _find_referred(
    workspace: Workspace, snapshots: Snapshots, catalog: Catalog, changes: PendingChanges, key: ForeignKey
) -> None:
    """Make `referred`: each delete that a stored row refers to, with the change by which that row lets go."""
    table, child = changes.table, catalog.table(key.child)
    doomed = f"(select * from {changes.name} where {ACTION} = '{Action.DELETE}')"
    probes = [
        Probe(child.column(name), table.column(referenced).equality, old(table, referenced))
        for name, referenced in zip(key.columns, key.parent_columns, strict=True)
    ]
    children = snapshots.fetch(child, key.columns, probes, doomed)
    equal = " and ".join(
        f"({match(f'doomed.{probe.sql}')}) = ({match(f'children.{old(child, probe.column.name)}')})"
        for match, probe in zip(children.keys, probes, strict=True)
    )
    lets_go = changes.clears(key.columns) if key.child == table.name else "false"
    workspace.create(
        "referred",
        f"""
        select distinct doomed.{ROW}, leaving.{ROW} as leaver
        from {doomed} as doomed
        join {children.name} as children on {equal}
        left join (select {ROW}, {HANDLE} from {changes.name} where {lets_go}) as leaving
               on leaving.{HANDLE} = children.{HANDLE}
        """,
    )
    workspace.drop(children.name)
