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


class ParentCreator:
    def __init__(self, attempt: Attempt) -> None:
        self._workspace = attempt.workspace
        self._snapshots = attempt.snapshots
        self._transaction = attempt.transaction
        self._binding = binding = attempt.binding
        self._subject = attempt.subject
        self._lookups = [lookup for lookup in binding.lookups if lookup.if_unknown is IfUnknown.CREATE]
        self.created: Counter[TableName] = Counter()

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
            values = _values_of(lookup)
            cells = "".join(f", {value.slot} as {new(lookup.parent, name)}" for name, value in values.items())
            workspace.create(
                f"parents_of_{lookup.slot}",
                f"""
                select distinct on ({lookup.slot}) {lookup.slot} as stand_in, {ROW}, {LINE},
                       '{Action.INSERT}' as {ACTION}, null::bigint as {HANDLE} {cells}
                from {plan.resolved.view} where {LIVE} and {lookup.slot} in (from wanted)
                order by {lookup.slot}, {ROW}
                """,
            )
            for name in values:
                self._want(new(lookup.parent, name), f"parents_of_{lookup.slot}")
        for lookup in self._lookups:
            self._write(lookup, pending_ids)

    def _want(self, value: str, rows: str) -> None:
        self._workspace.run(f"""
            insert into wanted select distinct {value} from {rows}
            where starts_with({value}, {literal(PARENT_TO_CREATE)})
        """)

    def _write(self, lookup: Lookup, shared: PendingIds) -> None:
        workspace, parent, values = self._workspace, lookup.parent, _values_of(lookup)
        key = tuple(part.column.name for part in lookup.by)
        changes = PendingChanges(f"parents_of_{lookup.slot}", parent, key, (), tuple(values))
        # Another look-up of the same table may have created some of them.
        workspace.run(f"delete from {changes.name} where stand_in not in (from wanted)")
        workspace.run(f"delete from wanted where stand_in in (select stand_in from {changes.name})")
        stand_ins = dict(workspace.run(f"select {ROW}, stand_in from {changes.name}"))
        if not stand_ins:
            return
        self._transaction.lock(parent)
        pending_ids = replace(pending_ids_for(parent, values), known=shared.known, failed=shared.failed)
        returned = {other.returns.name for other in self._lookups if other.parent.name == parent.name}
        pending_ids.provided_by.update(
            {row: [(text, name) for name in returned] for row, text in stand_ins.items()}
        )

        def give_up(row: int, reason: str) -> None:
            shared.failed[stand_ins[row]] = f"its {parent.name} cannot be created: {reason}"

        def refuse(rows: str, columns: Sequence[str], reason: str, value: str) -> None:
            for (row,) in workspace.run(f"select {ROW} from {rows}"):
                give_up(row, f"{', '.join(columns)} {reason}")
            workspace.run(f"delete from {changes.name} where {ROW} in (select {ROW} from {rows})")

        Constraints(workspace, self._snapshots, changes, refuse).check_values([])
        subject = Subject(self._subject.name, parent.name, files=self._subject.files)
        how = ApplyOptions(
            subject, self._binding.definition.max_refusals, pending_ids=pending_ids, expects_races=True
        )
        applied = apply(workspace, self._transaction, changes, how)
        self.created[parent.name] += applied.counts[Action.INSERT]
        for refusal in applied.refusals:
            give_up(refusal.row, refusal.reason)


def _values_of(lookup: Lookup) -> dict[str, Value]:
    return {**lookup.on_create, **{part.column.name: part.value for part in lookup.by}}
