"""An incremental import's position: read under the table's lock, and moved on with its rows."""

from pathlib import Path

from inlade.errors import GuardError
from inlade.lake.versions import Lake
from inlade.loading.database import Database
from inlade.loading.feeds import Delivery
from inlade.loading.positions import Bookmark, Position, VersionName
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
        reads_other_files: bool,
    ) -> None:
        self._reads_other_files = reads_other_files
        self._home = home
        self._lake = lake
        self._database = database
        self._definition = definition
        self._read: list[Position | None] = []  # the last reading, if there was a table to read it for

    def position(self, table: Table | None) -> Position | None:
        """A table that is yet to be created has none, whatever an earlier one of its name had."""
        self._read = [self._bookmark(table).read()] if table else []
        return next(iter(self._read), None)

    def waiting(
        self, workspace: Workspace, rejects: Rejects, binding: Binding, prepared: Prepared
    ) -> Feed | None:
        assert prepared.delivery.rows is not None
        return waiting_rows(workspace, rejects, binding, prepared.sent, prepared.delivery.rows)

    def advance(
        self, transaction: Transaction, table: Table, delivery: Delivery, waiting: Feed | None
    ) -> list[str]:
        """Returns what the user should be told."""
        bookmark, warnings = self._bookmark(table), []
        position = current = bookmark.read()
        if self._read not in ([], [current]):  # the lock was lost with a connection
            raise GuardError("Another run of this import came between. Nothing was written. Run it again.")
        if delivery.reached:
            position = Position(VersionName.of(delivery.reached), self._keep(waiting) if waiting else None)
        elif self._reads_other_files and current and current.waiting:
            position = Position(current.applied)
            warnings.append(
                "The rows that were waiting for a parent will not be tried again, as they could overwrite "
                "this file's. --load full reads them anew."
            )
        if position != current:
            bookmark.move(transaction, position, self._definition.mode is Mode.APPEND)
        return warnings

    def _keep(self, rows: Feed) -> VersionName:
        with self._lake.drafting(
            f"waiting/{self._definition.name} in {self._database.target.address}"
        ) as draft:
            draft.write(rows)
            return VersionName.of(draft.publish())

    def _bookmark(self, table: Table) -> Bookmark:
        return Bookmark(self._home, self._database, self._definition.name, table.name)
