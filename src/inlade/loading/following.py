"""An import's position and baseline: read before a load, and moved on with its rows."""

from collections.abc import Callable, Collection
from pathlib import Path

from inlade.errors import GuardError
from inlade.lake.versions import Lake
from inlade.loading.database import Database
from inlade.loading.feeds import Delivery
from inlade.loading.guards.baseline import Baseline
from inlade.loading.positions import Bookmark, ImportState, Position, VersionName
from inlade.loading.preparing import Prepared
from inlade.loading.transaction import Transaction
from inlade.loading.waiting import waiting_rows
from inlade.mapping.binding import Binding
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import Workspace
from inlade.model.definitions import ImportDefinition, Mode
from inlade.model.feeds import Feed
from inlade.model.tables import Table


class Follower:
    def __init__(
        self,
        home: Path,
        lake: Lake,
        database: Database,
        definition: ImportDefinition,
        is_incremental: bool,
        reads_other_files: bool,
        project_names: Collection[str],
    ) -> None:
        self.is_incremental = is_incremental
        self._reads_other_files = reads_other_files
        self._project_names = project_names
        self._home = home
        self._lake = lake
        self._database = database
        self._definition = definition
        self._read: list[Position | None] = []  # the last reading, if there was a table to read it for

    def state(self, table: Table | None) -> ImportState:
        """A table that is yet to be created has none, whatever an earlier one of its name had."""
        names = filter(None, (self._definition.name, self._definition.renamed_from)) if table else ()
        states = (self._bookmark(table, name).read() for name in names if table)
        return next((state for state in states if state != ImportState()), ImportState())

    def position(self, table: Table | None) -> Position | None:
        self._read = [self.state(table).position] if table else []
        return next(iter(self._read), None)

    def former(self, table: Table | None, feed: str) -> tuple[str, Baseline] | None:
        """For an append that has no state: one that has left the project, and may be this one renamed."""
        if table is None or self._definition.mode is not Mode.APPEND:
            return None
        names = self._bookmark(table, self._definition.name).appenders()
        gone = (name for name in reversed(names) if name not in self._project_names)
        found = [(name, own) for name in gone if (own := self._bookmark(table, name).read().baseline)]
        return max(found, key=lambda named: named[1].feed == feed, default=None)

    def waiting(
        self, workspace: Workspace, rejects: Rejects, binding: Binding, prepared: Prepared
    ) -> Feed | None:
        assert prepared.delivery.rows is not None
        return waiting_rows(workspace, rejects, binding, prepared.sent, prepared.delivery.rows)

    def advance(
        self,
        transaction: Transaction,
        table: Table,
        delivery: Delivery,
        waiting: Feed | None,
        next_baseline: Callable[[Baseline | None], Baseline | None],
    ) -> list[str]:
        """With the table locked. Returns what the user should be told."""
        current, warnings = self.state(table), []
        position = current.position
        if self._read not in ([], [position]):  # the lock was lost with a connection
            raise GuardError("Another run of this import came between. Nothing was written. Run it again.")
        baseline = next_baseline(current.baseline)
        if self.is_incremental and delivery.reached:
            position = Position(VersionName.of(delivery.reached), self._keep(waiting) if waiting else None)
        elif self._reads_other_files and position and position.waiting:
            position = Position(position.applied)
            warnings.append(
                "The rows that were waiting for a parent will not be tried again, as they could overwrite "
                "this file's. --load full reads them anew."
            )
        state, bookmark = ImportState(position, baseline), self._bookmark(table, self._definition.name)
        is_new_load = transaction.has_written and baseline is not current.baseline
        if is_new_load or state != bookmark.read():
            appends = self._definition.mode is Mode.APPEND
            bookmark.move(transaction, state, appends)
            if appends:
                bookmark.note_appender(transaction)
        return warnings

    def _keep(self, rows: Feed) -> VersionName:
        with self._lake.drafting(
            f"waiting/{self._definition.name} in {self._database.target.address}"
        ) as draft:
            draft.write(rows)
            return VersionName.of(draft.publish())

    def _bookmark(self, table: Table, name: str) -> Bookmark:
        return Bookmark(self._home, self._database, name, table.name)
