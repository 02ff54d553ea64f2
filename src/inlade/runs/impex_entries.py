"""A project's ImpEx import, which stands in a run wherever an import of one table does."""

from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from inlade.changes.store import ChangeSet
from inlade.loading import hooks
from inlade.loading.changing import guard_rejects
from inlade.loading.context import RunContext
from inlade.loading.database import Database
from inlade.loading.guards.checks import Guards, GuardSettings
from inlade.loading.importing import Import
from inlade.loading.positions import Bookmark, ImportState
from inlade.loading.suspending import Suspended
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.mapping.names import listed
from inlade.model.definitions import ImpexDefinition, ImportDefinition, Mode
from inlade.model.hooks import HookContext
from inlade.model.tables import TableName

if TYPE_CHECKING:
    from inlade.impex.running.script import Script
    from inlade.model.sources import FileFeed


class ImpexImport:
    """All its files are one script, with one tally for all tables."""

    is_first_pass = False
    has_rows_to_prune = False

    def __init__(
        self,
        definition: ImportDefinition,
        options: ImpexDefinition,
        database: Database,
        files: "FileFeed",
        guard_settings: GuardSettings,
    ) -> None:
        self.definition = definition
        self.hooks = definition.hooks
        self.database = database
        self.tally = Tally(definition.name, str(definition.table))
        self.script: Script | None = None  # None until the files have been read
        self.on_sets: Callable[[], None] = lambda: None
        self._options = options
        self._files = files
        self._guard_settings = guard_settings

    def find_table(self) -> None:
        """Only its files can name its tables, so this just reaches the database."""
        self.database.target.table_names()

    def check_headers(self) -> None:
        """A `before` hook may fetch the files, so with one they are read only in `write`."""
        for hook in filter(None, vars(self.hooks).values()):
            hooks.resolved(hook)
        if not self.hooks.before:
            self._compile()

    def foreseen(self) -> "Script | None":
        """The script, as far as it can be known before the import's turn."""
        from inlade.runs.impex_scripts import foreseen_script

        return self.script or foreseen_script(self._options, self.definition.read, self._files, self.database)

    def start(self) -> None:
        """Begin an attempt."""
        old = self.tally
        self.tally = Tally(old.name, old.table, old.started_at or datetime.now(UTC))

    def rebind_if_altered(self) -> None:
        """The script sees to that itself, before it locks."""

    def lock(self, transaction: Transaction) -> None:
        if self.script:
            with self.tally.timing("waiting"):
                self.script.lock(transaction)

    def write(self, transaction: Transaction, loaded_later: Collection[TableName]) -> None:
        """One attempt, up to COMMIT."""
        if (script := self.script) is None:
            hooks.call(self.hooks.before, replace(self._context(transaction.run), result=None))
            script = self._compile()
        self.lock(transaction)
        run, definition, counts = transaction.run, self.definition, self.tally.counts
        bookmark = Bookmark(run.shelf, self.database, definition.name, definition.table)
        guards = Guards(definition, self._guard_settings, self.tally, last := bookmark.read().baseline)
        guards.check_script(script.paths, Mode.APPEND if script.only_inserts else Mode.UPSERT, script.digest)
        if guards.is_repeat:
            return
        script.write(transaction, lambda _: self.tally)
        guard_rejects(definition, counts["read"], counts["rejected"])
        baseline = guards.check_lines(counts["read"], counts["rejected"], run.number)
        # Only `order` needs it, and a hot folder, so other files without a date or a number leave none.
        if baseline and (baseline.newest_files or baseline.arrived) and baseline != last and not run.dry_run:
            bookmark.move(transaction, ImportState(baseline=baseline), appends=False)

    def forget_writes(self) -> None:
        """They have been rolled back."""
        self.tally.forget_writes()

    def suspended(self, run: RunContext) -> Suspended:
        folders = (each.folder.relative_to(run.run_folder).as_posix() for each in self.tally.change_sets)
        return Suspended(self.tally.result(), tuple(folders))

    def take_up(self, run: RunContext, state: Suspended) -> None:
        """Go on from a COMMIT of another process."""
        self.tally = Tally.of(state.result)
        folders = (run.shelf.pull(run.run_folder / each) for each in state.change_sets)
        self.tally.change_sets = list(map(ChangeSet.open, folders))

    def prune(self, transaction: Transaction) -> None:
        """ImpEx removes rows only by its REMOVE lines."""

    def end_pruning(self) -> None:
        """There is none."""

    def call_after(self, run: RunContext) -> None:
        if not run.dry_run:
            hooks.call(self.hooks.after, self._context(run))

    def _compile(self) -> "Script":
        from inlade.runs.impex_scripts import script_of

        self.script = script_of(self._options, self.definition.read, self._files, self.database)
        if self.script.tables:
            self.tally.table = listed((str(table.name) for table in self.script.tables), most=3)
        return self.script

    def _context(self, run: RunContext) -> HookContext:
        return hooks.context_for(run, self.tally, self.database.connection.name)


AnyImport = Import | ImpexImport
