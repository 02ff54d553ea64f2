"""An ImpEx import, with or without a project, which stands in a run wherever an import of one table does."""

from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from inlade.changes.change_set import ChangeSet
from inlade.loading import hooks
from inlade.loading.change_table import guard_rejects
from inlade.loading.checkpoint import Suspended
from inlade.loading.context import Database, RunContext
from inlade.loading.guards.checks import Guards, GuardSettings
from inlade.loading.pipeline import Import
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.model.definitions import ImportDefinition, Mode
from inlade.model.hooks import HookContext
from inlade.model.tables import TableName

if TYPE_CHECKING:
    from inlade.impex.interpreter.script import Script


class ImpexImport:
    """All its files are one script. Guards and hooks see its totals, and a run reports each of its tables."""

    is_first_pass = False
    has_rows_to_prune = False

    def __init__(
        self,
        definition: ImportDefinition,
        database: Database,
        read_script: Callable[[], "Script"],
        guard_settings: GuardSettings,
        is_in_project: bool = True,
    ) -> None:
        """Outside a project, each result is named after its table, and no baseline is kept."""
        self.definition = definition
        self.hooks = definition.hooks
        self.database = database
        self.tally = Tally(definition.name, str(definition.table))
        self.on_sets: Callable[[], None] = lambda: None
        self._script: Script | None = None  # None until the files have been read
        self._read_script = read_script
        self._guard_settings = guard_settings
        self._is_in_project = is_in_project

    def find_table(self) -> None:
        """Only its files can name its tables, so this just reaches the database."""
        self.database.target.table_names()

    def check_headers(self) -> None:
        """A `before` hook may fetch the files, so with one they are read only in `write`."""
        for hook in filter(None, vars(self.hooks).values()):
            hooks.resolved(hook)
        if not self.hooks.before:
            self._compile()

    def start(self) -> None:
        """Begin an attempt."""
        old = self.tally
        self.tally = Tally(old.name, old.table, old.started_at or datetime.now(UTC))
        self._begin_tables()

    def rebind_if_altered(self) -> None:
        """The script sees to that itself, before it locks."""

    def lock(self, transaction: Transaction) -> None:
        if self._script:
            with self.tally.timing("waiting"):
                self._script.lock(transaction)

    def write(self, transaction: Transaction, loaded_later: Collection[TableName]) -> None:
        """One attempt, up to COMMIT."""
        from inlade.loading.incremental.positions import (  # `inlade load` is spared these
            ImportState,
            StateRecord,
        )

        if (script := self._script) is None:
            hooks.call(self.hooks.before, replace(self._context(transaction.run), result=None))
            script = self._compile()
        self.lock(transaction)
        run, definition, tally = transaction.run, self.definition, self.tally
        bookmark = StateRecord(run.run_files, self.database, definition.name, definition.table)
        last = bookmark.read().baseline if self._is_in_project else None
        guards = Guards(definition, self._guard_settings, tally, last)
        guards.check_script(script.paths, Mode.APPEND if script.only_inserts else Mode.UPSERT, script.digest)
        if guards.is_repeat:
            return
        known = len(transaction.change_sets)
        try:
            script.write(transaction, lambda table: tally.tables[str(table.name)], definition.rejects_file)
        finally:
            tally.add_up()
        tally.add_change_sets(transaction.change_sets[known:])
        guard_rejects(definition, tally.counts["read"], tally.counts["rejected"])
        baseline = guards.check_lines(tally.counts["read"], tally.counts["rejected"], run.number)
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
        folders = (run.run_files.pull(run.run_folder / each) for each in state.change_sets)
        self.tally.change_sets = list(map(ChangeSet.open, folders))

    def prune(self, transaction: Transaction) -> None:
        """ImpEx removes rows only by its REMOVE lines."""

    def end_pruning(self) -> None:
        """There is none."""

    def call_after(self, run: RunContext) -> None:
        if not run.dry_run:
            hooks.call(self.hooks.after, self._context(run))

    def _compile(self) -> "Script":
        self._script = self._read_script()
        self._begin_tables()
        return self._script

    def _begin_tables(self) -> None:
        tables = [str(table.name) for table in self._script.tables] if self._script else []
        name = self.definition.name
        self.tally.tables = {table: Tally(name if self._is_in_project else table, table) for table in tables}
        self.tally.add_up()

    def _context(self, run: RunContext) -> HookContext:
        return hooks.context_for(run, self.tally, self.database.connection.name)


AnyImport = Import | ImpexImport
