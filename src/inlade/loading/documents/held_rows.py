"""Finds the stored rows that rejected documents name, which pruning must not take for absent.

A child whose key holds across all parents may be on its way from a sound document to a rejected one.
"""

from collections.abc import Sequence
from dataclasses import replace

from inlade.loading.write_step import RowWriter
from inlade.mapping.binding import Binding
from inlade.mapping.lookups import resolve
from inlade.mapping.snapshots import Probe, old
from inlade.model.feeds import ROW


def named_by_rejects(rows: RowWriter, binding: Binding) -> str | None:
    """Return a query for the stored rows that have the keys of a level's rejects, if it has any."""
    workspace = rows.workspace
    if not workspace.create("held", f"from all_mapped semi join {rows.rejects.name} using ({ROW})"):
        return None
    assignments = tuple(part for part in binding.assignments if part.column.name in binding.key_columns)
    keys = replace(binding, assignments=assignments, scope=())
    held = resolve(workspace, rows.snapshots, keys, "held").view
    probes = [Probe(part.column, part.equality, part.value.slot) for part in binding.key]
    return _matching(rows, binding, probes, held)


def parents_of(rows: RowWriter, binding: Binding, child: Binding, children: str) -> str:
    """Return a query for a level's stored rows to which those of the query `children` refer."""
    rows.workspace.create("held_children", children)
    columns = {value: binding.table.column(str(value.rule.parent_column)) for value in child.link}
    probes = [
        Probe(column, column.equality, old(child.table, value.column.name))
        for value, column in columns.items()
    ]
    return _matching(rows, binding, probes, "held_children")


def _matching(rows: RowWriter, binding: Binding, probes: Sequence[Probe], wanted: str) -> str:
    """The query has the `old` columns of the level's identity and link, and serves in any workspace."""
    workspace, table = rows.workspace, binding.table
    shown = dict.fromkeys([*binding.identity, *(value.column.name for value in binding.link)])
    columns = list(dict.fromkeys([*shown, *(probe.column.name for probe in probes)]))
    stored = rows.snapshots.fetch(table, columns, probes, wanted)
    same = " and ".join(
        f"({key(f'stored.{old(table, probe.column.name)}')}) = ({key(f'wanted.{probe.sql}')})"
        for key, probe in zip(stored.keys, probes, strict=True)
    )
    name = workspace.unique_name("held")
    workspace.create(name, f"from {stored.name} as stored semi join {wanted} as wanted on {same}")
    workspace.drop(stored.name)
    return f"select {', '.join(old(table, column) for column in shown)} from {workspace.schema}.{name}"
