"""Lets a job run an ImpEx script, with or without a project, as it runs an import of one table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from inlade.loading import hooks
from inlade.loading.context import Database
from inlade.loading.guards.baseline import GuardSettings
from inlade.loading.guards.checks import Guards
from inlade.loading.incremental.positions import ImportState, StateRecord
from inlade.loading.pipeline import WriteOptions
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.loading.write_step import guard_rejects
from inlade.model.definitions import ImportDefinition, Mode

if TYPE_CHECKING:
    from inlade.impex.interpreter.script import Script


@dataclass(kw_only=True, eq=False)
class ImpexImport:
    """Runs all its files as one script. Guards and hooks see the totals, and a run reports each table."""

    definition: ImportDefinition
    database: Database
    read_script: Callable[[], "Script"]
    guard_settings: GuardSettings
    is_in_project: bool = True  # if false, each result is named after its table, and no baseline is kept

    def __post_init__(self) -> None:
        self.tally = Tally(self.definition.name, str(self.definition.table))
        self._script: Script | None = None  # None until the files have been read
        self._is_checked = False

    def check(self) -> None:
        """A `before` hook may fetch the files, so with one they are read only in `write`."""
        if self._is_checked:
            return
        self.database.target.table_names()  # only the files name its tables, so just reach the database
        hooks.resolve_all(self.definition.hooks)
        if not self.definition.hooks.before:
            self._compile()
        self._is_checked = True

    def lock(self, transaction: Transaction) -> None:
        if self._script:
            with self.tally.timing("waiting"):
                self._script.lock(transaction)

    def write(self, transaction: Transaction, options: WriteOptions) -> None:
        """ImpEx removes rows only by its REMOVE lines, so it never leaves any to prune."""
        run, definition, tally = transaction.run, self.definition, self.tally
        self.check()
        tally.restart()
        self._begin_tables()
        options.on_progress()
        if (script := self._script) is None:
            connection = self.database.connection.name
            hooks.call(definition.hooks.before, hooks.context_for(run, tally, connection, with_result=False))
            script = self._compile()
        self.lock(transaction)
        record = StateRecord(run.run_files, self.database, definition.name, definition.table)
        last = record.read().baseline if self.is_in_project else None
        guards = Guards(definition, self.guard_settings, tally, last)
        guards.check_script(script.paths, Mode.APPEND if script.only_inserts else Mode.UPSERT, script.digest)
        if guards.is_repeat:
            return
        known = len(transaction.change_sets)
        try:
            script.write(transaction, lambda table: tally.tables[str(table.name)], definition.rejects_file)
        finally:
            tally.add_up()
        tally.add_change_sets(transaction.change_sets[known:])
        tally.name_codes(self.database.catalog)
        guard_rejects(definition, tally.counts["read"], tally.counts["rejected"])
        baseline = guards.check_lines(tally.counts["read"], tally.counts["rejected"], run.number)
        # Only the guard `order` and hot folders need a baseline, so undated, unnumbered files leave none.
        if baseline and (baseline.newest_files or baseline.arrived) and baseline != last and not run.dry_run:
            record.move(transaction, ImportState(baseline=baseline), appends=False)

    def _compile(self) -> "Script":
        self._script = self.read_script()
        self._begin_tables()
        return self._script

    def _begin_tables(self) -> None:
        tables = [str(table.name) for table in self._script.tables] if self._script else []
        name = self.definition.name
        self.tally.tables = {table: Tally(name if self.is_in_project else table, table) for table in tables}
        self.tally.add_up()
