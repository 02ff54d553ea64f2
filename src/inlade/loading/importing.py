"""One import from start to end: bind, read, map, write and report."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from inlade.changes.comparing import columns_to_fetch
from inlade.changes.store import Subject
from inlade.errors import GuardError
from inlade.loading import hooks
from inlade.loading.attempt import Attempt
from inlade.loading.changing import change_table, guard_rejects
from inlade.loading.context import RunContext
from inlade.loading.database import Database
from inlade.loading.feeds import Delivery, Supply
from inlade.loading.preparing import Prepared, prepare
from inlade.loading.pruning import Pruner, Removal, check_removal
from inlade.loading.reporting import (
    commonest_reasons,
    each_reject,
    file_starts,
    save_rejects,
    suspected_totals,
)
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.mapping.binder import bind
from inlade.mapping.binding import Binding
from inlade.mapping.headers import header_test
from inlade.mapping.inputs import Mapper
from inlade.mapping.mapped import map_rows, respell
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Snapshots, is_worth_scanning
from inlade.mapping.workspace import Workspace
from inlade.model.definitions import ImportDefinition, Mode, NewColumns
from inlade.model.feeds import Layout
from inlade.model.hooks import HookContext
from inlade.model.tables import Table, TableName

if TYPE_CHECKING:
    from inlade.loading.following import Follower

# From this many rows on, it pays to read the table while the feed is read, though that locks it sooner.
_WORTH_OVERLAPPING = 20_000


@dataclass(frozen=True)
class _PutOff:
    removal: Removal
    subject: Subject


class Import:
    def __init__(
        self,
        definition: ImportDefinition,
        database: Database,
        feed: Supply,
        memory_limit: int | None = None,
        follower: "Follower | None" = None,
        may_prune: bool = True,
    ) -> None:
        self.definition = definition
        self.hooks = definition.hooks
        self.database = database
        self.feed = feed
        self.tally = Tally(definition.name, str(definition.table))
        self.table: Table | None = None  # None until it is found, or created
        self.binding: Binding | None = None  # None until the columns of the table and of the rows are known
        self._memory_limit = memory_limit
        self._follower = follower
        self._may_prune = may_prune  # the rule stays, as its scope and its `set` also bear on the rows
        self._delivery: Delivery | None = None
        self._prepared: Prepared | None = None
        self._put_off: _PutOff | None = None
        self._has_altered = False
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
        if self.table and not own.before and not own.change_rows and (layout := self.feed.layout):
            self._bind(self.table, layout)

    def start(self) -> None:
        """Begin an attempt."""
        self.tally = Tally(self.tally.name, self.tally.table, self.tally.started_at or datetime.now(UTC))
        if self._has_altered:
            self._forget_table()

    def write(self, transaction: Transaction, loaded_later: Collection[TableName]) -> None:
        """One attempt, up to COMMIT. If tables are loaded later, pruning is left for `prune`."""
        run, tally, known = transaction.run, self.tally, len(transaction.change_sets)
        if self._delivery is None:
            hooks.call(self.hooks.before, replace(self._context(run), result=None))
        tally.note_extract(self.feed.refresh(run))
        with self._working(transaction) as (workspace, snapshots):
            self._fetch_ahead(transaction, snapshots)
            delivery = self._delivery = self._delivery or self._receive(workspace, snapshots, transaction)
            tally.warn(*delivery.warnings)
            waiting = None
            if delivery.rows is not None:
                self._prepared = self._prepared or prepare(
                    run, self.definition, delivery, tally, self.database.connection.name
                )
                rejects = self._load(workspace, snapshots, transaction, self._prepared, loaded_later)
                if self._follower and self.binding and self._prepared.has_any_row and not run.dry_run:
                    waiting = self._follower.waiting(workspace, rejects, self.binding, self._prepared)
            if self._follower and self.table and not run.dry_run:
                self.lock(transaction)
                tally.warn(*self._follower.advance(transaction, self.table, delivery, waiting))
        tally.check_sum()
        self._review(transaction, known)

    @property
    def has_rows_to_prune(self) -> bool:
        return self._put_off is not None

    def prune(self, transaction: Transaction) -> None:
        assert self._put_off is not None
        assert self.binding is not None
        known = len(transaction.change_sets)
        self.tally.forget_pruning()
        with self._working(transaction) as (workspace, snapshots):
            self.lock(transaction)
            attempt = Attempt(
                workspace,
                snapshots,
                transaction,
                Rejects(workspace),
                self.binding,
                self._put_off.subject,
                self.tally,
            )
            Pruner(attempt).remove(self._put_off.removal)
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

    def _receive(self, workspace: Workspace, snapshots: Snapshots, transaction: Transaction) -> Delivery:
        run, tally, position = transaction.run, self.tally, None
        if self._follower:
            self.lock(transaction)
            position = self._follower.position(self.table)
        with tally.timing("reading"):
            on_rows = run.counter(tally.name, "reading", self.feed.estimated_rows)
            delivery = self.feed.deliver(run, workspace, self.definition, position, on_rows)
        if self.table and not self.binding and delivery.rows and not self.hooks.change_rows:
            self._bind(self.table, delivery.rows.layout)
            self._fetch_ahead(transaction, snapshots)
        return delivery

    def _load(
        self,
        workspace: Workspace,
        snapshots: Snapshots,
        transaction: Transaction,
        prepared: Prepared,
        loaded_later: Collection[TableName],
    ) -> Rejects:
        self.tally.counts["read"] = prepared.sent.rows - prepared.key_rows
        rejects = Rejects(workspace)
        try:
            self._write_rows(workspace, snapshots, transaction, rejects, prepared, loaded_later)
        except GuardError:
            self._report_rejects(workspace, transaction.run, rejects, prepared)
            raise
        self._report_rejects(workspace, transaction.run, rejects, prepared)
        return rejects

    def _bind(self, table: Table, layout: Layout) -> Binding:
        self.binding = bind(self.definition, table, layout, self.database.catalog)
        check_removal(self.binding, self._may_prune)
        if layout.textual and not self.hooks.change_rows:
            Mapper(self.binding, pa.schema((name, pa.string()) for name in layout.columns))
        return self.binding

    def _bind_to_rows(self, workspace: Workspace, transaction: Transaction, prepared: Prepared) -> Binding:
        """Create or widen the table first, where the import asks for that."""
        definition, rows = self.definition, prepared.rows
        binding = self.table and (self.binding or self._bind(self.table, rows.layout))
        if binding and not self._adds_columns(binding):
            return binding
        from inlade.loading.creating import add_columns, create_table

        self._has_altered, target = True, transaction.altering()
        if binding:
            self.tally.warn(*add_columns(target, definition, binding.table, rows, binding.unknown_headers))
        else:
            self.tally.warn(*create_table(workspace, target, definition, rows))
        self._forget_table()
        return self._bind(self.database.catalog.table(definition.table), rows.layout)

    def _adds_columns(self, binding: Binding) -> bool:
        return self.definition.new_columns is NewColumns.ADD and bool(binding.unknown_headers)

    def _forget_table(self) -> None:
        self.database.catalog.forget()
        self.binding = None
        self.find_table()

    @contextmanager
    def _working(self, transaction: Transaction) -> Iterator[tuple[Workspace, Snapshots]]:
        with transaction.run.workspace(self._memory_limit) as workspace:
            snapshots = Snapshots(workspace, lambda: transaction.target, self.database.rehearsed)
            try:
                yield workspace, snapshots
            finally:
                snapshots.stop()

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
        prepared: Prepared,
        loaded_later: Collection[TableName],
    ) -> None:
        definition, tally, rows = self.definition, self.tally, prepared.rows
        may_prune = self._may_prune and (prepared.delivery.is_whole or prepared.delivery.keys is not None)
        if definition.prune and self._may_prune and not may_prune:
            tally.warn("Nothing was pruned: an increment does not say which rows are gone. A full load does.")
        if not prepared.has_any_row:
            prepared.reject_all_dropped(rejects)
            tally.counts["skipped"] = rows.rows - rejects.count()
            if (definition.prune and may_prune) or definition.mode is Mode.REPLACE:
                raise GuardError("No row came out of the hooks, so nothing was removed or written.")
            guard_rejects(definition, rows.rows, rejects.count())
            return
        binding = replace(
            self._bind_to_rows(workspace, transaction, prepared), boundaries=prepared.boundaries
        )
        tally.warn(*binding.warnings)
        if definition.prune and may_prune:
            prepared.require_known_keys(binding)
        with tally.timing("mapping"):
            mapped = map_rows(
                workspace, rejects, binding, rows, transaction.run.counter(tally.name, "mapping", rows.rows)
            )
        tally.counts["skipped"] += mapped.skipped - prepared.key_rows
        tally.warn(*suspected_totals(workspace, prepared.sent))
        tally.has_decimal_commas = mapped.has_decimal_commas
        self.lock(transaction)
        respell(workspace, rejects, binding, snapshots)
        subject = Subject(
            definition.name,
            binding.table.name,
            binding.version.name if binding.version else None,
            binding.touch.name if binding.touch else None,
            definition.read.timezone,
            files=file_starts(prepared.sent, prepared.delivery.origin),
        )
        attempt = Attempt(workspace, snapshots, transaction, rejects, binding, subject, tally, may_prune)
        removal = change_table(attempt, loaded_later)
        self._put_off = _PutOff(removal, subject) if removal else None

    def _report_rejects(
        self, workspace: Workspace, run: RunContext, rejects: Rejects, prepared: Prepared
    ) -> None:
        tally, sent = self.tally, prepared.sent
        tally.counts["rejected"] = rejects.count()
        if not tally.counts["rejected"]:
            return
        with tally.timing("reporting"):
            tally.reject_reasons = commonest_reasons(rejects, sent)
            path = self.definition.rejects_file or run.report_path(tally.name, "rejects")
            save_rejects(path, rejects, sent, self.definition.read, tally.has_decimal_commas)
            tally.rejects_file = path.absolute()
        if not run.dry_run:
            context = replace(self._context(run), _rejects=partial(each_reject, rejects, sent))
            hooks.call(self.hooks.on_reject, context)
        if tally.counts["rejected"] == tally.counts["read"] and prepared.delivery.has_news(workspace):
            first = tally.reject_reasons[0]
            column = f"{first.column}: " if first.column else ""
            raise GuardError(
                f"Every row was rejected, so nothing was written. Line {first.line}: {column}{first.reason}"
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
                "could not be told whether the import had committed. Have it created, or pass --ledger off."
            )

    def _context(self, run: RunContext) -> HookContext:
        return hooks.context_for(run, self.tally, self.database.connection.name)
