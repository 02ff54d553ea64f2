"""The last step of an import: pruning that has waited for the tables that refer to its rows."""

import shutil
from collections.abc import Sequence

from inlade.changes.absent_rows import RowsToPrune
from inlade.changes.change_set import ChangeSet, Subject
from inlade.changes.part_counts import counts_of
from inlade.formats.atomic_files import atomic_write
from inlade.loading.attempt import Attempt
from inlade.loading.bound_table import BoundTable
from inlade.loading.context import RunContext
from inlade.loading.guards.checks import Guards
from inlade.loading.import_context import ImportContext
from inlade.loading.prune import Pruner, Removal
from inlade.loading.transaction import Transaction
from inlade.mapping.large_cells import long_columns
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import storage_errors
from inlade.model.feeds import Layout
from inlade.model.frozen import frozen


@frozen
class SavedPrune:
    """A deferred pruning as a checkpoint stores it, so that another process can do it."""

    doomed: RowsToPrune  # the rows to prune; checkpoints store them under this name
    file: str  # within the run's folder
    subject: Subject
    layout: Layout


@frozen
class DeferredPrune:
    """Rows that passed the pruning guards when the import wrote, and are yet to be removed."""

    context: ImportContext
    bound: BoundTable
    removal: Removal

    @property
    def rows_to_delete(self) -> int:
        """Zero if the import prunes by setting columns."""
        definition = self.context.definition
        deletes = definition.prune and not (definition.prune.set or definition.history)
        return self.removal.rows.count if deletes else 0

    def apply(self, transaction: Transaction, is_apart: bool = False) -> None:
        """Make one attempt at removing the rows, up to COMMIT. `is_apart` says that it has its own job."""
        context, run, known = self.context, transaction.run, len(transaction.change_sets)
        self.bound.rebind_if_altered()
        assert self.bound.binding is not None
        context.tally.forget_pruning()
        self._adopt(transaction.earlier, is_apart)
        table = self.bound.binding.table
        with context.workspace(transaction, long_columns([table])) as (workspace, snapshots):
            binding, memory = self.bound.lock_for_writing(
                workspace, snapshots, transaction, self.bound.binding
            )

            def save_pruned() -> None:
                if context.tracker and memory and not run.dry_run:
                    context.tracker.note_pruning(transaction, binding.table, memory)

            attempt = Attempt(
                workspace=workspace,
                snapshots=snapshots,
                transaction=transaction,
                rejects=Rejects(workspace),
                binding=binding,
                subject=self.removal.subject,
                tally=context.tally,
                guards=Guards(context.definition, context.guard_settings, context.tally, None),
                save_pruned=save_pruned,
            )
            if transaction.parts and context.definition.hooks.on_changes:
                with context.tally.restored(), context.rehearsal(transaction):
                    Pruner(attempt).remove(self.removal)
            Pruner(attempt).remove(self.removal)
            save_pruned()
        context.report_changes(transaction, transaction.change_sets[known:])

    def _adopt(self, earlier: Sequence[ChangeSet], is_apart: bool) -> None:
        """Count the parts of this pruning that earlier attempts have committed."""
        tally = self.context.tally
        tally.counts["pruned"] += counts_of(earlier, tally.name, tally.table)["pruned"]
        if is_apart:  # else the load has counted the rest
            for level in tally.descendants.values():
                level.pruned_with_parent += counts_of(earlier, level.name, level.table)["pruned"]
            known = {change_set.folder for change_set in tally.change_sets}
            tally.change_sets += (change_set for change_set in earlier if change_set.folder not in known)

    def save(self, run: RunContext) -> SavedPrune:
        """Copy the rows into the run's folder, where another process can read them."""
        removal = self.removal
        copy = run.folder / removal.path.name
        if copy != removal.path:
            with storage_errors(), removal.path.open("rb") as rows, atomic_write(copy) as file:
                shutil.copyfileobj(rows, file)
        return SavedPrune(removal.rows, run.relative_path(copy), removal.subject, removal.layout)
