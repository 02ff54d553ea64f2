"""One import from start to end: bind, read, map, write and report."""

import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from inlade.changes.comparing import columns_to_fetch
from inlade.changes.store import ChangeSet, Subject
from inlade.errors import GuardError, UsageError
from inlade.formats.replacing import replacing
from inlade.loading import hooks
from inlade.loading.attempt import Attempt
from inlade.loading.changing import change_table, guard_rejects
from inlade.loading.context import RunContext
from inlade.loading.database import Database
from inlade.loading.feeds import Delivery, SharedFeed, Supply
from inlade.loading.guards.checks import Guards, GuardSettings
from inlade.loading.passes import count_as_one, inserted_by
from inlade.loading.preparing import Prepared, prepare
from inlade.loading.pruning import Pruner, Removal, check_removal
from inlade.loading.rejects_file import column_spellings, save_rejects
from inlade.loading.reporting import (
    as_first_sent,
    commonest_reasons,
    each_reject,
    file_starts,
    rejected_rows,
    skipped_notes,
    suspected_totals,
)
from inlade.loading.suspending import PutOffPruning, Suspended
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.mapping.binder import bind
from inlade.mapping.binding import Binding, Input
from inlade.mapping.casts import Spelling
from inlade.mapping.headers import header_test
from inlade.mapping.inputs import Casting, Mapper
from inlade.mapping.mapped import map_rows, respell
from inlade.mapping.mistakes import Mistakes
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Snapshots, is_worth_scanning
from inlade.mapping.workspace import Workspace, storage_errors
from inlade.messages import PASS, advice
from inlade.model.definitions import ImportDefinition, Mode, NewColumns
from inlade.model.feeds import Layout
from inlade.model.hooks import HookContext
from inlade.model.results import SetResult
from inlade.model.tables import Table, TableName

if TYPE_CHECKING:
    from inlade.loading.following import Follower
    from inlade.loading.open_rejects import OpenRejects
    from inlade.loading.pruned_rows import PruningMemory
    from inlade.loading.sets.sharing import Sharing

# From this many rows on, it pays to read the table while the feed is read, though that locks it sooner.
_WORTH_OVERLAPPING = 20_000
_FEW_ROWS = 5000


@dataclass(frozen=True)
class _PutOff:
    removal: Removal
    subject: Subject


def _obstacle_to_pruning(prepared: Prepared) -> str | None:
    if prepared.sent.layout.is_rejects_file:
        return "a rejects file holds only a part of its feed."
    if not prepared.delivery.is_whole and prepared.delivery.keys is None:
        return "an increment does not say which rows are gone. A full load does."
    return None


class Import:
    def __init__(
        self,
        definition: ImportDefinition,
        database: Database,
        feed: Supply,
        memory_limit: int | None = None,
        follower: "Follower | None" = None,
        may_prune: bool = True,
        is_first_pass: bool = False,
        guard_settings: GuardSettings | None = None,
    ) -> None:
        self.definition = definition
        self.is_first_pass = is_first_pass
        self.first_pass: Import | None = None
        self.committed_before: Sequence[ChangeSet] = ()  # by some writers of an attempt that was cut off
        self.on_sets: Callable[[], None] = lambda: None  # the tally's sets have moved on
        self.hooks = definition.hooks
        self.database = database
        self.feed = feed
        self.tally = Tally(definition.name, str(definition.table))
        self.table: Table | None = None  # None until it is found, or created
        self.binding: Binding | None = None  # None until the columns of the table and of the rows are known
        self._memory_limit = memory_limit
        self._follower = follower
        self._guard_settings = guard_settings or GuardSettings()
        self._may_prune = may_prune  # the rule stays, as its scope and its `set` also bear on the rows
        self._delivery: Delivery | None = None
        self._prepared: Prepared | None = None
        self._put_off: _PutOff | None = None
        self._spellings: dict[Input, Spelling] = {}
        self._open_rejects: OpenRejects | None = None  # these two are of the present attempt
        self._memory: PruningMemory | None = None
        self._has_altered = False
        self._revision = database.catalog.revision
        self._header_test = header_test(definition, None)
        feed.header_tests.append(lambda header: self._header_test(header))

    def find_table(self) -> None:
        catalog, name = self.database.catalog, self.definition.table
        self.table = catalog.get(name) if self.definition.create else catalog.table(name)
        if self.table:
            self._header_test = header_test(self.definition, self.table)
            self.tally.table = str(self.table.name)

    def check_headers(self) -> None:
        """Most mistakes show in the headers, before any row is read."""
        own = self.hooks
        for hook in filter(None, vars(own).values()):
            hooks.resolved(hook)
        if (
            self.table
            and not own.before
            and not own.change_rows
            and (layout := self.feed.layout)
            and layout.columns
        ):
            self._bind(self.table, layout)

    def start(self) -> None:
        """Begin an attempt."""
        old = self.tally
        started_at = (self.first_pass or self).tally.started_at or datetime.now(UTC)
        self.tally = Tally(old.name, old.table, started_at, sets=old.sets)
        if self._has_altered:
            self._forget_table()
        self.rebind_if_altered()

    def rebind_if_altered(self) -> None:
        """Take up the definitions that the catalog has read since a lock showed a table to be altered."""
        if self._revision == self.database.catalog.revision:
            return
        self._revision = self.database.catalog.revision
        bound, self.binding = self.binding, None
        self.find_table()
        if bound and self.table:
            self._bind(self.table, bound.layout)

    def write(self, transaction: Transaction, loaded_later: Collection[TableName]) -> None:
        """One attempt, up to COMMIT. If tables are loaded later, pruning is left for `prune`."""
        run, tally, known = transaction.run, self.tally, len(transaction.change_sets)
        if self._delivery is None and not self.first_pass:
            hooks.call(self.hooks.before, replace(self._context(run), result=None))
            if self.hooks.before:  # it may have altered the table, and should not have to run again
                self._forget_table()
        tally.note_extract(self.feed.refresh(run))
        follower = None if run.dry_run or self.is_first_pass else self._follower
        with self._working(transaction) as (workspace, snapshots), self._sharing(run) as sharing:
            if self._follower and self._follower.is_incremental:
                self.lock(transaction)
            guards = self._guards(goes_on=run.dry_run and run.review is not None)
            was_bound = self.binding is not None
            self._fetch_ahead(transaction, snapshots)
            delivery = self._delivery = self._delivery or self._receive(workspace, transaction)
            tally.warn(*delivery.warnings, *skipped_notes(delivery.skipped))
            tally.news_at = delivery.news_at
            guards.check_delivery(workspace, snapshots, self.table, delivery)
            if guards.is_repeat:
                delivery = Delivery(None, delivery.origin, is_whole=False)
            if not was_bound:
                self._fetch_ahead(transaction, snapshots)
            self._open_rejects = self._memory = None
            if delivery.rows is not None:
                self._prepared = self._prepared or prepare(
                    run, self.definition, delivery, tally, self.database.connection.name, sharing
                )
                rejects = self._load(
                    workspace, snapshots, transaction, guards, self._prepared, loaded_later, sharing
                )
                if self.first_pass:
                    first, second = self.first_pass.tally.change_sets, transaction.change_sets[known:]
                    count_as_one(workspace, rejects, tally, first, second)
            tally.warn(*self._memory.warnings() if self._memory else ())
            if follower and self.table:
                self.lock(transaction)
                prune, put_off = self.definition.prune, self._put_off
                next_baseline = partial(
                    guards.conclude,
                    run=run.number,
                    table=self.table,
                    written=transaction.change_sets[known:],
                    to_delete=put_off.removal.doomed.count if put_off and prune and not prune.set else 0,
                )
                state = follower.advance(
                    transaction, self.table, delivery, self._open_rejects, self._memory, next_baseline
                )
                tally.open_rejects = state.position.open_rejects if state.position else None
        # Only now, so that no guard takes a feed of nothing but totals for one with rows.
        tally.counts.update(read=len(delivery.skipped), skipped=len(delivery.skipped))
        skips = self.definition.mode in (Mode.INSERT, Mode.DELETE)
        tally.adopt(self.committed_before, "skipped" if skips else "unchanged")
        tally.check_sum()
        self._review(transaction, known)
        if self.first_pass:
            tally.change_sets[:0] = self.first_pass.tally.change_sets

    @contextmanager
    def mapped(self, transaction: Transaction) -> Iterator[tuple[Prepared | None, Attempt | None]]:
        """Read and map the feed as `write` does, and stop there. With no row to map, there is no attempt."""
        run, connection = transaction.run, self.database.connection.name
        self.feed.refresh(run)
        with self._working(transaction) as (workspace, snapshots):
            delivery, prepared, attempt = self._receive(workspace, transaction), None, None
            if delivery.rows is not None:
                prepared = prepare(run, self.definition, delivery, self.tally, connection, None)
            if prepared and prepared.has_any_row:
                rejects, guards = Rejects(workspace), self._guards()
                attempt = self._map(workspace, snapshots, transaction, rejects, guards, prepared, False, None)
            yield prepared, attempt

    def forget_writes(self) -> None:
        """They have been rolled back."""
        self.end_pruning()
        self.tally.forget_writes()
        if self.first_pass and (count := inserted_by(self.first_pass.tally.change_sets, self.tally)):
            self.tally.warn(
                f"The first pass has inserted {count:,} rows, which stay without their references."
            )

    def suspended(self, run: RunContext) -> Suspended:
        pruning = None
        if (put_off := self._put_off) and self.binding:
            copy = run.folder / put_off.removal.path.name
            if copy != put_off.removal.path:
                with storage_errors(), put_off.removal.path.open("rb") as rows, replacing(copy) as kept:
                    shutil.copyfileobj(rows, kept)
            file = copy.relative_to(run.run_folder).as_posix()
            pruning = PutOffPruning(put_off.removal.doomed, file, put_off.subject, self.binding.layout)
        folders = (each.folder.relative_to(run.run_folder).as_posix() for each in self.tally.change_sets)
        return Suspended(self.tally.result(), tuple(folders), pruning)

    def take_up(self, run: RunContext, state: Suspended) -> None:
        """Go on from a COMMIT of another process."""
        self.tally = Tally.of(state.result)
        folders = (run.shelf.pull(run.run_folder / each) for each in state.change_sets)
        self.tally.change_sets = list(map(ChangeSet.open, folders))
        if pruning := state.pruning:
            self.table = self.database.catalog.table(self.definition.table)
            self._bind(self.table, pruning.layout)
            removal = Removal(pruning.doomed, run.shelf.pull(run.run_folder / pruning.file))
            self._put_off = _PutOff(removal, pruning.subject)

    @property
    def has_rows_to_prune(self) -> bool:
        return self._put_off is not None

    def prune(self, transaction: Transaction) -> None:
        self.rebind_if_altered()
        assert self._put_off is not None
        assert self.binding is not None
        known = len(transaction.change_sets)
        self.tally.forget_pruning()
        with self._working(transaction) as (workspace, snapshots):
            self.lock(transaction)
            binding = self._with_record(workspace, snapshots, transaction, self.binding)
            attempt = Attempt(
                workspace,
                snapshots,
                transaction,
                Rejects(workspace),
                binding,
                self._put_off.subject,
                self.tally,
                Guards(self.definition, self._guard_settings, self.tally, None),
            )
            Pruner(attempt).remove(self._put_off.removal)
            if self._follower and self._memory and not transaction.run.dry_run:
                self._follower.note_pruning(transaction, binding.table, self._memory)
        self._review(transaction, known)

    def end_pruning(self) -> None:
        self._put_off = None

    def call_after(self, run: RunContext) -> None:
        if not run.dry_run:
            hooks.call(self.hooks.after, self._context(run))

    def lock(self, transaction: Transaction) -> None:
        binding, mode = self.binding, self.definition.mode
        could_double = (
            binding is not None and bool(binding.key) and not binding.key_is_unique and mode.inserts
        )
        if self.table:
            with self.tally.timing("waiting"):
                transaction.lock(self.table, block_writers=could_double or mode is Mode.REPLACE)

    def _guards(self, goes_on: bool = False) -> Guards:
        follower, baseline, former = self._follower, None, None
        settings = replace(self._guard_settings, goes_on=goes_on)
        if follower:
            state = follower.state(self.table)
            baseline = state.baseline
            former = None if baseline or state.position else follower.former(self.table, settings.feed)
        return Guards(self.definition, settings, self.tally, baseline, former)

    def _receive(self, workspace: Workspace, transaction: Transaction) -> Delivery:
        run, tally, position = transaction.run, self.tally, None
        if self._follower and self._follower.is_incremental:
            position = self._follower.position(self.table)
        with tally.timing("reading"):
            on_rows = run.counter(tally.name, "reading", self.feed.estimated_rows)
            delivery = self.feed.deliver(run, workspace, self.definition, position, on_rows)
        if (
            self.table
            and not self.binding
            and delivery.rows
            and delivery.rows.layout.columns
            and not self.hooks.change_rows
        ):
            self._bind(self.table, delivery.rows.layout)
        return delivery

    def _load(
        self,
        workspace: Workspace,
        snapshots: Snapshots,
        transaction: Transaction,
        guards: Guards,
        prepared: Prepared,
        loaded_later: Collection[TableName],
        sharing: "Sharing | None",
    ) -> Rejects:
        self.tally.counts["read"] = prepared.sent.rows - prepared.key_rows
        rejects = Rejects(workspace)
        if self._follower:
            self._open_rejects = self._follower.open_rejects(workspace, rejects, prepared)
        try:
            self._write_rows(
                workspace, snapshots, transaction, rejects, guards, prepared, loaded_later, sharing
            )
        except GuardError as error:
            self._report_rejects(workspace, transaction.run, rejects, prepared, error.guard)
            raise
        if self._open_rejects:
            spellings = column_spellings(self._spellings, self.definition.read)
            binding = self.binding if prepared.has_any_row else None
            self.tally.warn(*self._open_rejects.settle(binding, spellings, transaction.run.number))
        self._report_rejects(workspace, transaction.run, rejects, prepared)
        return rejects

    def _count_known_rejects(self) -> int:
        return self._open_rejects.count_known() if self._open_rejects else 0

    def _with_record(
        self, workspace: Workspace, snapshots: Snapshots, transaction: Transaction, binding: Binding
    ) -> Binding:
        """With the table locked: let the workspace know which rows the import has pruned."""
        if self._follower:
            self._memory = self._follower.pruning_memory(workspace, snapshots, transaction, binding)
        return replace(binding, record=self._memory.status) if self._memory else binding

    def _bind(self, table: Table, layout: Layout) -> Binding:
        try:
            self.binding = bind(self.definition, table, layout, self.database.catalog)
        except UsageError:
            # The guard says better why an import that used to load no longer can.
            if self._guard_settings.is_own_feed and not self.hooks.change_rows:
                with suppress(UsageError):
                    rest = bind(
                        self.definition, table, layout, self.database.catalog, Mistakes(collecting=True)
                    )
                    self._guards().check_columns(rest, [layout])
            raise
        check_removal(self.binding, self._may_prune or self.is_first_pass)
        if layout.textual and not self.hooks.change_rows:
            schema = pa.schema((name, pa.string()) for name in layout.columns)
            Mapper(self.definition, Casting.of(self.binding), schema)
        return self.binding

    def _bind_to_rows(
        self, workspace: Workspace, transaction: Transaction, guards: Guards, prepared: Prepared
    ) -> Binding:
        """Create or widen the table first, where the import asks for that."""
        definition, rows = self.definition, prepared.rows
        binding = self.table and (self.binding or self._bind(self.table, rows.layout))
        layouts = [version.layout for version in prepared.delivery.versions]
        if binding:
            guards.check_columns(binding, layouts)
        if binding and not self._adds_columns(binding):
            return binding
        from inlade.loading.creating import add_columns, create_table

        self._has_altered, target = True, transaction.altering()
        if binding:
            self.tally.warn(*add_columns(target, definition, binding.table, rows, binding.unknown_headers))
        else:
            self.tally.warn(*create_table(workspace, target, definition, rows))
        self._forget_table()
        binding = self._bind(self.database.catalog.table(definition.table), rows.layout)
        guards.check_columns(binding, layouts)
        return binding

    def _adds_columns(self, binding: Binding) -> bool:
        return self.definition.new_columns is NewColumns.ADD and bool(binding.unknown_headers)

    def _forget_table(self) -> None:
        self.database.catalog.forget()
        self.binding = None
        self.find_table()

    @contextmanager
    def _working(self, transaction: Transaction) -> Iterator[tuple[Workspace, Snapshots]]:
        reads_all = self.definition.prune or self.definition.mode is Mode.REPLACE
        is_small = not reads_all and (self.feed.estimated_rows or _FEW_ROWS) < _FEW_ROWS
        with transaction.run.workspace(self._memory_limit, is_small) as workspace:
            snapshots = Snapshots(workspace, lambda: transaction.target, self.database.rehearsed)
            try:
                yield workspace, snapshots
            finally:
                snapshots.stop()

    @contextmanager
    def _sharing(self, run: RunContext) -> Iterator["Sharing | None"]:
        definition, feed = self.definition, self.feed
        if not definition.partitions:
            yield None
            return
        from inlade.loading.sets.sharing import Sharing

        def note(sets: tuple[SetResult, ...]) -> None:
            self.tally.sets = sets
            self.on_sets()

        with closing(
            Sharing(run, definition, self.tally.table, self.database.connection.name, note)
        ) as sharing:
            if isinstance(feed, SharedFeed) and definition.partitions.size and not definition.split:
                feed.tap = sharing.take_as_read if self.hooks.change_rows else None
            yield sharing

    def _fetch_ahead(self, transaction: Transaction, snapshots: Snapshots) -> None:
        binding = self.binding
        if (
            not binding
            or not binding.key
            or self._adds_columns(binding)
            or self.definition.mode is Mode.DELETE
        ):
            return
        expected = self.feed.estimated_rows or 0
        if expected >= _WORTH_OVERLAPPING and is_worth_scanning(
            self.database.target.estimate_rows(binding.table), expected
        ):
            self.lock(transaction)
            snapshots.fetch_ahead(binding.table, columns_to_fetch(binding))

    def _write_rows(
        self,
        workspace: Workspace,
        snapshots: Snapshots,
        transaction: Transaction,
        rejects: Rejects,
        guards: Guards,
        prepared: Prepared,
        loaded_later: Collection[TableName],
        sharing: "Sharing | None",
    ) -> None:
        definition, tally, rows = self.definition, self.tally, prepared.rows
        obstacle = _obstacle_to_pruning(prepared)
        may_prune = self._may_prune and not obstacle
        if definition.prune and self._may_prune and obstacle:
            tally.warn(f"Nothing was pruned: {obstacle}")
        if not prepared.has_any_row:
            prepared.reject_all_dropped(rejects)
            tally.counts["skipped"] = rows.rows - rejects.count()
            if (definition.prune and may_prune) or definition.mode is Mode.REPLACE:
                cause = "No row came out of the hooks" if rows.rows else "The feed is empty"
                raise GuardError(f"{cause}, so nothing was removed or written.")
            known = self._count_known_rejects()
            guard_rejects(definition, rows.rows - known, rejects.count() - known)
            guards.check_rejects(rows.rows - known, rejects.count() - known)
            return
        attempt = self._map(workspace, snapshots, transaction, rejects, guards, prepared, may_prune, sharing)
        removal = change_table(attempt, loaded_later)
        self._put_off = _PutOff(removal, attempt.subject) if removal else None

    def _map(
        self,
        workspace: Workspace,
        snapshots: Snapshots,
        transaction: Transaction,
        rejects: Rejects,
        guards: Guards,
        prepared: Prepared,
        may_prune: bool,
        sharing: "Sharing | None",
    ) -> Attempt:
        definition, tally, rows = self.definition, self.tally, prepared.rows
        binding = replace(
            self._bind_to_rows(workspace, transaction, guards, prepared),
            boundaries=prepared.boundaries,
            files=file_starts(prepared.sent, prepared.delivery.origin),
            totals=tuple(row.cells for row in prepared.delivery.skipped if row.kind == "totals"),
        )
        tally.warn(*binding.warnings)
        if definition.prune and may_prune:
            prepared.require_known_keys(binding)
        with tally.timing("mapping"):
            in_sets = sharing and rows is prepared.sent and partial(sharing.mapped, sent=prepared.sent)
            on_rows = transaction.run.counter(tally.name, "mapping", rows.rows)
            mapped = map_rows(workspace, rejects, binding, rows, on_rows, in_sets or None)
        tally.counts["skipped"] += mapped.skipped - prepared.key_rows
        if not definition.read.keep_totals:
            tally.warn(*suspected_totals(workspace, prepared.sent))
        self._spellings = mapped.spellings
        self.lock(transaction)
        binding = self._with_record(workspace, snapshots, transaction, binding)
        respell(workspace, rejects, binding, snapshots)
        subject = Subject(
            definition.name,
            binding.table.name,
            binding.version.name if binding.version else None,
            binding.touch.name if binding.touch else None,
            definition.read.timezone,
            files=binding.files,
        )
        return Attempt(
            workspace,
            snapshots,
            transaction,
            rejects,
            binding,
            subject,
            tally,
            guards,
            may_prune,
            self._count_known_rejects,
        )

    def _report_rejects(
        self,
        workspace: Workspace,
        run: RunContext,
        rejects: Rejects,
        prepared: Prepared,
        guard: str | None = None,
    ) -> None:
        tally, sent = self.tally, prepared.sent
        tally.counts["skipped"] += self._open_rejects.withdraw_settled() if self._open_rejects else 0
        tally.counts["rejected"] = rejects.count()
        if not tally.counts["rejected"]:
            return
        with tally.timing("reporting"):
            tally.reject_reasons = commonest_reasons(rejects, sent)
            path = self.definition.rejects_file or run.report_path(tally.name, "rejects")
            # An open reject is known by its first origin, however often it has been mended.
            rejected = partial(as_first_sent if self._open_rejects else rejected_rows, rejects, sent)
            read = self.definition.read
            save_rejects(path, rejected, sent.layout, read, column_spellings(self._spellings, read))
            tally.rejects_file = run.shelf.address_of(path.absolute())
        if not run.dry_run:
            context = replace(self._context(run), _rejects=partial(each_reject, rejects, sent))
            hooks.call(self.hooks.on_reject, context)
        if tally.counts["rejected"] == tally.counts["read"] and prepared.delivery.has_news(workspace):
            tally.note_trips(())  # accepting them would load nothing
            first = tally.reject_reasons[0]
            column = f"{first.column}: " if first.column else ""
            raise GuardError(
                f"Every row was rejected, so nothing was written. Line {first.line}: {column}{first.reason}",
                guard,
            )

    def _review(self, transaction: Transaction, known: int) -> None:
        """Before COMMIT."""
        written = transaction.change_sets[known:]
        self.tally.add_change_sets(written)
        if written:
            hooks.call(self.hooks.on_changes, self._context(transaction.run))
        if written and self.database.ledger_is_forbidden:
            self.tally.warn(
                "The table inlade_ledger may not be created or written, so after a lost connection it "
                "could not be told whether the import had committed. "
                + advice("Have it created, or {} {ledger:off}.", PASS)
            )

    def _context(self, run: RunContext) -> HookContext:
        return hooks.context_for(run, self.tally, self.database.connection.name)
