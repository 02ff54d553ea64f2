"""Writes whole documents: all levels under one savepoint, and again without any that turns out faulty."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial

from inlade.errors import GuardError, TargetError
from inlade.loading.attempt import Attempt
from inlade.loading.deferred_prune import DeferredPrune
from inlade.loading.documents.faults import Faults
from inlade.loading.documents.level_writer import LevelWriter
from inlade.loading.documents.levels import StagedLevels
from inlade.loading.documents.mistakes import lookups_in_children
from inlade.loading.documents.open_documents import OpenDocuments
from inlade.loading.documents.report import (
    list_documents,
    rejected_documents,
    spellings_in_feed,
    summarize_rejects,
)
from inlade.loading.prune import Removal
from inlade.loading.rejects.report import commonest_reasons, rejects_for_hook, save_rejects
from inlade.loading.transaction import StartOver
from inlade.loading.write.refused_rows import write_or_halve
from inlade.loading.write_step import RowWriter
from inlade.messages import joined
from inlade.model.tables import TableName
from inlade.targets.protocol import DefersTriggers, RowRefusedError


class DocumentWriter:
    """Serves one attempt, as `RowWriter` does for a flat import."""

    def __init__(self, top: LevelWriter, levels: StagedLevels, faults: Faults) -> None:
        self._top = top
        self._levels = levels
        self._faults = faults
        self._transaction = top.rows.transaction
        self._context = top.rows.context
        self._open: OpenDocuments | None = None

    @property
    def levels(self) -> list[RowWriter]:
        return [level.rows for level in self._top]

    def write(self, loaded_later: Collection[TableName]) -> DeferredPrune | None:
        if tracker := self._context.tracker:
            build = partial(OpenDocuments, self._top, self._levels, self._faults, sent=self._levels.sent)
            self._open = self._top.rows.open_rejects = tracker.open_rejects_by(build, self._levels.delivery)
        if self._open:
            for level in self._top:
                level.rows.count_known = partial(self._open.known_in, level)
        try:
            removal = (self._write_in_parts if self._transaction.parts else self._write_whole)(loaded_later)
        except GuardError as error:
            self._report_rejects(error.guard, has_stopped=True)
            raise
        self._report_rejects()
        return DeferredPrune(self._context, self._top.rows.bound, removal) if removal else None

    def compare(self, compare: Callable[[Attempt], None]) -> None:
        """Have each level compared with its table, and again without a document that turns out faulty."""
        while True:
            try:
                return self._top.compare(compare)
            except StartOver:
                self._faults.drop_stale_conflicts()

    def _write_in_parts(self, loaded_later: Collection[TableName]) -> Removal | None:
        from inlade.loading.documents.parts import DocumentParts

        top, transaction, context = self._top, self._transaction, self._context
        parts = DocumentParts(top, self._faults, partial(self._write_round, ()))
        parts.skip_appended()
        for rows in self.levels:  # a dry run takes no locks, and a round gives up those that it has taken
            rows.bound.lock(transaction)
        known = len(transaction.change_sets)
        with context.tally.restored(), context.rehearsal(transaction):
            self._write_whole(loaded_later)
            parts.weigh(transaction.change_sets[known:])
            has_only_rejects = top.rows.has_only_rejects()
        if has_only_rejects:  # the import is about to fail
            return self._write_whole(loaded_later)
        parts.write()
        # The last round leaves its pruning undone, as if for a table that is loaded later.
        last = top.rows.bound.table
        removal = self._write_whole([*loaded_later, last.name] if last and top.rows.removal else loaded_later)
        parts.finish()
        if removal and not loaded_later:
            parts.remove(removal)
            return None
        return removal

    def _write_whole(self, loaded_later: Collection[TableName]) -> Removal | None:
        """A round starts over only when it has found another faulty document, so the loop ends."""
        while True:
            try:
                with self._transaction.savepoint():
                    return self._write_round(loaded_later)
            except StartOver:
                self._faults.drop_stale_conflicts()
            except RowRefusedError as refusal:
                self._find_refused(refusal)

    def _write_round(self, loaded_later: Collection[TableName], only: str | None = None) -> Removal | None:
        """Triggers that the schema defers see whole documents, such as an order with all its lines."""
        target = self._transaction.target
        tables = [table for level in self.levels if (table := level.bound.table)]
        for level in self.levels:
            level.context.tally.pruned_with_parent = 0
        can_defer = (
            target if isinstance(target, DefersTriggers) and not self._transaction.run.dry_run else None
        )
        deferring = can_defer if can_defer and can_defer.defer_triggers(tables) else None
        removal = self._top.write(loaded_later, only)
        if deferring:
            deferring.run_deferred_triggers()
        return removal

    def _find_refused(self, refusal: RowRefusedError) -> None:
        """Find the documents that a deferred trigger refuses, by writing halves of them and rolling back."""
        refused: list[tuple[range, str]] = []
        most = self._context.definition.max_refusals
        starts = [
            row for (row,) in self._top.workspace.run("select distinct document from records order by 1")
        ]

        def rows_of(documents: range) -> range:
            return range(starts[documents.start], starts[documents.stop - 1] + 1)

        def write(documents: range) -> None:
            with self._transaction.savepoint():
                rows = rows_of(documents)
                self._write_round((), f"document >= {rows.start} and document < {rows.stop}")

        def halves(documents: range) -> list[range]:
            middle = len(documents) // 2
            return [documents[:middle], documents[middle:]] if middle else []

        def note(documents: range, error: RowRefusedError) -> None:
            refused.append((rows_of(documents), str(error)))
            if len(refused) > most:
                raise GuardError(
                    f"The database refused too many documents, so nothing was written. The last time it "
                    f"said: {error}\nMend the feed, or raise `max_refusals` in a project file."
                )

        with suppress(StartOver), self._transaction.savepoint():
            if starts:
                write_or_halve(range(len(starts)), write, halves, note)
            raise StartOver
        if not sum(self._top.reject_documents(rows, reason) for rows, reason in refused):
            raise TargetError(f"The database refused the load, for no single document: {refusal}")

    def _report_rejects(self, guard: str | None = None, has_stopped: bool = False) -> None:
        top, tally, sent = self._top, self._context.tally, self._levels.sent
        if has_stopped:
            for level in top:
                level.faults.collect_new()
            for level in top:
                level.settle_unwritten()
        for level in top:
            level.finish()
        if self._open:
            if not has_stopped:
                binding = top.binding if top.rows.prepared.has_any_row else None
                tally.warn(*self._open.settle(binding, spellings_in_feed(top), self._transaction.run.number))
            self._open.withdraw_settled()
        rejected = [level for level in self.levels if level.context.tally.counts["rejected"]]
        if not rejected:
            return
        with tally.timing("reporting"):
            for rows in rejected:
                rows.context.tally.reject_reasons = commonest_reasons(rows.rejects, rows.prepared.sent)
            rejects = list_documents(top, self._faults)
            tally.rejected_documents = summarize_rejects(top.workspace, self._levels, rejects)
        notes = list(self._notes_on_lookups())
        tally.warn(*notes)
        batches = partial(rejected_documents, top, self._levels, rejects, keeps_origins=bool(self._open))
        read, spellings = self._context.definition.read, spellings_in_feed(top)
        top.rows.publish_rejects(
            lambda path: save_rejects(path, batches, sent.layout, read, spellings),
            partial(rejects_for_hook, rejects, sent),
        )
        if tally.counts["rejected"] == tally.counts["read"] and top.rows.prepared.delivery.has_news(
            top.workspace
        ):
            tally.note_trips(())  # accepting them would load nothing
            cause = joined([self._faults.first(), *notes], "\n")
            raise GuardError("Every document was rejected, so nothing was written. " + cause, guard)

    def _notes_on_lookups(self) -> Iterator[str]:
        """Explain the rejects of a column that refers to its row's own children."""
        for level in self._top:
            columns = {reason.column for reason in level.rows.context.tally.reject_reasons}
            if level.binding:
                found = lookups_in_children(level.binding, self._context.database.catalog)
                yield from (note for _, lookup, note in found if lookup.label in columns)
