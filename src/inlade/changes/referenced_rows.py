"""Keeps rows that others refer to, unless the foreign key cascades and the import allows that."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from inlade.changes.cascades import (
    Cascade,
    WatchedCascade,
    cascade_to_children,
    cascade_to_inheritor,
    delete_cascades,
    hidden_cascades,
    require_whole_rows,
    sources_of,
    update_cascades,
)
from inlade.changes.constraints import Refuse
from inlade.changes.pending import ACTION, NEEDS, Action, PendingChanges, descendants
from inlade.mapping.equality import shown_values
from inlade.mapping.names import Catalog
from inlade.mapping.snapshots import Probe, Snapshots, old
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import ROW
from inlade.model.frozen import frozen
from inlade.model.tables import ForeignKey, Table, TableName
from inlade.targets.protocol import HANDLE

_DELETES = f"{ACTION} = '{Action.DELETE}'"


@frozen
class SideEffects:
    """What pending changes do beyond their own rows."""

    cascades: tuple[Cascade, ...] = ()  # that will happen, or may
    watches: tuple[WatchedCascade, ...] = ()  # that only the write itself will show
    has_locked_rows: bool = False

    @property
    def dry_run_warnings(self) -> list[str]:
        return [f"Only a real run can tell whether it {watch.cascade.effect}." for watch in self.watches]


def could_cascade(table: Table) -> bool:
    return bool(delete_cascades(table))


def referenced_columns(table: Table) -> list[str]:
    """Return the columns that tell whether a row may be deleted, and in what order."""
    names = [name for key in table.referenced_by for name in key.parent_columns]
    return names + [name for key in table.foreign_keys if key.parent == table.name for name in key.columns]


def check_references(
    workspace: Workspace,
    snapshots: Snapshots,
    catalog: Catalog,
    changes: PendingChanges,
    refuse: Refuse,
    *,
    never_cascade: bool = False,
    exempt: Collection[TableName] = (),
    lock: bool = False,
) -> SideEffects:
    """Refuse the deletes of rows that stay referred to and, with `never_cascade`, all that would cascade.

    With `lock`, updated rows are locked before their children are read, so that they get no new ones.
    """
    check = _ReferenceCheck(workspace, snapshots, catalog, changes, refuse, never_cascade)
    if workspace.count(f"{changes.name} where {_DELETES}"):
        check.deletes(exempt)
    if updated := _updated_columns(workspace, changes):
        check.updates(updated, exempt, lock)
    cascades, watches = tuple(dict.fromkeys(check.cascades)), tuple(check.watches)
    return SideEffects(cascades, watches, check.has_locked_rows)


def _updated_columns(workspace: Workspace, changes: PendingChanges) -> list[str]:
    """Return the columns that some update changes, and that other rows could refer to."""
    table = changes.table
    referable = {name for index in table.indexes for name in index} | set(table.partition_columns)
    referable |= {name for key in table.referenced_by for name in sources_of(table, key.parent_columns)}
    names = [name for name in changes.written if name in referable]
    if not names:
        return []
    tests = ", ".join(f"bool_or({changes.sets([name])})" for name in names)
    [answers] = workspace.run(f"select {tests} from {changes.name} where {ACTION} = '{Action.UPDATE}'")
    return [name for name, is_updated in zip(names, answers, strict=True) if is_updated]


@dataclass
class _ReferenceCheck:
    workspace: Workspace
    snapshots: Snapshots
    catalog: Catalog
    changes: PendingChanges
    refuse: Refuse
    never_cascade: bool
    cascades: list[Cascade] = field(default_factory=list)
    watches: list[WatchedCascade] = field(default_factory=list)
    has_locked_rows: bool = False

    def deletes(self, exempt: Collection[TableName]) -> None:
        table, workspace = self.changes.table, self.workspace
        require_whole_rows(table)
        for inheritor in table.inheritors:
            self._note_cascade(
                cascade_to_inheritor(table, inheritor.name),
                f"{_DELETES} and {_is_in([inheritor.handle_prefix])}",
            )
        watches, assumed = hidden_cascades(self.snapshots.target, self.catalog, table, None)
        self.watches += watches
        for hidden in assumed:
            self._note_cascade(hidden.cascade, _DELETES)
        keys = [key for key in table.referenced_by if key.child not in exempt]
        cascading = [] if self.never_cascade else [key for key in delete_cascades(table) if key in keys]
        # Self-references come last: a child that is kept keeps its parent.
        restricting = sorted(
            (key for key in keys if key not in cascading), key=lambda k: k.child == table.name
        )
        for key in (*restricting, *cascading):
            self._find_referred(key, _DELETES)
            referred = f"select {ROW} from referred where leaver is null"
            if key.child == table.name:
                workspace.run(
                    f"insert into {NEEDS} select {ROW}, leaver, true from referred where leaver <> {ROW}"
                )
            cascade = cascade_to_children(key, is_update=False)
            if key in cascading:
                self._note_cascade(cascade, f"{ROW} in ({referred})")
            else:
                self._refuse_rows(
                    cascade, f"{ROW} in ({descendants(referred) if key.child == table.name else referred})"
                )

    def updates(self, updated: Sequence[str], exempt: Collection[TableName], lock: bool) -> None:
        """Restricting keys are left to the database, which refuses the row."""
        table = self.changes.table
        watches, assumed = hidden_cascades(self.snapshots.target, self.catalog, table, updated)
        self.watches += watches
        for hidden in assumed:
            self._note_cascade(hidden.cascade, self._updating(hidden.columns))
        for key in (key for key in update_cascades(table, updated) if key.child not in exempt):
            condition = self._updating(sources_of(table, key.parent_columns))
            if lock:
                self._lock(key.parent_columns, condition)
            self._find_referred(key, condition)
            # The cascade reaches even a child that this import is about to update itself.
            self._note_cascade(
                cascade_to_children(key, is_update=True), f"{ROW} in (select {ROW} from referred)"
            )

    def _updating(self, columns: Sequence[str]) -> str:
        return f"{ACTION} = '{Action.UPDATE}' and {self.changes.sets(columns)}"

    def _note_cascade(self, cascade: Cascade, condition: str) -> None:
        """Handle a cascade that the changes which meet the condition would set off."""
        if self.never_cascade:
            self._refuse_rows(cascade, condition)
        elif self.workspace.count(f"{self.changes.name} where {condition}"):
            self.cascades.append(cascade)

    def _refuse_rows(self, cascade: Cascade, condition: str) -> None:
        changes = self.changes
        shown = shown_values([old(changes.table, name) for name in changes.key or changes.identity] or ["''"])
        self.refuse(f"{changes.name} where {condition}", changes.key, cascade.reason, shown)

    def _lock(self, columns: Sequence[str], condition: str) -> None:
        table = self.changes.table
        probes = [
            Probe(table.column(name), table.column(name).equality, old(table, name)) for name in columns
        ]
        present = " and ".join(f"{probe.sql} is not null" for probe in probes)
        rows = f"(select * from {self.changes.name} where {condition} and {present})"
        self.workspace.drop(self.snapshots.fetch(table, columns, probes, rows, lock=True).name)
        self.has_locked_rows = True

    def _find_referred(self, key: ForeignKey, condition: str) -> None:
        """Create `referred`: each such change that a stored row refers to, with that row's own change."""
        table, changes, child = self.changes.table, self.changes, self.catalog.table(key.child)
        if key.handle_prefixes:
            condition += f" and {_is_in(key.handle_prefixes)}"
        parents = f"(select * from {changes.name} where {condition})"
        probes = [
            Probe(child.column(name), table.column(referenced).equality, old(table, referenced))
            for name, referenced in zip(key.columns, key.parent_columns, strict=True)
        ]
        is_own = key.child == table.name
        fetched = tuple(dict.fromkeys([*key.columns, *(changes.lasting_key if is_own else ())]))
        children = self.snapshots.fetch(child, fetched, probes, parents)
        equal = " and ".join(
            f"({match(f'parents.{probe.sql}')}) = ({match(f'children.{old(child, probe.column.name)}')})"
            for match, probe in zip(children.keys, probes, strict=True)
        )
        lets_go = changes.clears(key.columns) if is_own else "false"
        same_row = (
            changes.same_row("leaving", "children") if is_own else f"leaving.{HANDLE} = children.{HANDLE}"
        )
        self.workspace.create(
            "referred",
            f"""
            select distinct parents.{ROW}, leaving.{ROW} as leaver
            from {parents} as parents
            join {children.name} as children on {equal}
            left join (from {changes.name} where {lets_go}) as leaving on {same_row}
            """,
        )
        self.workspace.drop(children.name)


def _is_in(handle_prefixes: Sequence[str]) -> str:
    """Return SQL that is true for the rows of these partitions or inheritors."""
    return "(" + " or ".join(f"starts_with(hex({HANDLE}), '{prefix}')" for prefix in handle_prefixes) + ")"
