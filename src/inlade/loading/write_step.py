"""The write step of an import: map the prepared rows, prune and merge in order, and report the rejects."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from inlade.changes.change_set import ChangeSet, Subject
from inlade.changes.find_changes import Planner
from inlade.errors import GuardError
from inlade.loading import hooks
from inlade.loading.attempt import Attempt
from inlade.loading.bound_table import BoundTable
from inlade.loading.committed_rows import APPENDED, feed_digest, find_appended
from inlade.loading.deferred_prune import DeferredPrune
from inlade.loading.guards.checks import Guards
from inlade.loading.import_context import ImportContext
from inlade.loading.padded_keys import guard_padded_keys
from inlade.loading.prepare_step import Prepared
from inlade.loading.prune import Pruner, Removal
from inlade.loading.rejects.feed_rejects import save_feed_rejects
from inlade.loading.rejects.report import (
    column_spellings,
    commonest_reasons,
    rejects_for_hook,
    suspected_totals,
)
from inlade.loading.superseded_rows import withdraw_mended
from inlade.loading.transaction import StartOver, Transaction
from inlade.loading.write.merge import Merger, MergeSteps
from inlade.mapping.binding import Binding, Input
from inlade.mapping.casts import Spelling
from inlade.mapping.mapped import MAPPED, map_rows, respell
from inlade.mapping.mapper import OWN_STAMP
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Snapshots
from inlade.mapping.workspace import Workspace
from inlade.messages import advice
from inlade.model.definitions import ImportDefinition, Mode, NewColumns
from inlade.model.feeds import ROW
from inlade.model.frozen import frozen
from inlade.model.hooks import RejectedRow
from inlade.model.tables import TableName

if TYPE_CHECKING:
    from inlade.loading.incremental.pruned_rows import PrunedRowsTracker
    from inlade.loading.partitions.sets import ImportSets
    from inlade.loading.rejects.open_rejects import OpenRejects
    from inlade.loading.spared_edits import SaveDelivered
    from inlade.mapping.early_mapper import EarlyMapper


@frozen
class MergeCallbacks:
    """What is done between the steps of pruning and merging."""

    guard: Callable[[], None]  # called whenever more rejects are known, and may stop the import
    # For a level of documents:
    write_children: Callable[[], None] = lambda: None
    children_may_move: bool = False  # to another parent
    on_kept: Callable[[str], None] | None = None  # see `Pruner`
    find_held: Callable[[], str | None] = lambda: None  # see `Pruner.spare`


@dataclass(kw_only=True)
class RowWriter:
    """Serves one attempt: call either `write`, or only `map`."""

    context: ImportContext
    bound: BoundTable
    transaction: Transaction
    workspace: Workspace
    snapshots: Snapshots
    guards: Guards
    prepared: Prepared
    sharing: "ImportSets | None" = None
    early: "EarlyMapper | None" = None
    first_pass: Sequence[ChangeSet] = ()

    def __post_init__(self) -> None:
        self.rejects = Rejects(self.workspace)
        self.spellings: dict[Input, Spelling] = {}
        # `write` leaves these for the import's state.
        self.memory: PrunedRowsTracker | None = None
        self.open_rejects: OpenRejects | None = None
        self.save_delivered: SaveDelivered | None = None
        self.is_rehearsed = False
        self.removal: tuple[Removal, bool] | None = None  # the last, and whether it came before the merge
        self.count_known: Callable[[], int] = lambda: 0  # the rejects that an earlier run has had too

    def write(self, loaded_later: Collection[TableName]) -> DeferredPrune | None:
        """If tables are loaded later, the rows to prune are only found and checked."""
        context, prepared = self.context, self.prepared
        context.tally.counts["read"] = prepared.sent.rows - prepared.key_rows
        if context.tracker:
            self.open_rejects = context.tracker.open_rejects(self.workspace, self.rejects, prepared)
        if self.open_rejects:
            self.count_known = self.open_rejects.count_known
        try:
            deferred = self._change_table(loaded_later)
        except GuardError as error:
            self.name_headers()
            self._report_rejects(error.guard)
            raise
        self.name_headers()
        if self.open_rejects:
            spellings = column_spellings(self.spellings, context.definition.read)
            binding = self.bound.binding if prepared.has_any_row else None
            context.tally.warn(*self.open_rejects.settle(binding, spellings, self.transaction.run.number))
        self._suggest_children()
        self._report_rejects()
        return deferred

    def _suggest_children(self) -> None:
        """Call this after the write, when nothing else uses the connection."""
        binding, context = self.bound.binding, self.context
        if not (binding and binding.unknown_headers and binding.table.referenced_by):
            return
        is_flat = binding.layout.textual and not binding.layout.is_sparse
        if context.definition.new_columns is NewColumns.WARN and not is_flat:
            from inlade.mapping.child_tables import child_hints

            batches = self.prepared.rows.batches(binding.unknown_headers)
            context.tally.warn(*child_hints(binding, batches, context.database.catalog))

    def map(self, may_prune: bool) -> Attempt:
        """Cast the rows into the workspace, and then lock the table."""
        definition, tally = self.context.definition, self.context.tally
        workspace, prepared, rows = self.workspace, self.prepared, self.prepared.rows
        binding = replace(
            self.bound.bind_to_rows(workspace, self.transaction, self.guards, prepared),
            boundaries=prepared.boundaries,
            files=prepared.sent.file_starts(prepared.delivery.origin),
            totals=tuple(row.cells for row in prepared.delivery.skipped if row.kind == "totals"),
        )
        tally.warn(*binding.warnings)
        if definition.prune and may_prune:
            prepared.require_known_keys(binding)
        with tally.timing("mapping"):
            in_sets = None
            if self.sharing and rows is prepared.sent:  # else the sets have served the row hooks
                in_sets = partial(self.sharing.mapped, sent=prepared.sent)
            on_rows = self.transaction.run.counter(tally.name, "mapping", rows.rows)
            confirm = self.early.confirm if self.early else None
            mapped = map_rows(workspace, self.rejects, binding, rows, on_rows, in_sets, confirm)
        tally.counts["skipped"] += mapped.skipped - prepared.key_rows
        if binding.stamp_origin:
            self._count_unedited(binding)
        if not definition.read.keep_totals:
            tally.warn(*suspected_totals(workspace, prepared.sent))
        self.spellings = mapped.spellings
        self.guards.check_currencies(mapped.spellings)
        attempt = self.begin_writing(binding)
        respell(workspace, self.rejects, attempt.binding, self.snapshots)
        return attempt

    def _count_unedited(self, binding: Binding) -> None:
        from inlade.mapping.stamped_rows import UNEDITED

        tally = self.context.tally
        unedited = self.workspace.count(f"{MAPPED} where {OWN_STAMP} = '{UNEDITED}'")
        tally.counts["unchanged"] += unedited
        if unedited and (stored := self.snapshots.target.count_rows(binding.table, unedited)) < unedited:
            tally.warn(
                f"{unedited:,} rows have not been edited since their export, so they were not written, but "
                f"{binding.table.name} now has only {stored:,}. To bring rows back, empty their _stamp."
            )

    def begin_writing(self, binding: Binding) -> Attempt:
        """Lock the table, and read what soft pruning has hidden in it."""
        definition, tally, workspace = self.context.definition, self.context.tally, self.workspace
        binding, self.memory = self.bound.lock_for_writing(
            workspace, self.snapshots, self.transaction, binding
        )
        subject = Subject(
            name=definition.name,
            table=binding.table.name,
            version_column=binding.version.name if binding.version else None,
            touch_column=binding.touch.name if binding.touch else None,
            timezone=definition.read.timezone,
            files=binding.files,
            feed=self.feed_digest,
            memory_limit=workspace.memory_limit,
        )
        tracker = self.context.tracker
        return Attempt(
            workspace=workspace,
            snapshots=self.snapshots,
            transaction=self.transaction,
            rejects=self.rejects,
            binding=binding,
            subject=subject,
            tally=tally,
            guards=self.guards,
            is_rehearsed=self.is_rehearsed and bool(definition.children or definition.link),
            save_pruned=self.save_pruned,
            feed_changes=partial(tracker.feed_changes, workspace, self.snapshots, self.transaction)
            if tracker
            else None,
        )

    def save_pruned(self) -> None:
        """Store the record of soft pruning as it is so far, to commit with the part in hand."""
        if self.context.tracker and self.memory and self.bound.table:
            self.context.tracker.note_pruning(self.transaction, self.bound.table, self.memory)

    @cached_property
    def feed_digest(self) -> str | None:
        """For an append in parts, what tells its feed from any other."""
        definition = self.context.definition
        if not self.transaction.parts or definition.mode is not Mode.APPEND or definition.link:
            return None
        return feed_digest(self.workspace, self.prepared)

    def will_prune(self) -> bool:
        """Whether stored rows that the feed lacks are removed. A child's list is whole in any feed."""
        definition = self.context.definition
        if definition.link:
            return (bool(definition.prune) or definition.mode is Mode.REPLACE) and self.context.may_prune
        prunes = bool(definition.prune) and self.context.may_prune
        if prunes and (obstacle := _obstacle_to_pruning(self.prepared)):
            self.context.tally.warn(f"Nothing was pruned: {obstacle}")
            return False
        return prunes

    def require_keeps_table(self, prunes: bool) -> None:
        """With no row to map, the keys of the feed are unknown."""
        if prunes or self.context.definition.mode is Mode.REPLACE:
            cause = "No row came out of the hooks" if self.prepared.rows.rows else "The feed is empty"
            raise GuardError(f"{cause}, so nothing was removed or written.")

    def prune_and_merge(
        self, attempt: Attempt, prunes: bool, loaded_later: Collection[TableName], callbacks: MergeCallbacks
    ) -> Removal | None:
        """Return the pruning, if that must wait for the tables that are loaded later."""
        definition, table = attempt.binding.definition, attempt.binding.table
        pruner, removal = Pruner(attempt, callbacks.on_kept), None
        self.removal = None
        self._guard_early(attempt, callbacks.guard)
        guard_padded_keys(attempt)
        # Rows that leave first free their unique values, but a row's children may yet get another parent.
        children_may_move = callbacks.children_may_move or any(
            key.parent == table.name for key in table.foreign_keys
        )
        removes_first = not loaded_later and not children_may_move and definition.writers == 1
        in_parts, waiting = self.transaction.can_commit_part, None
        if definition.mode is Mode.REPLACE and not definition.link:
            self.guards.check_replacing(self.workspace, self.snapshots, attempt.binding)
            pruner.empty_table()
        elif prunes and (removal := pruner.find(loaded_later)) and (removes_first or not attempt.binding.key):
            removal = pruner.spare(removal, callbacks.find_held())
            if in_parts and not self.is_rehearsed:  # the merge has guards yet to pass
                waiting = removal
            else:
                pruner.remove(removal)
            removes_first = True

        def before_writing(inserts: int) -> None:
            if self.has_only_rejects():
                self.transaction.keep_whole()  # the import is about to fail
            if removal:
                pruner.check_shrinkage(removal, inserts)
            if waiting:
                pruner.remove(waiting)

        rows = MAPPED
        if definition.spares_edits:
            from inlade.loading.spared_edits import spare_edits

            attempt, rows, self.save_delivered = spare_edits(
                self.context, attempt, self.prepared, self.first_pass, prunes
            )
        steps = MergeSteps(rows)
        if in_parts:
            steps = MergeSteps(self._not_appended(attempt, rows), before_writing, self._guard_refusals)
        if definition.mode is Mode.APPEND and self.prepared.has_siblings and not definition.link:
            from inlade.loading.rejects.reshaped_rows import Siblings

            siblings = Siblings(self.workspace, self.rejects, self.prepared.sent)
            Merger(attempt, steps).merge(callbacks.guard, siblings.reject_together)
            siblings.require_whole()
        else:
            Merger(attempt, steps).merge(callbacks.guard)
        callbacks.write_children()
        if removal:
            if not removes_first:
                removal = pruner.spare(removal, callbacks.find_held())
            pruner.check_shrinkage(removal)
            if not loaded_later and not removes_first:
                pruner.remove(removal)
        self.removal = (removal, removes_first) if removal else None
        return removal if loaded_later else None

    def _guard_early(self, attempt: Attempt, guard: Callable[[], None]) -> None:
        """If too many rows are rejected by now, find the others too, so that all can be mended at once."""
        try:
            guard()
        except GuardError:
            catalog = self.context.database.catalog
            with suppress(GuardError):
                Planner(self.workspace, self.snapshots, catalog, self.rejects, attempt.binding).plan(
                    MAPPED, lock=False, dry_run=True
                )
            with suppress(StartOver):
                guard()
            raise

    def has_only_rejects(self) -> bool:
        is_all = 0 < self.rejects.count() == self.context.tally.counts["read"]
        return is_all and self.prepared.delivery.has_news(self.workspace)

    def _not_appended(self, attempt: Attempt, rows: str) -> str:
        """Return the mapped rows, without those that earlier attempts at an append have committed."""
        if not (attempt.subject.feed and self.transaction.earlier):
            return rows
        appended = find_appended(self.workspace, self.transaction.earlier, attempt.subject.feed)
        self.context.tally.counts["skipped"] += appended
        self.rejects.withdraw(APPENDED)
        self.workspace.view("not_appended", f"from {MAPPED} anti join {APPENDED} using ({ROW})")
        return "not_appended"

    def _guard_refusals(self, refused: int) -> None:
        """Stop before the next COMMIT if the database has refused too many rows by now."""
        if refused:
            self.guard_rejects(self.context.tally.counts["read"], refused)

    def _needs_rehearsal(self, binding: Binding, prunes: bool) -> bool:
        """Whether the first plan, made before any row is pruned, would leave a guard unchecked."""
        if binding.definition.hooks.on_changes or self.transaction.run.review:
            return True
        written = {assignment.column.name for assignment in binding.assignments}
        others = (set(key.columns) for key in binding.table.unique_keys)
        frees_values = any(key & written and not key >= set(binding.key_columns) for key in others)
        return prunes and (frees_values or any(map(binding.is_self_reference, binding.lookups)))

    def _rehearse(self, attempt: Attempt, write: Callable[[Attempt], object]) -> Attempt:
        """Go through the write as a dry run, and return an attempt that starts where this one did."""
        workspace, tally = self.workspace, self.context.tally
        # A later version's row takes the place of a rejected one, which is then deleted.
        changing = [self.rejects.name, *([MAPPED] if attempt.binding.boundaries else [])]
        for name in changing:
            workspace.create(f"{name}_before", f"from {name}")
        with tally.restored(), self.context.rehearsal(self.transaction):
            write(attempt)
            tally.counts["rejected"] = self.rejects.count()
            has_only_rejects = self.has_only_rejects()
        if has_only_rejects:
            self.transaction.keep_whole()
        for name in changing:
            workspace.run(f"drop table {name}; alter table {name}_before rename to {name}")
        self.is_rehearsed = True
        return self.begin_writing(attempt.binding)

    def _change_table(self, loaded_later: Collection[TableName]) -> DeferredPrune | None:
        tally, prepared, prunes = self.context.tally, self.prepared, self.will_prune()
        if not prepared.has_any_row:
            prepared.reject_all_dropped(self.rejects)
            tally.counts["skipped"] = prepared.rows.rows - self.rejects.count()
            self.require_keeps_table(prunes)
            self.guard_rejects(prepared.rows.rows)
            return None
        attempt = self.map(prunes)

        def guard() -> None:
            tally.counts["superseded"] += withdraw_mended(self.workspace, self.rejects, attempt.binding)
            self.guard_rejects(tally.counts["read"])

        write = partial(
            self.prune_and_merge, prunes=prunes, loaded_later=loaded_later, callbacks=MergeCallbacks(guard)
        )
        if self.transaction.parts and self._needs_rehearsal(attempt.binding, prunes):
            attempt = self._rehearse(attempt, write)
        removal = write(attempt)
        return DeferredPrune(self.context, self.bound, removal) if removal else None

    def guard_rejects(self, read: int, unlisted: int = 0) -> None:
        """Rows that an earlier run has already rejected do not count against the limits."""
        known = self.count_known()
        read, rejected = read - known, self.rejects.count() + unlisted - known
        guard_rejects(self.context.definition, read, rejected)
        self.guards.check_rejects(read, rejected)

    def name_headers(self) -> None:
        if unpivot := self.context.definition.unpivot:
            from inlade.loading.rejects.reshaped_rows import name_headers

            name_headers(self.workspace, self.rejects, self.prepared.sent, unpivot)

    def publish_rejects(
        self, save: Callable[[Path], None], rows: Callable[[], Iterator[RejectedRow]]
    ) -> None:
        """Have `save` write the rejects file, and give the rows to `on_reject`."""
        definition, tally, run = self.context.definition, self.context.tally, self.transaction.run
        with tally.timing("reporting"):
            path = definition.rejects_file or run.report_path(tally.name, "rejects")
            save(path)
            tally.rejects_file = run.run_files.address_of(path.absolute())
        if not run.dry_run:
            hooks.call(definition.hooks.on_reject, replace(self.context.hook_context(run), _rejects=rows))

    def _report_rejects(self, guard: str | None = None) -> None:
        """Write the rejects file, and call `on_reject`. Raise if every row was rejected."""
        tally, rejects, sent = self.context.tally, self.rejects, self.prepared.sent
        tally.counts["skipped"] += self.open_rejects.withdraw_settled() if self.open_rejects else 0
        tally.counts["rejected"] = rejects.count()
        if not tally.counts["rejected"]:
            return
        with tally.timing("reporting"):
            tally.reject_reasons = commonest_reasons(rejects, sent)
        save = partial(
            save_feed_rejects,
            self.context.definition,
            self.prepared,
            rejects,
            self.spellings,
            bool(self.open_rejects),
        )
        self.publish_rejects(save, partial(rejects_for_hook, rejects, sent))
        is_all = tally.counts["rejected"] == tally.counts["read"]
        if is_all and self.prepared.delivery.has_news(self.workspace):
            tally.note_trips(())  # accepting them would load nothing
            first = tally.reject_reasons[0]
            column = f"{first.column}: " if first.column else ""
            raise GuardError(
                f"Every row was rejected, so nothing was written. Line {first.line}: {column}{first.reason}",
                guard,
            )


def guard_rejects(definition: ImportDefinition, read: int, rejected: int) -> None:
    """Enforce `max_rejects`, and that `mode: replace` has a feed that is neither empty nor faulty."""
    limit, replaces = definition.max_rejects, definition.mode is Mode.REPLACE and not definition.link
    share = f"{rejected:,} of {read:,} rows {'was' if rejected == 1 else 'were'} rejected"
    if replaces and not read:
        raise GuardError(f"The feed is empty, so {definition.table} was not replaced.")
    if limit and rejected > limit.of(read):
        raise GuardError(advice("{}, and {max_rejects} is {}. Nothing was written.", share, limit))
    if replaces and rejected:
        raise GuardError(f"{share}, so {definition.table} was not replaced.")


def _obstacle_to_pruning(prepared: Prepared) -> str | None:
    if prepared.sent.layout.is_rejects_file:
        return "a rejects file holds only a part of its feed."
    if prepared.sent.layout.is_stamped:
        return "an export says nothing of the rows that it lacks."
    if not prepared.delivery.is_whole and prepared.delivery.keys is None:
        return "an increment does not say which rows are gone. A full load does."
    return None
