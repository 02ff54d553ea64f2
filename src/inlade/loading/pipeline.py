"""One import from start to end: receive and prepare the feed, write its rows, and advance the state.

The steps are in `prepare_step`, `write_step` and `deferred_prune`. The caller owns the transaction, and
so the retries and the COMMIT.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from inlade.changes.change_set import ChangeSet
from inlade.loading import hooks
from inlade.loading.bound_table import BoundTable
from inlade.loading.context import Database, RunContext
from inlade.loading.deferred_prune import DeferredPrune, SavedPrune
from inlade.loading.feeds import Delivery, OnBatch
from inlade.loading.import_context import ImportContext
from inlade.loading.prepare_step import Prepared, prepare, reshaped_layout, with_filled_rows
from inlade.loading.prune import Removal
from inlade.loading.rejects.report import skipped_notes
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.loading.two_passes import count_as_one, for_first_pass
from inlade.loading.write_step import RowWriter
from inlade.mapping.binding import Binding
from inlade.mapping.large_cells import long_columns
from inlade.mapping.workspace import Workspace
from inlade.model.child_imports import levels_of
from inlade.model.definitions import ImportDefinition, Mode
from inlade.model.feeds import Layout
from inlade.model.frozen import frozen
from inlade.model.results import SetResult
from inlade.model.tables import Table, TableName

if TYPE_CHECKING:
    from inlade.loading.documents.tree import Documents
    from inlade.loading.documents.writer import DocumentWriter
    from inlade.loading.partitions.sets import ImportSets
    from inlade.loading.partitions.tasks import SetPools
    from inlade.mapping.early_mapper import EarlyMapper

_WORTH_MAPPING_EARLY = 200_000  # rows; a smaller feed is read in one or two batches


@frozen(kw_only=True)
class WriteOptions:
    """What the job around an import tells one attempt at it."""

    on_progress: Callable[[], None]  # called when the attempt begins, and when its import sets move on
    loaded_later: Collection[TableName] = ()  # pruning is deferred until these tables are loaded
    first_pass: Tally | None = None  # if this is a second pass
    committed_before: Sequence[ChangeSet] = ()  # by the writers or parts of earlier attempts
    set_pools: "SetPools | None" = None  # without any, import sets run in threads


@runtime_checkable
class Loadable(Protocol):
    """An import as a job sees it, whether it fills one table or runs ImpEx."""

    definition: ImportDefinition
    database: Database
    tally: Tally

    def check(self) -> None:
        """Raise the mistakes that show before any row is read. `write` checks too, if this has not passed."""

    def lock(self, transaction: Transaction) -> None:
        """Take now the locks that `write` would take, for a transaction that several imports share."""

    def write(self, transaction: Transaction, options: WriteOptions) -> DeferredPrune | None:
        """Make one attempt, up to COMMIT, counting from zero. Return the pruning that has to wait."""


class Import:
    """Loads one feed into one table, and into those of its children."""

    def __init__(self, context: ImportContext) -> None:
        self.definition = context.definition
        self.database = context.database
        self.tally = context.tally
        self.feed = context.feed
        self._context = context
        self._bound = BoundTable(context)
        self._is_checked = False
        # A retry reuses these, so that the feed is read, and its row hooks run, only once.
        self._delivery: Delivery | None = None
        self._prepared: Prepared | None = None
        self._documents: Documents | None = None
        if self.definition.children:
            from inlade.loading.documents import tree

            self._documents = tree.Documents(context, self._bound)
        self.feed.add_header_test((self._documents or self._bound).knows_header)

    @property
    def table(self) -> Table | None:
        return self._bound.table

    @property
    def binding(self) -> Binding | None:
        return self._bound.binding

    def first_pass(self, without: Collection[str]) -> "Import":
        """Return the import that inserts this one's new rows without these columns."""
        definition = for_first_pass(self.definition, without)
        return Import(replace(self._context, definition=definition, may_prune=False, is_first_pass=True))

    def find_table(self) -> None:
        """Look the table up ahead of an extract, whose reader finds the header row by the table's columns."""
        self._bound.find()
        if self._documents:
            self._documents.find_tables()

    def check(self) -> None:
        if self._is_checked:
            return
        self.find_table()
        for level in levels_of(self.definition):
            hooks.resolve_all(level.hooks)
        if self.table and self._reads_own_columns and not self.definition.hooks.before:
            self._bind_early(self.table, self.feed.layout)
        elif self._documents and not self.definition.hooks.before:
            self._documents.check_headers(self.feed.layout)
        self._is_checked = True

    def lock(self, transaction: Transaction) -> None:
        tables = [self._bound, *(child.bound for child in self._documents or ())]
        for bound in sorted(tables, key=lambda bound: str(bound.table and bound.table.name)):
            bound.rebind_if_altered()
            bound.lock(transaction)

    def write(self, transaction: Transaction, options: WriteOptions) -> DeferredPrune | None:
        run, tally, known = transaction.run, self.tally, len(transaction.change_sets)
        first_pass = options.first_pass
        self.check()
        tally.restart(first_pass.started_at if first_pass else None)
        self._bound.reset()
        if self._documents:
            self._documents.restart()
        options.on_progress()
        if (before := self.definition.hooks.before) and self._delivery is None and not first_pass:
            hooks.call(before, self._context.hook_context(run, with_result=False))
            self._bound.reload()  # the hook may have altered the table, and should not have to run again
            self.find_table()
        tally.note_extract(self.feed.refresh(run))
        delivery, deferred = self._load(transaction, options)
        # Counted only now, so that no guard takes a feed of nothing but totals for one with rows.
        tally.counts.update(dict.fromkeys(("read", "skipped"), sum(row.count for row in delivery.skipped)))
        tally.check_sum()
        tally.add_change_sets(options.committed_before)
        self._context.report_changes(transaction, transaction.change_sets[known:])
        tally.settle_children()
        if first_pass:
            tally.change_sets[:0] = first_pass.change_sets
        return deferred

    def restore_prune(self, run: RunContext, saved: SavedPrune) -> DeferredPrune:
        """Return the pruning that another job has deferred."""
        self._bound.find()
        self._bound.bind(self.database.catalog.table(self.definition.table), saved.layout)
        removal = Removal(saved.doomed, run.fetch(saved.file), saved.subject, saved.layout)
        return DeferredPrune(self._context, self._bound, removal)

    @contextmanager
    def writers(
        self, transaction: Transaction, is_series: bool
    ) -> Iterator[tuple[RowWriter | None, "DocumentWriter | None"]]:
        """Read and prepare the feed as `write` does, and stop there. A series has a version for each file."""
        run = transaction.run
        self.tally.restart()
        self._bound.find()
        self._bound.reset()
        if self._documents:
            self._documents.restart()
        self.feed.refresh(run)
        with self._context.workspace(transaction, self._long_columns()) as (workspace, snapshots):
            delivery = self._receive(run, workspace)
            writer = documents = None
            if delivery.rows is not None:
                if is_series and self._documents:
                    starts = [start for start, _ in delivery.rows.file_starts(delivery.origin)]
                    delivery = replace(delivery, boundaries=tuple(starts[1:]))
                writer = RowWriter(
                    context=self._context,
                    bound=self._bound,
                    transaction=transaction,
                    workspace=workspace,
                    snapshots=snapshots,
                    guards=self._context.guards(self.table),
                    prepared=self._prepare(run, workspace, delivery),
                )
                if self._documents and writer.prepared.has_any_row:
                    documents = self._documents.writer(writer, lambda _: None, only_compares=True)
            yield writer, documents

    def _load(self, transaction: Transaction, options: WriteOptions) -> tuple[Delivery, DeferredPrune | None]:
        """Do the steps that need a workspace."""
        context, bound, tally, tracker = self._context, self._bound, self.tally, self._context.tracker
        run, known = transaction.run, len(transaction.change_sets)
        with (
            context.workspace(transaction, self._long_columns()) as (workspace, snapshots),
            ExitStack() as resources,
        ):

            def sets_of(level: ImportContext) -> "ImportSets | None":
                return resources.enter_context(_sharing(run, level, options))

            sharing = sets_of(context)
            if tracker and tracker.is_incremental:
                bound.lock(transaction)  # before the position is read
            guards = context.guards(self.table, goes_on=run.dry_run and run.review is not None)
            was_bound = self.binding is not None
            bound.fetch_ahead(transaction, snapshots)
            early = None if self._delivery else self._early_mapper(workspace, resources)
            delivery = self._delivery = self._delivery or self._receive(run, workspace, sharing, early)
            tally.warn(*delivery.warnings, *skipped_notes(delivery.skipped))
            tally.news_at = delivery.news_at
            guards.check_delivery(workspace, snapshots, self.table, delivery)
            if guards.is_repeat:
                delivery = Delivery(None, delivery.origin, is_whole=False)
            if not was_bound:
                bound.fetch_ahead(transaction, snapshots)

            deferred = open_rejects = memory = delivered = None
            levels: list[RowWriter] = []
            if delivery.rows is not None:
                self._prepared = self._prepared or self._prepare(run, workspace, delivery, sharing)
                writer = RowWriter(
                    context=context,
                    bound=bound,
                    transaction=transaction,
                    workspace=workspace,
                    snapshots=snapshots,
                    guards=guards,
                    prepared=self._prepared,
                    sharing=sharing,
                    early=early,
                    first_pass=options.first_pass.change_sets if options.first_pass else (),
                )
                documents = self._documents and self._documents.writer(writer, sets_of)
                deferred = (documents or writer).write(options.loaded_later)
                levels = documents.levels if documents else [writer]
                open_rejects, memory, delivered = writer.open_rejects, writer.memory, writer.save_delivered
            if options.committed_before:
                snapshots.target  # noqa: B018 - waits for a fetch in the background, which has the connection
                transaction.marked()  # its COMMIT ends the import, even if no row is left to write
                _adopt(self.definition, tally, options.committed_before)
            for level in levels:
                if options.first_pass:
                    first = options.first_pass.change_sets
                    second = [*options.committed_before, *transaction.change_sets[known:]]
                    count_as_one(level.workspace, level.rejects, level.context.tally, first, second)
                if level.memory:
                    level.context.tally.warn(*level.memory.warnings())

            if tracker and self.table and not run.dry_run and not context.is_first_pass:
                bound.lock(transaction)
                next_baseline = partial(
                    guards.conclude,
                    run=run.number,
                    table=self.table,
                    written=transaction.change_sets[known:],
                    to_delete=deferred.rows_to_delete if deferred else 0,
                )
                state = tracker.advance(
                    transaction, self.table, delivery, open_rejects, memory, next_baseline, delivered
                )
                tally.open_rejects = state.position.open_rejects if state.position else None
                for level in levels[1:]:
                    _advance_child(level)
        return delivery, deferred

    def _long_columns(self) -> int:
        if self.table is None:  # it is created from the feed
            return len(layout.columns) if (layout := self.feed.layout) else 0
        children = (child.bound.table for child in self._documents or ())
        return long_columns([self.table, *filter(None, children)])

    def _early_mapper(self, workspace: Workspace, resources: ExitStack) -> "EarlyMapper | None":
        """Return what maps a large feed while it is read, if its rows are mapped as they are sent."""
        definition, is_large = self.definition, (self.feed.estimated_rows or 0) >= _WORTH_MAPPING_EARLY
        reshapes = definition.fill_down or definition.unpivot or definition.split or definition.mends
        if not (is_large and self.binding and self._reads_own_columns) or reshapes or definition.partitions:
            return None
        from inlade.mapping.early_mapper import EarlyMapper

        return resources.enter_context(closing(EarlyMapper(workspace, self.binding)))

    def _receive(
        self,
        run: RunContext,
        workspace: Workspace,
        sharing: "ImportSets | None" = None,
        early: "EarlyMapper | None" = None,
    ) -> Delivery:
        definition, tracker = self.definition, self._context.tracker
        position = tracker.position(self.table) if tracker and tracker.is_incremental else None
        on_batch: OnBatch | None = early.take_as_read if early else None
        has_sized_sets = definition.partitions and definition.partitions.size
        reshapes = definition.fill_down or definition.unpivot or definition.split or definition.children
        if sharing and has_sized_sets and definition.hooks.change_rows and not (reshapes or definition.mends):
            on_batch = sharing.take_as_read
        with self.tally.timing("reading"):
            on_rows = run.counter(self.tally.name, "reading", self.feed.estimated_rows)
            delivery = self.feed.deliver(run, workspace, definition, position, on_rows, on_batch)
        if self.table and self._reads_own_columns and delivery.rows and not self.binding:
            self._bind_early(self.table, delivery.rows.layout)
        return delivery

    @property
    def _reads_own_columns(self) -> bool:
        """Whether the columns to map are known before any row is."""
        return not (self.definition.hooks.change_rows or self._documents)

    def _bind_early(self, table: Table, layout: Layout | None) -> None:
        if layout and layout.columns:
            self._bound.bind(table, reshaped_layout(self.definition, layout))

    def _prepare(
        self, run: RunContext, workspace: Workspace, delivery: Delivery, sharing: "ImportSets | None" = None
    ) -> Prepared:
        if delivery.rows and delivery.rows.layout.is_stamped:
            from inlade.mapping.stamped_imports import require_takes_stamps

            require_takes_stamps(self.definition, delivery.rows.layout)
        if self.definition.mends:
            from inlade.loading.transforms.mends import with_mends

            delivery = with_mends(run, self.definition, with_filled_rows(run, self.definition, delivery))
            self.tally.warn(*delivery.warnings)
        if self._documents:
            with self.tally.timing("reading"):
                delivery = self._documents.top_level(run, workspace, delivery)
        return prepare(run, self.definition, delivery, self.tally, self.database.connection.name, sharing)


def _adopt(
    definition: ImportDefinition, top: Tally, earlier: Sequence[ChangeSet], skips: bool = False
) -> None:
    """Count the rows that earlier attempts have written. `skips` says that a level above passes them over."""
    mode = definition.mode
    skips = skips or mode in (Mode.INSERT, Mode.DELETE, Mode.APPEND)
    found_as = "skipped" if skips else None if mode is Mode.REPLACE else "unchanged"
    top.descendants.get(definition.name, top).adopt(earlier, found_as)
    for child in definition.children:
        _adopt(child, top, earlier, skips)


def _advance_child(level: RowWriter) -> None:
    """Record a child's baseline, and the rows that it has hidden."""
    tracker, table, transaction = level.context.tracker, level.bound.table, level.transaction
    assert tracker is not None
    assert table is not None
    next_baseline = partial(
        level.guards.conclude, run=transaction.run.number, table=table, written=(), to_delete=0
    )
    tracker.advance(
        transaction, table, level.prepared.delivery, None, level.memory, next_baseline, level.save_delivered
    )


@contextmanager
def _sharing(run: RunContext, context: ImportContext, options: WriteOptions) -> Iterator["ImportSets | None"]:
    """Yield what divides the rows into import sets, if the import has `partitions`."""
    if not context.definition.partitions:
        yield None
        return
    from inlade.loading.partitions.sets import ImportSets

    def note(sets: tuple[SetResult, ...]) -> None:
        context.tally.sets = sets
        options.on_progress()

    table, connection = context.tally.table, context.database.connection.name
    with closing(ImportSets(run, context.definition, table, connection, note, options.set_pools)) as sharing:
        yield sharing
