"""Reads an import's state before a load, and updates it in the transaction that writes the rows."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from inlade.errors import GuardError
from inlade.lake.run_files import RunFiles
from inlade.lake.versions import Lake
from inlade.loading.context import Database
from inlade.loading.feeds import Delivery
from inlade.loading.guards.baseline import Baseline
from inlade.loading.incremental.delivered_rows import DeliveredRecord
from inlade.loading.incremental.feed_changes import FeedChanges
from inlade.loading.incremental.positions import ImportState, StateRecord, state_of
from inlade.loading.incremental.pruned_rows import PrunedRecord, PrunedRowsTracker
from inlade.loading.prepare_step import Prepared
from inlade.loading.rejects.open_list import RejectList
from inlade.loading.rejects.open_rejects import OpenRejects
from inlade.loading.state_versions import Position, StateStore, VersionName
from inlade.loading.transaction import Transaction
from inlade.mapping.binding import Binding
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Snapshots
from inlade.mapping.workspace import Workspace
from inlade.model.definitions import ImportDefinition, Mode
from inlade.model.tables import Table

_Open = TypeVar("_Open", bound=OpenRejects)


@dataclass(kw_only=True, eq=False)
class StateTracker:
    run_files: RunFiles
    lake: Lake
    database: Database
    definition: ImportDefinition
    is_incremental: bool
    reads_other_files: bool
    project_names: Collection[str]
    # The last reading, if there was a table to read it for.
    _read: list[Position | None] = field(default_factory=list)

    def for_child(self, child: ImportDefinition) -> "StateTracker":
        """A child has no position or open rejects of its own."""
        return replace(self, definition=child, is_incremental=False, reads_other_files=False, _read=[])

    def state(self, table: Table | None) -> ImportState:
        return state_of(self.run_files, self.database, self.definition, table)

    def position(self, table: Table | None) -> Position | None:
        self._read = [self.state(table).position] if table else []
        return next(iter(self._read), None)

    def former(self, table: Table | None, feed: str) -> tuple[str, Baseline] | None:
        """For an append with no state, find one that has left the project and may be this one renamed."""
        if table is None or self.definition.mode is not Mode.APPEND:
            return None
        names = self._record(table, self.definition.name).appenders()
        gone = (name for name in reversed(names) if name not in self.project_names)
        candidates = [
            (name, baseline) for name in gone if (baseline := self._record(table, name).read().baseline)
        ]
        return max(candidates, key=lambda named: named[1].feed == feed, default=None)

    def open_rejects(self, workspace: Workspace, rejects: Rejects, prepared: Prepared) -> OpenRejects | None:
        build = partial(OpenRejects, workspace, rejects, sent=prepared.sent, unpivot=self.definition.unpivot)
        return self.open_rejects_by(build, prepared.delivery)

    def open_rejects_by(self, build: Callable[..., _Open], delivery: Delivery) -> _Open | None:
        """Return None if this load cannot affect the open rejects. Call `position` first."""
        position, mode = next(iter(self._read), None), self.definition.mode
        is_own_feed, listed = bool(self.is_incremental and delivery.reached), None
        if is_own_feed:
            listed = RejectList.of(self.lake, delivery.listed) if delivery.listed else None
        elif self.reads_other_files and position:
            listed = RejectList.named(self.lake, position.waiting)
        if not (is_own_feed or listed):
            return None
        return build(delivery=delivery, mode=mode, listed=listed, is_own_feed=is_own_feed)

    def pruned_rows_tracker(
        self, workspace: Workspace, snapshots: Snapshots, transaction: Transaction, binding: Binding
    ) -> PrunedRowsTracker | None:
        """Return None unless the import prunes by setting columns. The table must be locked."""
        if not self._prunes_softly:
            return None
        snapshots.target  # noqa: B018 - waits for a fetch in the background, which has the connection
        return PrunedRowsTracker(
            workspace, snapshots, self._store(transaction), binding, self.state(binding.table).pruned
        )

    def feed_changes(
        self, workspace: Workspace, snapshots: Snapshots, transaction: Transaction, binding: Binding
    ) -> FeedChanges | None:
        """Return None unless the import spares edits. An export is a person's edit, and not the sender's."""
        if not self.definition.spares_edits or binding.stamp_origin or not binding.key:
            return None
        snapshots.target  # noqa: B018 - waits for a fetch in the background, which has the connection
        record = self.state(binding.table).delivered
        return FeedChanges(workspace, snapshots, self._store(transaction), binding, record)

    def note_doubts(self, transaction: Transaction, table: Table, changes: FeedChanges) -> None:
        """Before a write in parts, record that the changed values may or may not have been delivered."""
        current = self.state(table)
        if current.delivered and (doubtful := changes.doubtful()) != current.delivered:
            self._store(transaction).keep(current.versions)
            record = self._record(table, self.definition.name)
            record.move(transaction, replace(current, delivered=doubtful), appends=False)

    def advance(
        self,
        transaction: Transaction,
        table: Table,
        delivery: Delivery,
        open_rejects: OpenRejects | None,
        memory: PrunedRowsTracker | None,
        next_baseline: Callable[[Baseline | None], Baseline | None],
        delivered: Callable[[], DeliveredRecord | None] | None,
    ) -> ImportState:
        """Record the state after this load, and return it. The table must be locked."""
        current, store = self.state(table), self._store(transaction)
        position = current.position
        if self._read not in ([], [position]):  # the lock was lost with a connection
            raise GuardError("Another run of this import came between. Nothing was written. Run it again.")
        baseline = next_baseline(current.baseline)
        store.keep(current.versions)
        if self.is_incremental and delivery.reached:
            applied = VersionName.of(delivery.reached)
            keeps_list = delivery.listed and (
                open_rejects or not delivery.drops_rejects or delivery.gone_files
            )
            position = replace(position, applied=applied) if position and keeps_list else Position(applied)
        if position and open_rejects and open_rejects.is_changed:
            position = Position(position.applied, *open_rejects.save(store))
        pruned = memory.save() if memory else current.pruned
        if baseline and not self._prunes_softly:  # so that a `set` that is added later restores no row
            pruned = pruned or PrunedRecord()
        # A load that overwrites everything leaves the record of deliveries out of date.
        last = current.delivered if self.definition.spares_edits else None
        state = ImportState(position, baseline, pruned, delivered() if delivered else last)
        record = self._record(table, self.definition.name)
        is_new_load = transaction.has_written and baseline is not current.baseline
        if is_new_load or state != record.read():
            appends = self.definition.mode is Mode.APPEND
            record.move(transaction, state, appends)
            if appends:
                record.note_appender(transaction)
        return state

    def note_pruning(self, transaction: Transaction, table: Table, memory: PrunedRowsTracker) -> None:
        """Record what the last phase of a run has pruned. The table must be locked."""
        current = self.state(table)
        self._store(transaction).keep(current.versions)
        if (pruned := memory.save()) != current.pruned:
            record = self._record(table, self.definition.name)
            record.move(transaction, replace(current, pruned=pruned), appends=False)

    @property
    def _prunes_softly(self) -> bool:
        return bool(self.definition.prune and self.definition.prune.set)

    def _store(self, transaction: Transaction) -> StateStore:
        return StateStore(transaction.run, self.lake, self.definition.name, self.database.target.address)

    def _record(self, table: Table, name: str) -> StateRecord:
        return StateRecord(self.run_files, self.database, name, table.name)
