"""Finds the changes that no longer hold, as other sessions have had the table since they were planned.

On most databases a handle shows that its own row has changed. This looks for what a handle cannot show.
"""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.changes.cascades import update_cascades
from inlade.changes.pending import ACTION, CYCLE, Action, PendingChanges, new
from inlade.changes.referenced_rows import check_references, could_cascade
from inlade.loading.attempt import Attempt
from inlade.mapping.equality import is_marker
from inlade.mapping.snapshots import Probe, old
from inlade.model.feeds import ROW
from inlade.model.frozen import frozen
from inlade.targets.protocol import HANDLE, HasBareHandles

_CHECKED = "checked_again"


@frozen
class StaleRows:
    attempt: Attempt
    changes: PendingChanges
    planned_in: int  # `Transaction.part`, when the stored rows were read
    may_cascade: bool  # the change set already says that it does

    def among(self, chunk: pa.Table) -> set[int]:
        """Return the ROW of each such change. What this finds sound stays so until the part commits."""
        actions = set(map(Action, pc.unique(chunk[ACTION]).to_pylist()))
        stale = self._newly_referred(chunk, actions)
        if self.attempt.transaction.part == self.planned_in:
            return stale
        if actions - {Action.INSERT}:
            stale |= self._changed(chunk.filter(pc.not_equal(chunk[ACTION], str(Action.INSERT))))
        binding = self.attempt.binding
        if Action.INSERT in actions and binding.key and (binding.period or not binding.key_is_unique):
            stale |= self._with_taken_keys(chunk)
        return stale

    def _changed(self, rows: pa.Table) -> set[int]:
        target, table = self.attempt.transaction.target, self.changes.table
        if not isinstance(target, HasBareHandles) or not target.others_have_written():
            return set()
        stored = target.rows_of(table, self.changes.fetched, rows[HANDLE].combine_chunks())
        is_same = stored[HANDLE].is_valid()
        for name in self.changes.fetched:
            now, then = stored[name], rows[old(table, name)]
            is_equal = pc.coalesce(pc.equal(now, then), pc.and_(now.is_null(), then.is_null()))
            is_same = pc.and_(is_same, is_equal)
        return set(rows[ROW].filter(pc.invert(is_same)).to_pylist())

    def _with_taken_keys(self, chunk: pa.Table) -> set[int]:
        """No index would refuse these, but other writers are kept out until the part commits."""
        workspace, table = self.attempt.workspace, self.changes.table
        probes = [
            Probe(part.column, part.equality, new(table, part.column.name))
            for part in self.attempt.binding.key
        ]
        conditions = [f"not coalesce({is_marker(probe.sql)}, false)" for probe in probes]
        conditions.append(f"{ACTION} = '{Action.INSERT}'")
        if self.changes.in_cycles:  # where a period ends, its handle stands for the key
            conditions.append(
                f"{CYCLE} not in (select {CYCLE} from batch where {ACTION} <> '{Action.INSERT}')"
            )
        workspace.using(
            chunk, f"create or replace table {_CHECKED} as from batch where {' and '.join(conditions)}"
        )
        stored = self.attempt.snapshots.fetch(table, self.attempt.binding.key_columns, probes, _CHECKED)
        same = " and ".join(
            f"({key(probe.sql)}) is not distinct from ({key(f'stored.{old(table, probe.column.name)}')})"
            for key, probe in zip(stored.keys, probes, strict=True)
        )
        taken = workspace.run(f"select {ROW} from {_CHECKED} semi join {stored.name} as stored on {same}")
        workspace.drop(stored.name)
        return {row for (row,) in taken}

    def _newly_referred(self, chunk: pa.Table, actions: set[Action]) -> set[int]:
        """A row may have got a child, which a write would take along unnoticed."""
        workspace, changes, table = self.attempt.workspace, self.changes, self.changes.table
        deletes = Action.DELETE in actions and could_cascade(table)
        updates = Action.UPDATE in actions and update_cascades(table, changes.written)
        if self.may_cascade or not (deletes or updates):
            return set()
        workspace.using(chunk, f"create or replace table {_CHECKED} as from batch")
        if deletes:
            columns = [table.column(name) for name in changes.identity if name in changes.fetched]
            probes = [Probe(column, column.equality, old(table, column.name)) for column in columns]
            names = [column.name for column in columns]
            workspace.drop(self.attempt.snapshots.fetch(table, names, probes, _CHECKED, lock=True).name)
        referred: set[int] = set()

        def note(rows: str, columns: Sequence[str], reason: str, value: str) -> None:
            referred.update(row for (row,) in workspace.run(f"select {ROW} from {rows}"))

        written = tuple(name for name in changes.written if new(table, name) in chunk.column_names)
        checked = replace(changes, name=_CHECKED, written=written)
        catalog = self.attempt.transaction.database.catalog
        check_references(
            workspace, self.attempt.snapshots, catalog, checked, note, never_cascade=True, lock=True
        )
        return referred
