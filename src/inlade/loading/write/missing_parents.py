"""Creates the parent rows that look-ups did not find, for the changes that need them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from inlade.changes.change_set import Subject
from inlade.changes.constraints import Constraints
from inlade.changes.find_changes import Plan
from inlade.changes.pending import ACTION, Action, PendingChanges, new
from inlade.loading.attempt import Attempt
from inlade.loading.write.apply import ApplyOptions, apply
from inlade.loading.write.missing_nodes import MissingNodes
from inlade.loading.write.pending_ids import PendingIds
from inlade.mapping.binding import Lookup, SequenceValue, Value
from inlade.mapping.lookups import PARENT_TO_CREATE
from inlade.mapping.mapper import LIVE
from inlade.mapping.workspace import literal
from inlade.model.definitions import IfUnknown
from inlade.model.feeds import LINE, ROW
from inlade.model.tables import Table, TableName
from inlade.targets.protocol import HANDLE


def pending_ids_for(table: Table, values: dict[str, Value]) -> PendingIds:
    return PendingIds(
        table,
        references={name: value.returns.name for name, value in values.items() if isinstance(value, Lookup)},
        sequences={
            name: value.sequence for name, value in values.items() if isinstance(value, SequenceValue)
        },
    )


def references_of(values: dict[str, Value]) -> dict[str, tuple[TableName, str]]:
    """Return the table and column whose value each look-up gives, by the column that it fills."""
    lookups = {name: value for name, value in values.items() if isinstance(value, Lookup)}
    return {name: (lookup.parent.name, lookup.returns.name) for name, lookup in lookups.items()}


class ParentCreator:
    def __init__(self, attempt: Attempt) -> None:
        self._workspace = attempt.workspace
        self._snapshots = attempt.snapshots
        self._transaction = attempt.transaction
        self._binding = binding = attempt.binding
        self._subject = attempt.subject
        self._lookups = [lookup for lookup in binding.lookups if lookup.if_unknown is IfUnknown.CREATE]
        self.created: Counter[TableName] = Counter()
        self._rounds = 0
        self._collided: set[str] = set()  # stand-ins
        self._lock_trees()

    def _lock_trees(self) -> None:
        """Take turns with other loads before a tree is read, as no unique index keeps its top rows apart."""
        for lookup in self._lookups:
            if lookup.tree:
                _ = self._snapshots.target  # waits until the connection is free
                self._transaction.lock(lookup.parent)

    def create(self, plan: Plan, pending_ids: PendingIds) -> None:
        """Write the parents, and note in `pending_ids` what became of each."""
        if not self._lookups:
            return
        workspace, changes = self._workspace, plan.changes
        workspace.run("create or replace table wanted (stand_in varchar)")
        for name in set(pending_ids.references) & set(changes.written):
            self._want(new(changes.table, name), changes.name)
        # From the outermost inward, as only a parent that is wanted needs parents of its own.
        for lookup in reversed(self._lookups):
            if nodes := self._nodes_of(lookup):
                nodes.gather(plan.resolved.steps[lookup], _values_of(lookup))
            else:
                self._gather(lookup, plan.resolved.view)
            for name in _columns_of(lookup):
                self._want(new(lookup.parent, name), _rows_of(lookup))
        self._rounds += 1
        for lookup in self._lookups:
            self._write(lookup, pending_ids)

    def _nodes_of(self, lookup: Lookup) -> MissingNodes | None:
        if lookup.tree is None:
            return None
        return MissingNodes(self._workspace, self._binding, lookup, lookup.tree, _rows_of(lookup))

    def _gather(self, lookup: Lookup, rows: str) -> None:
        values = _values_of(lookup)
        cells = "".join(f", {value.slot} as {new(lookup.parent, name)}" for name, value in values.items())
        self._workspace.create(
            _rows_of(lookup),
            f"""
            select distinct on ({lookup.slot}) {lookup.slot} as stand_in, {ROW}, {LINE},
                   {literal(str(lookup.parent.name))} as label,
                   '{Action.INSERT}' as {ACTION}, null::bigint as {HANDLE} {cells}
            from {rows} where {LIVE} and {lookup.slot} in (from wanted)
            order by {lookup.slot}, {ROW}
            """,
        )

    def _want(self, value: str, rows: str) -> None:
        self._workspace.run(f"""
            insert into wanted select distinct {value} from {rows}
            where starts_with({value}, {literal(PARENT_TO_CREATE)})
        """)

    def _write(self, lookup: Lookup, shared: PendingIds) -> None:
        workspace, parent, nodes = self._workspace, lookup.parent, self._nodes_of(lookup)
        key = tuple(part.column.name for part in lookup.by) + ((nodes.tree.parent.name,) if nodes else ())
        changes = PendingChanges(_rows_of(lookup), parent, key, (), _columns_of(lookup))
        # Another look-up of the same table may have created some of them.
        workspace.run(f"delete from {changes.name} where stand_in not in (from wanted)")
        if not workspace.count(changes.name):
            return
        self._transaction.lock(parent)

        def refuse(rows: str, columns: Sequence[str], reason: str, value: str) -> None:
            refused = f"{changes.name} where {ROW} in (select {ROW} from {rows})"
            for stand_in, label in workspace.run(f"select stand_in, label from {refused}"):
                shared.failed.setdefault(stand_in, _failure(label, f"{', '.join(columns)} {reason}"))
            workspace.run(f"delete from {refused}")

        for stand_in, label, reason in nodes.fill(self._snapshots.target) if nodes else ():
            shared.failed.setdefault(stand_in, _failure(label, reason))
        constraints = Constraints(workspace, self._snapshots, changes, refuse)
        constraints.check_values([])
        if nodes:
            nodes.drop_unusable(shared.failed)
            # Two branches may want one slug.
            constraints.check_unique_keys([one for one in parent.unique_keys if set(key) <= set(one.columns)])
            nodes.drop_unusable(shared.failed)
        workspace.run(f"delete from wanted where stand_in in (select stand_in from {changes.name})")
        for rows in nodes.levels() if nodes else [changes.name]:
            self._insert(lookup, replace(changes, name=rows), shared)

    def _insert(self, lookup: Lookup, changes: PendingChanges, shared: PendingIds) -> None:
        parent = lookup.parent
        found = self._workspace.run(f"select {ROW}, stand_in, label from {changes.name}")
        rows = {row: (stand_in, label) for row, stand_in, label in found}
        pending_ids = pending_ids_for(parent, _values_of(lookup))
        above = {lookup.tree.parent.name: lookup.tree.id.name} if lookup.tree else {}
        pending_ids = replace(
            pending_ids,
            references={**pending_ids.references, **above},
            known=shared.known,
            failed=shared.failed,
        )
        returned = {other.returns.name for other in self._lookups if other.parent.name == parent.name}
        returned.update(above.values())
        for row, (stand_in, _) in rows.items():
            pending_ids.provided_by[row] = [(stand_in, name) for name in returned]
        subject = Subject(self._subject.name, parent.name, files=self._subject.files)
        most_refusals = self._binding.definition.max_refusals
        how = ApplyOptions(
            subject,
            most_refusals,
            pending_ids=pending_ids,
            expects_races=self._rounds == 1,
            references=references_of(_values_of(lookup))
            | {name: (parent.name, referenced) for name, referenced in above.items()},
            creates_parents=True,
        )
        applied = apply(self._workspace, self._transaction, changes, how)
        self.created[parent.name] += applied.counts[Action.INSERT]
        for refusal in applied.refusals:
            stand_in, label = rows[refusal.row]
            if refusal.collision and stand_in not in self._collided:
                self._collided.add(stand_in)  # it may be a race, so its rows are compared again
            elif refusal.column in above and refusal.reason.startswith(f"its {parent.name} "):
                shared.failed[stand_in] = refusal.reason  # of an ancestor
            else:
                shared.failed[stand_in] = _failure(label, refusal.reason)


def _failure(label: str, reason: str) -> str:
    return f"its {label} cannot be created: {reason}"


def _rows_of(lookup: Lookup) -> str:
    return f"parents_of_{lookup.slot}"


def _columns_of(lookup: Lookup) -> tuple[str, ...]:
    return (*_values_of(lookup), *((lookup.tree.parent.name, *lookup.tree.fill) if lookup.tree else ()))


def _values_of(lookup: Lookup) -> dict[str, Value]:
    return {**lookup.on_create, **{part.column.name: part.value for part in lookup.by}}
