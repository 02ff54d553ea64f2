"""Finds an import's table, binds the feed's columns to it, creates or widens it, and locks it."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from inlade.changes.diff import columns_to_fetch
from inlade.errors import UsageError
from inlade.loading.guards.checks import Guards
from inlade.loading.import_context import ImportContext
from inlade.loading.prepare_step import Prepared
from inlade.loading.prune import check_removal
from inlade.loading.transaction import Transaction
from inlade.mapping.binder import bind
from inlade.mapping.binding import Binding, Mistakes
from inlade.mapping.headers import header_test
from inlade.mapping.mapper import CastPlan, Mapper
from inlade.mapping.snapshots import Snapshots, is_worth_scanning
from inlade.mapping.workspace import Workspace
from inlade.model.definitions import Mode, NewColumns
from inlade.model.feeds import Layout
from inlade.model.tables import Table

if TYPE_CHECKING:
    from inlade.loading.incremental.pruned_rows import PrunedRowsTracker

# From this many rows on, it pays to read the table while the feed is read, though that locks it sooner.
_WORTH_OVERLAPPING = 20_000


class BoundTable:
    """Keeps the table's description and binding up to date, as a hook or a migration may alter the table."""

    def __init__(self, context: ImportContext) -> None:
        self.table: Table | None = None  # None until it is found, or created
        self.binding: Binding | None = None  # None until the columns of the table and of the rows are known
        self._context = context
        self._definition = context.definition
        self._catalog = context.database.catalog
        self._revision = self._catalog.revision
        self._has_altered = False
        self._header_test = header_test(self._definition, None)

    def knows_header(self, header: str) -> bool:
        return self._header_test(header)

    def find(self) -> None:
        """Raise if the table is missing, unless the import may create it."""
        name = self._definition.table
        self.table = self._catalog.get(name) if self._definition.create else self._catalog.table(name)
        if self.table:
            self._header_test = header_test(self._definition, self.table)
            self._context.tally.table = str(self.table.name)

    def reload(self) -> None:
        """Describe the table again, and drop the binding."""
        self._catalog.forget()
        self.binding = None
        self.find()

    def reset(self) -> None:
        """Start an attempt from the table as it is: a rollback has undone what the last one altered."""
        if self._has_altered:
            self.reload()
        self.rebind_if_altered()

    def rebind_if_altered(self) -> None:
        """Use the descriptions that the catalog has read since a lock showed a table to be altered."""
        if self._revision == self._catalog.revision:
            return
        self._revision = self._catalog.revision
        outdated, self.binding = self.binding, None
        self.find()
        if outdated and self.table:
            self.bind(self.table, outdated.layout)

    def bind(self, table: Table, layout: Layout) -> Binding:
        context, definition = self._context, self._definition
        try:
            self.binding = bind(definition, table, layout, self._catalog)
        except UsageError:
            # The guard explains better why an import that used to load no longer can.
            if context.guard_settings.is_own_feed and not definition.hooks.change_rows:
                with suppress(UsageError):
                    rest = bind(definition, table, layout, self._catalog, Mistakes(collecting=True))
                    context.guards(self.table).check_columns(rest, [layout])
            raise
        check_removal(self.binding, context.may_prune or context.is_first_pass)
        if layout.textual and not definition.hooks.change_rows:
            schema = pa.schema((name, pa.string()) for name in layout.columns)
            Mapper(definition, CastPlan.of(self.binding), schema)  # raises if an expression is wrong
        return self.binding

    def bind_to_rows(
        self, workspace: Workspace, transaction: Transaction, guards: Guards, prepared: Prepared
    ) -> Binding:
        """Bind to the prepared rows. First create or widen the table, if the import asks for that."""
        definition, tally, rows = self._definition, self._context.tally, prepared.rows
        binding = self.table and (self.binding or self.bind(self.table, rows.layout))
        layouts = [version.layout for version in prepared.delivery.versions]
        if definition.unpivot:
            from inlade.loading.transforms.unpivot import unpivoted_layout

            layouts = [unpivoted_layout(definition.unpivot, layout) for layout in layouts]
        if binding:
            guards.check_columns(binding, layouts)
        if binding and not self._adds_columns(binding):
            return binding
        from inlade.loading.write.create_table import add_columns, create_table

        self._has_altered, target = True, transaction.altering()
        if binding:
            tally.warn(*add_columns(target, definition, binding.table, rows, binding.unknown_headers))
        else:
            tally.warn(*create_table(workspace, target, definition, rows))
        self.reload()
        binding = self.bind(self._catalog.table(definition.table), rows.layout)
        guards.check_columns(binding, layouts)
        return binding

    def lock(self, transaction: Transaction) -> None:
        """Also block the application's writes where no unique index would stop a key from being doubled."""
        binding, mode = self.binding, self._definition.mode
        could_double = bool(binding and binding.key and not binding.key_is_unique and mode.inserts)
        blocks_writers = could_double or mode is Mode.REPLACE or self._definition.history is not None
        if self.table:
            with self._context.tally.timing("waiting"):
                transaction.lock(self.table, block_writers=blocks_writers)

    def lock_for_writing(
        self, workspace: Workspace, snapshots: Snapshots, transaction: Transaction, binding: Binding
    ) -> "tuple[Binding, PrunedRowsTracker | None]":
        """Lock the table. If the import prunes by setting columns, also read which rows it has pruned."""
        self.lock(transaction)
        tracker = self._context.tracker
        memory = tracker.pruned_rows_tracker(workspace, snapshots, transaction, binding) if tracker else None
        return replace(binding, record=memory.status) if memory else binding, memory

    def fetch_ahead(self, transaction: Transaction, snapshots: Snapshots) -> None:
        """For a large feed, lock the table and start reading it in the background."""
        binding, is_delete = self.binding, self._definition.mode is Mode.DELETE
        if not binding or not binding.key or self._adds_columns(binding) or is_delete or binding.referenced:
            return
        if self._context.skips_unchanged_rows:
            return
        expected = self._context.feed.estimated_rows or 0
        if expected >= _WORTH_OVERLAPPING and is_worth_scanning(
            self._context.database.target.estimate_rows(binding.table), expected
        ):
            self.lock(transaction)
            snapshots.fetch_ahead(binding.table, columns_to_fetch(binding))

    def _adds_columns(self, binding: Binding) -> bool:
        return self._definition.new_columns is NewColumns.ADD and bool(binding.unknown_headers)
