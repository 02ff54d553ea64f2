"""Self-references whose parent is another row of the same feed."""

from inlade.changes.constraints import Refuse
from inlade.changes.ordering import NEEDS, descendants
from inlade.changes.table import PendingChanges, new
from inlade.mapping.binding import Binding, Lookup
from inlade.mapping.equality import is_keep
from inlade.mapping.lookups import NUMBER_TO_DRAW, ROW_OF_THIS_FEED, Resolved, providers_of
from inlade.mapping.workspace import Workspace, literal
from inlade.model.feeds import ROW

# `stand_in` is replaced by the value that `column_name` has in the row ROW, once that is written.
PROMISES = "promises"


def clear_promises(workspace: Workspace) -> None:
    workspace.run(f"create or replace table {PROMISES} (stand_in varchar, {ROW} bigint, column_name varchar)")


def link_parents(
    workspace: Workspace, binding: Binding, resolved: Resolved, changes: PendingChanges, refuse: Refuse
) -> None:
    """Give each child its parent's id where that is known, and else a promise of it."""
    linked = [
        (found.column.name, found.value)
        for found in binding.assignments
        if isinstance(found.value, Lookup) and providers_of(binding, found.value)
    ]
    workspace.run(f"create or replace table orphans ({ROW} bigint, column_name varchar, several boolean)")
    for name, lookup in linked:
        _link(workspace, resolved, changes, name, lookup)
    for name, lookup in linked:
        parent = f"{binding.table.name} with this {', '.join(part.column.name for part in lookup.by)}"
        own = f"select {ROW} from orphans where column_name = {literal(name)}"
        if workspace.count(f"({own})"):
            refuse(f"({own} and several)", [name], f"more than one {parent}", "null")
            refuse(f"({descendants(own)})", [name], f"the {parent} is in the feed, but is not loaded", "null")


def _link(
    workspace: Workspace, resolved: Resolved, changes: PendingChanges, name: str, lookup: Lookup
) -> None:
    value = new(changes.table, name)
    by = [part.column.name for part in lookup.by]
    stand_in = resolved.stand_in(ROW_OF_THIS_FEED, lookup, [f"({changes.after(column)})" for column in by])
    waiting = f"starts_with({value}, {literal(ROW_OF_THIS_FEED)})"
    workspace.create(
        "offered",
        f"""
        select stand_in, min({ROW}) as parent, any_value(id) as id, count(*) as matches
        from (select {stand_in} as stand_in, {ROW}, {changes.after(lookup.returns.name)} as id
              from {changes.name} where {changes.sets(by)})
        where stand_in in (select {value} from {changes.name} where {waiting})
        group by stand_in
        """,
    )
    children = f"{changes.name} left join offered on stand_in = {value} where {waiting}"
    unknown = f"({is_keep('id')} or id is null or id = {literal(NUMBER_TO_DRAW)})"
    workspace.run(f"""
        insert into orphans
        select {ROW}, {literal(name)}, matches is not null from {children} and matches is distinct from 1;

        insert into {NEEDS} select {ROW}, parent, true from {children} and matches = 1;

        insert into {PROMISES}
        select stand_in, parent, {literal(lookup.returns.name)} from offered where {unknown};

        update {changes.name} set {value} = id from offered where stand_in = {value} and not {unknown}
    """)
