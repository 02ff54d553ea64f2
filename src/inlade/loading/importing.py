"""One import from start to end: bind, stage, map, compare, write and report."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import pyarrow as pa

from inlade.changes.comparing import columns_to_fetch
from inlade.changes.store import Subject
from inlade.errors import GuardError
from inlade.lake.versions import StagedVersion
from inlade.loading.database import Database
from inlade.loading.feeds import SharedFeed
from inlade.loading.merging import Merger
from inlade.loading.pruning import Pruner, Removal, check_removal
from inlade.loading.reporting import commonest_reasons, file_starts, save_rejects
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
from inlade.model.definitions import ImportDefinition, Mode
from inlade.model.tables import Table, TableName

# From this many rows on, it pays to read the table while the feed is read, though that locks it sooner.
_WORTH_OVERLAPPING = 20_000


class Import:
    def __init__(self, definition: ImportDefinition, database: Database, feed: SharedFeed) -> None:
        self.definition = definition
        self.database = database
        self.feed = feed
        self.tally = Tally(definition.name, str(definition.table))
        self.table: Table | None = None
        self.removal: Removal | None = None  # waits for the run's last phase
        self.early_binding: Binding | None = None
        self._subject: Subject | None = None
        feed.header_tests.append(self._is_known)
        self._header_test = header_test(definition, None)

    def find_table(self) -> None:
        self.table = self.database.catalog.table(self.definition.table)
        self._header_test = header_test(self.definition, self.table)
        self.tally.table = str(self.table.name)

    def check_headers(self) -> None:
        """Most mistakes show in the headers, before any row is read."""
        assert self.table is not None
        layout = self.feed.layout
        self.early_binding = bind(self.definition, self.table, layout, self.database.catalog)
        check_removal(self.early_binding)
        if layout.textual:
            Mapper(self.early_binding, pa.schema((name, pa.string()) for name in layout.columns))

    @property
    def binding(self) -> Binding:
        assert self.early_binding is not None
        return self.early_binding

    def start(self) -> None:
        """Begin an attempt."""
        self.tally = Tally(self.tally.name, self.tally.table, self.tally.started_at or datetime.now(UTC))

    def abandon(self) -> None:
        self.removal = None
        self.tally.forget_writes()

    def abandon_pruning(self) -> None:
        self.removal = None
        self.tally.counts["pruned"] = 0

    def write(self, transaction: Transaction, loaded_later: Collection[TableName] | None) -> None:
        """One attempt, up to COMMIT. With tables that are loaded later, pruning is left for `prune`."""
        tally, binding, known = self.tally, self.binding, len(transaction.change_sets)
        tally.warn(*binding.warnings)
        with self._working(transaction) as (workspace, snapshots):
            is_locked = self._fetch_ahead(transaction, snapshots)
            run, rejects = transaction.run, Rejects(workspace)
            with tally.timing("reading"):
                rows = self.feed.staged(run.counter(tally.name, "reading", self.feed.estimated_rows))
            tally.counts["read"] = rows.rows
            with tally.timing("mapping"):
                mapped = map_rows(
                    workspace, rejects, binding, rows, run.counter(tally.name, "mapping", rows.rows)
                )
            tally.counts["skipped"] += mapped.skipped
            if not is_locked:
                self.lock(transaction)
            respell(workspace, rejects, binding, snapshots)
            try:
                self._change(workspace, snapshots, transaction, rejects, rows, loaded_later)
            except GuardError:
                self._report_rejects(transaction, rejects, rows, mapped.has_decimal_commas)
                raise
            self._report_rejects(transaction, rejects, rows, mapped.has_decimal_commas)
        tally.check_sum()
        tally.add_change_sets(transaction.change_sets[known:])
        if self.database.ledger_is_forbidden and transaction.has_written:
            tally.warn(
                "The table inlade_ledger may not be created or written, so a lost COMMIT cannot be told. "
                "Have it created, or pass --ledger off."
            )

    def prune(self, transaction: Transaction) -> None:
        assert self.removal is not None and self._subject is not None
        known = len(transaction.change_sets)
        self.tally.counts["pruned"] = 0
        with self._working(transaction) as (workspace, snapshots), self.tally.timing("pruning"):
            self.lock(transaction)
            Pruner(workspace, snapshots, transaction, self.binding, self._subject, self.tally).remove(
                self.removal
            )
        self.tally.add_change_sets(transaction.change_sets[known:])

    def _is_known(self, header: str) -> bool:
        return self._header_test(header)

    @contextmanager
    def _working(self, transaction: Transaction) -> Iterator[tuple[Workspace, Snapshots]]:
        with transaction.run.workspace() as workspace:
            snapshots = Snapshots(workspace, lambda: transaction.target, self.database.rehearsed)
            try:
                yield workspace, snapshots
            finally:
                snapshots.stop()

    def lock(self, transaction: Transaction) -> None:
        binding = self.binding
        could_double = bool(binding.key) and not binding.key_is_unique and self.definition.mode.inserts
        with self.tally.timing("waiting"):
            transaction.lock(
                binding.table, block_writers=could_double or self.definition.mode is Mode.REPLACE
            )

    def _fetch_ahead(self, transaction: Transaction, snapshots: Snapshots) -> bool:
        binding, expected = self.binding, self.feed.estimated_rows or 0
        if not binding.key or expected < _WORTH_OVERLAPPING:
            return False
        if not is_worth_scanning(self.database.target.estimate_rows(binding.table), expected):
            return False
        self.lock(transaction)
        snapshots.fetch_ahead(binding.table, columns_to_fetch(binding))
        return True

    def _change(
        self,
        workspace: Workspace,
        snapshots: Snapshots,
        transaction: Transaction,
        rejects: Rejects,
        rows: StagedVersion,
        loaded_later: Collection[TableName] | None,
    ) -> None:
        binding, definition, tally = self.binding, self.definition, self.tally
        self._subject = subject = Subject(
            definition.name,
            binding.table.name,
            binding.version.name if binding.version else None,
            binding.touch.name if binding.touch else None,
            definition.read.timezone,
            tuple(found.column.name for found in binding.assignments),
            files=file_starts(rows, self.feed.origin),
        )
        self._guard_rejects(rejects)
        pruner = Pruner(workspace, snapshots, transaction, binding, subject, tally)
        # Rows that leave first free their unique values, but a row's children may yet get another parent.
        refers_to_itself = any(key.parent == binding.table.name for key in binding.table.foreign_keys)
        removes_first = loaded_later is None and not refers_to_itself and definition.writers == 1
        removal = None
        if definition.prune or definition.mode is Mode.REPLACE:
            with tally.timing("pruning"):
                if definition.mode is Mode.REPLACE:
                    pruner.empty_table()
                elif (removal := pruner.find(rejects, loaded_later or ())) and removes_first:
                    pruner.remove(removal)
        merger = Merger(workspace, snapshots, transaction, rejects, binding, subject, tally)
        merger.merge(definition.writers, lambda: self._guard_rejects(rejects))
        if removal:
            pruner.check_shrinkage(removal)
        if removal and loaded_later is None and not removes_first:
            with tally.timing("pruning"):
                pruner.remove(removal)
        self.removal = None if loaded_later is None else removal

    def _guard_rejects(self, rejects: Rejects) -> None:
        read, limit, rejected = self.tally.counts["read"], self.definition.max_rejects, rejects.count()
        replaces = self.definition.mode is Mode.REPLACE
        share = f"{rejected:,} of {read:,} rows {'was' if rejected == 1 else 'were'} rejected"
        if replaces and not read:
            raise GuardError(f"The feed is empty, so {self.tally.table} was not replaced.")
        if limit and rejected > limit.of(read):
            raise GuardError(f"{share}, and --max-rejects is {limit}. Nothing was written.")
        if replaces and rejected:
            raise GuardError(f"{share}, so {self.tally.table} was not replaced.")

    def _report_rejects(
        self, transaction: Transaction, rejects: Rejects, rows: StagedVersion, has_decimal_commas: bool
    ) -> None:
        tally = self.tally
        tally.counts["rejected"] = rejects.count()
        if not tally.counts["rejected"]:
            return
        with tally.timing("reporting"):
            tally.reject_reasons = commonest_reasons(rejects, rows)
            path = self.definition.rejects_file or transaction.run.report_path(tally.name, "rejects")
            save_rejects(path, rejects, rows, self.definition.read, has_decimal_commas)
            tally.rejects_file = path.absolute()
        if tally.counts["rejected"] == rows.rows:
            first = tally.reject_reasons[0]
            column = f"{first.column}: " if first.column else ""
            raise GuardError(
                f"Every row was rejected, so nothing was written. Line {first.line}: {column}{first.reason}"
            )
